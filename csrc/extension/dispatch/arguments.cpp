// Converts boxed arguments to distribution parameters, inputs and shared keywords.
#include "extension/dispatch/arguments.h"

#include <algorithm>

#include "extension/runtime/sharding.h"

namespace gpurand::ops {

std::optional<at::Generator> Arguments::get_generator() const {
  return values_[info_.keyword_indices.generator].toOptional<at::Generator>();
}

at::Tensor Arguments::get_key() const {
  const c10::IValue& key = values_[info_.keyword_indices.key];
  return key.isNone() ? at::Tensor() : key.toTensor();
}

bool Arguments::has_symbolic_scalar() const {
  return std::ranges::any_of(
      values_, [](const c10::IValue& value) { return value.isSymInt() || value.isSymFloat(); });
}

void Arguments::check_foreach_arguments() const {
  const size_t tensor_count = get_first().toListRef().size();
  for (size_t i = 1; i < info_.keyword_indices.generator; ++i) {
    if (values_[i].isList()) {
      const size_t length = values_[i].toListRef().size();
      require(length == tensor_count, get_name(i), " must have a tensor for each of t's ",
              tensor_count, ", but has ", length);
    } else if (values_[i].isTensor()) {
      const at::Tensor& shared = values_[i].toTensor();
      require(shared.dim() == 0, get_name(i),
              " must be a number or a 0-dim tensor if t is a list, but has shape ",
              shared.sym_sizes());
    }
  }
}

const at::Tensor& Arguments::get_tensor(size_t argument_index, size_t tensor_index) const {
  const c10::IValue& value = values_[argument_index];
  return (value.isList() ? value.toListRef()[tensor_index] : value).toTensor();
}

// A symbolic shard is read as absent, and is checked when the compiled code runs.
Arguments::Shard Arguments::get_shard() const {
  const KeywordIndices& indices = info_.keyword_indices;
  if (!indices.global_shape || !indices.global_offset) return {};
  const c10::IValue &shape = values_[*indices.global_shape],
                    &offset = values_[*indices.global_offset];
  if (shape.isSymIntList() || offset.isSymIntList()) return {};
  const auto read_list = [](const c10::IValue& list) {
    return list.isNone() ? std::nullopt : std::optional(list.toDimVector());
  };
  return {read_list(shape), read_list(offset)};
}

void Arguments::read_keywords(FillRequest& request) const {
  request.tensor_name = get_tensor_name();
  request.generator = get_generator();
  if (info_.is_foreach) return;
  request.key = get_key();
  if (const auto index = info_.keyword_indices.engine; index && !values_[*index].isNone())
    request.engine = values_[*index].toStringView();
  std::tie(request.global_shape, request.global_offset) = get_shard();
}

void Arguments::read_foreach_shards(std::span<FillRequest> requests) const {
  const auto [shapes, offsets] = get_shard();
  check_shard_is_complete(shapes, offsets);
  if (!shapes || !offsets) return;
  size_t dim_count = 0;
  for (const FillRequest& request : requests) dim_count += request.t.dim();
  require(shapes->size() == dim_count && offsets->size() == dim_count,
          "global_shape and global_offset need one entry for each of the ", dim_count,
          " dimensions of t's tensors, but have ", shapes->size(), " and ", offsets->size());
  size_t first_entry = 0;
  for (FillRequest& request : requests) {
    request.global_shape.emplace(at::IntArrayRef(*shapes).slice(first_entry, request.t.dim()));
    request.global_offset.emplace(at::IntArrayRef(*offsets).slice(first_entry, request.t.dim()));
    first_entry += request.t.dim();
  }
}

void Arguments::read(Cursor cursor, double& parameter) const {
  const c10::IValue& value = values_[cursor.argument_index];
  if (value.isComplexDouble())
    throw_invalid_argument(get_name(cursor.argument_index), " must be real, but is ", value);
  parameter = value.isDouble() ? value.toDouble() : value.toScalar().toDouble();
}

void Arguments::read(Cursor cursor, bool& parameter) const {
  parameter = values_[cursor.argument_index].toBool();
}

void Arguments::read(Cursor cursor, Integer& parameter) const {
  const at::Scalar scalar = values_[cursor.argument_index].toScalar();
  if (!scalar.isIntegral(/*includeBool=*/false))
    throw_invalid_argument("low and high must be integers, but ", get_name(cursor.argument_index),
                           " is ", scalar.toDouble());
  parameter = scalar.type() == at::kUInt64 ? Integer{scalar.toUInt64()} : Integer{scalar.toLong()};
}

void Arguments::read(Cursor cursor, std::string_view& parameter) const {
  parameter = values_[cursor.argument_index].toStringView();
}

void Arguments::read(Cursor cursor, Dtype& parameter) const {
  const c10::IValue& value = values_[cursor.argument_index];
  Input& input = cursor.inputs.emplace_back(Input{get_name(cursor.argument_index)});
  if (value.isScalar()) {
    read(cursor, input.scalar);
    if (value.isInt()) input.scalar = convert_count_to_double(value.toInt());
    parameter = {Dtype::kFloat, 8, /*complex=*/false, "a number"};
  } else {
    input.tensor = get_tensor(cursor.argument_index, cursor.tensor_index);
    parameter = get_dtype(input.tensor);
  }
}

void Arguments::read(Cursor cursor, ScalarOrTensor& parameter) const {
  read(cursor, parameter.dtype);
  if (const Input& input = cursor.inputs.back(); !input.tensor.defined())
    parameter.scalar = input.scalar;
}

}  // namespace gpurand::ops
