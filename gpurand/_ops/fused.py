"""Ops that consume noise without storing it, on one tensor or on a list of tensors."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from gpurand._dispatch.operator import InPlaceOperator

ADD_NOISE = InPlaceOperator(torch.ops.gpurand.add_noise_)
COPY_STOCHASTIC = InPlaceOperator(torch.ops.gpurand.copy_stochastic_)
ADD_STOCHASTIC = InPlaceOperator(torch.ops.gpurand.add_stochastic_)

type Indices = Sequence[int] | Sequence[Sequence[int]]


def _flatten_indices(indices: Sequence[Any] | None) -> Sequence[int] | None:
    """Concatenate the shapes or offsets of a list of tensors, as the foreach overloads require."""
    if indices and isinstance(indices[0], (list, tuple)):
        return [index for tensor_indices in indices for index in tensor_indices]
    return indices


def add_noise_[Tensors: Tensor | Sequence[Tensor]](
    t: Tensors,
    alpha: float | Tensor = 1,
    *,
    noise: Literal["normal", "uniform", "rademacher"] = "normal",
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Indices | None = None,
    global_offset: Indices | None = None,
) -> Tensors:
    """Add `alpha` times random noise to `t`.

    For the same key, the noise equals `normal_()`, `uniform_(-1, 1)` or `2 * bernoulli_() - 1` in
    float32, or in float64 for a float64 `t`. It is never stored.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor, or a list of them.
        alpha: A finite scalar, or a tensor that broadcasts to `t`; for a list, a 0-dim tensor.
        noise: "normal" (standard normal), "uniform" (on `[-1, 1)`) or "rademacher" (-1 or 1).
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. Tensor
            `i` of a list uses `fold_in(key, i)`, or `key[i]` if there is one key for each tensor.
            With a key, the call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `t` is a slice; for a list, one shape
            for each tensor. Requires `key`.
        global_offset: The start index of that slice in each dimension; for a list, one sequence for
            each tensor.

    Returns:
        `t`.

    Raises:
        ValueError: `alpha` is not finite, `noise` is unknown, tensors overlap in memory, or the
            dtype, key, generator or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.add_noise_(torch.zeros(3), 0.5, key=gpurand.key(0))
        tensor([0.5539, 0.0167, 0.2632])
    """
    shapes, offsets = _flatten_indices(global_shape), _flatten_indices(global_offset)
    ADD_NOISE.fill(t, alpha, noise, generator, key, shapes, offsets)
    return t


def copy_stochastic_[Tensors: Tensor | Sequence[Tensor]](
    t: Tensors,
    source: Tensor | Sequence[Tensor],
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Indices | None = None,
    global_offset: Indices | None = None,
) -> Tensors:
    """Copy `source` to the lower-precision `t` with stochastic rounding.

    Each value is rounded to one of the two adjacent values of the dtype, so that the expected value
    equals `source`.

    Args:
        t: A bfloat16, float16, float8_e4m3fn or float8_e5m2 tensor, or a list of them.
        source: A floating-point tensor of higher precision that broadcasts to `t`, or a list of
            them.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. Tensor
            `i` of a list uses `fold_in(key, i)`, or `key[i]` if there is one key for each tensor.
            With a key, the call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `t` is a slice; for a list, one shape
            for each tensor. Requires `key`.
        global_offset: The start index of that slice in each dimension; for a list, one sequence for
            each tensor.

    Returns:
        `t`.

    Raises:
        ValueError: Tensors partly overlap in memory, the lists differ in length, or the dtype, key,
            generator or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> t = torch.empty(4, dtype=torch.bfloat16)
        >>> gpurand.copy_stochastic_(t, torch.full([4], 257.0), key=gpurand.key(0))
        tensor([256., 256., 256., 258.], dtype=torch.bfloat16)
    """
    shapes, offsets = _flatten_indices(global_shape), _flatten_indices(global_offset)
    COPY_STOCHASTIC.fill(t, source, generator, key, shapes, offsets)
    return t


def add_stochastic_[Tensors: Tensor | Sequence[Tensor]](
    t: Tensors,
    other: Tensor | Sequence[Tensor],
    alpha: float | Tensor = 1,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Indices | None = None,
    global_offset: Indices | None = None,
) -> Tensors:
    """Add `alpha * other` to `t` in float32, and round the sum stochastically.

    Each sum is rounded to one of the two adjacent values of the dtype, so that the expected value
    equals the float32 sum.

    Args:
        t: A bfloat16, float16, float8_e4m3fn or float8_e5m2 tensor, or a list of them.
        other: A floating-point tensor that broadcasts to `t`, or a list of them.
        alpha: A finite scalar, or a tensor that broadcasts to `t`; for a list, a 0-dim tensor.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. Tensor
            `i` of a list uses `fold_in(key, i)`, or `key[i]` if there is one key for each tensor.
            With a key, the call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `t` is a slice; for a list, one shape
            for each tensor. Requires `key`.
        global_offset: The start index of that slice in each dimension; for a list, one sequence for
            each tensor.

    Returns:
        `t`.

    Raises:
        ValueError: `alpha` is not finite, tensors partly overlap in memory, the lists differ in
            length, or the dtype, key, generator or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> t = torch.full([4], 256.0, dtype=torch.bfloat16)
        >>> gpurand.add_stochastic_(t, torch.ones(4), key=gpurand.key(0))
        tensor([256., 256., 256., 258.], dtype=torch.bfloat16)
    """
    shapes, offsets = _flatten_indices(global_shape), _flatten_indices(global_offset)
    ADD_STOCHASTIC.fill(t, other, alpha, generator, key, shapes, offsets)
    return t
