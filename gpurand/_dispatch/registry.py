"""The properties of the random ops, by overload."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from gpurand import _C
from gpurand._dispatch.arguments import bind_arguments
from gpurand._torch_internals.dispatcher import OpOverload, OpOverloadPacket, get_schema


def _find_overload(name: str, overload_name: str) -> OpOverload:
    op: OpOverload = getattr(getattr(torch.ops.gpurand, name), overload_name or "default")
    return op


OP_INFOS = {_find_overload(info.name, info.overload): info for info in _C.list_ops()}
# The out-of-place op for each in-place op.
FUNCTIONAL_VARIANTS = {
    op: _find_overload(info.functional_variant, info.overload)
    for op, info in OP_INFOS.items()
    if info.functional_variant is not None
}


def list_overloads(packet: OpOverloadPacket) -> list[OpOverload]:
    """Return the overloads of `packet` that have a descriptor, in the order of registration."""
    return [op for op in OP_INFOS if op.overloadpacket is packet]


def consumes_rng_state(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Return whether `op(*args, **kwargs)` uses a key, from its arguments or from a generator."""
    return all(bind_arguments(op, args, kwargs)[name] for name in OP_INFOS[op].rng_condition)


def is_attention_op(op: OpOverload) -> bool:
    """Return whether the random ATen op `op` is an attention kernel, random only with dropout."""
    return any(parameter.name == "dropout_p" for parameter in get_schema(op).arguments)
