// Decides overlap by a bounded integer search over the strides, and avoids comparing all pairs of
// a long list.
#include "extension/tensor/memory_overlap.h"

#include <c10/util/FunctionRef.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "common/interrupt.h"
#include "extension/tensor/tensor_utils.h"

namespace gpurand::ops {
namespace {

// The half-open range of addresses that contains a tensor's bytes.
struct Extent {
  int64_t begin, end;
};

Extent get_byte_extent(const at::Tensor& t) {
  if (!t.defined() || t.layout() != at::kStrided || !has_data(t) ||
      t.key_set().has_any(c10::python_ks) || t.numel() == 0)
    return {};
  int64_t max_offset = 0;
  for (int64_t i = 0; i < t.dim(); ++i) max_offset += (t.size(i) - 1) * t.stride(i);
  const auto begin = reinterpret_cast<intptr_t>(t.const_data_ptr());
  return {begin, begin + (max_offset + 1) * t.element_size()};
}

// A stride in bytes, and its maximum multiple.
using StrideTerm = std::pair<int64_t, int64_t>;

// Whether `target` is a sum of multiples of the strides of `terms`, which are in descending order.
bool is_sum_of_strides(int64_t target, std::span<const StrideTerm> terms) {
  if (terms.empty()) return target == 0;
  const auto [stride, max_multiple] = terms[0];
  int64_t max_remaining_sum = 0;
  for (const auto& [term_stride, term_multiple] : terms.subspan(1))
    max_remaining_sum += term_stride * term_multiple;
  for (int64_t multiple = std::min(max_multiple, target / stride);
       multiple >= 0 && target - multiple * stride <= max_remaining_sum; --multiple) {
    if (is_sum_of_strides(target - multiple * stride, terms.subspan(1))) return true;
  }
  return false;
}

// Finds the pairs of a written tensor and another tensor that may overlap, without comparing all.
//
// Views that interleave, such as a matrix's columns, have intersecting address ranges. Their ranges
// modulo the row stride are disjoint, though. So each group of intersecting ranges is divided again
// modulo its largest strides, until the groups are small or no stride is left.
class OverlapSearch {
 public:
  using Visitor = c10::function_ref<void(size_t written_index, size_t other_index)>;

  // Indices count the tensors of `written`, and then those of `read`.
  OverlapSearch(at::TensorList written, at::TensorList read, Visitor visit)
      : written_(written), read_(read), visit_(visit) {}

  void run() {
    Ranges ranges;
    for (size_t i = 0; i < written_.size() + read_.size(); ++i) {
      if (const Extent extent = get_byte_extent(get_tensor(i)); extent.begin < extent.end)
        ranges.push_back({extent, i});
    }
    search_groups(ranges, /*modulus=*/0);
  }

 private:
  struct Range : Extent {
    size_t index;
  };
  using Ranges = c10::SmallVector<Range, 4>;
  static constexpr size_t kMaxUndividedGroupSize = 8;
  static constexpr int64_t kPairsPerPoll = 1 << 14;

  const at::Tensor& get_tensor(size_t index) const {
    return index < written_.size() ? written_[index] : read_[index - written_.size()];
  }

  // `ranges` are modulo `modulus`, or addresses if that is 0.
  void search_groups(Ranges& ranges, int64_t modulus) {
    std::ranges::sort(ranges, {}, &Range::begin);
    for (size_t first = 0, end = 0; first < ranges.size(); first = end) {
      for (int64_t max_end = ranges[first].end; end < ranges.size() && ranges[end].begin < max_end;
           ++end)
        max_end = std::max(max_end, ranges[end].end);
      const std::span group(ranges.data() + first, end - first);
      const int64_t next_modulus =
          group.size() > kMaxUndividedGroupSize ? reduce_modulus(group, modulus) : modulus;
      if (next_modulus == modulus) {
        visit_pairs(group);
      } else {
        Ranges residues = compute_residues(group, next_modulus);
        search_groups(residues, next_modulus);
      }
    }
  }

  // The largest divisor of `modulus` that divides each tensor's largest remaining stride.
  int64_t reduce_modulus(std::span<const Range> group, int64_t modulus) const {
    int64_t divisor = modulus;
    for (const Range& range : group) {
      int64_t max_stride = 0;
      for_each_remaining_dimension(range.index, modulus, [&](int64_t /*size*/, int64_t stride) {
        max_stride = std::max(max_stride, stride);
      });
      divisor = std::gcd(divisor, max_stride);
    }
    return divisor;
  }

