"""Sampling ops. Each works on rows, which are the slices along the last dimension."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.types import Device

from gpurand._dispatch.arguments import is_static_int
from gpurand._dispatch.operator import InPlaceOperator, Operator

CATEGORICAL = Operator(torch.ops.gpurand.categorical)
MULTINOMIAL = Operator(torch.ops.gpurand.multinomial)
RANDPERM = InPlaceOperator(torch.ops.gpurand.randperm_)

_library = torch.library.Library("gpurand", "FRAGMENT")


def categorical(
    logits: Tensor,
    *,
    temperature: float | Tensor = 1,
    top_k: int | Tensor | None = None,
    top_p: float | Tensor | None = None,
    min_p: float | Tensor | None = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Sample one token for each row from the softmax of `logits / temperature`.

    `temperature` and each filter is a scalar, or a tensor with one value for each row. The filters
    apply in the order `top_k`, `top_p`, `min_p`, and keep or remove equal logits together.

    Args:
        logits: A floating-point tensor of shape `[..., vocabulary]`. `-inf` excludes a token.
        temperature: The divisor of the logits. 0 selects the argmax.
        top_k: Keeps the tokens that are at least as likely as the k-th. 0 keeps all tokens.
        top_p: Keeps a token if the strictly more likely tokens have a total probability below
            `top_p`.
        min_p: Keeps the tokens whose probability is at least `min_p` times the maximum.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with at most one key for each row. With a key, the
            call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `logits` is a slice. Requires `key`. The
            filters require complete rows.
        global_offset: The start index of that slice in each dimension.

    Returns:
        An int64 tensor of shape `logits.shape[:-1]` with the token indices.

    Raises:
        ValueError: A logit is NaN or `+inf`, a row has no finite logit, an option is outside its
            range, or the dtype, key, generator or slice is invalid.
        RuntimeError: An argument has the wrong type.

    Example:
        >>> logits = torch.tensor([[0.0, 1.0, 2.0], [5.0, 0.0, 0.0]])
        >>> gpurand.categorical(logits, top_k=2, key=gpurand.key(0))
        tensor([2, 0])
    """
    options = temperature, top_k, top_p, min_p
    return CATEGORICAL.call(logits, *options, generator, key, global_shape, global_offset)


def multinomial(
    weights: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Sample `num_samples` indices for each row, with probabilities proportional to `weights`.

    Args:
        weights: A floating-point tensor of shape `[..., categories]`, finite and non-negative.
        num_samples: The number of samples for each row.
        replacement: Whether an index may occur more than once in a row of the result.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with at most one key for each row. With a key, the
            call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `weights` is a slice of complete rows.
            Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        An int64 tensor of shape `[..., num_samples]`.

    Raises:
        ValueError: A weight is negative or not finite, a row has too few positive weights, or the
            dtype, key, generator or slice is invalid.
        RuntimeError: An argument has the wrong type.

    Example:
        >>> gpurand.multinomial(torch.tensor([1.0, 0.0, 3.0, 2.0]), 2, key=gpurand.key(0))
        tensor([2, 0])
    """
    return MULTINOMIAL.call(
        weights, num_samples, replacement, generator, key, global_shape, global_offset
    )


def randperm_(
    t: Tensor,
    *,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Fill each row of `t` with a uniformly random permutation of its indices.

    For a slice of a longer permutation, the cost depends only on the size of the slice.

    Args:
        t: An int32 or int64 tensor.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` with at most one key for each row. With a key, the
            call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which `t` is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        `t`.

    Raises:
        ValueError: The indices overflow the dtype, or the dtype, key, generator or slice is
            invalid.
        RuntimeError: `t` requires grad while grad mode is enabled, or an argument has the wrong
            type.

    Example:
        >>> gpurand.randperm_(torch.empty(6, dtype=torch.int64), key=gpurand.key(0))
        tensor([0, 3, 2, 4, 5, 1])
    """
    return RANDPERM.fill(t, generator, key, global_shape, global_offset)


def randperm(
    n: int,
    *,
    dtype: torch.dtype | None = None,
    device: Device = None,
    generator: Generator | None = None,
    key: Tensor | None = None,
    global_shape: Sequence[int] | None = None,
    global_offset: Sequence[int] | None = None,
) -> Tensor:
    """Return a uniformly random permutation of the integers in `[0, n)`.

    With `global_shape`, the result is `n` consecutive elements of a longer permutation.

    Args:
        n: The length of the result.
        dtype: int32 or int64. Defaults to int64.
        device: The device. Defaults to `torch.get_default_device()`.
        generator: The generator to advance if `key` is None. Defaults to that of the device.
        key: A key of shape `[2]`, or `[..., 2]` for one permutation for each key. With a key, the
            call is deterministic and uses no generator.
        global_shape: The shape of a larger tensor of which the result is a slice. Requires `key`.
        global_offset: The start index of that slice in each dimension.

    Returns:
        A tensor of shape `[n]`, or `[..., n]` for a batch of keys.

    Raises:
        ValueError: `n` is negative, or the dtype, key, generator or slice is invalid.

    Example:
        >>> gpurand.randperm(6, key=gpurand.key(0))
        tensor([0, 3, 2, 4, 5, 1])
    """
    if is_static_int(n) and n < 0:
        raise ValueError(f"gpurand: randperm: n must not be negative, but is {n}")
    batch_shape = key.shape[:-1] if isinstance(key, Tensor) else ()
    t = torch.empty(*batch_shape, n, dtype=dtype or torch.int64, device=device)
    return RANDPERM.fill_new_tensor(t, generator, key, global_shape, global_offset)


def define_randperm_overload() -> None:
    """Define `torch.ops.gpurand.randperm.n`, which has the signature of `gpurand.randperm`."""
    _library.define(
        "randperm.n(SymInt n, *, ScalarType? dtype=None, Device? device=None, "
        "Generator? generator=None, Tensor? key=None, "
        "SymInt[]? global_shape=None, SymInt[]? global_offset=None) -> Tensor"
    )
    _library.impl("randperm.n", randperm, "CompositeImplicitAutograd")
