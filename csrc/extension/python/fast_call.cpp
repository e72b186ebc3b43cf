// Converts Python arguments to a dispatcher stack, without torch's general argument parser.
#include "extension/python/fast_call.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/autograd/python_variable.h>

#include "extension/dispatch/boxed_call.h"
#include "extension/runtime/key_resolver.h"

namespace gpurand::ops {
namespace {

bool try_read_int64(PyObject* object, int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0;
}

bool try_push_int_list(PyObject* object, Stack& stack) {
  if (!PyTuple_Check(object) && !PyList_Check(object)) return false;
  std::vector<int64_t> values(PySequence_Fast_GET_SIZE(object));
  for (size_t i = 0; i < values.size(); ++i) {
    if (!try_read_int64(PySequence_Fast_GET_ITEM(object, i), values[i])) return false;
  }
  stack.emplace_back(values);
  return true;
}

bool try_push_tensor_list(PyObject* object, Stack& stack) {
  if (!PyTuple_Check(object) && !PyList_Check(object)) return false;
  c10::List<at::Tensor> tensors;
  tensors.reserve(PySequence_Fast_GET_SIZE(object));
  for (PyObject* element :
       std::span(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object))) {
    if (!THPVariable_CheckExact(element)) return false;
    tensors.push_back(THPVariable_Unpack(element));
  }
  stack.emplace_back(std::move(tensors));
  return true;
}

// Pushes `object` and returns true if it has exactly the Python type that corresponds to `type`.
bool try_push_argument(PyObject* object, const c10::Type& type, Stack& stack) {
  const auto push_value = [&](auto&& value) {
    stack.emplace_back(std::forward<decltype(value)>(value));
    return true;
  };
  int64_t integer = 0;
  switch (type.kind()) {
    case c10::TypeKind::OptionalType:
      if (object == Py_None) return push_value(c10::IValue());
      return try_push_argument(object, *type.expectRef<c10::OptionalType>().getElementType(),
                               stack);
    case c10::TypeKind::TensorType:
      return THPVariable_CheckExact(object) && push_value(THPVariable_Unpack(object));
    case c10::TypeKind::FloatType:
      if (PyFloat_CheckExact(object)) return push_value(PyFloat_AS_DOUBLE(object));
      return try_read_int64(object, integer) && push_value(static_cast<double>(integer));
    case c10::TypeKind::NumberType:
      if (PyFloat_CheckExact(object)) return push_value(PyFloat_AS_DOUBLE(object));
      return try_read_int64(object, integer) && push_value(integer);
    case c10::TypeKind::IntType:
      return try_read_int64(object, integer) && push_value(integer);
    case c10::TypeKind::BoolType:
      return PyBool_Check(object) && push_value(object == Py_True);
    case c10::TypeKind::GeneratorType:
      return THPGenerator_Check(object) &&
             push_value(reinterpret_cast<THPGenerator*>(object)->cdata);
    case c10::TypeKind::StringType:
      return PyUnicode_CheckExact(object) && push_value(py::handle(object).cast<std::string>());
    case c10::TypeKind::ListType:
      if (type.containedType(0)->kind() == c10::TypeKind::TensorType)
        return try_push_tensor_list(object, stack);
      return try_push_int_list(object, stack);
    default:
      return false;
  }
}

// Returns false if the call does not match op's schema. If `keywords` is None, `arguments` also
// contains the keyword-only arguments, by position.
bool try_push_arguments(const c10::OperatorHandle& op, const py::tuple& arguments,
                        py::handle keywords, Stack& stack) {
  const auto& parameters = op.schema().arguments();
  Py_ssize_t unmatched_keyword_count = keywords.is_none() ? 0 : PyDict_GET_SIZE(keywords.ptr());
  stack.clear();
  stack.reserve(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    PyObject* argument = nullptr;
    if (i < arguments.size()) {
      if (parameters[i].kwarg_only() && !keywords.is_none()) return false;
      argument = PyTuple_GET_ITEM(arguments.ptr(), i);
    } else if (unmatched_keyword_count > 0) {
      argument = PyDict_GetItemString(keywords.ptr(), parameters[i].name().c_str());
      unmatched_keyword_count -= argument != nullptr ? 1 : 0;
    }
    const std::optional<c10::IValue>& default_value = parameters[i].default_value();
    if (argument == nullptr && default_value) {
      stack.push_back(*default_value);
    } else if (argument == nullptr || !try_push_argument(argument, *parameters[i].type(), stack)) {
      return false;
    }
  }
  return unmatched_keyword_count == 0 && arguments.size() <= parameters.size();
}

// Calls the first matching overload. Returns NotImplemented for tensor subclasses, torch function
// modes, symbolic values and type errors, which the caller then passes to torch.ops.
py::object try_call_overloads(const std::vector<c10::OperatorHandle>& overloads,
                              const py::tuple& arguments, py::handle keywords) {
  HANDLE_TH_ERRORS
  Stack stack;
  for (const c10::OperatorHandle& op : overloads) {
    if (at::impl::torch_function_mode_enabled() ||
        !try_push_arguments(op, arguments, keywords, stack))
      continue;
    {
      const py::gil_scoped_release gil_release;
      op.callBoxed(stack);
    }
    return stack.empty() ? py::none() : py::cast(stack.back().toTensor());
  }
  return py::reinterpret_borrow<py::object>(Py_NotImplemented);
  END_HANDLE_TH_ERRORS_PYBIND
}

py::cpp_function make_fast_call(const std::string& name,
                                const std::vector<std::string>& overload_names) {
  std::vector<c10::OperatorHandle> overloads;
  overloads.reserve(overload_names.size());
  for (const std::string& overload : overload_names)
    overloads.push_back(
        c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str()));
  return {[overloads](const py::tuple& arguments, py::handle keywords) {
    return try_call_overloads(overloads, arguments, keywords);
  }};
}