  // A range that passes `modulus` wraps around, and so has a second copy that starts below 0.
  Ranges compute_residues(std::span<Range> group, int64_t modulus) const {
    std::ranges::sort(group, {}, &Range::index);
    Ranges residues;
    for (const Range& range : group) {
      if (!residues.empty() && residues.back().index == range.index) continue;
      const at::Tensor& t = get_tensor(range.index);
      const int64_t begin = reinterpret_cast<intptr_t>(t.const_data_ptr()) % modulus;
      int64_t end = begin + t.element_size();
      for_each_remaining_dimension(
          range.index, modulus, [&](int64_t size, int64_t stride) { end += (size - 1) * stride; });
      residues.push_back({{begin, end}, range.index});
      if (end > modulus) residues.push_back({{begin - modulus, end - modulus}, range.index});
    }
    return residues;
  }

  // Calls visit(size, stride in bytes) for each dimension that changes the address modulo
  // `modulus`.
  void for_each_remaining_dimension(size_t index, int64_t modulus, const auto& visit) const {
    const at::Tensor& t = get_tensor(index);
    for (int64_t i = 0; i < t.dim(); ++i) {
      const int64_t stride = t.stride(i) * t.element_size();
      if (t.size(i) > 1 && (modulus == 0 || stride % modulus != 0)) visit(t.size(i), stride);
    }
  }

  // `group` is sorted by the ranges' starts.
  void visit_pairs(std::span<const Range> group) {
    if (std::ranges::min(group, {}, &Range::index).index >= written_.size()) return;
    for (auto a = group.begin(); a != group.end(); ++a) {
      for (auto b = a + 1; b != group.end() && b->begin < a->end; ++b) {
        if (++pair_count_ % kPairsPerPoll == 0) poll_interrupt();
        const auto [low_index, high_index] = std::minmax(a->index, b->index);
        if (low_index < written_.size() && low_index != high_index) visit_(low_index, high_index);
      }
    }
  }

  at::TensorList written_, read_;
  Visitor visit_;
  int64_t pair_count_ = 0;
};

}  // namespace

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  if (a.const_data_ptr() != b.const_data_ptr() || a.dtype() != b.dtype() || a.sizes() != b.sizes())
    return false;
  for (int64_t i = 0; i < a.dim(); ++i) {
    if (a.size(i) > 1 && a.stride(i) != b.stride(i)) return false;
  }
  return true;
}

bool has_memory_overlap(const at::Tensor& a, const at::Tensor& b) {
  const Extent first = get_byte_extent(a), second = get_byte_extent(b);
  if (first.end <= second.begin || second.end <= first.begin || a.device() != b.device())
    return false;
  // They overlap if an offset from a's first byte plus an offset back from b's last byte equals the
  // distance between those two bytes.
  std::map<int64_t, int64_t, std::greater<>> max_multiples{
      {1, a.element_size() + b.element_size() - 2}};
  for (const at::Tensor& t : {a, b}) {
    for (int64_t i = 0; i < t.dim(); ++i)
      max_multiples[t.stride(i) * t.element_size()] += t.size(i) - 1;
  }
  max_multiples.erase(0);
  return is_sum_of_strides(second.end - 1 - first.begin,
                           std::vector<StrideTerm>(max_multiples.begin(), max_multiples.end()));
}

void check_no_overlap(at::TensorList written, at::TensorList read) {
  const auto check_pair = [&](size_t written_index, size_t other_index) {
    const at::Tensor& t = written[written_index];
    if (other_index < written.size()) {
      require(!has_memory_overlap(t, written[other_index]),
              "the tensors of t must not share memory, but t[", written_index, "] and t[",
              other_index, "] do");
      return;
    }
    const at::Tensor& input = read[other_index - written.size()];
    require(!has_memory_overlap(t, input) ||
                (written_index == other_index % written.size() && is_same_view(t, input)),
            "t must not partly overlap an input, but t of shape ", t.sym_sizes(),
            " overlaps an input of shape ", input.sym_sizes(), ". Clone that input first.");
  };
  if (written.size() > 1) return OverlapSearch(written, read, check_pair).run();
  for (size_t i = 0; i < written.size() * read.size(); ++i) check_pair(0, 1 + i);
}

}  // namespace gpurand::ops
