// The arguments of a foreach launch. A tensor's descriptor is small enough that hundreds fit in the
// arguments of one kernel.
#pragma once

#include <optional>

#include "common/fill_params.h"
#include "common/key_source.h"
#include "common/layout/segments.h"

namespace gpurand {

// A tensor as `count` stream runs of `length` contiguous elements. Along a run, each operand is
// contiguous or constant. A pitch is the distance between consecutive runs.
struct ForeachTensor {
  void* data;
  Array<const void*, kMaxOperandCount> operands;
  int64_t index, index_pitch;  // in the stream; `index` is that of the first element
  int length, count;
  int pitch, key_pitch;
  Array<int, kMaxOperandCount> operand_pitches;
  uint32_t tensor_index;  // of the tensor in its list
  Array<Operand::Format, kMaxOperandCount> formats;
  Array<uint8_t, kMaxOperandCount> bytes;
  uint8_t varying_operand_mask;  // bit k is set if operand k varies along a run
  bool aligned;                  // whether the kernel can use vectorized accesses

  // Whether the runs are long enough for the foreach kernel, which assigns at least one warp to
  // each.
  bool fills_warps() const { return count == 1 || length >= 128; }

  // Describes `chunk`, a sub-range of params.shape. Returns nullopt if its layout does not have
  // this form, or its size or a pitch exceeds 2^30.
  static std::optional<ForeachTensor> from_params(const FillParams& params,
                                                  const TensorLayout& chunk,
                                                  uint32_t tensor_index = 0) {
    constexpr int kMaxExtent = 1 << 30;
    const Dimension run = get_stream_run(chunk);
    const auto outer_dimensions = get_outer_dimensions(chunk);
    const auto [count, pitch] = outer_dimensions.empty() ? Dimension{1, {}} : outer_dimensions[0];
    const int64_t max_pitch =
        std::max({pitch.memory, pitch.key, std::ranges::max(pitch.operands.values)});
    if (outer_dimensions.size() > 1 || run.step.memory != 1 ||
        std::ranges::max(run.step.operands.values) > 1 || max_pitch > kMaxExtent ||
        chunk.numel() > kMaxExtent) {
      return {};
    }
    ForeachTensor tensor{
        .data = static_cast<char*>(params.data) + chunk.origin.memory * params.dtype.bytes,
        .index = chunk.origin.index,
        .index_pitch = pitch.index,
        .length = static_cast<int>(run.size),
        .count = static_cast<int>(count),
        .pitch = static_cast<int>(pitch.memory),
        .key_pitch = static_cast<int>(pitch.key),
        .tensor_index = tensor_index};
    for (int k = 0; k < kMaxOperandCount; ++k) {
      tensor.operands[k] = params.operands[k].advance(chunk.origin.operands.values[k]).data;
      tensor.formats[k] = params.operands[k].format;
      tensor.bytes[k] = params.operands[k].bytes;
      tensor.operand_pitches[k] = static_cast<int>(pitch.operands.values[k]);
      tensor.varying_operand_mask |= run.step.operands.values[k] << k;
    }
    return tensor;
  }
};

// The key of tensor i is fold_in(source.load(), i) if `uses_fold_in`, else source.load(i * stride).
struct ForeachKeys {
  KeySource source;
  bool uses_fold_in;
  int64_t stride;
};

// Tensors that are processed with one sampler factory. `operands` holds the scalars that they
// share.
struct ForeachParams {
  const DistributionSpec& distribution;
  Dtype dtype;
  Operands operands;
  std::vector<ForeachTensor> tensors;
};

}  // namespace gpurand
