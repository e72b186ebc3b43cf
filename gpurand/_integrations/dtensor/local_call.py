"""Converts a call on DTensors into a call on this rank's shards."""

from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from gpurand import _C
from gpurand._dispatch.registry import OP_INFOS, consumes_rng_state
from gpurand._integrations.dtensor.collectives import draw_shared_key, gather_full_tensor
from gpurand._integrations.dtensor.shard_layout import LocalShard, has_same_layout
from gpurand._integrations.dtensor.validation import (
    check_metadata,
    check_parameter_values,
    require_dtensor,
)
from gpurand._torch_internals.dispatcher import OpOverload
from gpurand._torch_internals.dtensor import get_local_tensor

_ops = torch.ops.gpurand


def _slice_key(key: Tensor, t: DTensor, shard: LocalShard) -> Tensor:
    key = gather_full_tensor(key)
    while key.shape[:-1] != t.shape[: key.dim() - 1]:  # trailing batch dimensions of size 1
        key = key.squeeze(-2)
    return shard.slice_global_tensor(key, key.dim() - 1)


def _slice_parameter(parameter: object, t: DTensor, shard: LocalShard) -> object:
    if has_same_layout(parameter, t):
        return shard.get_local_view(parameter)
    parameter = gather_full_tensor(parameter)
    if isinstance(parameter, Tensor) and parameter.dim() > 0:
        return shard.slice_global_tensor(parameter.expand(t.shape))
    return parameter


def _fill_sobol_shard(t: DTensor, shard: LocalShard, skip: int = 0, **kwargs: Any) -> None:
    local_tensor, (first_point, *other_offsets) = get_local_tensor(t), shard.global_offset
    if other_offsets == [0]:
        _ops.sobol_.default(local_tensor, skip=skip + first_point, **kwargs)
    else:  # the op computes only consecutive points, starting at Sobol dimension 0
        points = _ops.sobol_.default(local_tensor.new_empty(t.shape), skip=skip, **kwargs)
        shard.get_local_view(t).copy_(shard.slice_global_tensor(points))


def call_on_shard(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor | None:
    """Call an in-place op or an `OpKind.FUNCTION` on this rank's shard of `args[0]`.

    Return the local result, or None if this rank is not in the mesh.
    """
    t, info = require_dtensor(op, args[0]), OP_INFOS[op]
    check_metadata(op, args, kwargs)
    if (coordinate := t.device_mesh.get_coordinate()) is None:
        return None

    shard, kwargs = LocalShard(info.name, t, coordinate), dict(kwargs)
    local_view = shard.get_local_view(t)
    parameters = [p if has_same_layout(p, t) else gather_full_tensor(p) for p in args[1:]]
    if info.kind == _C.OpKind.FILL:
        check_parameter_values(op, t, parameters, across_ranks=kwargs.get("key") is None)
    local_parameters = [_slice_parameter(p, t, shard) for p in parameters]
    if op is _ops.randperm_.default and len(shard.axes_by_dim[-1]) > 1:
        raise ValueError(
            "gpurand: randperm_: the last dimension of t must not have strided shards, but the "
            f"placements are {t.placements}"
        )
    for name, option in kwargs.items():
        if name != "key" and isinstance(option, Tensor):  # it has one value for each row
            row_values = gather_full_tensor(option).expand(t.shape[:-1])
            kwargs[name] = shard.slice_global_tensor(row_values, t.dim() - 1)
    if info.kind == _C.OpKind.UPDATE:
        _C.check_no_overlap([local_view], [p for p in local_parameters if isinstance(p, Tensor)])
    if kwargs.get("key") is not None:
        kwargs["key"] = _slice_key(kwargs["key"], t, shard)
    elif consumes_rng_state(op, args, kwargs):
        kwargs["key"] = draw_shared_key([t], kwargs.pop("generator", None))
    if op is _ops.sobol_.default:
        _fill_sobol_shard(t, shard, **kwargs)
        return local_view
    if kwargs.get("key") is not None:
        kwargs.update(global_shape=shard.global_shape, global_offset=shard.global_offset)
    result: Tensor = op(local_view, *local_parameters, **kwargs)
    return result


def call_foreach_on_shards(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Call an in-place foreach op on this rank's shards. A plain tensor counts as replicated."""
    check_metadata(op, args, kwargs)
    tensors, *parameters = args
    local_args_by_tensor: list[list[Any]] = []
    global_shapes: list[int] = []
    global_offsets: list[int] = []
    for index, t in enumerate(tensors):
        values = [value[index] if isinstance(value, list) else value for value in args]
        if isinstance(t, DTensor) and (coordinate := t.device_mesh.get_coordinate()) is not None:
            shard = LocalShard(OP_INFOS[op].name, t, coordinate)
            local_args_by_tensor.append([_slice_parameter(value, t, shard) for value in values])
            global_shapes += shard.global_shape
            global_offsets += shard.global_offset
        else:
            to_plain_tensor = get_local_tensor if isinstance(t, DTensor) else gather_full_tensor
            local_args_by_tensor.append([to_plain_tensor(value) for value in values])
            global_shapes += get_local_tensor(t).shape
            global_offsets += [0] * get_local_tensor(t).dim()
    outputs, *input_lists = map(list, zip(*local_args_by_tensor, strict=True))
    _C.check_no_overlap(
        outputs, [value for inputs in input_lists for value in inputs if isinstance(value, Tensor)]
    )
    local_parameters = [
        inputs if isinstance(parameter, list) else inputs[0]
        for parameter, inputs in zip(parameters, input_lists, strict=True)
    ]
    kwargs = kwargs | {"global_shape": global_shapes, "global_offset": global_offsets}
    if kwargs.get("key") is None:
        kwargs["key"] = draw_shared_key(tensors, kwargs.pop("generator", None))
    op(outputs, *local_parameters, **kwargs | {"key": gather_full_tensor(kwargs["key"])})
