"""In-place fills from continuous distributions."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from gpurand._dispatch.operator import InPlaceOperator

UNIFORM = InPlaceOperator(torch.ops.gpurand.uniform_)
NORMAL = InPlaceOperator(torch.ops.gpurand.normal_)
TRUNC_NORMAL = InPlaceOperator(torch.ops.gpurand.trunc_normal_)
LOG_NORMAL = InPlaceOperator(torch.ops.gpurand.log_normal_)
EXPONENTIAL = InPlaceOperator(torch.ops.gpurand.exponential_)
LOGISTIC = InPlaceOperator(torch.ops.gpurand.logistic_)
GUMBEL = InPlaceOperator(torch.ops.gpurand.gumbel_)
CAUCHY = InPlaceOperator(torch.ops.gpurand.cauchy_)
GAMMA = InPlaceOperator(torch.ops.gpurand.gamma_)
BETA = InPlaceOperator(torch.ops.gpurand.beta_)
DIRICHLET = InPlaceOperator(torch.ops.gpurand.dirichlet_)


def uniform_(
    t: Tensor,
    low: float = 0.0,
    high: float = 1.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the uniform distribution on `[low, high)`.

    With engine "torch", the values equal those of `t.uniform_(low, high)`. `rand_uniform_` is an
    alias.

    Args:
        t: A float16, bfloat16, float32, float64 or complex tensor.
        low: The inclusive lower bound.
        high: The exclusive upper bound.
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
        ValueError: `low > high`, a bound or `high - low` is not finite in the dtype, or the dtype,
            key, generator, engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.uniform_(torch.empty(3), -1, 1, key=gpurand.key(0))
        tensor([0.7320, 0.0267, 0.4014])
    """
    return UNIFORM.fill(t, low, high, generator, key, engine, global_shape, global_offset)


rand_uniform_ = uniform_


