// Reads and advances the internal state of torch's CPU and CUDA generators.
#include "extension/runtime/generator_access.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

#ifdef GPURAND_GPU
#include <ATen/cuda/CUDAGeneratorImpl.h>
#endif

#include "extension/runtime/override_state.h"
#include "gpurand/stream.h"

namespace gpurand::ops {
namespace {

// torch's accessors copy the engine's 2.5 KB four times, which costs as much as a small fill. An
// explicit instantiation may name a private member.
at::mt19937& get_mt19937_engine(at::CPUGeneratorImpl& generator);

template <at::mt19937 at::CPUGeneratorImpl::* kEngine>
struct EngineAccess {
  friend at::mt19937& get_mt19937_engine(at::CPUGeneratorImpl& generator) {
    return generator.*kEngine;
  }
};
template struct EngineAccess<&at::CPUGeneratorImpl::engine_>;

at::mt19937_data_pod& get_mt19937_state(const at::Generator& generator) {
  static_assert(std::is_standard_layout_v<at::mt19937> &&
                sizeof(at::mt19937) == sizeof(at::mt19937_data_pod));
  return reinterpret_cast<at::mt19937_data_pod&>(
      get_mt19937_engine(*generator.get<at::CPUGeneratorImpl>()));
}

// Portable mode stores a CPU generator's call count as the difference between state words 0 and 1
// and their values after seeding, so get_state() and set_state() preserve it. The low 31 bits of
// the count are in the low 31 bits of word 0, which MT19937 never reads.
class CallCounter {
 public:
  explicit CallCounter(at::mt19937_data_pod& state)
      : words_(state.state_.data()),
        initial_word0_(static_cast<uint32_t>(state.seed_)),
        initial_word1_(1812433253 * (initial_word0_ ^ initial_word0_ >> 30) + 1) {}

  uint64_t get() const {
    return ((words_[0] - initial_word0_) & kLow31Bits) | uint64_t{words_[1] - initial_word1_} << 31;
  }

  void set(uint64_t call_count) const {
    words_[0] = (words_[0] & ~kLow31Bits) |
                ((initial_word0_ + static_cast<uint32_t>(call_count)) & kLow31Bits);
    words_[1] = initial_word1_ + static_cast<uint32_t>(call_count >> 31);
  }

 private:
  static constexpr uint32_t kLow31Bits = 0x7fffffff;

  uint32_t* words_;
  uint32_t initial_word0_, initial_word1_;
};

// Throws unless seeding resets the call count to 0. If torch changed how it seeds MT19937, portable
// mode would otherwise derive different keys without an error. The test runs once.
void check_call_count_encoding() {
  static const uint64_t initial_call_count = [] {
    at::Generator generator = at::detail::createCPUGenerator();
    generator.set_current_seed(0x0123456789abcdef);
    return CallCounter(get_mt19937_state(generator)).get();
  }();
  TORCH_CHECK(initial_call_count == 0, kErrorPrefix,
              "portable mode does not support this torch version: a newly seeded CPU generator "
              "must have call count 0, but has ",
              initial_call_count,
              ". Upgrade gpurand, or pass key= instead of calling use_portable().");
}

// Returns the generator's seed, with the index of this call as the offset, and advances it.
Key reserve_call_index(at::Generator generator) {
  if (!generator.device().is_cpu()) {
    const Key reserved = reserve_philox_state(std::move(generator), 4).key;
    return {reserved.seed, reserved.offset / 4};
  }
  check_call_count_encoding();
  const std::scoped_lock lock(generator.mutex());
  at::mt19937_data_pod& state = get_mt19937_state(generator);
  const CallCounter counter(state);
  const uint64_t call_count = counter.get();
  counter.set(call_count + 1);
  return {state.seed_, call_count};
}

}  // namespace

at::Generator get_generator_or_default(const std::optional<at::Generator>& generator,
                                       at::Device device) {
  return generator ? *generator : at::globalContext().defaultGenerator(device);
}

at::Generator make_seeded_generator(at::Device device, uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device).clone();
  generator.set_current_seed(seed);
  return generator;
}

KeySource reserve_philox_state([[maybe_unused]] at::Generator generator,
                               [[maybe_unused]] uint64_t increment) {
#ifdef GPURAND_GPU
  const std::scoped_lock lock(generator.mutex());
  const at::PhiloxCudaState state =
      generator.get<at::CUDAGeneratorImpl>()->philox_cuda_state(increment);
  if (!state.captured_) return {.key = {state.seed_.val, state.offset_.val}};
  return {.key = {0, state.offset_intragraph_},
          .seeds = reinterpret_cast<const uint64_t*>(state.seed_.ptr),
          .offsets = reinterpret_cast<const uint64_t*>(state.offset_.ptr)};
#else
  TORCH_INTERNAL_ASSERT(false, "a GPU generator in a build without GPU kernels");
#endif
}

KeySource draw_next_key(at::Generator generator) {
  if (get_portable_state().is_enabled()) {
    const Key seed_and_index = reserve_call_index(std::move(generator));
    return {.key = derive_call_key(seed_and_index.seed, seed_and_index.offset)};
  }
  // torch keeps offsets at multiples of 4.
  if (!generator.device().is_cpu()) return reserve_philox_state(std::move(generator), 4);
  const std::scoped_lock lock(generator.mutex());
  auto* engine = generator.get<at::CPUGeneratorImpl>();
  return {.key = {engine->random64(), engine->random64()}};
}

void visit_mt19937_state(at::Generator generator, c10::function_ref<void(Mt19937&)> visit) {
  const std::scoped_lock lock(generator.mutex());
  at::mt19937_data_pod& data = get_mt19937_state(generator);
  // torch's `left_` is one more than the number of words left.
  Mt19937 engine{data.state_.data(), Mt19937::kWords + 1 - data.left_};
  visit(engine);
  data.next_ = engine.position;
  data.left_ = Mt19937::kWords + 1 - engine.position;
}

bool has_generator_state(const at::Generator& generator, const at::Tensor& state) {
  const at::Tensor current_state = generator.get_state();
  return std::memcmp(current_state.const_data_ptr(), state.const_data_ptr(),
                     current_state.nbytes()) == 0;
}

std::pair<uint64_t, uint64_t> get_seed_and_call_count(at::Generator generator) {
  check_call_count_encoding();
  const std::scoped_lock lock(generator.mutex());
  at::mt19937_data_pod& state = get_mt19937_state(generator);
  return {state.seed_, CallCounter(state).get()};
}

void set_seed_and_call_count(at::Generator generator, uint64_t seed, uint64_t call_count) {
  check_call_count_encoding();
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
  CallCounter(get_mt19937_state(generator)).set(call_count);
}

}  // namespace gpurand::ops
