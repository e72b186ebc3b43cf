"""In-place fills from discrete distributions."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from gpurand._dispatch.operator import InPlaceOperator

BERNOULLI = InPlaceOperator(torch.ops.gpurand.bernoulli_)
RANDINT = InPlaceOperator(torch.ops.gpurand.randint_)
BITS = InPlaceOperator(torch.ops.gpurand.bits_)
POISSON = InPlaceOperator(torch.ops.gpurand.poisson_)
BINOMIAL = InPlaceOperator(torch.ops.gpurand.binomial_)
GEOMETRIC = InPlaceOperator(torch.ops.gpurand.geometric_)


def bernoulli_(
    t: Tensor,
    p: float | Tensor = 0.5,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Set each element of `t` to 1 with probability `p`, and otherwise to 0.

    With engine "torch", the values equal those of `t.bernoulli_(p)`.

    Args:
        t: A bool, integer or floating-point tensor.
        p: The probability. A scalar, or a floating-point tensor that broadcasts to `t`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "torch", or to "portable" with a key, with
            a DTensor or in portable mode.
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: `p` is outside `[0, 1]`, or the dtype, key, generator, engine or slice is
            invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.bernoulli_(torch.empty(6), 0.5, key=gpurand.key(0))
        tensor([0., 0., 0., 1., 1., 1.])
    """
    return BERNOULLI.fill(t, p, generator, key, engine, global_shape, global_offset)


def randint_(
    t: Tensor,
    low: int,
    high: int,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` with integers from `[low, high)`, without modulo bias.

    Args:
        t: A bool or integer tensor.
        low: The inclusive lower bound.
        high: The exclusive upper bound, at most 1 above the maximum of the dtype.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: `low >= high`, a bound is outside the range of the dtype, or the dtype, key,
            generator, engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.randint_(torch.empty(6, dtype=torch.int64), 0, 10, key=gpurand.key(0))
        tensor([8, 5, 7, 2, 0, 2])
    """
    return RANDINT.fill(t, low, high, generator, key, engine, global_shape, global_offset)


def bits_(
    t: Tensor,
    p: float = 0.5,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Set each bit of `t` with probability `p`.

    Args:
        t: An integer tensor.
        p: The probability. With 0.5, the result is the raw output of the engine.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: `p` is outside `[0, 1]`, or the dtype, key, generator, engine or slice is
            invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.bits_(torch.empty(4, dtype=torch.uint8), key=gpurand.key(0))
        tensor([ 34, 208, 179, 221], dtype=torch.uint8)
    """
    return BITS.fill(t, p, generator, key, engine, global_shape, global_offset)


def poisson_(
    t: Tensor,
    rate: float | Tensor,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the Poisson distribution.

    Args:
        t: A floating-point or integer tensor.
        rate: The mean, in `[0, 2**53]`. A scalar, or a tensor that broadcasts to `t`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, a result could overflow an integer `t`, or the
            dtype, key, generator, engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.poisson_(torch.empty(6, dtype=torch.int64), 4, key=gpurand.key(0))
        tensor([6, 2, 4, 6, 4, 7])
    """
    return POISSON.fill(t, rate, generator, key, engine, global_shape, global_offset)


def binomial_(
    t: Tensor,
    count: float | Tensor,
    p: float | Tensor,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` with the number of successes in `count` Bernoulli trials.

    Args:
        t: A floating-point or integer tensor.
        count: The number of trials, an integer in `[0, 2**53]`. A scalar, or a tensor that
            broadcasts to `t`.
        p: The success probability, in `[0, 1]`. A scalar, or a tensor that broadcasts to `t`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, a result could overflow an integer `t`, or the
            dtype, key, generator, engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.binomial_(torch.empty(6, dtype=torch.int64), 10, 0.5, key=gpurand.key(0))
        tensor([6, 4, 5, 6, 5, 7])
    """
    return BINOMIAL.fill(t, count, p, generator, key, engine, global_shape, global_offset)


def geometric_(
    t: Tensor,
    p: float | Tensor,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` with the number of Bernoulli trials up to and including the first success.

    Args:
        t: A floating-point or integer tensor.
        p: The success probability, in `[1e-300, 1]`. A scalar, or a tensor that broadcasts to `t`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, a result could overflow an integer `t`, or the
            dtype, key, generator, engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.geometric_(torch.empty(6, dtype=torch.int64), 0.25, key=gpurand.key(0))
        tensor([7, 3, 5, 1, 1, 1])
    """
    return GEOMETRIC.fill(t, p, generator, key, engine, global_shape, global_offset)
