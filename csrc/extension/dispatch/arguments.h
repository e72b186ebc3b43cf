// Reads the boxed arguments of one call. A schema has the first tensor, the op's own parameters,
// and the shared keywords.
#pragma once

#include <span>

#include "extension/dispatch/boxed_call.h"
#include "extension/runtime/validation.h"

namespace gpurand::ops {

// The tensor that an op writes: `t` if the op is in place, and otherwise a new one with t's
// strides.
inline at::Tensor get_output_tensor(const OpInfo& info, const at::Tensor& t) {
  check_layout(t);
  return info.is_in_place() ? t : allocate_strided_like(t);
}

class Arguments {
 public:
  Arguments(const OpInfo& info, std::span<const c10::IValue> values)
      : info_(info), values_(values) {}

  const OpInfo& get_op_info() const { return info_; }

  // The first argument, which is a tensor or a list of tensors, and its name.
  const c10::IValue& get_first() const { return values_.front(); }
  const char* get_tensor_name() const { return get_name(0); }

  const c10::IValue& operator[](std::string_view name) const {
    return values_[find_argument_index(info_.op.schema(), name)];
  }

  std::optional<at::Generator> get_generator() const;
  at::Tensor get_key() const;  // undefined if there is none

  // Such a call is checked when the compiled code runs, since reading a symbol would specialize it.
  bool has_symbolic_scalar() const;

  // For a foreach op: checks the other lists' lengths, and that a shared tensor is 0-dim.
  void check_foreach_arguments() const;

  // A request that writes `t`, for the distribution D whose members have the types Parameters and
  // the order of the op's own parameters. From each list it reads element `tensor_index`.
  template <class D, class... Parameters>
  FillRequest make_request(const at::Tensor& t, size_t tensor_index) const {
    Inputs inputs;
    if constexpr (ReadsFirstTensor<D>)
      inputs.push_back({.name = get_tensor_name(),
                        .tensor = get_tensor(0, tensor_index),
                        .is_first_tensor = true});
    std::tuple<Parameters...> parameters;
    const auto make_distribution = [&](auto&... parameter) {
      size_t argument_index = 0;
      (read({++argument_index, tensor_index, inputs}, parameter), ...);
      return D{parameter...};
    };
    FillRequest request{t, std::apply(make_distribution, parameters)};
    request.inputs = std::move(inputs);
    read_keywords(request);
    return request;
  }

  // The request refers to `t`, which therefore cannot be a temporary.
  template <class D, class... Parameters>
  FillRequest make_request(const at::Tensor&& t, size_t tensor_index) const = delete;

  // Copies the shared keywords to `request`. For a foreach op, it copies only the generator.
  void read_keywords(FillRequest& request) const;

  // Assigns each request of a foreach op its entries of global_shape and global_offset.
  void read_foreach_shards(std::span<FillRequest> requests) const;

 private:
  using Inputs = decltype(FillRequest::inputs);
  using Shard = std::pair<std::optional<at::DimVector>, std::optional<at::DimVector>>;
  struct Cursor {
    size_t argument_index, tensor_index;
    Inputs& inputs;  // receives the parameters that have a value for each element
  };

  const char* get_name(size_t argument_index) const {
    return info_.op.schema().arguments()[argument_index].name().c_str();
  }
  const at::Tensor& get_tensor(size_t argument_index, size_t tensor_index) const;
  Shard get_shard() const;

  void read(Cursor cursor, double& parameter) const;
  void read(Cursor cursor, bool& parameter) const;
  void read(Cursor cursor, Integer& parameter) const;
  void read(Cursor cursor, std::string_view& parameter) const;
  void read(Cursor cursor, Dtype& parameter) const;
  void read(Cursor cursor, ScalarOrTensor& parameter) const;

  template <class T>
  void read(Cursor cursor, std::optional<T>& parameter) const {
    if (!values_[cursor.argument_index].isNone()) read(cursor, parameter.emplace());
  }

  const OpInfo& info_;
  std::span<const c10::IValue> values_;
};

}  // namespace gpurand::ops
