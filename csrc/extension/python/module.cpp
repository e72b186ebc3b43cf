// Defines the Python module gpurand._C.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>

#include "extension/aten_compat/parity_check.h"
#include "extension/dispatch/boxed_call.h"
#include "extension/overrides/override_registry.h"
#include "extension/python/fast_call.h"
#include "extension/runtime/backend.h"
#include "extension/runtime/generator_access.h"
#include "extension/runtime/override_state.h"
#include "extension/tensor/memory_overlap.h"

namespace gpurand::ops {
namespace {

// `hook` is called before a tensor subclass sees a fill, until it returns True.
void set_subclass_hook(py::function hook) {
  static py::handle python_hook;  // never released, since it may outlive the interpreter
  python_hook = hook.release();
  subclass_hook = [] {
    const py::gil_scoped_acquire gil;
    if (python_hook().cast<bool>()) subclass_hook = nullptr;
  };
}

void check_signals() {
  if (PyGILState_GetThisThreadState() == nullptr) return;  // not one of Python's threads
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// Python represents a PortableState as (rank, world_size).
using StateTuple = std::pair<int32_t, int32_t>;

PortableState from_tuple(StateTuple state) { return {state.first, state.second}; }
StateTuple to_tuple(PortableState state) { return {state.rank, state.world_size}; }

void bind_op_infos(py::module_& module) {
  py::enum_<OpKind>(module, "OpKind")
      .value("FILL", OpKind::kFill)
      .value("UPDATE", OpKind::kUpdate)
      .value("FUNCTION", OpKind::kFunction);
  py::class_<OpInfo>(module, "OpInfo")
      .def_property_readonly("name", &OpInfo::get_name)
      .def_property_readonly(
          "overload", [](const OpInfo& info) { return info.op.operator_name().overload_name; })
      .def_readonly("kind", &OpInfo::kind)
      .def_readonly("is_foreach", &OpInfo::is_foreach)
      .def_property_readonly("is_in_place", &OpInfo::is_in_place)
      .def_property_readonly("functional_variant",
                             [](const OpInfo& info) {
                               return info.is_in_place()
                                          ? std::optional(info.functional_variant->get_name())
                                          : std::nullopt;
                             })
      .def_readonly("rng_condition", &OpInfo::rng_condition);
  module.def("list_ops", get_op_infos, py::return_value_policy::copy);
}

void bind_overrides(py::module_& module) {
  module.def("install_device_overrides", install_device_overrides);
  module.def("install_layer_overrides", install_layer_overrides);
  module.def("list_portable_ops", list_portable_ops);
  module.def("list_unsupported_ops", list_unsupported_ops);
  module.def("set_acceleration", [](bool is_enabled) { is_acceleration_enabled = is_enabled; });
  module.def("is_acceleration_enabled", [] { return is_acceleration_enabled.load(); });
  module.def("is_portable", [] { return get_portable_state().is_enabled(); });
  module.def("get_portable_state", [] { return to_tuple(get_portable_state()); });
  module.def("set_process_state",
             [](StateTuple state) { process_portable_state = from_tuple(state); });
  module.def("has_thread_state", [] { return thread_portable_state.has_value(); });
  module.def("set_thread_state",
             [](StateTuple state) { thread_portable_state = from_tuple(state); });
  module.def("call_in_state", [](StateTuple state, py::handle function, const py::tuple& args,
                                 const py::dict& kwargs) {
    const ScopedAssignment scope(thread_portable_state, from_tuple(state));
    return function(*args, **kwargs);
  });
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  poll_interrupt = check_signals;
  bind_fast_calls(module);
  module.def("set_subclass_hook", set_subclass_hook);
  module.def("run_subclass_hook", [] { run_subclass_hook(c10::python_ks); });
  py::enum_<ParityStatus>(module, "ParityStatus")
      .value("UNKNOWN", ParityStatus::kUnknown)
      .value("EQUAL", ParityStatus::kEqual)
      .value("DIFFERENT", ParityStatus::kDifferent)
      .value("NO_KERNEL", ParityStatus::kNoKernel);
  module.def("check_aten_parity", torch::wrap_pybind_function(check_aten_parity));
  module.def("check_no_overlap",
             [](const std::vector<at::Tensor>& written, const std::vector<at::Tensor>& read) {
               check_no_overlap(written, read);
             });
  bind_op_infos(module);
  bind_overrides(module);
  module.def("has_generator_state", has_generator_state);
  module.def("get_seed_and_call_count", get_seed_and_call_count);
  module.def("set_seed_and_call_count", set_seed_and_call_count);
}

}  // namespace gpurand::ops
