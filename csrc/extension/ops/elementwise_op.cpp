// Parses a call into one FillRequest for each written tensor, checks for overlap, and runs them.
#include "extension/ops/elementwise_op.h"

#include "extension/ops/foreach.h"
#include "extension/tensor/memory_overlap.h"

namespace gpurand::ops {
namespace {

void check_inputs_do_not_overlap(at::TensorList written, std::span<const FillRequest> requests) {
  c10::SmallVector<at::Tensor, kMaxOperandCount> read;
  for (size_t input_index = 0; input_index < requests[0].inputs.size(); ++input_index) {
    const Input& input = requests[0].inputs[input_index];
    if (!input.tensor.defined() || input.is_first_tensor) continue;
    for (const FillRequest& request : requests) read.push_back(request.inputs[input_index].tensor);
  }
  check_no_overlap(written, read);
}

std::vector<at::Tensor> run_foreach_op(const Arguments& arguments, RequestParser parser) {
  const OpInfo& info = arguments.get_op_info();
  std::vector<at::Tensor> tensors = arguments.get_first().toTensorVector();
  arguments.check_foreach_arguments();
  for (at::Tensor& t : tensors) t = get_output_tensor(info, t);
  if (tensors.empty() || arguments.has_symbolic_scalar()) return tensors;
  std::vector<FillRequest> requests;
  requests.reserve(tensors.size());
  for (const at::Tensor& t : tensors) requests.push_back((arguments.*parser)(t, requests.size()));
  arguments.read_foreach_shards(requests);
  if (info.is_in_place()) check_inputs_do_not_overlap(tensors, requests);
  run_foreach_requests(requests, arguments.get_key());
  return tensors;
}

}  // namespace

c10::IValue run_elementwise_op(const Arguments& arguments, RequestParser parser,
                               void (*run_request)(FillRequest&)) {
  const OpInfo& info = arguments.get_op_info();
  if (info.is_foreach) return run_foreach_op(arguments, parser);
  at::Tensor t = get_output_tensor(info, arguments.get_first().toTensor());
  if (arguments.has_symbolic_scalar()) return t;
  FillRequest request = (arguments.*parser)(t, /*tensor_index=*/0);
  if (info.kind == OpKind::kUpdate && info.is_in_place())
    check_inputs_do_not_overlap(t, {&request, 1});
  run_request(request);
  return t;
}

}  // namespace gpurand::ops
