"""Kernels for meta tensors and fake tensors.

They are in Python because a C++ meta kernel would reject a GPU tensor with a key on the CPU.
"""

from functools import partial
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Generator, Tensor

from gpurand._dispatch.registry import OP_INFOS
from gpurand._torch_internals.dispatcher import OpOverload, redispatch


def _run_without_data(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Call the real kernel, which for tensors without data only validates and allocates."""
    return redispatch(op, DispatchKeySet(DispatchKey.CPU), *args, **kwargs)


def _fake_draw_key(t: Tensor, *, generator: Generator | None = None) -> Tensor:
    return t.new_empty(2, dtype=torch.int64)


def _fake_fold_in(key: Tensor, data: Tensor) -> Tensor:
    batch_shape = torch.broadcast_shapes(key.shape[:-1], data.shape)
    return key.new_empty((*batch_shape, 2), device=data.device if key.is_cpu else key.device)


def register_fake_kernels() -> None:
    for op in OP_INFOS:
        torch.library.register_fake(op, partial(_run_without_data, op))
    torch.library.register_fake("gpurand::draw_key", _fake_draw_key)
    torch.library.register_fake("gpurand::pinned_copy", lambda t: t.new_empty(t.shape))
    torch.library.register_fake("gpurand::fold_in", _fake_fold_in)
