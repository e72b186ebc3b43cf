"""Portable mode: call keys, generator states, enabling and disabling, and errors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import reference
from support.assertions import assert_same_bits
from support.aten_cases import ATEN_CALLS, make_input_matrix
from support.generators import call_with_seed, count_portable_calls, get_default_generator

import gpurand
from gpurand import _C

pytestmark = pytest.mark.quick_module

in_portable_mode = pytest.mark.usefixtures("portable")


def derive_call_key(seed, call_index):
    return gpurand.key(*reference.derive_call_key(seed, call_index))


def is_portable_mode_enabled():
    return torch.equal(call_with_seed(torch.rand, 5), gpurand.rand(5, key=derive_call_key(7, 0)))


def test_call_keys_match_known_answers():
    assert reference.derive_call_key(0, 0) == (0x1C9D89004B21AD32, 0xF5E06B068710CAEE)
    assert reference.derive_call_key(2**64 - 1, 2**40) == (0x1269EBEA0F0B2E2F, 0x51C5EAE6A86CB5C6)


@in_portable_mode
@pytest.mark.parametrize("seed", [0, 5, 5 + 2**32, 2**31 - 2, 2**64 - 1])
def test_call_key_depends_on_seed_and_call_index(device, seed):
    torch.manual_seed(seed)
    generators = (
        None,
        torch.Generator().manual_seed(seed),
        torch.Generator(device).manual_seed(seed),
    )
    for call_index, size in enumerate([9, 0, 100_000, 1]):
        expected = gpurand.randn(size, key=derive_call_key(seed, call_index))
        for generator in generators:
            assert_same_bits(torch.randn(size, device=device, generator=generator), expected)
    assert device == "cpu" or get_default_generator(device).get_offset() == 0


@in_portable_mode
def test_call_index_exceeds_31_bits():
    _C.set_seed_and_call_count(torch.default_generator, 9, 2**31 - 1)
    for call_index in 2**31 - 1, 2**31:
        assert_same_bits(torch.rand(4), gpurand.rand(4, key=derive_call_key(9, call_index)))


@in_portable_mode
def test_saved_rng_state_resumes_on_any_device(device):
    torch.rand(1000)
    state, expected = torch.get_rng_state(), torch.rand(50)
    torch.manual_seed(99)
    torch.set_rng_state(state)
    with torch.random.fork_rng():
        assert_same_bits(torch.rand(50, device=device), expected)
    assert_same_bits(torch.rand(50, device=device), expected)


# The Mersenne Twister regenerates its state every 624 words.
@pytest.mark.parametrize("initial_sample_count", [0, 1, 624, 700])
def test_portable_calls_do_not_advance_aten_stream(device, initial_sample_count):
    def sample_after_portable_calls(call_count):
        torch.rand(initial_sample_count)
        with gpurand.use_portable():
            for _ in range(call_count):
                torch.rand(9, device=device)
        return [call(make_input_matrix(device)) for call in ATEN_CALLS.values()]

    for actual, expected in zip(
        call_with_seed(sample_after_portable_calls, 3),
        call_with_seed(sample_after_portable_calls, 0),
        strict=True,
    ):
        assert_same_bits(actual, expected)
    # ATen's first CPU value for seed 0.
    assert call_with_seed(torch.rand, 1, seed=0).item() == pytest.approx(0.4963, abs=1e-4)


def test_use_portable_works_as_call_context_and_decorator():
    decorated = gpurand.use_portable()(is_portable_mode_enabled)
    assert (is_portable_mode_enabled(), decorated(), decorated(), is_portable_mode_enabled()) == (
        False,
        True,
        True,
        False,
    )
    with gpurand.use_portable():
        with gpurand.use_portable(False):
            assert not is_portable_mode_enabled()
        assert is_portable_mode_enabled()
    gpurand.use_portable()
    assert is_portable_mode_enabled()
    gpurand.use_portable(False)
    assert not is_portable_mode_enabled()


def test_portable_mode_has_precedence_over_accelerate_in_either_order():
    expected = call_with_seed(torch.rand, 99)
    with gpurand.use_portable(), gpurand.accelerate():
        assert is_portable_mode_enabled()
    with gpurand.accelerate():
        with gpurand.use_portable():
            assert is_portable_mode_enabled()
        assert_same_bits(call_with_seed(torch.rand, 99), expected)


@in_portable_mode
def test_threads_never_share_call_key(device):
    def sample_scalars(_):
        return torch.stack([torch.rand((), dtype=torch.float64, device=device) for _ in range(500)])

    with ThreadPoolExecutor(4) as pool:
        values = torch.cat(list(pool.map(sample_scalars, range(4))))
    assert_same_bits(
        values.sort().values,
        call_with_seed(lambda: torch.cat([*map(sample_scalars, range(4))]), seed=0).sort().values,
    )
    assert len(values.unique()) == 2000


@in_portable_mode
def test_gpurand_ops_consume_portable_call_keys(device):
    x = make_input_matrix(device)
    assert_same_bits(gpurand.randn(9, device=device), gpurand.randn(9, key=derive_call_key(0, 0)))
    assert_same_bits(gpurand.dropout(x), gpurand.dropout(x, key=derive_call_key(0, 1)))
    with pytest.raises(ValueError, match="engine 'torch' is off"):
        gpurand.normal_(x, engine="torch")
    assert count_portable_calls() == 2


@pytest.mark.parametrize("part", [(2, 2), (-1, 2), (0, 0), (0.0, 2), 3, (0, 1, 2), (0, 2**31)])
def test_invalid_part_raises_value_error(part):
    with pytest.raises(ValueError, match=r"part must be \(rank, world\)"):
        gpurand.use_portable(part=part)
    assert not is_portable_mode_enabled()


@in_portable_mode
@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.uniform_(2, 1),
        lambda t: t.normal_(0, -1),
        lambda t: t.long().normal_(),
        lambda t: t.bernoulli_(1.5),
        lambda t: t.exponential_(-1),
        lambda t: t.cauchy_(0, 0),
        lambda t: t.log_normal_(0, 0),
        lambda t: t.geometric_(1),
        lambda t: t.random_(5, 5),
        lambda t: t.to(torch.int8).random_(0, 999),
        lambda t: t.half().random_(0, 10**6),
        lambda t: t[:1].expand(3, 12).uniform_(),
        lambda t: t[:1].expand(3, 12).random_(),
        lambda t: torch.normal(t, -1.0),
        lambda t: torch.normal(t, t.T),
        lambda t: torch.normal(t, t, out=t.long()),
        lambda t: torch.multinomial(t, 13),
        lambda t: torch.multinomial(t[None], 1),
        lambda t: torch.poisson(t.long()),
        lambda t: torch.randperm(999, dtype=torch.uint8, device=t.device),
        lambda t: torch.dropout(t, 1.5, True),
    ],
)
def test_errors_match_aten_and_consume_no_key(device, call):
    with gpurand.use_portable(False), pytest.raises(RuntimeError) as expected_error:
        call(make_input_matrix(device))
    torch.manual_seed(0)
    with pytest.raises(expected_error.type) as actual_error:
        call(t := make_input_matrix(device))
    assert str(actual_error.value) == str(expected_error.value)
    assert count_portable_calls() == 0
    assert torch.equal(t, make_input_matrix(device))


@pytest.mark.gpu
@in_portable_mode
def test_fused_attention_and_graph_capture_errors_name_op():
    heads = torch.ones(1, 2, 8, 16, device="cuda", dtype=torch.half)
    attention_op = torch.ops.aten._scaled_dot_product_efficient_attention
    assert attention_op(heads, heads, heads, None, False)[0].isfinite().all()
    with pytest.raises(
        RuntimeError, match="aten::_scaled_dot_product_efficient_attention portable"
    ):
        attention_op(heads, heads, heads, None, False, 0.5)
    for generator in None, torch.Generator("cuda"):
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            heads.add_(1)  # Prevents an empty graph.
            with pytest.raises(RuntimeError, match=r"aten::normal_ portable.*CUDA graph"):
                heads.normal_(generator=generator)
    assert count_portable_calls() == 0
