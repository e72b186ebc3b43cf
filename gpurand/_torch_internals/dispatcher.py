"""Private interfaces of torch's dispatcher and of `torch.ops`."""

import functools
from collections.abc import Callable
from typing import Any

from torch import DispatchKey, DispatchKeySet, FunctionSchema
from torch._C import _dispatch_get_all_op_names as list_op_names
from torch._C import _dispatch_has_kernel_for_dispatch_key as has_kernel
from torch._C import _ExcludeDispatchKeyGuard as ExcludeDispatchKeyGuard
from torch._C import _len_torch_dispatch_stack as count_dispatch_modes
from torch._ops import OperatorBase, OpOverload, OpOverloadPacket

__all__ = [
    "ExcludeDispatchKeyGuard",
    "OpOverload",
    "OpOverloadPacket",
    "OperatorBase",
    "call_kernel",
    "count_dispatch_modes",
    "get_schema",
    "has_kernel",
    "list_op_names",
    "redispatch",
    "set_packet_function",
    "wrap_python_kernel",
]


def get_schema(op: OpOverload) -> FunctionSchema:
    return op._schema


def redispatch(op: OpOverload, keys: DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
    """Call the kernel of the highest-priority key in `keys`, whatever keys the arguments have."""
    return op.redispatch(keys, *args, **kwargs)


def call_kernel(op: OpOverload, key: DispatchKey, /, *args: Any, **kwargs: Any) -> Any:
    """Call the dispatcher's kernel for `key`, which may be an alias key. Skip Python kernels."""
    return op._op_dk(key, *args, **kwargs)


def set_packet_function(packet: OpOverloadPacket, function: Callable[..., Any]) -> None:
    """Make `packet(...)` call `function` instead of torch's overload resolution."""
    packet._op = functools.wraps(packet._op)(function)


def wrap_python_kernel(op: OperatorBase, key: DispatchKey, wrapper: Callable[..., Any]) -> None:
    """Replace the Python dispatcher's kernel for `key` with `wrapper(kernel, *args, **kwargs)`."""
    op.py_kernels[key] = functools.partial(wrapper, op.py_kernels[key])
    op._dispatch_cache.clear()
