// Runs the vendor engines' orderings on the host with the writers and the work partition of a GPU,
// one work item at a time.
#include "common/compat/vendor/seeding.h"

using namespace gpurand;

// Fills `output`, which has `element_count` elements of `element_size` bytes. If `is_uniform`, they
// are floats and receive uniform values. Otherwise they are zero-initialized integers, and each bit
// is set with probability `p`. MTGP32 has no work items and leaves `output` unchanged.
extern "C" void fill_with_gpu_ordering(const char* engine_name, uint64_t seed, uint64_t offset,
                                       bool is_uniform, double p, int element_size,
                                       int64_t element_count, void* output) {
  const VendorEngine engine =
      std::ranges::find(kVendorEngines, engine_name, &NamedEngine::name)->engine;
  const DistributionSpec distribution =
      is_uniform ? DistributionSpec{UniformSpec{0, 1}} : BitsSpec{p};
  TensorLayout layout;
  layout.push({element_count, {.memory = 1}});
  const Dtype dtype{is_uniform ? Dtype::kFloat : Dtype::kUnsigned, element_size, false, ""};
  const VendorConversion conversion{engine, distribution, dtype, output, layout};
  const WordOrdering any_ordering = make_ordering(
      engine, {{seed, offset}}, compute_output_requirements(conversion), /*on_gpu=*/true,
      [](const void* table, size_t /*byte_count*/) { return table; });
  visit_vendor_kernel(any_ordering, conversion, [](const auto& ordering, const auto& writer) {
    if constexpr (requires { ordering.count_work_items(writer); }) {
      for (int64_t work_item_index = 0; work_item_index < ordering.count_work_items(writer);
           ++work_item_index)
        ordering.run_work_item(work_item_index, writer);
    }
  });
}
