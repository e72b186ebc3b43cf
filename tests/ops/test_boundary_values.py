"""Fills with extreme parameters: validation, support of the output, termination and interrupts."""

import faulthandler
import math
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from support.assertions import copy_to_bytes
from support.dtypes import FLOAT_DTYPES, INTEGER_DTYPES
from support.op_cases import FILL_CASES
from support.strategies import SEEDS

import gpurand

KEY = gpurand.key(8)
MAGNITUDES = [0, 5e-324, 1e-308, 1e-45, 1e-38, 6e-8, 1, 6, 65504, 3e38, 1e308, sys.float_info.max]
BOUNDARY_FLOATS = st.sampled_from(
    [sign * magnitude for magnitude in [*MAGNITUDES, math.inf, math.nan] for sign in (1.0, -1.0)]
)
REALS = BOUNDARY_FLOATS | st.floats()
SCALES = REALS.map(abs)
PROBABILITIES = BOUNDARY_FLOATS | st.floats(0, 1)
GAMMA_PARAMETERS = SCALES | st.sampled_from([1e-25, 1e25]) | st.floats(1e-25, 1e25)
BOUNDARY_INTEGERS = st.builds(
    lambda exponent, sign, offset: sign * 2**exponent + offset,
    st.sampled_from([0, 7, 8, 15, 31, 32, 63, 64]),
    st.sampled_from([1, -1]),
    st.integers(-2, 2),
)
COUNTS = SCALES | st.integers(0, 200).map(float) | st.integers(0, 2**53).map(float)
COUNT_DTYPES = [*FLOAT_DTYPES, torch.int8, torch.int64]


