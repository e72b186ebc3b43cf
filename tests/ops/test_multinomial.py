"""`multinomial`: agreement with references, distribution, tie breaking, memory and validation."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import reference
from support.dtypes import FLOAT_DTYPES, parametrize_float_dtypes
from support.generators import get_default_generator
from support.instrumentation import measure_peak_bytes
from support.strategies import generate_views

import gpurand

KEY = gpurand.key(81)
parametrize_sampling_modes = pytest.mark.parametrize(
    ("sample_count", "replacement"), [(1, False), (3, False), (3, True)]
)


@settings(max_examples=150)
@given(
    st.data(), generate_views(max_elements=30_000, min_elements=1), st.sampled_from(FLOAT_DTYPES)
)
def test_sampling_without_replacement_equals_gumbel_top_k(device, data, view, dtype):
    weights = view.allocate(dtype, device)[1]
    weights.copy_(gpurand.exponential_(torch.empty(view.shape), key=gpurand.key(1)))
    sample_count = data.draw(
        st.integers(1, view.shape[-1]) | st.integers(1, min(view.shape[-1], 5))
    )
    key = (
        gpurand.split(KEY, len(weights)) if weights.dim() > 1 and data.draw(st.booleans()) else KEY
    )
    scores = weights.cpu().double().log() + gpurand.gumbel_(torch.empty(view.shape), key=key)
    samples = gpurand.multinomial(weights, sample_count, key=key).cpu()
    torch.testing.assert_close(
        scores.gather(-1, samples), scores.topk(sample_count).values, rtol=0, atol=1e-5
    )
    # No index is repeated within a row.
    assert (samples.sort().values.diff() > 0).all()
    assert torch.equal(
        samples, gpurand.multinomial(weights.cpu().contiguous(), sample_count, key=key)
    )


@parametrize_float_dtypes
@pytest.mark.parametrize(("length", "sample_count"), [(1, 2), (7, 40), (1000, 3), (1000, 130)])
def test_sampling_with_replacement_matches_reference(device, dtype, length, sample_count):
    weights = gpurand.randn(3, length, key=gpurand.key(1)).relu().to(dtype)
    weights[:, length // 2] = 0.5
    shard = {"global_shape": [9, length], "global_offset": [4, 0]}
    samples = gpurand.multinomial(weights.to(device), sample_count, True, key=KEY, **shard)
    for row_index, row_weights in enumerate(weights.tolist()):
        indices = range((4 + row_index) * sample_count, (5 + row_index) * sample_count)
        assert samples[row_index].tolist() == [
            reference.sample_with_replacement((81, 0), i, row_weights) for i in indices
        ]


def test_tie_breaking_matches_reference(device):
    length = 100_003
    noise = gpurand.gumbel_(torch.empty(2, length), key=KEY)[1].tolist()
    assert len(set(noise)) < length - 50  # The float32 scores contain ties.
    expected = sorted(
        range(length),
        reverse=True,
        key=lambda token: (noise[token], reference.compute_tie_rank((81, 0), 1, length, token)),
    )
    for sample_count in length, 40_000:
        samples = gpurand.multinomial(torch.ones(2, length, device=device), sample_count, key=KEY)
        assert samples[1].tolist() == expected[:sample_count]


@pytest.mark.slow
def test_tie_breaking_is_independent_of_index(device):
    def compute_z_score(order):
        """Compare the number of ascents in `order` with that of a uniform permutation."""
        ascent_count = (order.diff() > 0).sum().item()
        return (ascent_count - (length - 1) / 2) / math.sqrt((length + 1) / 12)

    length = 4 * 10**6
    weights = torch.ones(length, dtype=torch.float64, device=device)
    assert abs(compute_z_score(gpurand.multinomial(weights, length, key=KEY))) < 3.5
    # A stable sort breaks ties by index, which the statistic must detect.
    noise = gpurand.gumbel_(torch.empty(length, device=device), key=KEY)
    assert compute_z_score(noise.sort(descending=True, stable=True).indices) > 30


@pytest.mark.slow
@pytest.mark.parametrize("replacement", [False, True])
def test_many_short_rows_use_bounded_memory(device, replacement):
    row_count = 2_200_000
    weights = gpurand.rand(row_count, 4, device=device, key=KEY) + 0.1
    samples, peak_bytes = measure_peak_bytes(
        lambda: gpurand.multinomial(weights, 2, replacement, key=KEY), device
    )
    assert peak_bytes - samples.nbytes < 44e6
    shard = {"global_shape": weights.shape, "global_offset": [row_count - 9, 0]}
    assert torch.equal(
        samples[-9:], gpurand.multinomial(weights[-9:], 2, replacement, key=KEY, **shard)
    )


@parametrize_sampling_modes
def test_sequence_frequencies_match_exact_probabilities(device, sample_count, replacement):
    weights = [4, 0, 1, 2.5, 0.5]

    def compute_probability(sequence):
        remaining_weights = [
            sum(weights) - (0 if replacement else sum(weights[i] for i in sequence[:step]))
            for step in range(sample_count)
        ]
        return math.prod(
            weights[i] / total for i, total in zip(sequence, remaining_weights, strict=True)
        )

    def compute_p_value(sampling_weights):
        samples = gpurand.multinomial(
            torch.tensor(sampling_weights, device=device).half().expand(400_000, 5),
            sample_count,
            replacement,
            key=KEY,
        )
        sequences, counts = (t.tolist() for t in samples.cpu().unique(dim=0, return_counts=True))
        support = (
            itertools.product([0, 2, 3, 4], repeat=sample_count)
            if replacement
            else itertools.permutations([0, 2, 3, 4], sample_count)
        )
        assert sequences == list(map(list, support))
        return stats.chisquare(
            counts, [400_000 * compute_probability(sequence) for sequence in sequences]
        ).pvalue

    # The test has the power to detect a 5% error in one weight.
    assert compute_p_value(weights) > 1e-3 > 1e-6 > compute_p_value([4, 0, 1.05, 2.5, 0.5])


@parametrize_float_dtypes
@parametrize_sampling_modes
def test_subnormal_and_near_maximum_weights_have_expected_frequencies(
    device, dtype, sample_count, replacement
):
    info = torch.finfo(dtype)
    for weight in info.tiny * info.eps, info.max / 2:
        weights = torch.tensor([weight, 0, 2 * weight, weight], dtype=dtype, device=device)
        first_samples = gpurand.multinomial(
            weights.expand(20_000, 4), sample_count, replacement, key=KEY
        )[:, 0]
        assert (first_samples.bincount().cpu() / 20_000).tolist() == pytest.approx(
            [0.25, 0, 0.5, 0.25], abs=0.015
        )


@pytest.mark.slow
@parametrize_sampling_modes
def test_weights_beyond_index_2_pow_24_are_sampled(device, sample_count, replacement):
    weights = torch.zeros(2**24 + 9, device=device)
    weights[-3:] = 1
    assert gpurand.multinomial(weights, sample_count, replacement).min() >= len(weights) - 3
    # A float32 running total would stop growing after the first weight.
    weights.fill_(1)[0] = 2**25
    tail_fraction = gpurand.multinomial(weights, 100_000, True, key=KEY).count_nonzero() / 100_000
    assert abs(tail_fraction - 1 / 3) < 0.006


@pytest.mark.parametrize(
    ("row", "args", "message"),
    [
        ([0, 1, 0, 1], [3], "requires 3 values above zero"),
        ([0, 0], [5, True], "must have a value above zero"),
        ([1, -1], [1], "finite and not negative"),
        ([1, math.nan], [2, True], "finite and not negative"),
        ([1, math.inf], [2], "finite and not negative"),
        ([1, 1], [3], "at most 2"),
        ([1, 1], [0], "above zero"),
    ],
)
def test_invalid_input_raises_and_preserves_generator_state(row, args, message):
    state = get_default_generator("cpu").get_state()
    with pytest.raises(ValueError, match=message):
        gpurand.multinomial(torch.tensor([[1.0] * len(row), row]), *args)
    assert torch.equal(get_default_generator("cpu").get_state(), state)
