"""The fused ops, each with a reference implementation that combines torch ops and a fill."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

import gpurand
from support.dtypes import FLOAT_DTYPES, INTEGER_DTYPE_BY_SIZE, REDUCED_PRECISION_DTYPES


def to_compute_dtype(t):
    return t.double() if t.dtype == torch.float64 else t.float()


def cast_with_canonical_nan(x, dtype):
    """Cast `x` to `dtype`, encoding every NaN as gpurand does."""
    bits = x.to(dtype).view(INTEGER_DTYPE_BY_SIZE[dtype.itemsize])
    return bits.masked_fill(x.isnan(), torch.iinfo(bits.dtype).max).view(dtype)


def emulate_fma(alpha, x, t):
    """Return `alpha * x + t`.

    In float64, `alpha` must be a power of two. In float32, one result in 2^29 is misrounded.
    """
    t = to_compute_dtype(t)
    alpha = torch.as_tensor(alpha, dtype=None if torch.is_tensor(alpha) else torch.float64)
    return (alpha.to(t.dtype).double() * x.to(t.dtype).double() + t.double()).to(t.dtype)


def generate_standard_noise(t, noise, **kwargs):
    output = torch.empty_like(to_compute_dtype(t))
    if noise == "rademacher":
        return 2 * gpurand.bernoulli_(output, 0.5, **kwargs) - 1
    if noise == "uniform":
        return gpurand.uniform_(output, -1, 1, **kwargs)
    return gpurand.normal_(output, **kwargs)


def find_adjacent_magnitudes(x, dtype):
    """Return the `dtype` values adjacent to `abs(x)`, and its fractional position between them."""
    bit_patterns = torch.arange(2 ** (8 * dtype.itemsize - 1)).to(
        INTEGER_DTYPE_BY_SIZE[dtype.itemsize]
    )
    magnitudes = bit_patterns.view(dtype).double()
    magnitudes = magnitudes[magnitudes.isfinite()]
    magnitude = x.double().abs().nan_to_num(0).clamp(max=magnitudes[-1]).contiguous()
    index = (torch.searchsorted(magnitudes, magnitude, right=True) - 1).clamp(
        max=len(magnitudes) - 2
    )
    lower, upper = magnitudes[index], magnitudes[index + 1]
    return lower, upper, (magnitude - lower) / (upper - lower)


def round_stochastically(x, dtype, **kwargs):
    lower, upper, fraction = find_adjacent_magnitudes(x, dtype)
    rounds_up = gpurand.bernoulli_(torch.empty(x.shape, dtype=torch.bool), fraction, **kwargs)
    is_in_range = x.double().abs() <= torch.finfo(dtype).max
    return cast_with_canonical_nan(
        torch.where(rounds_up, upper, lower).copysign(x).where(is_in_range, x), dtype
    )


def apply_reference_dropout(x, p, **kwargs):
    mask = gpurand.bernoulli_(torch.empty_like(to_compute_dtype(x)), 1 - p, **kwargs)
    return cast_with_canonical_nan(
        to_compute_dtype(x) * mask * (1 / (1 - p) if p < 1 else 0), x.dtype
    )


@dataclass(frozen=True)
class FusedCase:
    """A fused op and its reference. Both accept `t` and a float tensor `other` that broadcasts."""

    label: str
    name: str
    dtypes: list
    make_arguments: Callable
    compute_expected: Callable
    options: tuple = ()

    def __call__(self, t, other, namespace=gpurand, **kwargs):
        op = getattr(namespace, self.name)
        return op(t, *self.make_arguments(other), **dict(self.options), **kwargs)


def make_noise_case(noise):
    def compute_expected(t, _, **kwargs):
        return cast_with_canonical_nan(
            emulate_fma(0.25, generate_standard_noise(t, noise, **kwargs), t), t.dtype
        )

    return FusedCase(
        noise, "add_noise_", FLOAT_DTYPES, lambda _: [0.25], compute_expected, (("noise", noise),)
    )


IN_PLACE_FUSED_CASES = [
    *map(make_noise_case, ["normal", "uniform", "rademacher"]),
    FusedCase(
        "copy",
        "copy_stochastic_",
        REDUCED_PRECISION_DTYPES,
        lambda source: [source],
        lambda t, source, **kwargs: round_stochastically(source.expand(t.shape), t.dtype, **kwargs),
    ),
    FusedCase(
        "add",
        "add_stochastic_",
        REDUCED_PRECISION_DTYPES,
        lambda other: [other, -0.3],
        lambda t, other, **kwargs: round_stochastically(
            emulate_fma(-0.3, other, t), t.dtype, **kwargs
        ),
    ),
]
DROPOUT_CASE = FusedCase(
    "dropout",
    "dropout",
    FLOAT_DTYPES,
    lambda _: [0.3],
    lambda x, _, **kwargs: apply_reference_dropout(x, 0.3, **kwargs),
)
FUSED_CASES = [*IN_PLACE_FUSED_CASES, DROPOUT_CASE]
parametrize_in_place_fused_ops = pytest.mark.parametrize(
    "op", IN_PLACE_FUSED_CASES, ids=lambda op: op.label
)
parametrize_fused_ops = pytest.mark.parametrize("op", FUSED_CASES, ids=lambda op: op.label)
parametrize_fused_ops_and_dtypes = pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param(op, dtype, id=f"{op.label}-{dtype}")
        for op in FUSED_CASES
        for dtype in op.dtypes
    ],
)


def make_fused_input(*shape, dtype=torch.float32, device="cpu", seed=0):
    """Return values of many magnitudes that are identical on every machine and torch release."""
    keys = gpurand.split(gpurand.key(seed))
    x = gpurand.randn(*shape, dtype=torch.float64, key=keys[0])
    x = x / 2 ** gpurand.randint(12, x.shape, key=keys[1])
    # From torch 2.16, a direct cast from float64 rounds once; earlier releases round twice.
    return (x if dtype == torch.float64 else x.float()).to(dtype).to(device)


def make_special_values(dtype):
    """Return float64 values of both signs at the underflow and overflow boundaries of `dtype`."""
    info = torch.finfo(dtype)
    min_subnormal, max_ulp = info.tiny * info.eps, 2.0 ** (math.frexp(info.max)[1] - 1) * info.eps
    magnitudes = [
        0,
        min_subnormal / 2**40,
        min_subnormal / 3,
        min_subnormal,
        1.5 * min_subnormal,
        info.tiny - min_subnormal / 4,
        1,
        1 + info.eps / 3,
    ]
    magnitudes += [info.max + ulp_count * max_ulp for ulp_count in (-0.7, 0, 0.49, 0.5, 0.51, 9)]
    magnitudes = torch.tensor([*magnitudes, math.inf, math.nan], dtype=torch.float64)
    return torch.cat([magnitudes, -magnitudes])