def normal_(
    t: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the normal distribution.

    With engine "torch", the values equal those of `t.normal_(mean, std)`.

    Args:
        t: A float16, bfloat16, float32, float64 or complex tensor.
        mean: The mean.
        std: The standard deviation. Each component of a complex value has `std / sqrt(2)`.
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
        ValueError: `std` is negative, a parameter is not finite, or the dtype, key, generator,
            engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.normal_(torch.empty(3), std=0.02, key=gpurand.key(0))
        tensor([0.0222, 0.0007, 0.0105])
    """
    return NORMAL.fill(t, mean, std, generator, key, engine, global_shape, global_offset)


def trunc_normal_(
    t: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the normal distribution truncated to `[a, b]`.

    The bounds are absolute values, not multiples of `std`.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        mean: The mean before truncation.
        std: The standard deviation before truncation.
        a: The lower bound, which may be `-inf`.
        b: The upper bound, which may be `inf`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: `std` is not positive, `a > b`, or the dtype, key, generator, engine or slice is
            invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.trunc_normal_(torch.empty(3), a=0, b=1, key=gpurand.key(0))
        tensor([0.8261, 0.4544, 0.6408])
    """
    return TRUNC_NORMAL.fill(
        t, mean, std, a, b, generator, key, engine, global_shape, global_offset
    )


def log_normal_(
    t: Tensor,
    mean: float = 1.0,
    std: float = 2.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the log-normal distribution. Every value is positive.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        mean: The mean of the logarithm.
        std: The standard deviation of the logarithm.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, or the dtype, key, generator, engine or slice
            is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.log_normal_(torch.empty(3), 0, 1, key=gpurand.key(0))
        tensor([3.0277, 1.0340, 1.6928])
    """
    return LOG_NORMAL.fill(t, mean, std, generator, key, engine, global_shape, global_offset)


def exponential_(
    t: Tensor,
    lambd: float = 1.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the exponential distribution. Every value is positive.

    With engine "torch", the values equal those of `t.exponential_(lambd)`.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        lambd: The rate, which is the reciprocal of the mean.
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
        ValueError: `lambd` is not positive and finite, or the dtype, key, generator, engine or
            slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.exponential_(torch.empty(3), 2, key=gpurand.key(0))
        tensor([1.0051, 0.3601, 0.6031])
    """
    return EXPONENTIAL.fill(t, lambd, generator, key, engine, global_shape, global_offset)


def logistic_(
    t: Tensor,
    mean: float = 0.0,
    std: float | None = None,
    *,
    scale: float | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the logistic distribution.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        mean: The mean.
        std: The standard deviation. Defaults to 1 if `scale` is None.
        scale: NumPy's scale parameter, `std * sqrt(3) / pi`. `torch.rand(n).logit()` has scale 1.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: Both `std` and `scale` are set, either is negative, a parameter is not finite,
            or the dtype, key, generator, engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.logistic_(torch.empty(3), scale=1, key=gpurand.key(0))
        tensor([1.8663, 0.0534, 0.8506])
    """
    return LOGISTIC.fill(t, mean, std, scale, generator, key, engine, global_shape, global_offset)


def gumbel_(
    t: Tensor,
    loc: float = 0.0,
    scale: float = 1.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the Gumbel distribution.

    The argmax of logits plus standard Gumbel noise is a sample from their softmax.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        loc: The location, which is the mode.
        scale: The scale.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: `scale` is negative, a parameter is not finite, or the dtype, key, generator,
            engine or slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.gumbel_(torch.empty(3), key=gpurand.key(0))
        tensor([1.9390, 0.4053, 1.0337])
    """
    return GUMBEL.fill(t, loc, scale, generator, key, engine, global_shape, global_offset)


def cauchy_(
    t: Tensor,
    median: float = 0.0,
    sigma: float = 1.0,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the Cauchy distribution. Every value is finite.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        median: The median.
        sigma: The scale, which is half of the interquartile range.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, or the dtype, key, generator, engine or slice
            is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.cauchy_(torch.empty(3), key=gpurand.key(0))
        tensor([2.2339, 0.0420, 0.7299])
    """
    return CAUCHY.fill(t, median, sigma, generator, key, engine, global_shape, global_offset)


def gamma_(
    t: Tensor,
    concentration: float | Tensor,
    rate: float | Tensor = 1,
    *,
    log: bool = False,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the gamma distribution. Every value is positive.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        concentration: The shape parameter, in `[1e-25, 1e25]`. A scalar, or a tensor that
            broadcasts to `t`.
        rate: The reciprocal of the scale, in `[1e-25, 1e25]`. A scalar, or a tensor that broadcasts
            to `t`.
        log: Whether to write the logarithms, which are finite even if the values underflow.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, or the dtype, key, generator, engine or slice
            is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.gamma_(torch.empty(3), 2.5, key=gpurand.key(0))
        tensor([3.2875, 6.9673, 3.1649])
    """
    return GAMMA.fill(
        t, concentration, rate, log, generator, key, engine, global_shape, global_offset
    )


def beta_(
    t: Tensor,
    a: float | Tensor,
    b: float | Tensor,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill `t` from the beta distribution on `[0, 1]`.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        a: The first shape parameter, in `[1e-25, 1e25]`. A scalar, or a tensor that broadcasts to
            `t`.
        b: The second shape parameter, in `[1e-25, 1e25]`. A scalar, or a tensor that broadcasts to
            `t`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with one key for each leading index of `t`. With a
            key, the call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: A parameter is outside its range, or the dtype, key, generator, engine or slice
            is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.beta_(torch.empty(3), 2, 5, key=gpurand.key(0))
        tensor([0.3717, 0.4300, 0.4675])
    """
    return BETA.fill(t, a, b, generator, key, engine, global_shape, global_offset)


def dirichlet_(
    t: Tensor,
    concentration: float | Tensor,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    engine: str | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill each row of `t`, along its last dimension, from the Dirichlet distribution.

    Args:
        t: A float16, bfloat16, float32 or float64 tensor.
        concentration: The concentrations, in `[1e-25, 1e25]`. A scalar, or a tensor that broadcasts
            to `t`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with at most one key for each row. With a key, the
            call is deterministic and uses no generator.
        engine: A name from docs/engines.md. Defaults to "portable".
        global_shape: The shape of a larger tensor of which `t` is a slice of complete rows.
            Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: `concentration` is outside its range, or the dtype, key, generator, engine or
            slice is invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.dirichlet_(torch.empty(3), 0.5, key=gpurand.key(0))
        tensor([0.0124, 0.9161, 0.0715])
    """
    return DIRICHLET.fill(t, concentration, generator, key, engine, global_shape, global_offset)
