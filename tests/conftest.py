"""Fixtures, marks and the Hypothesis profile of the test suite."""

import ctypes

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, is_hypothesis_test, settings

import gpurand

# This must precede the first import of the package.
pytest.register_assert_rewrite("support")

from support.harness import compile_harness  # noqa: E402

settings.register_profile(
    "deterministic",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("deterministic")


def pytest_collection_modifyitems(items):
    """Mark the tests of each `quick_module` as `quick`, except slow and property-based tests."""
    for item in items:
        if not item.get_closest_marker("quick_module") or is_hypothesis_test(item.function):
            continue
        if not (item.get_closest_marker("slow") or item.get_closest_marker("not_quick")):
            item.add_marker("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _seed_and_release_memory(request):
    torch.manual_seed(0)
    yield
    if request.node.get_closest_marker("slow"):
        torch.cuda.empty_cache()


@pytest.fixture
def portable():
    """Enable portable mode for the test."""
    with gpurand.use_portable():
        yield


@pytest.fixture
def reset_compiler():
    """Reset torch.compile, and configure Inductor to consume RNG state as eager mode does."""
    torch.compiler.reset()
    # Caches are disabled because a change to the ops does not invalidate cached graphs.
    options = {"fallback_random": True, "force_disable_caches": True}
    if torch.__version__ < "2.13":
        # These passes reorder random ops, including ATen's, even with fallback_random.
        options |= {"reorder_for_peak_memory": False, "graph_partition": False}
    with torch._inductor.config.patch(options):
        yield


@pytest.fixture(scope="session")
def sampler_harness(tmp_path_factory):
    """The shared library compiled from device_api/sampler_harness.cpp."""
    return compile_harness("sampler_harness.cpp", tmp_path_factory.mktemp("sampler_harness"))


@pytest.fixture(scope="session")
def sample_from_bits(sampler_harness):
    """A function that runs the sampler of the op `name` on each element of `raw_bits`.

    The sampler receives `retry_bits` when it requests more bits.
    """

    def run_sampler(name, args, dtype, raw_bits, engine="portable", retry_bits=0):
        raw_bits = np.asarray(raw_bits, dtype=np.uint64)
        output = torch.empty(len(raw_bits), dtype=dtype)
        # Values of the dtype kind enumeration in C++.
        dtype_kinds = {torch.bfloat16: 4, torch.float8_e4m3fn: 5, torch.float8_e5m2: 6}
        dtype_kind = dtype_kinds.get(dtype, 3 if dtype.is_floating_point else 1)
        sampler_harness.sample_from_bits(
            engine.encode(),
            name.encode(),
            (ctypes.c_double * 4)(*args),
            dtype_kind,
            dtype.itemsize,
            raw_bits.ctypes.data_as(ctypes.c_void_p),
            ctypes.c_size_t(len(raw_bits)),
            ctypes.c_uint64(retry_bits),
            ctypes.c_void_p(output.data_ptr()),
        )
        return output

    return run_sampler
