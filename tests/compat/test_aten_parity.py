"""The default engine produces the same values and generator state as the installed torch."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.assertions import assert_same_bits
from support.dtypes import COMPLEX_DTYPES, FLOAT_DTYPES, INTEGER_DTYPES, parametrize_float_dtypes
from support.strategies import SEEDS, StridedView, generate_probability_tensors, generate_views

import gpurand

pytestmark = pytest.mark.quick_module

BOUNDS = st.just([0, 1]) | st.lists(st.floats(-1e4, 1e4), min_size=2, max_size=2).map(sorted)
BERNOULLI_DTYPES = st.sampled_from([*FLOAT_DTYPES, *INTEGER_DTYPES, torch.bool])
PROBABILITIES = st.floats(0, 1) | st.sampled_from([0, 1, 0.5, 1e-9, 1 - 1e-9])


def fill_aten_uniform(t, low, high, generator=None):
    """Call ATen's `uniform_`, then replace values at or above `high` with `low`."""
    t.uniform_(low, high, generator=generator)
    real = torch.view_as_real(t) if t.is_complex() else t
    low, high = (torch.tensor(bound, dtype=real.dtype) for bound in (low, high))
    real.masked_fill_(real >= high, low)


def fill_aten_bernoulli(t, p, generator=None):
    """Call ATen's `bernoulli_`, then correct the zeros that it can produce on a GPU for p=1."""
    t.bernoulli_(p, generator=generator)
    if p == 1:
        t.fill_(1)


def assert_parity(gpurand_fill, aten_fill, args, view, dtype, device, seed=1, consumed_count=0):
    """Assert that both fills produce the same buffer and the same final generator state."""
    results = []
    for fill in gpurand_fill, aten_fill:
        generator = torch.Generator(device).manual_seed(seed)
        torch.rand(consumed_count, generator=generator, device=device)
        buffer, t = view.allocate(dtype, device)
        fill(t, *args, generator=generator)
        results.append((buffer, generator.get_state()))
    for actual, expected in zip(*results, strict=True):
        assert_same_bits(actual, expected)


@settings(max_examples=300)
@given(
    generate_views(),
    st.sampled_from(FLOAT_DTYPES + COMPLEX_DTYPES),
    BOUNDS,
    SEEDS,
    st.integers(0, 1300),
)
def test_uniform_matches_aten(device, view, dtype, bounds, seed, consumed_count):
    assert_parity(
        gpurand.uniform_, fill_aten_uniform, bounds, view, dtype, device, seed, consumed_count
    )


@settings(max_examples=300)
@given(
    generate_views(),
    BERNOULLI_DTYPES,
    PROBABILITIES,
    SEEDS,
    st.integers(0, 1300),
)
def test_bernoulli_matches_aten(device, view, dtype, p, seed, consumed_count):
    assert_parity(
        gpurand.bernoulli_, fill_aten_bernoulli, [p], view, dtype, device, seed, consumed_count
    )


def fill_aten_exponential(t, lambd, generator=None):
    """Call ATen's `exponential_`, then clamp zeros to the minimum positive value."""
    zero = torch.zeros((), dtype=t.dtype)
    t.exponential_(lambd, generator=generator).clamp_(min=zero.nextafter(zero + 1).item())


@settings(max_examples=200)
@given(
    generate_views(),
    st.sampled_from(FLOAT_DTYPES + COMPLEX_DTYPES),
    st.floats(-99, 99),
    st.floats(0, 99),
    SEEDS,
)
def test_normal_matches_aten(device, view, dtype, mean, std, seed):
    assert_parity(gpurand.normal_, torch.Tensor.normal_, [mean, std], view, dtype, device, seed)


@settings(max_examples=200)
@given(generate_views(), st.sampled_from(FLOAT_DTYPES), st.floats(1e-3, 1e5), SEEDS)
def test_exponential_matches_aten(device, view, dtype, lambd, seed):
    assert_parity(gpurand.exponential_, fill_aten_exponential, [lambd], view, dtype, device, seed)


@pytest.mark.gpu
@parametrize_float_dtypes
@pytest.mark.parametrize("size", [200_001, 2**26 + 1])
def test_normal_and_exponential_tails_match_aten(dtype, size):
    view = StridedView((size,), (1,), 3)
    assert_parity(gpurand.normal_, torch.Tensor.normal_, [0.3, 1.7], view, dtype, "cuda")
    assert_parity(gpurand.exponential_, fill_aten_exponential, [3], view, dtype, "cuda")


@settings(max_examples=400)
@given(
    st.data(),
    generate_views(),
    BERNOULLI_DTYPES,
    SEEDS,
)
def test_bernoulli_with_tensor_p_matches_aten(device, data, view, dtype, seed):
    p = data.draw(
        generate_probability_tensors(view.shape, data.draw(st.sampled_from([device, "cpu"])))
    )
    assert_parity(gpurand.bernoulli_, torch.Tensor.bernoulli_, [p], view, dtype, device, seed)


