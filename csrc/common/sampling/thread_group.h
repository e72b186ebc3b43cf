// The ThreadGroup interface of the row ops, its single-thread implementation, and a top-k selection
// that works with any implementation.
//
// A ThreadGroup is a set of threads that cooperate on one row. It has these members:
//
//   get_thread_rank(), size()
//       This thread's index in the group, and the number of threads.
//   reduce(value, combine)
//       Returns the reduction of all threads' values to every thread. All threads must call it.
//   get_score_lower_bound(), update_score_lower_bound(score), reset_score_lower_bound()
//       A lower bound on the row's maximum score, shared by the threads.
//   is_filtered_out(iteration)
//       Whether top_k is known to exclude all tokens that this thread reads in `iteration`.
//   generate_raw_bits(row, group)
//       Returns row.generate_raw_bits(group), possibly from a batch.
//   find_kth_largest(row, k, thread_max)
//       Returns the k-th largest value of `row`, which may be NaN or -inf. `thread_max` is the
//       maximum of this thread's values.
#pragma once

#include "common/sampling/logit_row.h"
#include "gpurand/detail/math/ordered_bits.h"

namespace gpurand {

// Returns the k-th largest value of `row` by bisection, with one pass over the row per bit.
template <class R, class ThreadGroup>
GPURAND_FN R find_kth_largest_by_counting(const LogitRow<R>& row, int64_t k,
                                          ThreadGroup& thread_group) {
  const auto has_k_values_at_least = [&](R bound) {
    int64_t count = 0;
    row.for_each_group(thread_group, 0, row.group_count, [&](int /*group*/, const auto& values) {
      GPURAND_UNROLL
      for (const R value : values.elements) count += value >= bound ? 1 : 0;
    });
    return thread_group.reduce(count, [](int64_t a, int64_t b) { return a + b; }) >= k;
  };
  return find_largest_satisfying<R>(has_k_values_at_least, row.get_significant_bit_count());
}

// A ThreadGroup of one thread.
class SingleThreadGroup {
 public:
  GPURAND_FN static int get_thread_rank() { return 0; }
  GPURAND_FN static int size() { return 1; }
  GPURAND_FN static bool is_filtered_out(int /*iteration*/) { return false; }

  template <class T, class Combine>
  GPURAND_FN static T reduce(const T& value, const Combine& /*combine*/) {
    return value;
  }

  GPURAND_FN float get_score_lower_bound() const { return score_lower_bound_; }
  GPURAND_FN void update_score_lower_bound(float score) {
    score_lower_bound_ = score > score_lower_bound_ ? score : score_lower_bound_;
  }
  GPURAND_FN void reset_score_lower_bound() { score_lower_bound_ = -INFINITY; }

  template <class R>
  GPURAND_FN static auto generate_raw_bits(const LogitRow<R>& row, int group) {
    return row.generate_raw_bits(group);
  }

  template <class R>
  GPURAND_FN R find_kth_largest(const LogitRow<R>& row, int64_t k, R /*thread_max*/) {
    return find_kth_largest_by_counting(row, k, *this);
  }

 private:
  float score_lower_bound_ = -INFINITY;
};

}  // namespace gpurand
