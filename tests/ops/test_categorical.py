"""`categorical`: agreement with a Gumbel-max reference, filters, distribution and validation."""

import math
import re

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from support.dtypes import FLOAT_DTYPES, parametrize_float_dtypes
from support.generators import get_default_generator
from support.strategies import SEEDS, generate_views
from support.subprocesses import run_python

import gpurand

KEY = gpurand.key(71)


def compute_filter_mask(logits, temperature, top_k, top_p, min_p):
    """Return the mask of the tokens that pass the filters. The options have shape [..., 1]."""
    scaled_logits = (logits - logits.amax(-1, keepdim=True)) / temperature.where(temperature > 0, 1)
    sorted_logits, sorted_indices = logits.sort(-1, descending=True)
    # The number of strictly larger logits, so that tied tokens have the same rank.
    ranks = torch.searchsorted(-sorted_logits.contiguous(), -logits.contiguous())
    is_kept = (logits > -math.inf) & ((top_k == 0) | (ranks < top_k))
    probabilities = scaled_logits.masked_fill(~is_kept, -math.inf).softmax(-1)
    preceding_mass = torch.nn.functional.pad(
        probabilities.gather(-1, sorted_indices).cumsum(-1), (1, 0)
    )
    return (
        is_kept
        & ((top_p == 1) | (preceding_mass.gather(-1, ranks) < top_p))
        & (scaled_logits.exp() >= min_p)
    )


def compute_expected_tokens(logits, temperature=1, top_k=0, top_p=1, min_p=0, **kwargs):
    """Return the argmax of logits / temperature + Gumbel noise among the tokens that are kept."""
    logits = logits.cpu().double()
    options = [
        torch.as_tensor(option, dtype=torch.float64).cpu()[..., None]
        for option in (temperature, top_k, top_p, min_p)
    ]
    noise = gpurand.gumbel_(torch.empty(logits.shape), **kwargs)
    scores = (logits / options[0] + noise).where(options[0] > 0, logits)
    is_kept = compute_filter_mask(logits, *options)
    # Ties in the score are broken by the logit, then by the noise, then by the lowest index.
    for term in scores, logits, noise * (options[0] > 0):
        is_kept &= term == term.masked_fill(~is_kept, -math.inf).amax(-1, keepdim=True)
    return is_kept.byte().argmax(-1)


def assert_matches_reference(logits, **kwargs):
    assert torch.equal(
        gpurand.categorical(logits, **kwargs).cpu(), compute_expected_tokens(logits, **kwargs)
    )


def make_logits(kind, shape, dtype=torch.float32, device="cpu"):
    z = gpurand.randn(shape, key=gpurand.key(1), dtype=torch.float64)
    masked = z.masked_fill((z < 0.5) & (z < z.amax(-1, keepdim=True)), -math.inf)
    logits_by_kind = {"flat": z / 9, "peaked": 3 * z - 50, "tied": z.round(), "masked": masked}
    return logits_by_kind[kind].to(dtype).to(device)


LOGIT_KINDS = ["flat", "peaked", "tied", "masked"]
OPTION_VALUES = {
    "temperature": [1, 0, 0.7, 0.01, 30],
    "top_k": [0, 1, 2, 50, 500, 2000, 10**9],
    "top_p": [1, 1e-9, 0.3001, 0.9001, 0.9991],
    "min_p": [0, 1e-4, 0.1, 1],
}


@pytest.mark.parametrize("length", [4, 300, 70_000])
@pytest.mark.parametrize("top_k", [None, 3])
@pytest.mark.parametrize(
    ("logit", "temperature"), [(torch.finfo(torch.float32).min, 1), (20, 1e-15), (-20, 1e-308)]
)
def test_equal_logits_stay_equiprobable_when_rounding_absorbs_noise(
    device, length, top_k, logit, temperature
):
    logits = torch.full((40, length), logit, dtype=torch.float32, device=device)
    tokens = gpurand.categorical(logits, temperature=temperature, top_k=top_k, key=KEY)
    assert torch.equal(tokens.cpu(), gpurand.gumbel_(torch.empty(40, length), key=KEY).argmax(-1))


@parametrize_float_dtypes
@pytest.mark.parametrize("row", [[2, 5, 9], [-9, -5, -2], [*range(2, 200)]], ids=len)
def test_overflowing_scores_select_max_logit(device, dtype, row):
    logits = torch.tensor(row, dtype=dtype, device=device).expand(50, -1)
    assert gpurand.categorical(logits, temperature=1e-308).unique().tolist() == [len(row) - 1]


