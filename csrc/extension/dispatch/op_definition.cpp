// Expands an OpDefinition into its overloads, and registers each one's schema and kernels.
#include "extension/dispatch/op_definition.h"

#include "extension/dispatch/autograd.h"
#include "extension/dispatch/functionalize.h"

namespace gpurand::ops {
namespace {

using enum c10::DispatchKey;

struct Overload {
  std::string name;
  bool is_foreach = false;
  std::string parameters;  // those between the first parameter and the shared keywords
  bool has_keyword_marker = false;

  Overload append(const std::string& declaration, bool is_keyword_only) const {
    Overload result = *this;
    if (is_keyword_only && !std::exchange(result.has_keyword_marker, true))
      result.parameters += ", *";
    result.parameters += ", " + declaration;
    return result;
  }
};

// Appends one overload for each choice of scalar or tensor forms. Its name lists the tensors.
void expand_overloads(const Overload& prefix, std::span<const SchemaParameter> parameters,
                      std::vector<Overload>& overloads) {
  if (parameters.empty()) return overloads.push_back(prefix);
  const auto& [declaration, tensor_form_name, foreach_declaration, is_keyword_only] = parameters[0];
  const bool is_list = prefix.is_foreach && !foreach_declaration.empty();
  expand_overloads(prefix.append(is_list ? foreach_declaration : declaration, is_keyword_only),
                   parameters.subspan(1), overloads);
  if (tensor_form_name.empty()) return;
  Overload tensor_form = prefix.append("Tensor " + tensor_form_name, is_keyword_only);
  tensor_form.name += (tensor_form.name.empty() ? "Tensor_" : "_") + tensor_form_name;
  expand_overloads(tensor_form, parameters.subspan(1), overloads);
}

std::string format_schema(const OpDefinition& definition, const Overload& overload,
                          bool is_in_place) {
  std::string keywords = "Generator? generator=None, Tensor? key=None";
  if (definition.shared_keywords == SharedKeywords::kAll) keywords += ", str? engine=None";
  if (definition.shared_keywords != SharedKeywords::kSource)
    keywords += ", SymInt[]? global_shape=None, SymInt[]? global_offset=None";
  const std::string type =
      c10::str(is_in_place ? "Tensor(a!)" : "Tensor", overload.is_foreach ? "[]" : "");
  return c10::str(definition.name, is_in_place ? "_" : "", overload.name.empty() ? "" : ".",
                  overload.name, "(", type, " ", definition.tensor_name,
                  overload.append(keywords, /*is_keyword_only=*/true).parameters, ") -> ",
                  is_in_place && overload.is_foreach ? "()" : type);
}

class DescriptorKernel : public c10::OperatorKernel {
 public:
  DescriptorKernel(const OpInfo& info, OpInfo::Kernel kernel) : info_(info), kernel_(kernel) {}

  void operator()(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet keys, Stack* stack) const {
    kernel_(info_, keys, stack);
  }

 private:
  const OpInfo& info_;
  OpInfo::Kernel kernel_;
};

// Registered for every device and layout, so that those without a backend get gpurand's errors.
class BackendKernel : public c10::OperatorKernel {
 public:
  BackendKernel(const OpInfo& info, OpFunction run) : info_(info), run_(run) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    const Arguments arguments(info_, get_arguments(op, stack));
    return_value(op, stack, with_value_errors(info_, [&] { return run_(arguments); }));
  }

 private:
  const OpInfo& info_;
  OpFunction run_;
};

KeywordIndices find_keyword_indices(const c10::FunctionSchema& schema) {
  return {find_argument_index(schema, "generator"), find_argument_index(schema, "key"),
          schema.argumentIndexWithName("engine"), schema.argumentIndexWithName("global_shape"),
          schema.argumentIndexWithName("global_offset")};
}

// The overload is in place if it has a `functional_variant`.
const OpInfo& define_overload(torch::Library& library, const OpDefinition& definition,
                              const Overload& overload, const OpInfo* functional_variant) {
  const bool is_in_place = functional_variant != nullptr;
  std::vector tags{at::Tag::pt2_compliant_tag};
  // In a graph, an op on lists always has a key.
  if (is_in_place || !overload.is_foreach) tags.push_back(at::Tag::nondeterministic_seeded);
  library.def(format_schema(definition, overload, is_in_place).c_str(), std::as_const(tags));

  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(
      c10::str("gpurand::", definition.name, is_in_place ? "_" : "").c_str(),
      overload.name.c_str());
  const OpInfo::Kernel default_autograd_kernel = is_in_place ? check_no_grad : skip_autograd;
  const OpInfo& info = get_op_infos().emplace_back(
      OpInfo{.op = op,
             .kind = definition.kind,
             .is_foreach = overload.is_foreach,
             .keyword_indices = find_keyword_indices(op.schema()),
             .functional_variant = functional_variant,
             .rng_condition = definition.rng_condition,
             .open_bounds = definition.open_bounds,
             .autograd_kernel = definition.autograd_kernel ? definition.autograd_kernel
                                                           : default_autograd_kernel});

  const auto register_kernel = [&]<class Kernel>(c10::DispatchKey key, const Kernel& kernel) {
    library.impl(c10::toString(op.operator_name()).c_str(),
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(
                                          std::make_unique<Kernel>(kernel))));
  };
  register_kernel(CompositeExplicitAutograd, BackendKernel(info, definition.run));
  register_kernel(Autograd, DescriptorKernel(info, info.autograd_kernel));
  register_kernel(Functionalize, DescriptorKernel(info, functionalize));
  if (is_in_place) register_kernel(ADInplaceOrView, DescriptorKernel(info, bump_version));
  return info;
}

}  // namespace

void define_op(torch::Library& library, const OpDefinition& definition) {
  std::vector<Overload> overloads;
  expand_overloads({.name = definition.overload}, definition.parameters, overloads);
  if (definition.kind == OpKind::kUpdate)
    expand_overloads({.name = "List", .is_foreach = true}, definition.parameters, overloads);
  for (const Overload& overload : overloads) {
    const OpInfo& out_of_place = define_overload(library, definition, overload, nullptr);
    if (definition.kind != OpKind::kFunction)
      define_overload(library, definition, overload, &out_of_place);
  }
}

}  // namespace gpurand::ops
