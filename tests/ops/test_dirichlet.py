"""`dirichlet_`: known answers, distribution, normalization, layouts and validation.

test_tensor_parameters.py covers the behavior common to all distributions.

To add known-answer vectors, run from the repository root:
    PYTHONPATH=.:tests python tests/ops/test_dirichlet.py
"""

import json
import math

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from support import reference
from support.assertions import assert_same_bits, assert_signature_matches_schema
from support.dtypes import FLOAT_DTYPES, parametrize_float_dtypes
from support.goodness_of_fit import compute_histogram, passes_binomial_test, passes_chi_square_test
from support.known_answers import add_known_answers, compute_sha256
from support.paths import DATA_DIRECTORY
from support.strategies import generate_views

import gpurand

KEY = gpurand.key(9, 2**40)
KNOWN_ANSWERS_PATH = DATA_DIRECTORY / "dirichlet.json"


def sample_dirichlet(shape, concentration, dtype=torch.float32, device="cpu", **kwargs):
    t = torch.empty(shape, dtype=dtype, device=device)
    return gpurand.dirichlet_(t, concentration, **{"key": KEY} | kwargs)


def compute_digests(device):
    return {
        f"{length} {concentration} {dtype}": compute_sha256(
            sample_dirichlet((100_000 // length, length), concentration, dtype, device)
        )
        for length, concentration in [(3, 0.01), (30, 0.7), (500, 1e9), (20_000, 0.01)]
        for dtype in FLOAT_DTYPES
    }


def test_known_answer_vectors(device):
    assert compute_digests(device) == json.loads(KNOWN_ANSWERS_PATH.read_text())


def test_wrapper_signature_matches_schema():
    assert_signature_matches_schema("dirichlet_")


@parametrize_float_dtypes
@pytest.mark.parametrize(
    "concentrations", [[0.3, 2, 7], [0.01, 0.02, 0.001], [1e-6] * 5, [1e12, 1e12, 0.01]]
)
def test_matches_reference(device, dtype, concentrations):
    expected = [
        reference.dirichlet_((9, 2**40), i * len(concentrations), dtype, concentrations)
        for i in range(40)
    ]
    actual = sample_dirichlet(
        (40, len(concentrations)), torch.tensor(concentrations, dtype=torch.float64), dtype, device
    )
    assert_same_bits(actual, torch.stack(expected))


@parametrize_float_dtypes
def test_components_and_partial_sums_are_beta_distributed(device, dtype):
    values = sample_dirichlet((2**23, 4), torch.tensor([20, 0.3, 1, 30]), dtype, device)
    histogram = compute_histogram(values[:, 0].contiguous(), distribution := stats.beta(20, 31.3))
    assert passes_chi_square_test(
        *histogram, distribution, alternative_distribution := stats.beta(20.02, 31.3)
    )
    # The test has the power to detect a 0.1% error in a concentration.
    assert not passes_chi_square_test(*histogram, alternative_distribution, distribution)
    if dtype.itemsize > 2:
        assert passes_chi_square_test(
            *compute_histogram(values[:, 1:3].sum(1), distribution := stats.beta(1.3, 50)),
            distribution,
        )


@parametrize_float_dtypes
@pytest.mark.parametrize("length", [1, 2, 77, 4099, 2**22 + 3])
@pytest.mark.parametrize("concentration", [1e-6, 0.05, 1e12])
def test_rows_sum_to_one(device, dtype, length, concentration):
    values = (
        sample_dirichlet((max(1, 10_000 // length), length), concentration, dtype, device)
        .cpu()
        .double()
    )
    info = torch.finfo(dtype)
    assert 0 <= values.min() <= values.max() <= 1
    max_error = max(abs(math.fsum(row) - 1) for row in values.tolist())
    # The second term bounds the absolute error that each component can add.
    assert max_error <= 1.5 * info.eps + length * (info.tiny * info.eps / 2 + 2**-63)


@parametrize_float_dtypes
def test_tiny_concentrations_produce_simplex_vertices(device, dtype):
    values = sample_dirichlet((2**18, 3), torch.tensor([1e-6, 1e-6, 2e-6]), dtype, device)
    assert (values.amax(1) < 0.99).float().mean() < 1e-4
    assert passes_binomial_test((values[:, 2] > 0.5).sum(), len(values), 0.5)


@pytest.mark.parametrize("concentrations", [(5, 0.05), (0.3, 0.1), (40, 1)], ids=str)
def test_float32_components_near_one_differ_only_by_rounding(device, concentrations):
    """The row sum is rounded before the division, so near 1 only multi-ULP bins can be tested."""
    concentration = torch.tensor(concentrations)
    first, second = sample_dirichlet((2**22, 2), concentration, device=device).double().unbind(1)
    # The small component has full relative precision, so 1 - second is a reference for first.
    is_near_one = first > 0.99
    errors_in_ulp = ((first - (1 - second)) * 2**24)[is_near_one & (second > 2**-20)]
    assert errors_in_ulp.abs().max() < 1.6
    assert errors_in_ulp.mean().abs() < 0.05

    def compute_p_value(a, b):
        edges = torch.tensor(
            [0, *(2.0**exponent - 2**-25 for exponent in range(-18, 0)), 1.0], dtype=torch.float64
        )
        counts = torch.bucketize(1 - first.cpu(), edges[1:-1]).bincount(minlength=len(edges) - 1)
        expected = len(first) * torch.tensor(stats.beta(b, a).cdf(edges)).diff()
        is_used = expected > 20
        return stats.chisquare(counts[is_used], expected[is_used], sum_check=False).pvalue

    a, b = concentrations
    assert compute_p_value(a, b) > 1e-3
    assert compute_p_value(a, 1.01 * b) < 1e-6


def test_large_concentrations_have_expected_standard_deviation(device):
    components = sample_dirichlet((2**20, 4), 1e12, device=device)[:, 0].double()
    # Each component has variance (1/4) * (3/4) / (4e12 + 1).
    assert abs(components.std() / math.sqrt(3 / 16 / 4e12) - 1) < 0.01


@settings(max_examples=150)
@given(st.data(), generate_views(max_elements=20_000), st.sampled_from(FLOAT_DTYPES))
def test_strided_shard_equals_slice_of_global_tensor(device, data, view, dtype):
    assume(view.shape)
    *batch_shape, length = view.shape
    global_shape = [*(size + 2 for size in batch_shape), length]
    local_slices = tuple(slice(1, -1) for _ in batch_shape)
    keys = gpurand.split(KEY, global_shape[0]) if batch_shape and data.draw(st.booleans()) else KEY
    (buffer, t), (expected_buffer, expected_view) = (
        view.allocate(dtype, device),
        view.allocate(dtype, "cpu"),
    )
    shard = {"global_shape": global_shape, "global_offset": [1] * len(batch_shape) + [0]}
    gpurand.dirichlet_(t, 0.4, key=keys[1:-1] if keys is not KEY else KEY, **shard)
    expected_view.copy_(sample_dirichlet(global_shape, 0.4, dtype, key=keys)[local_slices])
    assert_same_bits(buffer, expected_buffer)


@pytest.mark.parametrize("key", [KEY, gpurand.split(KEY, 3)], ids=["single_key", "batched_keys"])
def test_bfloat16_equals_rounded_float32_with_bounded_memory(device, key):
    shape, concentration = (3, 5001, 1000), torch.linspace(0.1, 2, 5001, device=device)[:, None]
    expected = sample_dirichlet(shape, concentration, device=device, key=key).bfloat16()
    t = torch.empty_like(expected)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    assert torch.equal(gpurand.dirichlet_(t, concentration, key=key), expected)
    if device == "cuda":
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 2**24 + 2**20


@pytest.mark.parametrize(
    ("shape", "kwargs", "message"),
    [
        ((), {}, "at least one dimension"),
        ((2, 3), {"key": gpurand.split(gpurand.split(KEY, 3), 2)}, "one key for each row"),
        ((2, 3), {"global_shape": [2, 4], "global_offset": [0, 0]}, "must have complete rows"),
    ],
)
def test_invalid_row_layout_raises_value_error(shape, kwargs, message):
    with pytest.raises(ValueError, match=message):
        sample_dirichlet(shape, 1, **kwargs)


if __name__ == "__main__":
    add_known_answers(KNOWN_ANSWERS_PATH, compute_digests("cpu"))