@settings(max_examples=300)
@given(
    st.data(),
    generate_views(max_elements=60_000),
    st.sampled_from(FLOAT_DTYPES),
    st.sampled_from(LOGIT_KINDS),
    SEEDS,
)
def test_matches_reference_for_any_layout_keys_and_options(device, data, view, dtype, kind, seed):
    assume(view.shape and view.shape[-1] > 0)
    logits = view.allocate(dtype, device)[1].copy_(make_logits(kind, view.shape))
    batch_shape = view.shape[:-1]
    key_shape = batch_shape[: data.draw(st.integers(0, len(batch_shape)))]
    kwargs = {"key": gpurand.split(gpurand.key(seed), math.prod(key_shape)).view(*key_shape, 2)}
    for name in data.draw(st.sets(st.sampled_from(list(OPTION_VALUES)))):
        kwargs[name] = data.draw(st.sampled_from(OPTION_VALUES[name]))
        if data.draw(st.booleans()):
            option_shape = data.draw(st.sampled_from([batch_shape, batch_shape[-1:], ()]))
            choices = torch.tensor(
                OPTION_VALUES[name], device=data.draw(st.sampled_from(["cpu", device]))
            )
            kwargs[name] = choices[
                gpurand.randint(len(choices), option_shape, key=gpurand.key(seed))
            ]
    if data.draw(st.booleans()):
        kwargs["global_shape"] = [*(length + 3 for length in batch_shape), view.shape[-1]]
        kwargs["global_offset"] = [*[2] * len(batch_shape), 0]
    assert_matches_reference(logits, **kwargs)


@parametrize_float_dtypes
@pytest.mark.parametrize("kind", LOGIT_KINDS)
def test_per_row_options_match_reference_at_gpt2_vocabulary_size(device, dtype, kind):
    logits, keys = make_logits(kind, (40, 50_257), dtype, device), gpurand.split(KEY, 40)
    options = {
        name: torch.tensor(choices, device=device)[gpurand.randint(len(choices), [40], key=keys[i])]
        for i, (name, choices) in enumerate(OPTION_VALUES.items())
    }
    assert_matches_reference(logits, key=keys.to("cpu"), **options)
    assert_matches_reference(logits, key=KEY, temperature=options["temperature"])
    batch_tokens = gpurand.categorical(logits, key=keys, **options)
    for row in 0, 39:
        scalar_options = {name: values[row].item() for name, values in options.items()}
        assert (
            gpurand.categorical(logits[row], key=keys[row], **scalar_options) == batch_tokens[row]
        )


@pytest.mark.parametrize("temperature", [5e-324, 1e-300, 1e-39, 1e-20, 1e20, 1e39, 1e308])
@pytest.mark.parametrize(
    ("dtype", "logit_scale"),
    [(torch.float32, 1e-42), (torch.float32, 1), (torch.float32, 5e37), (torch.float64, 3e307)],
)
def test_extreme_temperatures_and_logits_match_reference(device, temperature, dtype, logit_scale):
    for length in 9, 3000:
        logits = make_logits("masked", (20, length), dtype, device) * logit_scale
        for sign in 1, -1:
            assert_matches_reference(
                (sign * logits).nan_to_num(posinf=0), key=KEY, temperature=temperature
            )


@pytest.mark.slow
def test_supports_more_than_2_pow_24_tokens(device):
    logits = make_logits("flat", (2**24 + 5,), torch.bfloat16, device)
    noise = gpurand.gumbel_(torch.empty(logits.shape, device=device), key=KEY)
    scores = logits.double() + noise
    assert gpurand.categorical(logits, key=KEY) == scores.argmax()
    is_kept = logits >= logits.topk(50).values[-1]
    assert (
        gpurand.categorical(logits, top_k=50, key=KEY) == scores.where(is_kept, -math.inf).argmax()
    )


def test_vocabulary_shard_returns_global_index_of_local_argmax(device):
    logits = make_logits("peaked", (30, 9001), device=device)
    shard = {"global_shape": [30, 9001], "global_offset": [0, 4001]}
    masked_logits = logits.masked_fill(torch.arange(9001, device=device) < 4001, -math.inf)
    assert torch.equal(
        gpurand.categorical(logits[:, 4001:], key=KEY, **shard),
        gpurand.categorical(masked_logits, key=KEY),
    )


