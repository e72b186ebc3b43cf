"""Checks and converts arguments that `torch.ops` would reject with a list of its schemas."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gpurand._torch_internals.dispatcher import OpOverload, get_schema


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar or a 0-dim tensor to a Python scalar. Return other values as is."""
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return value
    return value.item() if getattr(value, "ndim", None) == 0 else value


def is_static_int(value: Any) -> bool:
    """Return whether `value` is an int and not symbolic, so that a comparison adds no guard."""
    return isinstance(value, int) and (
        not is_dynamo_compiling() or torch.fx.experimental.symbolic_shapes.has_static_value(value)
    )


def bind_arguments(
    op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments of `op(*args, **kwargs)` by name, including the defaults."""
    defaults = {parameter.name: parameter.default_value for parameter in get_schema(op).arguments}
    return {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}


def check_key(op_name: str, key: object) -> None:
    if not isinstance(key, Tensor):
        seed = key if isinstance(key, int) else "seed"
        raise ValueError(
            f"gpurand: {op_name}: key must be a tensor, but is of type {type(key).__name__}; "
            f"use gpurand.key({seed})"
        )


def normalize_randint_bounds(
    op_name: str, t: Tensor, low: Any, high: Any
) -> tuple[Tensor, int, int | None]:
    """Convert the bounds to Python scalars, and `high=2**64`, which no schema accepts, to None."""
    low, high = to_python_scalar(low), to_python_scalar(high)
    if is_static_int(high) and high == 2**64 and t.dtype == torch.uint64:
        high = None
    for name, bound in ("low", low), ("high", high):
        if is_static_int(bound) and not -(2**63) <= bound < 2**64:
            raise ValueError(
                f"gpurand: {op_name}: {name} must be in the range of {t.dtype}, but is {bound}"
            )
    return t, low, high
