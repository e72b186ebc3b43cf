"""Sampler invariants that hold for all raw bits, checked on chosen bits through a C++ harness."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from support.dtypes import parametrize_float_dtypes
from support.harness import BOUNDARY_RAW_BITS, generate_tail_bits
from support.paths import DATA_DIRECTORY

parametrize_engines = pytest.mark.parametrize(
    "engine", ["portable", "torch_cuda", "torch_rocm", "torch_cpu"]
)
parametrize_16_bit_dtypes = pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16], ids=str
)
STANDARD_DISTRIBUTIONS = {
    "logistic_": ((0, 1), stats.logistic),
    "normal_": ((0, 1), stats.norm),
    "gumbel_": ((0, 1), stats.gumbel_r),
    "exponential_": ((1,), stats.expon),
}


@parametrize_engines
@parametrize_float_dtypes
@settings(max_examples=200)
@given(st.data())
def test_uniform_remains_within_bounds(sample_from_bits, engine, dtype, data):
    max_bound = torch.finfo(dtype).max / 2.02
    common_bounds = st.sampled_from(
        [(0, 1), (1, 2), (100, 101), (-5, 0.3), (-1, 0.1), (-1, 0), (1, 1.0001)]
    )
    bounds = sorted(
        data.draw(
            common_bounds
            | st.tuples(st.floats(-max_bound, max_bound), st.floats(-max_bound, max_bound))
        )
    )
    values = sample_from_bits("uniform_", bounds, dtype, BOUNDARY_RAW_BITS, engine)
    low, high = torch.tensor(bounds, dtype=torch.float64).to(dtype)
    assert ((values >= low) & (values < high) if low < high else values == low).all()


@parametrize_16_bit_dtypes
@pytest.mark.parametrize(
    "bounds", [(0, 1), (1, 2), (-5, 0.3), (-1, 0), (1, 1.02), (1e-6, 3e-4), (-300, 999)]
)
def test_16_bit_uniform_probabilities_match_interval_widths(sample_from_bits, dtype, bounds):
    all_values = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(dtype).double()
    low, high = torch.tensor(bounds).to(dtype).double()
    edges = all_values[(all_values >= low) & (all_values <= high)].unique()
    values = sample_from_bits("uniform_", bounds, dtype, range(2**16)).double()
    counts = torch.bincount(torch.searchsorted(edges, values), minlength=len(edges) - 1)
    assert (counts - edges.diff() / (high - low) * 2**16).abs().max() < 1.01
    assert (values == 0).sum() <= 1


@pytest.mark.parametrize(
    ("dtype", "bit_count", "precision"), [(torch.float32, 32, 24), (torch.float64, 64, 53)]
)
@given(st.data())
def test_float32_and_float64_uniforms_round_down(
    sample_from_bits, dtype, bit_count, precision, data
):
    low = data.draw(st.floats(-1e6, 1e6, width=bit_count))
    high = torch.tensor(low + data.draw(st.floats(1e-9, 1e6)), dtype=dtype).item()
    assume(low < high)
    raw_bits = [
        *data.draw(st.lists(st.integers(0, 2**bit_count - 1), max_size=30)),
        0,
        2**bit_count - 1,
    ]
    values = sample_from_bits("uniform_", (low, high), dtype, raw_bits)
    next_values = values.nextafter(values.new_tensor(math.inf))
    span = Fraction(high) - Fraction(low)
    for word, value, next_value in zip(
        raw_bits, values.tolist(), next_values.tolist(), strict=True
    ):
        exact = Fraction(low) + span * (word >> bit_count - precision) / 2**precision
        assert (
            Fraction(value) - 2 * span / 2**precision
            <= exact
            < Fraction(next_value) + 2 * span / 2**precision
        )


@parametrize_engines
@pytest.mark.parametrize("dtype", [torch.int8, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("retry_bits", [0, 2**64 - 1])
def test_probabilities_of_0_and_1_are_exact(sample_from_bits, engine, dtype, retry_bits):
    for p in 0, 1:
        assert (
            sample_from_bits("bernoulli_", [p], dtype, BOUNDARY_RAW_BITS, engine, retry_bits) == p
        ).all()


@pytest.mark.parametrize("numerator", [1, 2**15, 322_122_547, 2**30 - 1])
def test_bernoulli_is_exact_beyond_first_digit(sample_from_bits, numerator):
    def count_successes(retry_bits):
        return sample_from_bits(
            "bernoulli_", [numerator / 2**30], torch.int8, range(2**15), retry_bits=retry_bits
        ).sum()

    first_digit, second_digit = divmod(numerator, 2**15)
    assert count_successes(second_digit) == count_successes(2**15 - 1) == first_digit
    assert (
        second_digit == 0
        or count_successes(second_digit - 1) == count_successes(0) == first_digit + 1
    )


@pytest.mark.parametrize("name", STANDARD_DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("dtype", "bit_count", "tolerance"), [(torch.float32, 32, 1e-5), (torch.float64, 64, 4e-15)]
)
def test_values_match_exact_inverse_cdf(sample_from_bits, name, dtype, bit_count, tolerance):
    args, distribution = STANDARD_DISTRIBUTIONS[name]
    lower_tail_bits, upper_tail_bits, tail_probabilities = generate_tail_bits(bit_count)
    # In one extreme tail, float32 exponential_ and gumbel_ append retry_bits for more resolution.
    is_extreme_tail = (lower_tail_bits < 2**12) & (bit_count == 32)
    for raw_bits, inverse_cdf, refined_op in (
        (lower_tail_bits, distribution.ppf, "exponential_"),
        (upper_tail_bits, distribution.isf, "gumbel_"),
    ):
        expected = inverse_cdf(
            np.where(
                is_extreme_tail & (name == refined_op),
                (lower_tail_bits + 0.5) / 2**32,
                tail_probabilities,
            )
        )
        error = np.abs(
            sample_from_bits(name, args, dtype, raw_bits, retry_bits=2**31).double().numpy()
            - expected
        )
        if name == "exponential_":
            error_scale = expected
        else:
            error_scale = np.maximum(abs(expected), 1) if bit_count == 64 else 1
        assert (error / error_scale).max() < tolerance


@parametrize_float_dtypes
@pytest.mark.parametrize("name", ["logistic_", "normal_"])
def test_complemented_raw_bits_negate_symmetric_distributions(sample_from_bits, name, dtype):
    lower_tail_bits, upper_tail_bits, _ = generate_tail_bits(64 if dtype == torch.float64 else 32)
    assert torch.equal(
        sample_from_bits(name, (0, 1), dtype, lower_tail_bits),
        -sample_from_bits(name, (0, 1), dtype, upper_tail_bits),
    )


@parametrize_float_dtypes
@pytest.mark.parametrize("retry_bits", [0, 2**64 - 1])
def test_boundary_raw_bits_produce_finite_values_in_support(sample_from_bits, dtype, retry_bits):
    for name, (args, _) in STANDARD_DISTRIBUTIONS.items():
        values = sample_from_bits(name, args, dtype, BOUNDARY_RAW_BITS, retry_bits=retry_bits)
        assert values.isfinite().all()
    for lambd in 1, 1e4, 1e38, 1e308:
        assert (
            sample_from_bits(
                "exponential_", [lambd], dtype, BOUNDARY_RAW_BITS, retry_bits=retry_bits
            )
            > 0
        ).all()


@parametrize_float_dtypes
@settings(max_examples=200)
@given(st.data())
def test_trunc_normal_remains_within_bounds(sample_from_bits, dtype, data):
    finite_floats = st.floats(-1e3, 1e3)
    mean, std = data.draw(finite_floats), data.draw(st.floats(1e-300, 1e3))
    a, b = sorted(
        [
            data.draw(finite_floats | st.just(-math.inf)),
            data.draw(finite_floats | st.just(math.inf)),
        ]
    )
    retry_bits = data.draw(st.sampled_from([0, 2**64 - 1]))
    values = sample_from_bits(
        "trunc_normal_", (mean, std, a, b), dtype, BOUNDARY_RAW_BITS, retry_bits=retry_bits
    )
    a, b = torch.tensor([a, b], dtype=torch.float64).to(dtype)
    assert ((a <= values) & (values <= b) & values.isfinite()).all()


@pytest.mark.parametrize(
    "bounds", [(-2, 2), (0, math.inf), (-0.01, 3), (2.5, 4), (-math.inf, -5), (5, 5.0625)], ids=str
)
@pytest.mark.parametrize(
    ("dtype", "bit_count", "tolerance"), [(torch.float32, 32, 1e-5), (torch.float64, 64, 1e-9)]
)
def test_trunc_normal_matches_exact_inverse_cdf(
    sample_from_bits, bounds, dtype, bit_count, tolerance
):
    lower_tail_bits, upper_tail_bits, tail_probabilities = generate_tail_bits(bit_count)
    is_interior = tail_probabilities > 2**-14  # raw bits adjacent to a bound can trigger a retry
    distribution = stats.truncnorm(*bounds)
    for raw_bits, inverse_cdf in (
        (lower_tail_bits, distribution.ppf),
        (upper_tail_bits, distribution.isf),
    ):
        values = (
            sample_from_bits("trunc_normal_", (0, 1, *bounds), dtype, raw_bits[is_interior])
            .double()
            .numpy()
        )
        assert np.abs(values - inverse_cdf(tail_probabilities[is_interior])).max() < tolerance


@pytest.mark.parametrize("a", [0.0, 0.6744897, 1.1503494, 2.5, 4.9])
def test_trunc_normal_has_no_excess_mass_at_lower_bound(sample_from_bits, a):
    # 0.6744897 and 1.1503494 are boundaries between segments of the quantile table.
    values = sample_from_bits(
        "trunc_normal_", (0, 1, a, a + 0.0625), torch.float32, range(2**20), retry_bits=2**31
    )
    value_counts = values[values < a + 0.01].unique(return_counts=True)[1]
    assert value_counts[0] <= value_counts[1:].max()


def test_argmax_tails_have_resolution_of_2_pow_minus_50(sample_from_bits):
    for step_count in 1, 2, 3:
        probability, retry_bits = step_count * 2.0**-50, step_count * 2**14
        exponential = sample_from_bits(
            "exponential_", [1], torch.float32, [0], retry_bits=retry_bits
        )
        gumbel = sample_from_bits(
            "gumbel_", (0, 1), torch.float32, [2**32 - 1], retry_bits=2**32 - 1 - retry_bits
        )
        assert exponential.item() == pytest.approx(probability, rel=1e-4, abs=0)
        assert gumbel.item() == pytest.approx(-math.log(probability), abs=1e-4)


@pytest.mark.parametrize("size", [3, 100, 65_535, 1_000_003])
def test_randint_accepts_equally_many_words_per_value(sample_from_bits, size):
    # Rejected raw bits are replaced by retry_bits, which maps to size // 2.
    for value in 0, 1, size - 1:
        if size // 2 != value:
            start, stop = (-(-boundary * 2**32 // size) for boundary in (value, value + 1))
            boundary_words = [*range(start, start + 5), *range(stop - 5, stop)]
            is_accepted = (
                sample_from_bits(
                    "randint_", (0, size), torch.int32, boundary_words, retry_bits=2**31 + 9
                )
                == value
            )
            assert stop - start - (~is_accepted).sum() == 2**32 // size


def test_uniform_conversion_matches_rocrand(sample_from_bits):
    groups = json.loads((DATA_DIRECTORY / "engines.json").read_text())["groups"]
    for case in groups["convert.rocrand"]["cases"]:
        word_pair = int(case["y"] + case["x"], 16)
        for dtype, field in (torch.float32, "f32"), (torch.float64, "f64_pair"):
            expected = np.frombuffer(bytes.fromhex(case[field]), f">f{dtype.itemsize}")[0]
            actual = sample_from_bits("uniform_", (0, 1), dtype, [word_pair], "torch_rocm").item()
            assert actual == expected % 1  # gpurand replaces 1 with 0
