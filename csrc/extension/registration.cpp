// Defines every op of torch.ops.gpurand.
#include <torch/library.h>

#include "extension/dispatch/autograd.h"
#include "extension/dispatch/op_definition.h"
#include "extension/ops/categorical.h"
#include "extension/ops/dirichlet.h"
#include "extension/ops/dropout.h"
#include "extension/ops/elementwise_op.h"
#include "extension/ops/fill.h"
#include "extension/ops/keys.h"
#include "extension/ops/multinomial.h"
#include "extension/ops/randperm.h"
#include "extension/ops/sobol.h"

namespace gpurand::ops {
namespace {

// A schema parameter that is read into a distribution's member of type T.
template <class T>
struct TypedParameter : SchemaParameter {};

template <class T = double>
TypedParameter<T> declare(const std::string& declaration) {
  return {{declaration}};
}

// `default_value` is empty or has the form "=1". A tensor has no default.
template <class T = Dtype>
TypedParameter<T> declare_scalar_or_tensor(const std::string& name,
                                           const std::string& default_value = "") {
  return {{.declaration = "Scalar " + name + default_value, .tensor_form_name = name}};
}

// A tensor that is a list where the first argument is a list.
TypedParameter<Dtype> declare_tensor_or_list(const std::string& name) {
  return {{.declaration = "Tensor " + name, .foreach_declaration = "Tensor[] " + name}};
}

template <class T>
TypedParameter<T> make_keyword_only(TypedParameter<T> parameter) {
  parameter.is_keyword_only = true;
  return parameter;
}

// An op whose parameters are the members of the distribution D, in order.
template <class D, void (*kRunRequest)(FillRequest&) = run_fill, class... Parameters>
OpDefinition make_elementwise_op(const std::string& name,
                                 const TypedParameter<Parameters>&... parameters) {
  const OpFunction run = [](const Arguments& arguments) {
    return run_elementwise_op(arguments, &Arguments::make_request<D, Parameters...>, kRunRequest);
  };
  return {.name = name,
          .kind = SupportsForeach<D> ? OpKind::kUpdate : OpKind::kFill,
          .run = run,
          .parameters = {parameters...},
          .shared_keywords =
              SupportsForeach<D> ? SharedKeywords::kSourceAndShard : SharedKeywords::kAll};
}

OpDefinition make_tensor_bernoulli_op() {
  OpDefinition definition =
      make_elementwise_op<TensorBernoulliSpec>("bernoulli", declare<Dtype>("Tensor p"));
  definition.overload = "Tensor";
  return definition;
}

using OptionalDouble = std::optional<double>;

template <int kSign>
bool is_infinite_bound(const c10::IValue& bound, const at::Tensor& /*t*/) {
  return bound.isDouble() && bound.toDouble() == kSign * INFINITY;
}

OpDefinition make_trunc_normal_op() {
  OpDefinition definition = make_elementwise_op<TruncNormalSpec>(
      "trunc_normal", declare("float mean=0."), declare("float std=1."),
      declare<OptionalDouble>("float? a=-2."), declare<OptionalDouble>("float? b=2."));
  definition.open_bounds = {{"a", is_infinite_bound<-1>}, {"b", is_infinite_bound<1>}};
  return definition;
}

bool is_int64_end(const c10::IValue& bound, const at::Tensor& t) {
  return bound.isUnsigned() && bound.toUInt() == uint64_t{1} << 63 && t.scalar_type() == at::kLong;
}

OpDefinition make_randint_op() {
  OpDefinition definition = make_elementwise_op<RandIntSpec>(
      "randint", declare<Integer>("Scalar low"), declare<std::optional<Integer>>("Scalar? high"));
  definition.open_bounds = {{"high", is_int64_end}};
  return definition;
}

// bernoulli_'s scalar overload precedes its tensor overload, so that torch tries it first.
std::vector<OpDefinition> make_fill_ops() {
  const auto low = declare("float low=0."), high = declare("float high=1.");
  const auto mean = declare("float mean=0."), stddev = declare("float std=1.");
  return {
      make_elementwise_op<UniformSpec>("uniform", low, high),
      make_elementwise_op<UniformSpec>("rand_uniform", low, high),
      make_elementwise_op<BernoulliSpec>("bernoulli", declare("Scalar p=0.5")),
      make_tensor_bernoulli_op(),
      make_elementwise_op<LogisticSpec>(
          "logistic", mean, declare<OptionalDouble>("float? std=None"),
          make_keyword_only(declare<OptionalDouble>("float? scale=None"))),
      make_elementwise_op<NormalSpec>("normal", mean, stddev),
      make_elementwise_op<ExponentialSpec>("exponential", declare("float lambd=1.")),
      make_elementwise_op<GumbelSpec>("gumbel", declare("float loc=0."), declare("float scale=1.")),
      make_trunc_normal_op(),
      make_randint_op(),
      make_elementwise_op<BitsSpec>("bits", declare("float p=0.5")),
      make_elementwise_op<CauchySpec>("cauchy", declare("float median=0."),
                                      declare("float sigma=1.")),
      make_elementwise_op<LogNormalSpec>("log_normal", declare("float mean=1."),
                                         declare("float std=2.")),
      make_elementwise_op<GammaSpec>("gamma", declare_scalar_or_tensor("concentration"),
                                     declare_scalar_or_tensor("rate", "=1"),
                                     make_keyword_only(declare<bool>("bool log=False"))),
      make_elementwise_op<BetaSpec>("beta", declare_scalar_or_tensor("a"),
                                    declare_scalar_or_tensor("b")),
      make_elementwise_op<DirichletSpec, run_dirichlet>("dirichlet",
                                                        declare_scalar_or_tensor("concentration")),
      make_elementwise_op<PoissonSpec>("poisson", declare_scalar_or_tensor("rate")),
      make_elementwise_op<BinomialSpec>("binomial", declare_scalar_or_tensor("count"),
                                        declare_scalar_or_tensor("p")),
      make_elementwise_op<GeometricSpec>("geometric",
                                         declare_scalar_or_tensor<ScalarOrTensor>("p")),
      {.name = "sobol",
       .kind = OpKind::kFill,
       .run = run_sobol,
       .parameters = {make_keyword_only(declare("SymInt skip=0")),
                      make_keyword_only(declare("bool scramble=False")),
                      make_keyword_only(declare("bool normal=False"))},
       .shared_keywords = SharedKeywords::kSource,
       .rng_condition = {"scramble"}},
      {.name = "randperm", .kind = OpKind::kFill, .run = run_randperm},
  };
}

std::vector<OpDefinition> make_fused_ops() {
  const auto alpha = declare_scalar_or_tensor<ScalarOrTensor>("alpha", "=1");
  return {
      make_elementwise_op<AddNoiseSpec>(
          "add_noise", alpha, make_keyword_only(declare<std::string_view>("str noise='normal'"))),
      make_elementwise_op<CopyStochasticSpec>("copy_stochastic", declare_tensor_or_list("source")),
      make_elementwise_op<AddStochasticSpec>("add_stochastic", declare_tensor_or_list("other"),
                                             alpha),
      {.name = "dropout",
       .kind = OpKind::kFunction,
       .run = run_dropout,
       .parameters = {declare("float p=0.5"), declare("bool training=True")},
       .tensor_name = "x",
       .rng_condition = {"p", "training"},
       .autograd_kernel = record_dropout},
  };
}

std::vector<OpDefinition> make_sampling_ops() {
  const SchemaParameter temperature =
      make_keyword_only(declare_scalar_or_tensor("temperature", "=1"));
  const auto declare_filter = [](const std::string& name) {
    return SchemaParameter{.declaration = "Scalar? " + name + "=None",
                           .tensor_form_name = name,
                           .is_keyword_only = true};
  };
  return {
      {.name = "categorical",
       .kind = OpKind::kFunction,
       .run = run_categorical,
       .parameters = {temperature, declare_filter("top_k"), declare_filter("top_p"),
                      declare_filter("min_p")},
       .tensor_name = "logits"},
      {.name = "categorical_best",
       .kind = OpKind::kFunction,
       .run = run_categorical_on_shard,
       .parameters = {temperature},
       .tensor_name = "logits"},
      {.name = "multinomial",
       .kind = OpKind::kFunction,
       .run = run_multinomial,
       .parameters = {declare("SymInt num_samples"), declare("bool replacement=False")},
       .tensor_name = "weights"},
  };
}

// Defines an op on keys, which has one overload and no shared keywords.
template <class... Parameters>
void define_key_op(torch::Library& library, const std::string& name, const std::string& signature,
                   at::Tensor (*run)(Parameters...), std::vector<at::Tag> tags = {}) {
  tags.push_back(at::Tag::pt2_compliant_tag);
  library.def((name + signature).c_str(), std::as_const(tags));
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd,
                                             [name, run](Parameters... arguments) {
                                               try {
                                                 return run(arguments...);
                                               } catch (const std::invalid_argument& error) {
                                                 throw_value_error(name, error);
                                               }
                                             }));
  library.impl(
      name.c_str(),
      torch::dispatch(c10::DispatchKey::Autograd,
                      torch::CppFunction::makeFromBoxedFunction<redispatch_below_autograd>()));
}

}  // namespace

TORCH_LIBRARY(gpurand, library) {
  for (const auto make_ops : {make_fill_ops, make_fused_ops, make_sampling_ops}) {
    for (const OpDefinition& definition : make_ops()) define_op(library, definition);
  }
  define_key_op(library, "draw_key", "(Tensor t, *, Generator? generator=None) -> Tensor", draw_key,
                {at::Tag::nondeterministic_seeded});
  define_key_op(library, "pinned_copy", "(Tensor t) -> Tensor", copy_to_pinned_memory);
  define_key_op(library, "fold_in", "(Tensor key, Tensor data) -> Tensor", fold_in);
}

}  // namespace gpurand::ops
