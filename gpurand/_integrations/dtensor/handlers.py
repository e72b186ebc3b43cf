"""The functions `(op, args, kwargs)` that DTensor calls for gpurand's ops."""

import functools
from typing import Any, cast

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate, Shard, empty

from gpurand import _C
from gpurand._dispatch.arguments import bind_arguments
from gpurand._dispatch.registry import FUNCTIONAL_VARIANTS, OP_INFOS, list_overloads
from gpurand._integrations.dtensor.collectives import (
    draw_shared_key,
    gather_full_tensor,
    reduce_argmax,
)
from gpurand._integrations.dtensor.local_call import call_foreach_on_shards, call_on_shard
from gpurand._integrations.dtensor.shard_layout import LocalShard, get_row_placements
from gpurand._integrations.dtensor.validation import check_metadata, require_dtensor
from gpurand._torch_internals.dispatcher import OpOverload
from gpurand._torch_internals.dtensor import (
    OpHandler,
    get_local_tensor,
    register_op_handlers,
    set_local_tensor,
)
from gpurand._torch_internals.utils import tree_map_only

_ops = torch.ops.gpurand
_CATEGORICAL_FILTERS = {"top_k", "top_p", "min_p"}


def _handle_in_place(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    call_on_shard(op, args, kwargs)
    return args[0]


def _handle_dirichlet(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """Normalization needs complete rows, so each rank computes the rows that it has a shard of."""
    t, *parameters = args
    if not isinstance(t, DTensor) or all(getattr(p, "dim", -1) < t.dim() - 1 for p in t.placements):
        return _handle_in_place(op, args, kwargs)
    check_metadata(op, args, kwargs)
    placements = get_row_placements(t)
    rows = empty(t.shape, dtype=t.dtype, device_mesh=t.device_mesh, placements=placements)
    call_on_shard(op, (rows, *parameters), kwargs)
    get_local_tensor(t).copy_(get_local_tensor(rows.redistribute(placements=t.placements)))
    return t


def _handle_functional_variant(
    in_place_op: OpOverload,
    in_place_handler: OpHandler,
    _: OpOverload,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> object:
    t, *parameters = args
    reads_input = OP_INFOS[in_place_op].kind == _C.OpKind.UPDATE
    result = tree_map_only(Tensor, torch.clone if reads_input else torch.empty_like, t)
    in_place_handler(in_place_op, (result, *parameters), kwargs)
    return result


def _handle_dropout(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> DTensor:
    x = require_dtensor(op, args[0])
    if any(p.is_partial() for p in x.placements):
        x = x.redistribute(placements=[Replicate() if p.is_partial() else p for p in x.placements])
    local_result = call_on_shard(op, (x, *args[1:]), kwargs)
    result = cast(DTensor, torch.empty_like(x))
    if local_result is not None:
        set_local_tensor(result, local_result.reshape(get_local_tensor(x).shape))
    return result


def _wrap_row_results(x: DTensor, local_result: Tensor | None, *row_shape: int) -> DTensor:
    """Return a DTensor with an int64 result of `row_shape` for each row of `x`."""
    local_tensor = get_local_tensor(x)
    if local_result is None:
        local_result = local_tensor.new_empty(0, dtype=torch.int64)
    else:
        local_result = local_result.reshape([*local_tensor.shape[:-1], *row_shape])
    template = torch.empty([*x.shape[:-1], *row_shape], device="meta")
    placements = get_row_placements(x)
    return DTensor.from_local(
        local_result, x.device_mesh, placements, shape=template.shape, stride=template.stride()
    )


def _handle_categorical(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> DTensor:
    """Gather the rows if there is a filter. Otherwise reduce the argmax of each rank's shard."""
    logits = require_dtensor(op, args[0])
    has_filter = any(kwargs.get(name) is not None for name in _CATEGORICAL_FILTERS)
    vocabulary_shard = Shard(logits.dim() - 1)
    placements, vocabulary_mesh_dims = get_row_placements(logits), []
    for mesh_dim, placement in enumerate(logits.placements):
        if placement == vocabulary_shard and not has_filter:
            placements[mesh_dim] = vocabulary_shard
            vocabulary_mesh_dims.append(mesh_dim)
    logits = logits.redistribute(placements=placements)
    if not vocabulary_mesh_dims:
        return _wrap_row_results(logits, call_on_shard(op, (logits,), kwargs))

    if isinstance(kwargs.get("temperature"), Tensor):
        argmax_op = _ops.categorical_best.Tensor_temperature
    else:
        argmax_op = _ops.categorical_best.default
    kwargs = {name: value for name, value in kwargs.items() if name not in _CATEGORICAL_FILTERS}
    if (candidates := call_on_shard(argmax_op, (logits,), kwargs)) is None:
        return _wrap_row_results(logits, None)
    tokens = reduce_argmax(candidates, logits.device_mesh, vocabulary_mesh_dims)
    return _wrap_row_results(logits, tokens)


def _handle_multinomial(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> DTensor:
    weights = require_dtensor(op, args[0])
    weights = weights.redistribute(placements=get_row_placements(weights))
    samples = call_on_shard(op, (weights, *args[1:]), kwargs)
    return _wrap_row_results(weights, samples, bind_arguments(op, args, kwargs)["num_samples"])


def _handle_draw_key(_: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    return draw_shared_key(args, kwargs.get("generator"))


def _handle_fold_in(op: OpOverload, args: tuple[Any, ...], _: dict[str, Any]) -> DTensor:
    """The derived keys have the placements of `key`."""
    key, data = args
    mesh = (key if isinstance(key, DTensor) else data).device_mesh
    if not isinstance(key, DTensor) or any(p.is_shard(key.dim() - 1) for p in key.placements):
        key = DTensor.from_local(gather_full_tensor(key), mesh, [Replicate()] * mesh.ndim)
    batch_shape = torch.broadcast_shapes(key.shape[:-1], data.shape)
    expanded_key = key.expand(*batch_shape, key.size(-1))
    keys = cast(DTensor, expanded_key.clone(memory_format=torch.contiguous_format))
    if (coordinate := mesh.get_coordinate()) is not None:
        shard = LocalShard("fold_in", keys, coordinate)
        local_keys = shard.get_local_view(keys)
        global_data = gather_full_tensor(data).expand(batch_shape)
        local_keys.copy_(op(local_keys, shard.slice_global_tensor(global_data, len(batch_shape))))
    return keys


@functools.cache
def register_handlers() -> None:
    handlers: dict[OpOverload, OpHandler] = {
        _ops.draw_key.default: _handle_draw_key,
        _ops.fold_in.default: _handle_fold_in,
        _ops.dropout.default: _handle_dropout,
        **dict.fromkeys(list_overloads(_ops.categorical), _handle_categorical),
        **dict.fromkeys(list_overloads(_ops.multinomial), _handle_multinomial),
        **dict.fromkeys(list_overloads(_ops.dirichlet_), _handle_dirichlet),
    }
    for op, functional_variant in FUNCTIONAL_VARIANTS.items():
        handlers.setdefault(
            op, call_foreach_on_shards if OP_INFOS[op].is_foreach else _handle_in_place
        )
        handlers[functional_variant] = functools.partial(
            _handle_functional_variant, op, handlers[op]
        )
    register_op_handlers(handlers)
