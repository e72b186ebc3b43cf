// Validates a call of an op that works on rows, the slices along a tensor's last dimension, and
// computes their layout.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

#include "common/layout/row_layout.h"
#include "extension/dispatch/arguments.h"
#include "extension/runtime/key_resolver.h"

namespace gpurand::ops {

// Returns an int64 tensor with t's shape, whose last dimension has size `values_per_row`, or is
// removed if that is nullopt.
at::Tensor allocate_row_result(const at::Tensor& t,
                               const std::optional<c10::SymInt>& values_per_row);

// Throws if the rows of `t` are empty, or too long to sample a token from.
void check_row_length(const at::Tensor& t, const char* name);

class RowParamsBuilder {
 public:
  // Validates the keywords and `t`, which is the first argument or the output that replaces it.
  // `t` must outlive the builder.
  RowParamsBuilder(const at::Tensor& t, const Arguments& arguments);
  RowParamsBuilder(const at::Tensor&& t, const Arguments& arguments) = delete;

  // False for meta and fake tensors, whose calls are only validated.
  bool has_tensor_data() const { return has_data(request_.t); }

  // The row length of the global tensor, which may exceed that of a shard.
  int64_t get_global_length() const;

  // Draws a key from the generator if the call has none. The result refers to the builder's keys.
  RowLayout make_row_layout(const Backend& backend);

 private:
  at::AutoDispatchBelowADInplaceOrView below_autograd_;  // for the ATen ops that the call uses
  FillRequest request_;
  KeyResolver keys_;
};

}  // namespace gpurand::ops
