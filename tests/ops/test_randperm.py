"""`randperm` and `randperm_`: reference values, layouts, uniformity and argument errors."""

import ctypes
import math

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from support import reference
from support.assertions import assert_same_bits
from support.strategies import generate_views

import gpurand

KEY = gpurand.key(91)


def generate_permutations(count, length, device="cpu"):
    """Return one permutation for each seed in `range(count)`."""
    return gpurand.randperm(length, key=gpurand.key(torch.arange(count)), device=device).cpu()


def compute_uniformity_p_value(categories, category_count):
    counts = categories.flatten().bincount(minlength=category_count)
    return stats.chisquare(counts).pvalue


@pytest.mark.parametrize("length", [1, 2, 7, 32, 33, 1024, 1025, 2**31, 2**40 + 1, 2**47])
def test_randperm_matches_reference(device, length):
    shard_length = min(length, 150)
    shard = {"global_shape": [4, length], "global_offset": [2, length - shard_length]}
    t = gpurand.randperm_(
        torch.empty(2, shard_length, dtype=torch.int64, device=device), key=KEY, **shard
    )
    assert t.tolist() == [
        [
            reference.permute_index((91, 0), row, length, i)
            for i in range(length - shard_length, length)
        ]
        for row in (2, 3)
    ]


@settings(max_examples=150)
@given(st.data(), generate_views(), st.sampled_from([torch.int32, torch.int64]))
def test_strided_randperm_matches_contiguous_randperm(device, data, view, dtype):
    assume(view.shape)
    key = (
        gpurand.split(KEY, view.shape[0])
        if len(view.shape) > 1 and data.draw(st.booleans())
        else KEY
    )
    buffer, t = view.allocate(dtype, device)
    expected, expected_view = view.allocate(dtype, "cpu")
    gpurand.randperm_(t, key=key)
    expected_view.copy_(gpurand.randperm_(torch.empty(view.shape, dtype=torch.int64), key=key))
    assert_same_bits(buffer, expected)
    assert (expected_view.sort().values == torch.arange(view.shape[-1])).all()


@pytest.mark.slow
def test_long_permutation_has_no_modulo_bias(device):
    t = gpurand.randperm(2 * 10**8, dtype=torch.int32, key=KEY, device=device)
    is_present = torch.zeros_like(t, dtype=torch.bool)
    is_present[t] = True
    assert is_present.all()
    for chunk in t[: 10**6], t[-(10**6) :]:
        assert compute_uniformity_p_value(chunk.cpu() // 10**6, 200) > 1e-3


@pytest.mark.parametrize("length", range(2, 8))
def test_all_permutations_are_equally_likely(device, length):
    # Encode each permutation as an integer in base `length`.
    codes = generate_permutations(500_000, length, device) @ length ** torch.arange(length)
    counts = codes.unique(return_counts=True)[1]
    assert len(counts) == math.factorial(length)
    assert stats.chisquare(counts).pvalue > 1e-3


def compute_odd_fraction(rows):
    """Return the fraction of odd permutations, counting each cycle at its minimum element."""
    cycle_min, successors = torch.arange(rows.size(1)).expand_as(rows), rows
    for _ in range(rows.size(1).bit_length()):
        cycle_min, successors = (
            cycle_min.minimum(cycle_min.gather(1, successors)),
            successors.gather(1, successors),
        )
    return ((cycle_min != torch.arange(rows.size(1))).sum(1) % 2).double().mean()


def compute_min_p_value(rows):
    """Return the minimum p-value over tests of (index, value) pairs and of element differences."""
    row_count, length = rows.shape
    indices, bin_count = torch.arange(length), min(length, 64)
    index_bins, value_bins = indices * bin_count // length, rows * bin_count // length
    bin_sizes = index_bins.bincount().double()
    pair_counts = (index_bins * bin_count + value_bins).flatten().bincount(minlength=bin_count**2)
    expected = (bin_sizes[:, None] * bin_sizes).flatten() * row_count / length
    statistic = ((pair_counts - expected) ** 2 / expected).sum() * (length - 1) / length
    p_values = [stats.chi2.sf(statistic, (bin_count - 1) ** 2)]
    feistel_radix = 2 ** ((length - 1).bit_length() // 2)
    for distance in {1, 2, feistel_radix, length // 2}:
        # Select disjoint pairs, so that no element contributes to two differences.
        first_indices = indices[: length - distance]
        first_indices = first_indices[first_indices // distance % 2 == 0]
        differences = (rows[:, first_indices + distance] - rows[:, first_indices]) % length
        p_values.append(compute_uniformity_p_value(differences - 1, length - 1))
    return min(p_values)


LENGTHS = [31, 32, 33, 100, 255, 256, 257, 1024, 1025, 4095, 4096, 4097, 50_000]


@pytest.mark.parametrize("length", LENGTHS)
def test_parity_pairs_and_differences_are_uniform(device, length):
    rows = generate_permutations(4_000_000 // length + 1000 * (length < 5000), length, device)
    # The tolerance is 4 standard errors.
    assert abs(compute_odd_fraction(rows[:4000]) - 0.5) < 2 / min(len(rows), 4000) ** 0.5
    assert compute_min_p_value(rows) > 1e-4


@pytest.mark.parametrize(("length", "round_count"), [(33, 4), (257, 4), (4097, 4)])
def test_statistics_detect_too_few_feistel_rounds(sampler_harness, length, round_count):
    rows = torch.empty(4_000_000 // length, length, dtype=torch.int64)
    sampler_harness.compute_permutations(
        *map(ctypes.c_int64, (len(rows), length, round_count, rows.data_ptr()))
    )
    assert compute_min_p_value(rows) < 1e-6


def test_factory_matches_fill_and_validates_arguments(device):
    expected = gpurand.randperm_(torch.empty(99, dtype=torch.int64), key=KEY)
    for namespace in gpurand, torch.ops.gpurand:
        assert_same_bits(namespace.randperm(99, key=KEY, device=device), expected)
    assert gpurand.randperm(0).shape == (0,)
    oversized_shard = {"key": KEY, "global_shape": [2**31 + 1], "global_offset": [0]}
    for n, kwargs, message in [
        (-1, {}, "must not be negative"),
        (5, {"dtype": torch.float32}, "int32 or int64"),
        (5, {"dtype": torch.int32, **oversized_shard}, r"at most 2\^31"),
    ]:
        with pytest.raises(ValueError, match=message):
            gpurand.randperm(n, device=device, **kwargs)
