"""Dropout that saves a key for the backward pass instead of a mask."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from gpurand._dispatch.operator import Operator

DROPOUT = Operator(torch.ops.gpurand.dropout)


def dropout(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Zero each element of `x` with probability `p`, and scale the others by `1 / (1 - p)`.

    For the same key, the mask equals `bernoulli_(1 - p)`. The backward pass regenerates it.

    Args:
        x: A float16, bfloat16, float32 or float64 tensor.
        p: The probability that an element is zeroed.
        training: Whether to apply dropout.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `x`. With a
            key, the call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `x` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A new tensor, or `x` itself if `p` is 0 or `training` is False.

    Raises:
        ValueError: `p` is outside `[0, 1]`, or the dtype, key, generator or slice is invalid.
        RuntimeError: An argument has the wrong type.

    Example:
        >>> gpurand.dropout(torch.ones(6), 0.5, key=gpurand.key(0))
        tensor([0., 0., 0., 2., 2., 2.])
    """
    if p == 0 or (not training and 0 <= p <= 1):
        return x
    return DROPOUT.call(x, p, training, generator, key, global_shape, global_offset)