def test_token_frequencies_match_softmax(device):
    logits = torch.tensor([20, 20, 18.5, 17, -math.inf, 19], dtype=torch.bfloat16, device=device)

    def compute_p_value(temperature):
        counts = (
            gpurand.categorical(logits.expand(10**6, 6), temperature=temperature, key=KEY)
            .bincount()
            .cpu()
        )
        assert counts[4] == 0
        expected_counts = logits.cpu().double().softmax(0) * 10**6
        return stats.chisquare(
            counts[expected_counts > 0], expected_counts[expected_counts > 0]
        ).pvalue

    # The test has the power to detect a 2% error in the temperature.
    assert compute_p_value(1) > 1e-3 > 1e-6 > compute_p_value(1.02)


@pytest.mark.slow
def test_low_probability_tokens_have_expected_total_frequency(device):
    row_count = 600_000 if device == "cuda" else 12_000
    logits = torch.zeros(262_145, dtype=torch.bfloat16, device=device)
    logits[0] = 20.5
    tail_count = gpurand.categorical(logits.expand(row_count, -1), key=KEY).count_nonzero().item()
    assert tail_count > 0
    assert (
        stats.binomtest(tail_count, row_count, 1 - logits.double().softmax(0)[0].item()).pvalue
        > 1e-3
    )


def test_top_k_preserves_sampled_tokens_that_pass_filter(device):
    logits = make_logits("peaked", (300, 1000), device=device)
    unfiltered_tokens = gpurand.categorical(logits, key=KEY)
    is_kept = (logits > logits.gather(1, unfiltered_tokens[:, None])).sum(1) < 5
    assert 50 < is_kept.sum() < 290
    assert torch.equal(
        gpurand.categorical(logits, top_k=5, key=KEY)[is_kept], unfiltered_tokens[is_kept]
    )


@pytest.mark.parametrize(
    ("row", "kwargs", "message"),
    [
        ([0, math.nan], {}, "must not be NaN"),
        ([0, math.inf], {}, "must not be NaN or"),
        ([-math.inf] * 2, {}, "must have a finite one"),
        ([], {}, "from 1 to"),
        ([0], {"temperature": -1}, "temperature must be finite and not negative"),
        ([0], {"temperature": torch.tensor([1, math.nan])}, "temperature must be"),
        ([0], {"temperature": torch.ones(3)}, "must broadcast to the rows"),
        ([0], {"top_k": -1}, "top_k must be an integer"),
        ([0], {"top_k": 1.5}, "top_k must be an integer"),
        ([0], {"top_k": torch.ones(2)}, "top_k must be int32"),
        ([0], {"top_p": 0}, r"top_p must be in \(0, 1\]"),
        ([0], {"top_p": torch.tensor([0.5, 1.5])}, "top_p must be in"),
        ([0], {"min_p": 2}, "min_p must be in"),
        ([0, 0], {"key": KEY.expand(2, 2, 2)}, "one key for each row"),
        (
            [0],
            {"key": KEY, "top_k": 1, "global_shape": [2, 2], "global_offset": [0, 0]},
            "complete rows",
        ),
    ],
)
def test_invalid_input_raises_and_preserves_generator_state(row, kwargs, message):
    state = get_default_generator("cpu").get_state()
    with pytest.raises(ValueError, match=message):
        gpurand.categorical(torch.tensor([[0.0] * len(row), row]), **kwargs)
    assert torch.equal(get_default_generator("cpu").get_state(), state)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("x[1, 7] = torch.nan", "categorical(x)"),
        ("x[1, 7] = torch.inf", "categorical(x, top_k=5, top_p=0.5)"),
        ("x[1] = -torch.inf", "categorical(x[:, :9], top_p=0.5)"),
        ("x[:, 0] = -1", "categorical(x, temperature=x[:, 0])"),
        ("x[1, 7] = -1", "multinomial(x, 1)"),
        ("x[1] = 0", "multinomial(x, 5, True)"),
        ("x[1, 2:] = 0", "multinomial(x, 3)"),
    ],
)
def test_invalid_gpu_values_trigger_device_assertion(setup, call):
    """A device assertion invalidates the CUDA context, so the calls run in a subprocess."""
    statements = [
        "import gpurand, torch",
        "x = torch.ones(2, 9000).cuda()",
        f"gpurand.{call}.cpu()",
        "print('valid input accepted', flush=True)",
        setup,
        f"gpurand.{call}.cpu()",
    ]
    result = run_python("-c", "; ".join(statements), check=False)
    assert "valid input accepted" in result.stdout, result.stderr
    assert result.returncode != 0
    # Only a device assertion prints the block and thread indices before its message.
    assert re.search(r"block: .*thread: .*Assertion .*gpurand: ", result.stderr), result.stderr
