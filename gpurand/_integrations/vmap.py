"""Batching rules for `torch.vmap`.

They are in Python because torch's C++ headers for batching rules do not compile outside torch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor

from gpurand import _C
from gpurand._dispatch.registry import OP_INFOS, consumes_rng_state
from gpurand._ops.keys import fold_in
from gpurand._ops.sampling import randperm
from gpurand._torch_internals.dispatcher import ExcludeDispatchKeyGuard, OpOverload
from gpurand._torch_internals.functorch import (
    VmapInterpreter,
    add_batch_dim,
    get_vmap_interpreter,
    unwrap_batched,
)

# The first key is set for every op inside vmap, the second for ops with a batched argument.
_VMAP_KEYS = DispatchKey.FuncTorchVmapMode, DispatchKey.FuncTorchBatched
_VMAP_KEY_SET = DispatchKeySet(_VMAP_KEYS[0]) | DispatchKeySet(_VMAP_KEYS[1])

_ops = torch.ops.gpurand
_library = torch.library.Library("gpurand", "IMPL")


def _make_error(op: OpOverload, message: str) -> RuntimeError:
    return RuntimeError(f"gpurand: {op.overloadpacket.__name__}: {message}")


def _make_unbatched_output_error(op: OpOverload) -> RuntimeError:
    return _make_error(
        op,
        "vmap cannot write different values for each sample to an unbatched t. Pass a batched t, "
        "or unbatched arguments and randomness='same'.",
    )


def _unwrap(vmap: VmapInterpreter, value: Any) -> tuple[Any, bool]:
    """Return `value` outside `vmap` with the batch dimension first, and whether it is batched."""
    if not isinstance(value, Tensor):
        return value, False
    tensor, batch_dim = unwrap_batched(value, vmap.level())
    return (tensor, False) if batch_dim is None else (tensor.movedim(batch_dim, 0), True)


def _is_batched(vmap: VmapInterpreter, value: object) -> bool:
    return _unwrap(vmap, value)[1]


def _has_stream_per_sample(vmap: VmapInterpreter, op: OpOverload, key: Tensor | None) -> bool:
    if key is not None:
        return _is_batched(vmap, key)
    if vmap.randomness() == "error":
        raise _make_error(
            op,
            "called without a key while vmap is in randomness error mode. Pass "
            "randomness='same' or 'different' to vmap, or key= to the op.",
        )
    return bool(vmap.randomness() == "different")


def _varies_by_sample(
    vmap: VmapInterpreter, op: OpOverload, t: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    """Return whether the fill `op(t, *args, **kwargs)` writes different values for each sample."""
    if not consumes_rng_state(op, (t, *args), kwargs):
        return False
    has_stream_per_sample = _has_stream_per_sample(vmap, op, kwargs.get("key"))
    has_batched_parameter = any(_is_batched(vmap, parameter) for parameter in args)
    if has_batched_parameter and not has_stream_per_sample and kwargs.get("key") is None:
        raise _make_error(
            op,
            "a batched parameter needs randomness='different' or a key, but vmap has "
            f"randomness={vmap.randomness()!r}",
        )
    return has_stream_per_sample or has_batched_parameter


def _call_on_batch(
    vmap: VmapInterpreter,
    op: OpOverload,
    batch: Tensor,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Tensor:
    """Call `op` for all samples. `batch` is its first argument, with the batch dimension first."""

    def align_dims(argument: Any, dim_count: int) -> Any:
        value, is_batched = _unwrap(vmap, argument)
        return value.unflatten(0, (-1, *[1] * (dim_count - value.dim()))) if is_batched else value

    if op in (_ops.sobol_.default, _ops.sobol.default):  # these have no batch dimensions
        keys = _unwrap(vmap, kwargs.pop("key", None))[0]
        points = torch.stack(
            [
                _ops.sobol.default(t, key=None if keys is None else keys[index], **kwargs)
                for index, t in enumerate(batch)
            ]
        )
        return batch.copy_(points) if OP_INFOS[op].is_in_place else points
    if kwargs.get("key") is not None:
        key, is_batched = _unwrap(vmap, kwargs["key"])
        kwargs["key"] = key if is_batched else key.expand(vmap.batch_size(), *key.shape)
    for name, batch_entry in ("global_shape", vmap.batch_size()), ("global_offset", 0):
        if kwargs.get(name) is not None:
            kwargs[name] = [batch_entry, *kwargs[name]]
    for name in kwargs.keys() - {"key"}:  # a keyword-only tensor has one value for each row
        kwargs[name] = align_dims(kwargs[name], batch.dim() - 1)
    result: Tensor = op(batch, *(align_dims(value, batch.dim()) for value in args), **kwargs)
    return result


def _resolve_key(
    vmap: VmapInterpreter, op: OpOverload, t: Tensor, kwargs: dict[str, Any]
) -> Tensor:
    """Return `kwargs["key"]`, or else a key from the generator, as a tensor inside `vmap`."""
    key: Tensor | None = kwargs.get("key")
    if key is not None:
        return key
    has_stream_per_sample = _has_stream_per_sample(vmap, op, key=None)
    new_key: Tensor = _ops.draw_key(_unwrap(vmap, t)[0], generator=kwargs.pop("generator", None))
    if not has_stream_per_sample:
        return new_key
    sample_indices = torch.arange(vmap.batch_size(), device=new_key.device)
    return add_batch_dim(_ops.fold_in(new_key, sample_indices), 0, vmap.level())


def _batch_in_place_fill(op: OpOverload, t: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    vmap = get_vmap_interpreter()
    with ExcludeDispatchKeyGuard(_VMAP_KEY_SET):
        batch, is_batched = _unwrap(vmap, t)
        if _varies_by_sample(vmap, op, t, args, kwargs):
            if not is_batched:
                raise _make_unbatched_output_error(op)
            _call_on_batch(vmap, op, batch, args, kwargs)
        elif is_batched:
            batch.copy_(op(batch.new_empty(t.shape), *args, **kwargs))
        else:
            op(t, *args, **kwargs)
    return t


def _batch_functional_fill(op: OpOverload, t: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    vmap = get_vmap_interpreter()
    with ExcludeDispatchKeyGuard(_VMAP_KEY_SET):
        batch, is_batched = _unwrap(vmap, t)
        if _varies_by_sample(vmap, op, t, args, kwargs):
            if not is_batched:
                batch = t.new_empty(vmap.batch_size(), *t.shape)
            result = _call_on_batch(vmap, op, batch, args, kwargs)
        elif is_batched:
            result = op(batch.new_empty(t.shape), *args, **kwargs).expand_as(batch).clone()
        else:
            return op(t, *args, **kwargs)  # type: ignore[no-any-return]
    return add_batch_dim(result, 0, vmap.level())


def _batch_reading_op(op: OpOverload, t: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    """Batch an op that reads `t`. With a key, it is a pure function of its arguments."""
    vmap, is_in_place = get_vmap_interpreter(), OP_INFOS[op].is_in_place
    with ExcludeDispatchKeyGuard(_VMAP_KEY_SET):
        if consumes_rng_state(op, (t, *args), kwargs):
            kwargs["key"] = _resolve_key(vmap, op, t, kwargs)
        if not any(_is_batched(vmap, value) for value in (t, *args, *kwargs.values())):
            result: Tensor = op(t, *args, **kwargs)
            return t if is_in_place else result
        batch, is_batched = _unwrap(vmap, t)
        if not is_batched:
            if is_in_place:
                raise _make_unbatched_output_error(op)
            batch = t.expand(vmap.batch_size(), *t.shape).contiguous()
        result = _call_on_batch(vmap, op, batch, args, kwargs)
    return t if is_in_place else add_batch_dim(result, 0, vmap.level())


def _batch_foreach_op(
    op: OpOverload, tensors: list[Tensor], /, *args: Any, **kwargs: Any
) -> list[Tensor] | None:
    """Call the single-tensor overload for each tensor."""
    if tensors and kwargs.get("key") is None:
        kwargs["key"] = _ops.draw_key(tensors[0], generator=kwargs.pop("generator", None))
    results, first_dim = [], 0
    for index, t in enumerate(tensors):
        key = kwargs["key"]
        tensor_kwargs = kwargs | {"key": key[index] if key.dim() > 1 else fold_in(key, index)}
        for name in "global_shape", "global_offset":
            tensor_kwargs[name] = kwargs.get(name) and kwargs[name][first_dim : first_dim + t.dim()]
        first_dim += t.dim()
        tensor_args = [value[index] if isinstance(value, list) else value for value in args]
        results.append(op.overloadpacket(t, *tensor_args, **tensor_kwargs))
    return None if OP_INFOS[op].is_in_place else results


def _batch_draw_key(t: Tensor, **kwargs: Any) -> Tensor:
    with ExcludeDispatchKeyGuard(_VMAP_KEY_SET):
        return _resolve_key(get_vmap_interpreter(), _ops.draw_key.default, t, kwargs)


def _batch_fold_in(
    _: object, batch_dims: tuple[int | None, ...], key: Tensor, data: Tensor
) -> tuple[Tensor, int]:
    key, data = (
        t.unsqueeze(0) if batch_dim is None else t.movedim(batch_dim, 0)
        for t, batch_dim in zip((key, data), batch_dims, strict=True)
    )
    while key.dim() <= data.dim():
        key = key.unsqueeze(1)
    while data.dim() < key.dim() - 1:
        data = data.unsqueeze(1)
    return _ops.fold_in(key, data), 0


def _select_rule(info: _C.OpInfo) -> Callable[..., object]:
    if info.is_foreach:
        return _batch_foreach_op
    if info.kind == _C.OpKind.FILL:
        return _batch_in_place_fill if info.is_in_place else _batch_functional_fill
    return _batch_reading_op


def register_batching_rules() -> None:
    for dispatch_key in _VMAP_KEYS:
        for op, info in OP_INFOS.items():
            _library.impl(op, partial(_select_rule(info), op), dispatch_key.name)
        _library.impl(_ops.draw_key.default, _batch_draw_key, dispatch_key.name)
        # vmap does not decompose a composite kernel, so it would not apply its randomness setting.
        _library.impl(_ops.randperm.n, randperm, dispatch_key.name)
    torch.library.register_vmap("gpurand::fold_in", _batch_fold_in)
