"""Statistical tests of the inverse-CDF, Bernoulli and integer samplers, and of related keys.

The keys are fixed. The goodness-of-fit tests also verify that they detect a small injected bias.
"""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats
from support.dtypes import parametrize_float_dtypes
from support.goodness_of_fit import (
    matches_bin_probabilities,
    matches_distribution,
    passes_binomial_test,
)

import gpurand

KEY = gpurand.key(2027)
SAMPLE_COUNT = 2**22


def make_trunc_normal_case(mean, std, a, b):
    return (
        "trunc_normal_",
        (mean, std, a, b),
        stats.truncnorm((a - mean) / std, (b - mean) / std, mean, std),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("name", "args", "distribution"),
    [
        ("uniform_", (-1, 2), stats.uniform(-1, 3)),
        ("logistic_", (1, 2), stats.logistic(1, 2 * math.sqrt(3) / math.pi)),
        ("normal_", (1, 2), stats.norm(1, 2)),
        ("exponential_", (4,), stats.expon(0, 1 / 4)),
        ("gumbel_", (1, 2), stats.gumbel_r(1, 2)),
        make_trunc_normal_case(0, 1, -2, 2),
        make_trunc_normal_case(0, 0.001, -2, 2),
        make_trunc_normal_case(1, 2, 0, math.inf),
        make_trunc_normal_case(-2.5, 1, 0, 1.5),
        make_trunc_normal_case(4.99, 1, -math.inf, 0),
        make_trunc_normal_case(-1, 1, 0, 1 / 16),
        make_trunc_normal_case(-5.1, 1, 0, 0.2),
        make_trunc_normal_case(-5.1, 1, 0, 0.19),
        make_trunc_normal_case(0, 1, -0.01, 0.02),
        make_trunc_normal_case(30, 1, -math.inf, 0),
        make_trunc_normal_case(-500, 2, 0, 0.01),
    ],
    ids=lambda value: str(value) if isinstance(value, (str, tuple)) else "",
)
def test_samples_follow_distribution(device, dtype, name, args, distribution):
    values = getattr(gpurand, name)(
        torch.empty(SAMPLE_COUNT, dtype=dtype, device=device), *args, key=KEY
    )
    assert matches_distribution(values, distribution)
    median = distribution.median()
    assert not matches_distribution((values - median) * 1.01 + median, distribution)
    assert not matches_distribution(values.clamp(max=distribution.isf(2**-15)), distribution)


@parametrize_float_dtypes
def test_trunc_normal_with_small_std_never_reaches_distant_bounds(device, dtype):
    t = gpurand.trunc_normal_(
        torch.empty(4 * SAMPLE_COUNT, dtype=dtype, device=device), std=0.001, key=KEY
    )
    assert t.abs().max() < 0.007


@pytest.mark.parametrize("p", [1e-5, 0.001, 0.3, 0.5, 0.99999])
def test_bernoulli_and_bits_have_rate_p(device, p):
    trial_count = 2**26
    mask = gpurand.bernoulli_(torch.empty(trial_count, dtype=torch.bool, device=device), p, key=KEY)
    packed = gpurand.bits_(
        torch.empty(trial_count // 8, dtype=torch.uint8, device=device), p, key=KEY
    )
    for success_count in mask.count_nonzero(), np.unpackbits(packed.cpu().numpy()).sum():
        assert passes_binomial_test(success_count, trial_count, p)
        assert not passes_binomial_test(
            success_count, trial_count, p - 8 * math.sqrt(p * (1 - p) / trial_count)
        )


def test_bits_within_byte_are_independent(device):
    packed = gpurand.bits_(
        torch.empty(SAMPLE_COUNT, dtype=torch.uint8, device=device), 0.3, key=KEY
    ).cpu()
    popcounts = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 8).sum(1)
    expected = np.arange(1, 256), 0.3**popcounts * 0.7 ** (8 - popcounts)
    assert matches_bin_probabilities(packed.numpy(), *expected)
    # Inject a dependence: copy the highest bit to the lowest in 1% of the bytes.
    packed[::100] = packed[::100] & 0xFE | packed[::100] >> 7
    assert not matches_bin_probabilities(packed.numpy(), *expected)


