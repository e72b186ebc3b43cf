"""Fills write every element of their view, nothing outside it, and allocate no temporaries."""

from functools import partial

import pytest
import torch
from support.assertions import assert_same_bits
from support.op_cases import FILL_CASES, VENDOR_ENGINES, VENDOR_FILL_CASES, FillCase
from support.strategies import StridedView

import gpurand

KEY = gpurand.key(3, 4)
# The offset is inside a Philox block, and 2 words before XORWOW's subsequence index wraps to 0.
UNALIGNED_KEY = gpurand.key(3, 4094)
VIEWS = [
    StridedView((1,), (1,), 33),
    StridedView((37,), (1,), 35),
    StridedView((300_011,), (1,), 32),
    StridedView((300_011,), (1,), 33),
    StridedView((77, 4099), (4103, 1), 34),
    StridedView((4099, 77), (1, 4101), 33),
    StridedView((20_011, 5), (14, 2), 37),
]


def generate_engine_cases():
    """Yield (fill, dtype, kwargs) for each engine and each element size that a fill supports."""
    for fill in FILL_CASES:
        for dtype in {dtype.itemsize: dtype for dtype in fill.dtypes}.values():
            yield fill, dtype, {"key": KEY}
            if fill.has_aten_equivalent:
                yield fill, dtype, {"engine": "torch"}
            if fill.name in ("uniform_", "bernoulli_"):
                yield fill, dtype, {"key": KEY, "engine": gpurand.torch_cuda(4)}
    for engine in VENDOR_ENGINES:
        for name, args, dtype in VENDOR_FILL_CASES:
            yield FillCase(name, args, ()), dtype, {"key": UNALIGNED_KEY, "engine": engine}


def assert_writes_exactly_view(fill, view, dtype, device):
    """Assert that `fill` writes all of `view` and nothing else.

    The two runs start from complementary bit patterns, so an unwritten element is a mismatch.
    """
    outputs = []
    for pattern in 0xA5, 0x5A:
        buffer, t = view.allocate(dtype, device)
        buffer_bytes = buffer.view(torch.uint8).fill_(pattern)
        view_bytes = t.unsqueeze(-1).view(torch.uint8)
        torch.manual_seed(0)
        fill(t)
        outputs.append(view_bytes.clone())
        view_bytes.fill_(pattern)
        assert (buffer_bytes == pattern).all(), "a write outside the view"
    assert_same_bits(*outputs)


@pytest.mark.parametrize(
    ("fill", "dtype", "kwargs"),
    [
        pytest.param(
            fill,
            dtype,
            kwargs,
            id=f"{fill.name}{fill.args}-{dtype}-{kwargs.get('engine', 'portable')}",
        )
        for fill, dtype, kwargs in generate_engine_cases()
    ],
)
def test_fill_writes_exactly_its_view(device, fill, dtype, kwargs):
    # Vendor engines seed a subsequence for nearly every word of a short array: slow on the CPU.
    is_slow = device == "cpu" and kwargs.get("key") is UNALIGNED_KEY
    for view in [*VIEWS[:2], StridedView((9, 1001), (1004, 1), 34)] if is_slow else VIEWS:
        assert_writes_exactly_view(partial(fill, **kwargs), view, dtype, device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_tensor_parameter_batched_sharded_and_sobol_fills_write_exactly_their_view(device, dtype):
    for view in VIEWS[4:]:
        p = torch.rand(view.shape, device=device)
        shard = {"global_shape": (10**5, 10**5 + 1), "global_offset": (3, 5)}
        for fill in (
            partial(gpurand.bernoulli_, p=p),
            partial(gpurand.bernoulli_, p=p, key=KEY),
            partial(gpurand.normal_, key=gpurand.split(KEY, view.shape[0])),
            partial(gpurand.normal_, key=KEY, **shard),
            partial(gpurand.sobol_, skip=1001),
            partial(gpurand.sobol_, skip=1001, scramble=True),
        ):
            assert_writes_exactly_view(fill, view, dtype, device)


def test_guard_check_detects_overrun_and_unwritten_element():
    def write_past_end(t):
        gpurand.uniform_(t.as_strided([len(t) + 1], [1]))

    def skip_last_element(t):
        gpurand.uniform_(t[:-1])

    with pytest.raises(AssertionError, match="outside the view"):
        assert_writes_exactly_view(write_past_end, VIEWS[1], torch.float32, "cpu")
    with pytest.raises(pytest.fail.Exception, match="4 elements differ"):
        assert_writes_exactly_view(skip_last_element, VIEWS[1], torch.float32, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("engine", VENDOR_ENGINES)
def test_vendor_engines_allocate_no_gpu_temporaries_for_contiguous_output(engine):
    for name, args, dtype in VENDOR_FILL_CASES:
        t = torch.empty(1_000_004, dtype=dtype, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        getattr(gpurand, name)(t, *args, key=KEY, engine=engine)
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()


@pytest.mark.parametrize("engine", VENDOR_ENGINES)
def test_vendor_engines_fill_in_place(device, engine):
    def allocates_tensor(name, t, *args):
        with torch.autograd.profiler.profile() as profile:
            getattr(gpurand, name)(t, *args, key=KEY, engine=engine)
        return any("empty" in event.name for event in profile.function_events)

    for name, args, dtype in VENDOR_FILL_CASES:
        t = torch.empty(100, 104, dtype=dtype, device=device)
        # bits_ with p != 0.5 is the only fill that needs a temporary for a strided CPU output.
        needs_temporary = name == "bits_" and args not in ((), (0.5,))
        assert not allocates_tensor(name, t, *args)
        if device == "cpu":
            assert (
                allocates_tensor(name, t.T, *args)
                == allocates_tensor(name, t[:, 1::3], *args)
                == needs_temporary
            )