// Reads an int from -2^63 to 2^64 - 1 into `word`, modulo 2^64.
bool try_read_uint64(py::handle object, uint64_t& word) {
  if (!PyLong_CheckExact(object.ptr())) return false;
  word = PyLong_AsUnsignedLongLongMask(object.ptr());
  int64_t value = 0;
  return try_read_int64(object.ptr(), value) || object.equal(py::int_(word));
}

// Whether a torch function mode or a dispatch interceptor would see a call on tensors with `keys`.
bool has_call_interceptor(c10::DispatchKeySet keys = {}) {
  return at::impl::torch_function_mode_enabled() || has_dispatch_interceptor(keys);
}

// Returns None unless `seed` and `offset` are 64-bit ints and nothing intercepts the call.
py::object try_make_key(py::handle seed, py::handle offset) {
  Key key{};
  if (!try_read_uint64(seed, key.seed) || !try_read_uint64(offset, key.offset) ||
      has_call_interceptor())
    return py::none();
  return py::cast(make_host_key(key));
}

// Returns None unless `key_object` is a single int64 key on the CPU, `data_object` is a 64-bit int,
// and nothing intercepts the call.
py::object try_fold_in(py::handle key_object, py::handle data_object) {
  uint64_t data = 0;
  if (!THPVariable_CheckExact(key_object.ptr()) || !try_read_uint64(data_object, data))
    return py::none();
  const at::Tensor& key = THPVariable_Unpack(key_object.ptr());
  const bool is_supported = key.is_cpu() && key.scalar_type() == at::kLong &&
                            key.layout() == at::kStrided && !has_call_interceptor(key.key_set()) &&
                            key.has_storage() && !key.is_neg() && key.sizes() == at::IntArrayRef{2};
  if (!is_supported) return py::none();
  const auto* words = static_cast<const uint64_t*>(key.const_data_ptr());
  return py::cast(make_host_key(gpurand::fold_in({words[0], words[key.stride(0)]}, data)));
}

}  // namespace

void bind_fast_calls(py::module_& module) {
  module.def("make_fast_call", make_fast_call);
  module.def("try_make_key", try_make_key);
  module.def("try_fold_in", try_fold_in);
}

}  // namespace gpurand::ops
