"""In portable mode, makes torch's random ops on a DTensor match the unsharded result."""

import functools
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet

from gpurand import _C
from gpurand._dispatch.registry import is_attention_op
from gpurand._integrations.dtensor.handlers import register_handlers
from gpurand._patching import Function, wrap_attribute
from gpurand._torch_internals.dispatcher import (
    OpOverload,
    call_kernel,
    has_kernel,
    list_op_names,
    redispatch,
)
from gpurand._torch_internals.dtensor import MAKE_DTENSOR, OpHandler, register_op_handlers

COMPOSITE_KEYS = (
    DispatchKey.CompositeExplicitAutograd,
    DispatchKey.CompositeExplicitAutogradNonFunctional,
)
OVERRIDE_KEYS = DispatchKeySet(DispatchKey.BackendSelect) | DispatchKeySet(DispatchKey.CPU)


class _PortableOnlyKey:
    """A dict key that equals `op` only in portable mode.

    A DTensor handler cannot decline a call, so DTensor must not find it outside portable mode.
    """

    def __init__(self, op: OpOverload) -> None:
        self.op = op

    def __hash__(self) -> int:
        return hash(self.op)

    def __eq__(self, other: object) -> bool:
        return other is self.op and _C.is_portable()


def _run_override(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Pass the DTensors to the op's override, which calls gpurand's ops on them."""
    return redispatch(op, OVERRIDE_KEYS, *args, **kwargs)


def _run_composite(
    key: DispatchKey, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Pass the DTensors to the op's composite kernel, which calls an op that has an override."""
    return call_kernel(op, key, *args, **kwargs)


def _make_handlers() -> dict[_PortableOnlyKey, OpHandler]:
    handlers: dict[_PortableOnlyKey, OpHandler] = {}
    portable_ops = set(_C.list_portable_ops())
    for qualified_name in list_op_names():
        namespace, _, name = qualified_name.partition("::")
        if namespace != "aten":
            continue
        handler: OpHandler
        if qualified_name in portable_ops:
            handler = _run_override
        elif keys := [key for key in COMPOSITE_KEYS if has_kernel(qualified_name, key)]:
            handler = functools.partial(_run_composite, keys[0])
        else:
            continue
        packet_name, _, overload_name = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet_name), overload_name or "default")
        if torch.Tag.nondeterministic_seeded in op.tags and not is_attention_op(op):
            handlers[_PortableOnlyKey(op)] = handler
    return handlers


def _make_dtensor(make_dtensor: Function, factory: Function, *args: Any, **kwargs: Any) -> Any:
    """DTensor's `rand` and `randn` would fill each shard as a plain tensor."""
    if not _C.is_portable() or factory not in (torch.rand, torch.randn):
        return make_dtensor(factory, *args, **kwargs)
    t = make_dtensor(torch.empty, *args, **kwargs)
    with torch.no_grad():
        return t.uniform_() if factory is torch.rand else t.normal_()


@functools.cache
def install_hooks() -> None:
    wrap_attribute(*MAKE_DTENSOR, _make_dtensor)
    register_handlers()
    register_op_handlers(_make_handlers())
