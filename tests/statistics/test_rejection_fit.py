"""Fit and support of the gamma, beta, count, Cauchy and log-normal distributions."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from support import reference
from support.dtypes import FLOAT_DTYPES, parametrize_float_dtypes
from support.goodness_of_fit import compute_histogram, passes_binomial_test, passes_chi_square_test
from support.harness import BOUNDARY_RAW_BITS, generate_tail_bits

import gpurand

KEY = gpurand.key(16)
REJECTED = -1  # the output of sample_from_bits for a rejected proposal
FULL_PRECISION_DTYPES = [torch.float32, torch.float64]
SCIPY_DISTRIBUTIONS = {
    "gamma_": lambda a, rate=1: stats.gamma(a, scale=1 / rate),
    "beta_": stats.beta,
    "poisson_": stats.poisson,
    "binomial_": stats.binom,
    "geometric_": stats.geom,
    "cauchy_": stats.cauchy,
    "log_normal_": lambda mean, std: stats.lognorm(std, scale=math.exp(mean)),
}


def sample_values(name, *args, dtype=torch.float32, device="cpu", size=2**22, **kwargs):
    t = torch.empty(size, dtype=dtype, device=device)
    return getattr(gpurand, name)(t, *args, key=KEY, **kwargs)


def assert_follows_distribution(values, distribution):
    assert passes_chi_square_test(*compute_histogram(values, distribution), distribution)


def assert_uniform_low_bits(counts):
    assert stats.chisquare((counts % 64).bincount().cpu()).pvalue > 1e-4


def make_cases(name, dtypes, *parameter_sets):
    return [
        pytest.param(name, args, dtype, id=f"{name}{args}-{dtype}")
        for args in parameter_sets
        for dtype in dtypes
    ]


@pytest.mark.parametrize(
    ("name", "args", "dtype"),
    [
        *make_cases("gamma_", FULL_PRECISION_DTYPES, (0.1,), (0.999,), (1,), (30,), (1e4,)),
        *make_cases("gamma_", FLOAT_DTYPES, (2.5, 3.0)),
        *make_cases("beta_", FULL_PRECISION_DTYPES, (1.001, 0.999), (0.2, 7), (3000, 500)),
        *make_cases("beta_", FLOAT_DTYPES[:2], (5, 2)),
        *make_cases("poisson_", [torch.int32], (1.5,), (9.999,), (10,), (10.7,), (77.7,), (1e6,)),
        *make_cases(
            "binomial_", [torch.int32], (3, 0.5), (19, 0.5), (20, 0.5), (20, 0.5001), (25, 0.6)
        ),
        *make_cases("binomial_", [torch.int32], (10**9, 9.99e-9), (10**9, 1.001e-8), (1000, 0.97)),
        *make_cases("geometric_", [torch.int64], (0.9,), (0.3,), (0.003,), (1e-11,)),
        *make_cases("cauchy_", FLOAT_DTYPES, (3, 1.0)),
        *make_cases("log_normal_", FLOAT_DTYPES, (1, 2)),
    ],
)
def test_samples_follow_distribution(device, name, args, dtype):
    """The alternative distribution differs by 0.1% in one parameter and must be rejected."""
    perturbed_index = {"binomial_": 1, "log_normal_": 1}.get(name, 0)
    distribution = SCIPY_DISTRIBUTIONS[name](*args)
    alternative_distribution = SCIPY_DISTRIBUTIONS[name](
        *(x * 1.001 if i == perturbed_index else x for i, x in enumerate(args))
    )
    size = (
        2**29
        if device == "cuda"
        else 2**24
        if distribution.kwds.get("s") or max(args) >= 9
        else 2**26
    )
    histogram = compute_histogram(
        sample_values(name, *args, dtype=dtype, device=device, size=size), distribution
    )
    assert passes_chi_square_test(*histogram, distribution, alternative_distribution)
    assert not passes_chi_square_test(*histogram, alternative_distribution, distribution)


@parametrize_float_dtypes
@pytest.mark.parametrize("a", [1e-6, 1e-3, 0.5, 20])
def test_log_gamma_follows_distribution_and_matches_gamma(device, dtype, a):
    log_values = sample_values("gamma_", a, log=True, dtype=dtype, device=device)
    assert log_values.isfinite().all()
    if a > 1e-6 or dtype != torch.float16:  # the logarithms overflow float16 for a=1e-6
        assert_follows_distribution(log_values, stats.loggamma(a))
    values = sample_values("gamma_", a, 3, dtype=dtype, device=device)
    assert values.min() > 0
    if dtype in FULL_PRECISION_DTYPES:
        is_normal_float = values > 1e-30
        torch.testing.assert_close(
            values.log()[is_normal_float], log_values[is_normal_float] - math.log(3)
        )


@pytest.mark.parametrize("dtype", FULL_PRECISION_DTYPES, ids=str)
@pytest.mark.parametrize("a", [2**30, 2**40])
def test_large_concentrations_preserve_variance(device, dtype, a):
    gammas = sample_values("gamma_", a, dtype=dtype, device=device)
    assert_follows_distribution(gammas, stats.norm(a, math.sqrt(a)))
    betas = sample_values("beta_", a, 3 * a, dtype=dtype, device=device).double()
    standard_deviation = math.sqrt(3 / 16 / (4 * a))
    assert abs(betas.mean() - 0.25) < standard_deviation / 20
    assert abs(betas.std() / standard_deviation - 1) < 0.01


@parametrize_float_dtypes
def test_beta_with_small_concentrations_approaches_endpoints(device, dtype):
    values = sample_values("beta_", 0.001, 0.001, dtype=dtype, device=device)
    distribution = stats.beta(0.001, 0.001)
    central_count = ((values > 0.4) & (values < 0.6)).sum()
    assert passes_binomial_test(
        central_count, len(values), distribution.cdf(0.6) - distribution.cdf(0.4)
    )
    values = sample_values("beta_", 1e-6, 3e-6, dtype=dtype, device=device)
    assert passes_binomial_test((values > 0.5).sum(), len(values), 0.25)
    assert not (values == 0.5).any()


@pytest.mark.parametrize(
    ("name", "args", "mean", "variance"),
    [
        ("poisson_", (3e9,), 3 * 10**9, 3e9),
        ("poisson_", (2**53,), 2**53, 2**53),
        ("binomial_", (2**53, 0.5), 2**52, 2**51),
        ("binomial_", (2**53, 1 - 2**-20), 2**53 - 2**33, 2**33),
    ],
)
def test_large_counts_have_expected_moments_and_uniform_low_bits(
    device, name, args, mean, variance
):
    counts = sample_values(name, *args, dtype=torch.int64, device=device) - mean
    # The mean of -0.5 is the continuity correction.
    assert_follows_distribution(counts, stats.norm(-0.5, math.sqrt(variance)))
    assert_uniform_low_bits(counts)


def test_large_geometric_values_have_uniform_low_bits(device):
    counts = sample_values("geometric_", 1e-14, dtype=torch.int64, device=device)
    assert_uniform_low_bits(counts)


@pytest.mark.parametrize(
    ("name", "args", "probability"),
    [("poisson_", (2e-6,), 2e-6), ("binomial_", (2**40, 2**-59), 2**-19)],
)
def test_rare_events_occur_at_expected_rate(device, name, args, probability):
    counts = sample_values(name, *args, dtype=torch.uint8, device=device, size=2**26)
    assert passes_binomial_test(counts.count_nonzero(), len(counts), probability)
    assert not passes_binomial_test(counts.count_nonzero(), len(counts), probability * 1.6)


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("poisson_", (0,), 0),
        ("poisson_", (1e-300,), 0),
        ("binomial_", (0, 0.3), 0),
        ("binomial_", (2**53, 0), 0),
        ("binomial_", (2**53, 1e-300), 0),
        ("binomial_", (2**53 - 1, 1), 2**53 - 1),
        ("geometric_", (1,), 1),
    ],
)
def test_degenerate_parameters_produce_constant_counts(
    device, sample_from_bits, name, args, expected
):
    assert (
        sample_values(name, *args, dtype=torch.int64, device=device, size=9999) == expected
    ).all()
    for retry_bits in 0, 2**64 - 1:
        assert (
            sample_from_bits(name, args, torch.int64, BOUNDARY_RAW_BITS, retry_bits=retry_bits)
            == expected
        ).all()


@pytest.mark.parametrize("args", [(0.01,), (4,), (9.99,), (12, 0.5), (1000, 0.005)])
def test_sequential_search_matches_probability_mass_function(sample_from_bits, args):
    """Measure the probability of each count by bisecting for the words at which it changes."""
    name = "poisson_" if len(args) == 1 else "binomial_"

    def count_words_with_output_above(k):
        threshold = 0
        for bit in reversed(range(64)):
            count = sample_from_bits(
                name, args, torch.int64, [0], retry_bits=threshold + 2**bit
            ).item()
            threshold += 2**bit * (count > k or count == REJECTED)
        return threshold

    expected = SCIPY_DISTRIBUTIONS[name](*args).pmf(np.arange(41))
    actual = -np.diff([2**64, *map(count_words_with_output_above, range(41))]).astype(float) / 2**64
    np.testing.assert_allclose(
        actual[1:], expected[1:], rtol=2e-4 + 1e-3 * (args[0] > 9), atol=1e-11
    )


def test_cauchy_matches_exact_inverse_cdf(sample_from_bits):
    for dtype, bit_count, tolerance in (torch.float32, 32, 4e-5), (torch.float64, 64, 2e-15):
        lower_tail_bits, _, tail_probabilities = generate_tail_bits(bit_count)
        values = sample_from_bits("cauchy_", (0, 1), dtype, lower_tail_bits).numpy()
        np.testing.assert_allclose(
            values, -1 / np.tan(np.pi * tail_probabilities), tolerance, tolerance / 2
        )


def test_hat_function_bounds_mass_function_with_high_acceptance_rate():
    """The bounds imply exact sampling, and that 512 consecutive rejections have p < 2^-900."""
    for mean in [*np.arange(10, 30, 0.05), *np.geomspace(30, 1e9, 200)]:
        k = np.unique(np.floor(mean + math.sqrt(mean) * np.linspace(-9, 12, 999)).clip(0))
        for n in math.inf, *(math.ceil(mean / p) for p in (0.5, 0.45, 0.3, 0.1)):
            a, b, hat_scale = map(
                float, reference.compute_hat_parameters(mean, np.float32(mean / n))
            )
            masses = stats.binom.pmf(k, n, mean / n) if n < math.inf else stats.poisson.pmf(k, mean)
            distance = (
                abs(k - mean) + 0.5
            )  # the hat function is minimal at this end of each interval
            linear_coefficient = distance + 2 * a + b / 2
            endpoint_distance = 0.5 - (
                linear_coefficient - np.sqrt(linear_coefficient**2 - 2 * b * distance)
            ) / (2 * b)
            assert (masses * (a / endpoint_distance**2 + b)).max() < hat_scale < 1.41


@parametrize_float_dtypes
@pytest.mark.parametrize("retry_bits", [0, 2**31, 2**63, 2**64 - 1])
def test_boundary_raw_bits_produce_values_in_support(sample_from_bits, dtype, retry_bits):
    def sample_accepted(name, *args):
        outputs = sample_from_bits(name, args, dtype, BOUNDARY_RAW_BITS, retry_bits=retry_bits)
        return outputs[outputs != REJECTED].double()

    for a in 1e-25, 1e-6, 0.5, 1, 1000:
        for rate in 1, 1e25:
            assert ((gammas := sample_accepted("gamma_", a, rate)) > 0).all()
            assert gammas.isfinite().all()
        for b in 1e-25, 1, 1e25:
            assert (((betas := sample_accepted("beta_", a, b)) >= 0) & (betas <= 1)).all()
    assert sample_accepted("cauchy_", 0, 100).isfinite().all()
    assert (sample_accepted("log_normal_", -1e30, 1) > 0).all()
    assert (sample_accepted("log_normal_", 0, 1e30) > 0).all()


@pytest.mark.parametrize("retry_bits", [0, 1, 2**32, 2**64 - 1])
def test_counts_never_overflow(sample_from_bits, retry_bits):
    words = [*BOUNDARY_RAW_BITS, *range(0, 2**64, 2**47)]
    for name, args, max_count in (
        ("poisson_", (36,), 127),
        ("poisson_", (9.9,), 40),
        ("binomial_", (10**6, 36e-6), 127),
        ("binomial_", (20, 0.5), 20),
        ("binomial_", (2, 0.5), 2),
    ):
        counts = sample_from_bits(name, args, torch.int64, words, retry_bits=retry_bits)
        assert REJECTED <= counts.min() <= counts.max() <= max_count
    geometric_values = sample_from_bits(
        "geometric_", [0.2], torch.int8, words, retry_bits=retry_bits
    )
    assert geometric_values.min() == 1
    assert geometric_values.max() >= 100


@pytest.mark.parametrize("p", [0.999999, 0.5, 0.01, 1e-4, 1e-9])
def test_geometric_fast_path_matches_exact_formula(sample_from_bits, p):
    """Check the words on both sides of each CDF step, where the table's error could matter."""
    steps = np.unique(np.geomspace(1, 25 / p, 3000).round())
    words = ((-np.expm1(steps * np.log1p(-p)) * 2**32)[:, None] + np.arange(-40, 40) ** 3).ravel()
    words = words.clip(0, 2**32 - 1).astype(np.uint64)
    for retry_bits in 0, 2**32 - 1:
        exponentials = sample_from_bits(
            "exponential_", [1], torch.float64, words << np.uint64(32) | np.uint64(retry_bits)
        )
        rate = -reference.compute_log_terms(1 - p, np.float64(-p))[0]
        expected = (exponentials / rate).floor() + 1
        assert torch.equal(
            sample_from_bits("geometric_", [p], torch.float64, words, retry_bits=retry_bits),
            expected,
        )