def test_bits_are_constant_for_degenerate_p(device):
    t = torch.empty(1001, dtype=torch.int16, device=device)
    assert (gpurand.bits_(t, 0, key=KEY) == 0).all()
    assert (gpurand.bits_(t, 1, key=KEY) == -1).all()
    assert (gpurand.bits_(t, 5e-324, key=KEY) == 0).all()


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (torch.bool, 0, 2),
        (torch.int8, -128, 128),
        (torch.int16, -7, 100),
        (torch.int32, -(2**31), 2**31),
        (torch.int32, -(2**31), 2**30),
        (torch.int64, 0, 2 * 10**8),
        (torch.int64, 0, 3 * 2**61),
        (torch.int64, -(2**63), 2**63),
    ],
)
def test_integers_are_uniform(device, dtype, low, high):
    values = (
        gpurand.randint(low, high, [SAMPLE_COUNT], dtype=dtype, device=device, key=KEY)
        .cpu()
        .long()
        .numpy()
    )
    assert low <= values.min() <= values.max() <= high - 1
    bin_count = min(high - low, 64)
    edges = [low + (high - low) * i // bin_count for i in range(bin_count + 1)]
    expected = (
        edges[1:-1],
        np.array([(stop - start) / (high - low) for start, stop in itertools.pairwise(edges)]),
    )
    assert matches_bin_probabilities(values, *expected)
    if high - low > 2**20:  # scaling without rejection would bias the residues
        assert matches_bin_probabilities(values % 3, [1, 2], np.full(3, 1 / 3))
    values[::100] = low
    assert not matches_bin_probabilities(values, *expected)


def compute_max_correlation_z_score(rows, lags):
    """Return the maximum z-score of the correlation between rows at `lags`, over column shifts."""
    signs = (rows < 0.5).float() * 2 - 1
    products = [
        signs[lag:, first_column : first_column + 8]
        * signs[: len(signs) - lag, second_column : second_column + 8]
        for lag in lags
        for first_column, second_column in ((0, 0), (0, 1), (1, 0), (0, 4), (4, 0))
    ]
    return max((product.sum(0).abs().max() / len(product) ** 0.5).item() for product in products)


@pytest.mark.parametrize("key_sequence", ["seeds", "offsets", "split"])
def test_adjacent_keys_are_uncorrelated(device, key_sequence):
    indices = torch.arange(2**17, device=device)
    keys = {
        "seeds": gpurand.key(indices, 0),
        "offsets": gpurand.key(0, indices),
        "split": gpurand.split(gpurand.key(0, device=device), 2**17),
    }[key_sequence]
    rows = gpurand.rand(2**17, 12, device=device, key=keys)
    lags = [1, 2, 3, 4, 5, 364, 2**16]
    assert compute_max_correlation_z_score(rows, lags) < 4.5
    rows[364::40] = rows[:-364:40]
    assert compute_max_correlation_z_score(rows, lags) > 4.5


@pytest.mark.slow
def test_exponential_argmax_selects_low_logits_at_expected_rate(device):
    # With one logit of 20.5 and 2^18 logits of 0, the argmax is a zero logit with p = 3.3e-4.
    trial_count, row_count = (200_000, 2000) if device == "cuda" else (20_000, 100)
    noise = torch.empty(row_count, 2**18 + 1, device=device)
    tail_count = 0
    for step in range(trial_count // row_count):
        gpurand.exponential_(noise, key=gpurand.fold_in(KEY, step))
        tail_count += (noise[:, 1:].amin(1) * math.exp(20.5) < noise[:, 0]).sum()
    assert passes_binomial_test(tail_count, trial_count, 2**18 / (2**18 + math.exp(20.5)))
    assert tail_count > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "kwargs",
    [{}, {"key": KEY}, {"key": KEY, "engine": gpurand.torch_cuda(132)}],
    ids=["torch", "portable", "h100"],
)
def test_large_fills_remain_in_support(device, kwargs):
    def fill_new_tensor(name, size, dtype, *args):
        return getattr(gpurand, name)(
            torch.empty(size, dtype=dtype, device=device), *args, **kwargs
        )

    assert fill_new_tensor("bernoulli_", 2**28, torch.bool, 1).all()
    for dtype, low, high in (
        (torch.bfloat16, 1, 2),
        (torch.float32, 100, 101),
        (torch.bfloat16, -5, 0.3),
    ):
        values = fill_new_tensor("uniform_", 10**7, dtype, low, high)
        assert values.min() == low
        assert values.max() < torch.tensor(high, dtype=dtype)
    if "engine" not in kwargs:
        assert fill_new_tensor("exponential_", 5 * 10**7, torch.float16, 4).min() > 0
        for dtype in torch.float16, torch.bfloat16:
            assert fill_new_tensor("logistic_", 10**7, dtype).isfinite().all()


@pytest.mark.slow
def test_bernoulli_with_negligible_p_returns_only_zeros(device):
    t = torch.empty(10**9, dtype=torch.bool, device=device)
    assert not gpurand.bernoulli_(t, torch.tensor(1e-12, device=device), key=KEY).any()
