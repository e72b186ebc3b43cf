"""Selects the overload of an op from the types of the arguments, and calls it."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gpurand import _C
from gpurand._dispatch.arguments import check_key, normalize_randint_bounds, to_python_scalar
from gpurand._dispatch.registry import FUNCTIONAL_VARIANTS, list_overloads
from gpurand._torch_internals.dispatcher import (
    OpOverload,
    OpOverloadPacket,
    count_dispatch_modes,
    get_schema,
    set_packet_function,
)
from gpurand._torch_internals.functorch import is_transform_active

# Functions `(op_name, *args) -> args` for positional arguments that no schema accepts.
_ARGUMENT_NORMALIZERS = {
    torch.ops.gpurand.randint_: normalize_randint_bounds,
    torch.ops.gpurand.randint: normalize_randint_bounds,
}


def _unwrap_numpy_scalar(value: Any) -> Any:
    return value if isinstance(value, Tensor) else to_python_scalar(value)


def _classify_argument(value: object) -> str:
    if isinstance(value, Tensor):
        return "tensor"
    return "list" if isinstance(value, (list, tuple)) else "other"


def _classify_parameters(op: OpOverload) -> dict[str, str]:
    """Return, by parameter, the result of `_classify_argument` that selects this overload."""
    categories = {}
    for parameter in get_schema(op).arguments:
        if isinstance(parameter.type, torch.TensorType):
            categories[parameter.name] = "tensor"
        else:
            is_list = isinstance(parameter.type, torch.ListType)
            categories[parameter.name] = "list" if is_list else "other"
    return categories


class Operator:
    """All overloads of one op.

    Arguments of built-in types and plain tensors take the fast path, a direct call from the
    extension to the dispatcher. Subclasses, modes, symbolic values and Dynamo need `torch.ops`.
    """

    def __init__(self, packet: OpOverloadPacket) -> None:
        self._name = packet.__name__
        self._default_overload = packet.default
        self._normalize_arguments = _ARGUMENT_NORMALIZERS.get(packet)
        parameters = get_schema(packet.default).arguments
        self._positional_names = tuple(p.name for p in parameters if not p.kwarg_only)
        self._keyword_names = tuple(p.name for p in parameters if p.kwarg_only)

        overloads = list_overloads(packet) or [packet.default]  # fold_in has no descriptor
        self._try_fast_call = _C.make_fast_call(
            get_schema(packet.default).name, [get_schema(op).overload_name for op in overloads]
        )
        signatures = {op: _classify_parameters(op) for op in overloads}
        self._overloaded_names = tuple(
            p.name
            for p in parameters
            if len({signature[p.name] for signature in signatures.values()}) > 1
        )
        self._overloads_by_categories = {
            tuple(signature[name] for name in self._overloaded_names): op
            for op, signature in signatures.items()
        }

    def call(self, *arguments: Any) -> Tensor:
        """Call the op with all its arguments, keyword-only ones included, in schema order."""
        if (
            is_dynamo_compiling()
            or (result := self._try_fast_call(arguments, None)) is NotImplemented
        ):
            positional_count = len(self._positional_names)
            kwargs = dict(zip(self._keyword_names, arguments[positional_count:], strict=True))
            return self._call_through_torch_ops(arguments[:positional_count], kwargs)
        return result

    def replace_overload_resolution(self) -> None:
        """Route calls of the op's packet in `torch.ops.gpurand` through this object.

        torch tries each overload and formats the tensors into error messages that it discards,
        which takes milliseconds and synchronizes with the GPU.
        """
        try_fast_call = self._try_fast_call

        def call_packet(*args: Any, **kwargs: Any) -> Tensor:
            result = try_fast_call(args, kwargs)
            if result is NotImplemented:
                return self._call_through_torch_ops(args, kwargs)
            return result

        set_packet_function(self._default_overload.overloadpacket, call_packet)

    def _call_through_torch_ops(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        if not is_dynamo_compiling():
            _C.run_subclass_hook()  # the autograd kernel does too, but not in inference mode
        if kwargs.get("key") is not None:
            check_key(self._name, kwargs["key"])
        names = self._positional_names
        while len(args) < len(names) and names[len(args)] in kwargs:
            args = (*args, kwargs.pop(names[len(args)]))
        if self._normalize_arguments and len(args) == len(names):
            args = self._normalize_arguments(self._name, *args)
        args = tuple(_unwrap_numpy_scalar(value) for value in args)
        kwargs = {name: _unwrap_numpy_scalar(value) for name, value in kwargs.items()}
        arguments = {**dict(zip(names, args, strict=False)), **kwargs}
        categories = tuple(_classify_argument(arguments.get(n)) for n in self._overloaded_names)
        op = self._overloads_by_categories.get(categories, self._default_overload)
        result: Tensor = op(*args, **kwargs)
        return result


class InPlaceOperator(Operator):
    """An op that writes its first argument, `t`."""

    def __init__(self, packet: OpOverloadPacket) -> None:
        super().__init__(packet)
        self._functional_variant = Operator(FUNCTIONAL_VARIANTS[packet.default].overloadpacket)

    def fill(self, *arguments: Any) -> Tensor:
        """Call the op with all its arguments in schema order, and return the object `t`."""
        if is_dynamo_compiling() or self._try_fast_call(arguments, None) is NotImplemented:
            self.call(*arguments)
        return arguments[0]  # type: ignore[no-any-return]

    def fill_new_tensor(self, *arguments: Any) -> Tensor:
        """Return the op's values in `t`, which the caller has allocated, or in another tensor.

        vmap needs the functional variant to batch the result, and selective checkpointing to save
        it.
        """
        if torch.compiler.is_compiling() or is_transform_active() or count_dispatch_modes():
            return self._functional_variant.call(*arguments)
        return self.fill(*arguments)