@pytest.fixture(autouse=True)
def _exit_on_timeout():
    """Terminate the process if a test does not finish, even inside a C++ loop."""
    faulthandler.dump_traceback_later(600, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


def round_to_dtype(dtype, *values):
    return torch.tensor(values, dtype=torch.float64).to(dtype)


def is_finite_unless_overflowing(t, shift, scale):
    return t.isfinite() if abs(shift) + 50 * scale < torch.finfo(t.dtype).max else ~t.isnan()


def is_in_uniform_support(t, *bounds):
    low, high = round_to_dtype(t.dtype, *bounds)
    return (low <= t) & (t < high) if low < high else t == low


def is_in_trunc_normal_support(t, mean, std, a, b):
    low, high = round_to_dtype(t.dtype, a, b)
    return (low <= t) & (t <= high) & is_finite_unless_overflowing(t, min(max(mean, a), b), std)


def is_in_log_normal_support(t, mean, std):
    can_overflow = mean + 50 * std >= math.log(torch.finfo(t.dtype).max)
    return (t > 0) & (t.isfinite() | can_overflow)


def is_in_gamma_support(t, concentration, rate):
    scale = (math.sqrt(concentration) + 1) / rate
    return (t > 0) & is_finite_unless_overflowing(t, concentration / rate, scale)


def is_in_count_support(t, mean, min_count, max_count):
    """Test for integers in [min_count, max_count], as rounded to the dtype of `t`."""
    counts = t.double()
    if not t.is_floating_point():
        return (min_count <= counts) & (counts <= max_count)
    max_count = round_to_dtype(t.dtype, max_count).item()
    is_integer = counts == counts.floor()
    is_in_range = (min_count <= counts) & (counts <= max_count)
    return is_integer & is_in_range & is_finite_unless_overflowing(t, mean, mean + 1)


def is_bernoulli_sample(t, p):
    """Test that `t` is binary and that its mean is consistent with `p`.

    By the Chernoff bound, a correct sample fails with probability below 2 * exp(-25). The
    divergence is infinite for any mismatch if `p` is 0 or 1.
    """
    mean = t.double().mean().item()
    divergence = special.rel_entr([mean, 1 - mean], [p, 1 - p]).sum()
    return ((t == 0) | (t == 1)) & bool(t.numel() * divergence < 25)


def has_bernoulli_bits(t, p):
    return is_bernoulli_sample(torch.from_numpy(np.unpackbits(copy_to_bytes(t).numpy())), p)


@dataclass(frozen=True)
class BoundaryCase:
    """The extreme parameters of a fill, and the condition that its output must satisfy."""

    parameter_strategy: st.SearchStrategy
    # Parameter tuples that the fill must accept for all of `dtypes`.
    valid_parameters: list
    dtypes: list
    # Accepts the output and the parameters, and returns a boolean tensor.
    is_valid_output: Callable


LOCATION_SCALE_CASE = BoundaryCase(
    st.tuples(REALS, SCALES),
    [(0, 0), (0, 5e-324), (-1, 6), (65504, 1), (0, 65504)],
    FLOAT_DTYPES,
    is_finite_unless_overflowing,
)
VALID_PROBABILITIES = [(0,), (5e-324,), (0.3,), (1 - 2**-53,), (1,)]
VALID_GAMMA_PARAMETERS = [(a, b) for a in (1e-25, 1, 1e25) for b in (1e-25, 1, 1e25)]
BOUNDARY_CASES = {
    "uniform_": BoundaryCase(
        st.tuples(REALS, REALS).map(sorted),
        [(0, 0), (0, 5e-324), (-1, 6), (0, 65504), (-65504, -65504)],
        FLOAT_DTYPES,
        is_in_uniform_support,
    ),
    "bernoulli_": BoundaryCase(
        st.tuples(PROBABILITIES),
        VALID_PROBABILITIES,
        [*FLOAT_DTYPES, torch.int8],
        is_bernoulli_sample,
    ),
    "logistic_": LOCATION_SCALE_CASE,
    "normal_": LOCATION_SCALE_CASE,
    "gumbel_": LOCATION_SCALE_CASE,
    "cauchy_": BoundaryCase(
        LOCATION_SCALE_CASE.parameter_strategy,
        LOCATION_SCALE_CASE.valid_parameters,
        FLOAT_DTYPES,
        lambda t, median, sigma: t.isfinite(),
    ),
    "log_normal_": BoundaryCase(
        st.tuples(REALS, SCALES),
        [(0, 0), (0, 0.1), (-1e30, 0), (1e30, 1e30)],
        FLOAT_DTYPES,
        is_in_log_normal_support,
    ),
    "exponential_": BoundaryCase(
        st.tuples(SCALES),
        [(2**-15,), (1,), (1e308,)],
        FLOAT_DTYPES,
        lambda t, rate: (t > 0) & is_finite_unless_overflowing(t, 0, 1 / rate),
    ),
    "trunc_normal_": BoundaryCase(
        st.tuples(REALS, SCALES, REALS, REALS).map(lambda args: (*args[:2], *sorted(args[2:]))),
        [(0, 1, -math.inf, math.inf), (0, 1, 6, 6), (0, 5e-324, 1, 6), (65504, 1, -1, 1)],
        FLOAT_DTYPES,
        is_in_trunc_normal_support,
    ),
    "randint_": BoundaryCase(
        st.tuples(BOUNDARY_INTEGERS, BOUNDARY_INTEGERS).map(sorted),
        [(0, 1), (0, 128), (127, 128)],
        [*INTEGER_DTYPES, torch.uint64],
        lambda t, low, high: torch.tensor([low <= value < high for value in t.tolist()]),
    ),
    "bits_": BoundaryCase(
        st.tuples(PROBABILITIES), VALID_PROBABILITIES, [torch.int8, torch.int64], has_bernoulli_bits
    ),
    "gamma_": BoundaryCase(
        st.tuples(GAMMA_PARAMETERS, GAMMA_PARAMETERS),
        VALID_GAMMA_PARAMETERS,
        FLOAT_DTYPES,
        is_in_gamma_support,
    ),
    "beta_": BoundaryCase(
        st.tuples(GAMMA_PARAMETERS, GAMMA_PARAMETERS),
        VALID_GAMMA_PARAMETERS,
        FLOAT_DTYPES,
        lambda t, a, b: (t >= 0) & (t <= 1),
    ),
    "poisson_": BoundaryCase(
        st.tuples(COUNTS),
        [(0,), (5e-324,), (6,), (25,)],
        COUNT_DTYPES,
        lambda t, rate: is_in_count_support(t, rate, 0, math.inf if rate > 0 else 0),
    ),
    "binomial_": BoundaryCase(
        st.tuples(COUNTS, PROBABILITIES),
        [(0, 0.5), (127, 0), (127, 0.5), (127, 1), (2**53, 5e-324)],
        COUNT_DTYPES,
        lambda t, count, p: is_in_count_support(t, count * p, 0, count if p > 0 else 0),
    ),
    "geometric_": BoundaryCase(
        st.tuples(PROBABILITIES),
        [(0.4,), (1 - 2**-53,), (1,)],
        COUNT_DTYPES,
        lambda t, p: is_in_count_support(t, 1 / p, 1, math.inf if p < 1 else 1),
    ),
}
# A fill that BOUNDARY_CASES lacks fails with KeyError.
parametrize_fill_names = pytest.mark.parametrize("name", [fill.name for fill in FILL_CASES])


@parametrize_fill_names
@pytest.mark.parametrize("engine", [None, "portable"])
def test_valid_boundary_parameters_produce_valid_output(device, name, engine):
    case = BOUNDARY_CASES[name]
    for args in case.valid_parameters:
        for dtype in case.dtypes:
            t = torch.zeros(100, dtype=dtype, device=device)
            getattr(gpurand, name)(t, *args, engine=engine)
            assert case.is_valid_output(t.cpu(), *args).all(), (args, t)


@parametrize_fill_names
@settings(max_examples=600)
@given(st.data(), SEEDS)
def test_arbitrary_parameters_produce_valid_output_or_raise(device, name, data, seed):
    case = BOUNDARY_CASES[name]
    args = data.draw(case.parameter_strategy)
    engine_options = {"engine": "portable"}, {}, {"engine": "pcg32", "key": gpurand.key(seed)}
    kwargs = data.draw(st.sampled_from(engine_options))
    torch.manual_seed(seed)
    for dtype in case.dtypes:
        t = torch.zeros(100, dtype=dtype, device=device)
        try:
            getattr(gpurand, name)(t, *args, **kwargs)
        except ValueError:
            assert not any(t.tolist()), "a call that raised modified t"
            # pcg32 supports only some of the distributions.
            assert tuple(args) not in case.valid_parameters or kwargs.get("engine") == "pcg32"
        else:
            assert case.is_valid_output(t.cpu(), *args).all(), t


@pytest.mark.parametrize("args", [(0, 1e-308, 1, 1), (0, 1, 1e308, 1e308), (0, 1, -1e308, -1e308)])
def test_trunc_normal_returns_equal_bounds_far_from_mean(device, args):
    t = torch.empty(99, dtype=torch.float64, device=device)
    assert (gpurand.trunc_normal_(t, *args) == args[2]).all()


def test_trunc_normal_scales_exactly_when_bound_minus_mean_overflows(device):
    def sample_with_scale(scale):
        t = torch.empty(9999, dtype=torch.float64, device=device)
        return gpurand.trunc_normal_(t, -scale, scale, scale, math.inf, key=KEY)

    assert torch.equal(sample_with_scale(2.0**1023), sample_with_scale(1) * 2.0**1023)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: gpurand.bits_(
            t[-4 * 192 * 256 :], key=gpurand.key(1, 3 * 2**34), engine="curand_mtgp32"
        ),
        lambda t: torch.ops.gpurand.bernoulli_(t),
        lambda t: gpurand.bits_(t, 0.3),
        lambda t: gpurand.bits_(t.as_strided([2**15, 2**15], [2**15, 2**15 + 1])),
    ],
    ids=["mtgp32_skip_ahead", "torch_engine", "portable_engine", "overlap_check"],
)
def test_keyboard_interrupt_stops_long_call(call):
    t = torch.empty(2**31, dtype=torch.uint8)
    # Sentinels in the last element of each view, which only a completed call overwrites.
    t[-1] = t[2**31 - 2**15 - 1] = 7
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            call(t)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
    assert t[-1] == t[2**31 - 2**15 - 1] == 7