@pytest.mark.parametrize("p_shape", [(1501, 2003), (2003,), (1501, 1)])
def test_bernoulli_with_large_tensor_p_matches_aten(device, p_shape):
    p = torch.rand(p_shape, device=device)
    for view in StridedView((1501, 2003), (2003, 1), 0), StridedView((1501, 2003), (1, 1501), 1):
        assert_parity(gpurand.bernoulli_, torch.Tensor.bernoulli_, [p], view, torch.bool, device)


@settings(max_examples=25)
@given(generate_views(max_elements=5_000_000), st.sampled_from(FLOAT_DTYPES), SEEDS)
def test_multiple_grid_stride_iterations_match_aten(device, view, dtype, seed):
    assert_parity(gpurand.uniform_, fill_aten_uniform, [-5, 0.3], view, dtype, device, seed)
    assert_parity(gpurand.bernoulli_, fill_aten_bernoulli, [0.3], view, torch.bool, device, seed)


@pytest.mark.parametrize("offset", [0, 1, 7])
@pytest.mark.parametrize("dtype", [*FLOAT_DTYPES, torch.bool, torch.int64], ids=str)
def test_large_contiguous_tensors_match_aten_at_any_alignment(device, dtype, offset):
    view = StridedView((3_300_001,), (1,), offset)
    assert_parity(gpurand.bernoulli_, fill_aten_bernoulli, [0.3], view, dtype, device)
    if dtype.is_floating_point:
        assert_parity(gpurand.uniform_, fill_aten_uniform, [-1, 0.1], view, dtype, device)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("view", "dtype"),
    [
        (StridedView((2**31 + 5,), (1,), 1), torch.bfloat16),
        (StridedView((2**29,), (1,), 0), torch.float32),
        (StridedView((2**28 + 3,), (1,), 0), torch.complex64),
        (StridedView((9001, 40_001), (1, 18_003), 0), torch.float32),
    ],
)
def test_tensors_split_for_32_bit_indexing_match_aten(view, dtype):
    assert_parity(gpurand.uniform_, fill_aten_uniform, [0, 1], view, dtype, "cuda")


@parametrize_float_dtypes
def test_calls_interleave_with_aten_on_default_generator(device, dtype):
    def sample_interleaved(rand):
        torch.manual_seed(5)
        options = {"device": device, "dtype": dtype}
        samples = [rand(1001, **options), torch.randn(3, **options), rand(7, **options)]
        return torch.cat([*samples, torch.randn(5, **options)])

    def sample_aten_uniform(size, **options):
        t = torch.rand(size, **options)
        return t.masked_fill_(t == 1, 0)

    assert_same_bits(sample_interleaved(gpurand.rand), sample_interleaved(sample_aten_uniform))


def test_uniform_aliases_match_torch_rand(device):
    expected = torch.rand(1000, device=device)
    ops = torch.ops.gpurand
    for fill in gpurand.uniform_, gpurand.rand_uniform_, ops.uniform_, ops.rand_uniform_:
        torch.manual_seed(0)
        t = torch.empty(1000, device=device)
        assert fill(t) is t
        assert_same_bits(t, expected)


def test_conjugate_and_negative_views_match_aten(device):
    for make_view in (lambda t: t.conj()), (lambda t: t.conj().imag):
        actual, expected = torch.zeros(2, 100, dtype=torch.complex64, device=device)
        torch.manual_seed(0)
        gpurand.uniform_(make_view(actual))
        torch.manual_seed(0)
        make_view(expected).uniform_()
        assert_same_bits(actual, expected)


requires_avx2 = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="gpurand's CPU kernels for normal_ and exponential_ require AVX2",
)


@requires_avx2
@pytest.mark.parametrize("dtype", FLOAT_DTYPES[:3], ids=str)
@pytest.mark.parametrize(("name", "args"), [("normal_", (0.3, 1.7)), ("exponential_", (1.7,))])
def test_cpu_normal_and_exponential_match_aten(name, args, dtype):
    def fill_with_aten(t, *args, generator):
        getattr(t, name)(*args, generator=generator)
        t.clamp_(min=2**-24 if (name, dtype) == ("exponential_", torch.float16) else -torch.inf)

    for size in 16, 31, 520, 2**25 + 7 if dtype == torch.float32 else 2**20:
        view = StridedView((size,), (1,), 3)
        assert_parity(
            getattr(gpurand, name), fill_with_aten, args, view, dtype, "cpu", consumed_count=5
        )


@requires_avx2
@pytest.mark.parametrize("dtype", FLOAT_DTYPES[:3], ids=str)
@pytest.mark.parametrize("name", ["normal_", "exponential_"])
def test_cpu_normal_and_exponential_do_not_fall_back_to_aten(name, dtype):
    if torch.__version__ < "2.13" and name == "normal_" and dtype != torch.float32:
        pytest.skip("gpurand does not emulate the 16-bit CPU normal_ of torch before 2.13")

    def calls_aten(fill):
        with torch.profiler.profile() as profile:
            fill(torch.empty(99, dtype=dtype))
        return f"aten::{name}" in [event.name for event in profile.events()]

    # The first call runs the parity check, which calls ATen.
    getattr(gpurand, name)(torch.empty(99, dtype=dtype))
    assert not calls_aten(getattr(gpurand, name))
    assert calls_aten(getattr(torch.Tensor, name))
