"""Validates the global call, so that every rank raises before any generator advances."""

from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from gpurand._dispatch.registry import FUNCTIONAL_VARIANTS
from gpurand._torch_internals.dispatcher import OpOverload, get_schema
from gpurand._torch_internals.dtensor import all_gather, get_local_tensor
from gpurand._torch_internals.utils import tree_map_only


def require_dtensor(op: OpOverload, first_argument: object) -> DTensor:
    if not isinstance(first_argument, DTensor):
        raise ValueError(
            f"gpurand: {op.overloadpacket.__name__}: {get_schema(op).arguments[0].name} must be a "
            f"DTensor if another argument is one, but is a {type(first_argument).__name__}"
        )
    return first_argument


def check_metadata(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Check everything but the values of tensors, by a call on meta tensors of global shape."""
    op_name = op.overloadpacket.__name__
    if (engine := kwargs.get("engine")) not in (None, "portable"):
        raise ValueError(
            f"gpurand: {op_name}: a DTensor needs engine 'portable', but engine is {engine!r}"
        )
    for name in "global_shape", "global_offset":
        if kwargs.get(name) is not None:
            raise ValueError(
                f"gpurand: {op_name}: {name} must be None for a DTensor, whose placements "
                f"determine it, but is {kwargs[name]}"
            )

    def to_meta_tensor(t: Tensor) -> Tensor:
        return torch.empty(t.shape, dtype=t.dtype, device="meta")

    args, kwargs = tree_map_only(Tensor, to_meta_tensor, (args, kwargs))
    op(*args, **kwargs)


def _compute_extreme_values(parameter: Tensor, *, across_ranks: bool) -> Tensor:
    """Return the minimum, the maximum and the value with the largest fractional part."""
    values = get_local_tensor(parameter)
    if values.numel() == 0:
        values = values.new_ones(1)
    index = values.frac().argmax() if values.is_floating_point() else values.argmax()
    extremes = torch.stack([*values.aminmax(), values.take(index)])
    if isinstance(parameter, DTensor) and across_ranks:
        for mesh_dim in range(parameter.device_mesh.ndim):
            extremes = all_gather(extremes, parameter.device_mesh, mesh_dim)
    return extremes


def check_parameter_values(
    op: OpOverload, t: DTensor, parameters: list[Any], *, across_ranks: bool
) -> None:
    """Check the tensor parameters of a fill, by a small call on their extreme values."""
    extremes = [
        _compute_extreme_values(p, across_ranks=across_ranks) if isinstance(p, Tensor) else p
        for p in parameters
    ]
    if length := max((len(p) for p in extremes if isinstance(p, Tensor)), default=0):
        extremes = [p.repeat(length // len(p)) if isinstance(p, Tensor) else p for p in extremes]
        local_tensor = get_local_tensor(t)
        key = local_tensor.new_zeros(2, dtype=torch.int64)
        FUNCTIONAL_VARIANTS[op](local_tensor.new_empty(length), *extremes, key=key)
