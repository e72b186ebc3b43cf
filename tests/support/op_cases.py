"""Calls of gpurand's fill ops, sampling ops and vendor engines that tests iterate over."""

from dataclasses import dataclass

import pytest
import torch

import gpurand
from support.dtypes import COMPLEX_DTYPES, FLOAT_DTYPES, INTEGER_DTYPES, WIDE_UNSIGNED_DTYPES


@dataclass(frozen=True)
class FillCase:
    """A fill op with its distribution parameters and the dtypes that it supports."""

    name: str
    args: tuple
    dtypes: tuple
    has_aten_equivalent: bool = False

    def __call__(self, t, **kwargs):
        return getattr(gpurand, self.name)(t, *self.args, **kwargs)

    def call_via_dispatcher(self, t, **kwargs):
        return getattr(torch.ops.gpurand, self.name)(t, *self.args, **kwargs)

    def allocate_output(self, *shape, device="cpu"):
        dtype = torch.float32 if torch.float32 in self.dtypes else torch.int32
        return torch.empty(*shape, dtype=dtype, device=device)

    def sample(self, *shape, device="cpu", **kwargs):
        return self(self.allocate_output(*shape, device=device), **kwargs)


FILL_CASES = [
    FillCase("uniform_", (-0.3, 1.7), (*FLOAT_DTYPES, *COMPLEX_DTYPES), has_aten_equivalent=True),
    FillCase(
        "bernoulli_", (0.3,), (*FLOAT_DTYPES, *INTEGER_DTYPES, torch.bool), has_aten_equivalent=True
    ),
    FillCase("logistic_", (0.5, 2.0), (*FLOAT_DTYPES,)),
    FillCase("normal_", (0.5, 2.0), (*FLOAT_DTYPES, *COMPLEX_DTYPES), has_aten_equivalent=True),
    FillCase("exponential_", (1.5,), (*FLOAT_DTYPES,), has_aten_equivalent=True),
    FillCase("gumbel_", (0.5, 2.0), (*FLOAT_DTYPES,)),
    FillCase("trunc_normal_", (0.5, 2.0, -1.0, 4.0), (*FLOAT_DTYPES,)),
    FillCase("randint_", (3, 103), (*INTEGER_DTYPES, *WIDE_UNSIGNED_DTYPES)),
    FillCase("bits_", (0.3,), (*INTEGER_DTYPES, *WIDE_UNSIGNED_DTYPES)),
    FillCase("cauchy_", (0.5, 2.0), (*FLOAT_DTYPES,)),
    FillCase("log_normal_", (0.5, 2.0), (*FLOAT_DTYPES,)),
    FillCase("gamma_", (0.7, 1.5), (*FLOAT_DTYPES,)),
    FillCase("beta_", (0.7, 3.0), (*FLOAT_DTYPES,)),
    FillCase("poisson_", (25.3,), (*FLOAT_DTYPES, *INTEGER_DTYPES, *WIDE_UNSIGNED_DTYPES)),
    FillCase("binomial_", (90, 0.7), (*FLOAT_DTYPES, torch.int8, torch.int64)),
    FillCase("geometric_", (0.4,), (*FLOAT_DTYPES, *INTEGER_DTYPES)),
]
# Parameters that select other code paths of the same ops.
FILL_VARIANT_CASES = [
    FillCase("trunc_normal_", (0.0, 1.0, -0.01, 0.02), (*FLOAT_DTYPES,)),
    FillCase("trunc_normal_", (0.0, 1.0, 5.0, 6.5), (*FLOAT_DTYPES,)),
    FillCase("trunc_normal_", (1.0, 2.0, -30.0, -10.0), (*FLOAT_DTYPES,)),
    FillCase("randint_", (-5, 2 * 10**8), (torch.int32, torch.int64)),
    FillCase("randint_", (0, 4_000_000), (torch.int32, torch.int64)),
    FillCase("randint_", (-(2**62), 2**62 + 2**61), (torch.int64,)),
    FillCase("bits_", (0.5,), (torch.uint8, torch.int64)),
    FillCase("log_normal_", (-50.0, 60.0), (torch.float16, torch.float32)),
    FillCase("gamma_", (0.01, 1e-20), (torch.bfloat16, torch.float32, torch.float64)),
    FillCase("gamma_", (1e12,), (torch.float32, torch.float64)),
    FillCase("beta_", (0.01, 0.003), (torch.float32, torch.float64)),
    FillCase("poisson_", (7.7,), (torch.int32,)),
    FillCase("poisson_", (2.0**53,), (torch.int64, torch.float32)),
    FillCase("binomial_", (19, 0.45), (torch.int32,)),
    FillCase("binomial_", (2**53, 0.4), (torch.int64,)),
    FillCase("binomial_", (2**52, 1 - 2**-50), (torch.int64,)),
    FillCase("geometric_", (1e-4,), (torch.int32, torch.float16)),
    FillCase("geometric_", (1e-300,), (torch.float64,)),
]
parametrize_fills = pytest.mark.parametrize("fill", FILL_CASES, ids=lambda fill: fill.name)
parametrize_fills_and_dtypes = pytest.mark.parametrize(
    ("fill", "dtype"),
    [
        pytest.param(fill, dtype, id=f"{fill.name}{fill.args}-{dtype}")
        for fill in FILL_CASES + FILL_VARIANT_CASES
        for dtype in fill.dtypes
    ],
)
# For each op, a function from two scalars or tensors in [0, 1] to valid parameters.
TENSOR_PARAMETER_BUILDERS = {
    "gamma_": lambda x, y: (3 * x + 0.125, y + 0.5),
    "beta_": lambda x, y: (3 * x + 0.125, y + 0.5),
    "dirichlet_": lambda x, _: (3 * x + 0.125,),
    "poisson_": lambda x, _: (32 * x,),
    "binomial_": lambda x, y: (64 * x // 1, y),
    "geometric_": lambda x, _: (x / 2 + 0.5,),
}


def make_tensor_parameters(name, *shape, device="cpu"):
    """Return valid parameter tensors of `shape` for the op `name`."""
    return TENSOR_PARAMETER_BUILDERS[name](
        *gpurand.rand(2, *shape, key=gpurand.key(1), device=device)
    )


SAMPLING_CALLS = {
    "categorical": lambda namespace, x, **kwargs: namespace.categorical(
        x, temperature=x[..., 0], **kwargs
    ),
    "categorical with filters": lambda namespace, x, **kwargs: namespace.categorical(
        x, temperature=0.5, top_k=300, top_p=x[..., 1], min_p=0.3, **kwargs
    ),
    "multinomial of one": lambda namespace, x, **kwargs: namespace.multinomial(x, 1, **kwargs),
    "multinomial": lambda namespace, x, **kwargs: namespace.multinomial(x, 5, **kwargs),
    "multinomial with replacement": lambda namespace, x, **kwargs: namespace.multinomial(
        x, x.shape[-1], True, **kwargs
    ),
    "randperm_": lambda namespace, x, **kwargs: namespace.randperm_(
        torch.empty_like(x, dtype=torch.int64), **kwargs
    ),
}


def make_sampling_input(*shape, dtype=torch.float32, device="cpu"):
    """Return a deterministic tensor in [0.1, 1) that is valid as logits and as weights."""
    return gpurand.uniform_(torch.empty(shape, dtype=dtype, device=device), 0.1, key=gpurand.key(1))


# The curandRngType_t value of each engine family.
CURAND_RNG_TYPES = {"philox": 161, "xorwow": 101, "mrg32k3a": 121, "mtgp32": 141}
CURAND_AND_ROCRAND_ENGINES = [
    f"{vendor}_{family}" for vendor in ("curand", "rocrand") for family in CURAND_RNG_TYPES
]
VENDOR_ENGINES = [*CURAND_AND_ROCRAND_ENGINES, "pcg32", "tausworthe"]
# (op name, parameters, dtype) for the fills that every vendor engine supports.
VENDOR_FILL_CASES = [
    *[("uniform_", (-0.3, 1.7), dtype) for dtype in [*FLOAT_DTYPES, torch.complex128]],
    *[("logistic_", (0.5, 2.0), dtype) for dtype in FLOAT_DTYPES],
    *[("bernoulli_", (0.3,), dtype) for dtype in (torch.bool, torch.float16, torch.float64)],
    *[("bits_", (), dtype) for dtype in (torch.uint8, torch.int32, torch.int64)],
    ("bits_", (0.3,), torch.uint8),
]
