"""Quasirandom Sobol points."""

import torch
from torch import Generator, Tensor

from gpurand._dispatch.operator import InPlaceOperator

SOBOL = InPlaceOperator(torch.ops.gpurand.sobol_)


def sobol_(
    t: Tensor,
    *,
    skip: int = 0,
    scramble: bool = False,
    normal: bool = False,
    generator: Generator | None = None,
    key: Tensor | None = None,
) -> Tensor:
    """Fill `t` with consecutive points of the Sobol sequence.

    Without scrambling, the points equal those of `torch.quasirandom.SobolEngine`.

    Args:
        t: A tensor of shape `[points, dimensions]`, with at most 21201 dimensions. It is
            floating-point, or int32 or uint32 for the raw words.
        skip: The index of the first point. `skip + points` is at most `2**30`.
        scramble: Whether to apply Owen-style scrambling, seeded by `key` or `generator`.
        normal: Whether to write the standard normal quantiles of the points, which are all finite.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`. With a key, scrambling is deterministic and uses no generator.

    Returns:
        `t`.

    Raises:
        ValueError: `skip` is outside its range, `key` or `generator` is set without `scramble`, or
            the shape, dtype, key or generator is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.sobol_(torch.empty(3, 2), skip=1)
        tensor([[0.5000, 0.5000],
                [0.7500, 0.2500],
                [0.2500, 0.7500]])
    """
    return SOBOL.fill(t, skip, scramble, normal, generator, key)
