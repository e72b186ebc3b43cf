"""The `torch_cuda` and `torch_rocm` engines, compared with recorded values and the local GPU."""

import itertools
import json
import math

import numpy as np
import pytest
import torch
from support import reference
from support.assertions import assert_same_bits
from support.dtypes import parametrize_float_dtypes
from support.known_answers import compute_sha256
from support.paths import DATA_DIRECTORY

import gpurand

H100_RECORD = json.loads((DATA_DIRECTORY / "torch_h100.json").read_text())
H100_ENGINE = gpurand.torch_cuda(H100_RECORD["sm_count"], H100_RECORD["threads_per_sm"])
# Keyed by the "view" field of torch_h100.json.
VIEWS = {
    "whole": lambda t: t,
    "transposed": lambda t: t.t(),
    "every_other_column": lambda t: t[:, ::2],
    "from_second": lambda t: t[1:],
}


def make_local_gpu_engine():
    """Return the engine that emulates ATen on the current GPU."""
    properties = torch.cuda.get_device_properties()
    make_engine = gpurand.torch_rocm if torch.version.hip else gpurand.torch_cuda
    return make_engine(properties.multi_processor_count, properties.max_threads_per_multi_processor)


def generate_recorded_cases():
    for case in H100_RECORD["cases"]:
        case_id = "-".join(str(case[field]) for field in ("op", "dtype", "shape", "view", "seed"))
        yield pytest.param(case, id=case_id, marks=[pytest.mark.slow] * (case["shape"][0] > 2**28))


@pytest.mark.parametrize("case", list(generate_recorded_cases()))
def test_values_match_h100_record(device, case):
    buffer = torch.empty(case["shape"], dtype=getattr(torch, case["dtype"]), device=device)
    key = gpurand.key(case["seed"], case["offset"])
    t = getattr(gpurand, case["op"])(
        VIEWS[case["view"]](buffer), *case["args"], key=key, engine=H100_ENGINE
    )
    assert compute_sha256(t) == case["sha256"]


def test_torch_rocm_matches_rocrand_known_answers(device):
    # Thread i of ATen's grid uses subsequence i, and its lanes are thread_count elements apart.
    engine, thread_count = gpurand.torch_rocm(304), 304 * 2048
    groups = json.loads((DATA_DIRECTORY / "engines.json").read_text())["groups"]
    cases = [
        case
        for case in groups["philox.rocrand"]["cases"]
        if case["subsequence"] < thread_count and case["offset"] % 4 == 0
    ]
    assert len(cases) >= 4
    for case, (field, dtype) in itertools.product(
        cases, [("f32", torch.float32), ("f64", torch.float64)]
    ):
        key = gpurand.key(case["seed"], case["offset"])
        lanes = gpurand.rand(2, thread_count, dtype=dtype, device=device, key=key, engine=engine)
        expected = np.frombuffer(bytes.fromhex(case[field]), f">f{dtype.itemsize}").tolist()
        assert lanes[: len(expected), case["subsequence"]].tolist() == expected
        mask = gpurand.bernoulli_(torch.empty_like(lanes), 0.25, key=key, engine=engine)
        assert torch.equal(mask.bool(), lanes < 0.25)


def test_sm_count_affects_only_elements_beyond_grid_size():
    key = gpurand.key(1)
    h100, a100 = (
        gpurand.rand(300_000, key=key, engine=gpurand.torch_cuda(sm_count))
        for sm_count in (132, 108)
    )
    assert torch.equal(h100[: 108 * 2048], a100[: 108 * 2048])
    assert (h100[108 * 2048 :] != a100[108 * 2048 :]).float().mean() > 0.999


@pytest.mark.gpu
@parametrize_float_dtypes
@pytest.mark.parametrize("key_device", ["cpu", "cuda"])
def test_uniforms_match_local_gpu(device, key_device, dtype):
    engine = make_local_gpu_engine()
    generator = torch.Generator("cuda").manual_seed(2**63 + 9)
    generator.set_offset(2**34 - 4)
    key = gpurand.key(2**63 + 9, 2**34 - 4, key_device)
    assert_same_bits(
        gpurand.rand(2_500_001, dtype=dtype, device=device, key=key, engine=engine),
        torch.rand(2_500_001, dtype=dtype, device="cuda", generator=generator),
    )


@pytest.mark.gpu
@pytest.mark.skipif(bool(torch.version.hip), reason="normal_ is emulated only for NVIDIA GPUs")
@parametrize_float_dtypes
def test_normals_match_local_gpu_exactly_on_gpu_and_approximately_on_cpu(dtype):
    kwargs = {"dtype": dtype, "key": gpurand.key(7), "engine": make_local_gpu_engine()}
    generator = torch.Generator("cuda").manual_seed(7)
    expected = torch.randn(2**26 + 1, dtype=dtype, device="cuda", generator=generator)
    assert_same_bits(gpurand.randn(len(expected), device="cuda", **kwargs), expected)
    # The CPU's logarithm and sine differ from the GPU's, which can change a 16-bit value by 1 ULP.
    actual = gpurand.randn(len(expected), **kwargs).cuda()
    is_reduced_precision = dtype.itemsize == 2
    atol = 1e-14 if dtype.itemsize == 8 else 5e-6
    rtol = torch.finfo(dtype).eps if is_reduced_precision else 0
    torch.testing.assert_close(actual, expected, atol=atol, rtol=rtol)
    if is_reduced_precision:
        # The mismatch rate on an H100 is 0.14% in float16 and 0.02% in bfloat16.
        assert (actual != expected).double().mean() < 0.005


def test_normals_match_values_printed_on_h100(device):
    # The output of torch.manual_seed(42); torch.randn(5, device="cuda") on an H100.
    expected = torch.tensor([0.1940, 2.1614, -0.1721, 0.8491, -1.9244], device=device)
    actual = gpurand.randn(5, device=device, key=gpurand.key(42), engine=H100_ENGINE)
    torch.testing.assert_close(actual, expected, atol=6e-5, rtol=0)


def compute_curand_normals(seed, subsequence, block_index):
    """Return `curand_normal4` of one Philox block, from float32 uniforms in float64 arithmetic."""
    words = reference.compute_philox((seed % 2**32, seed >> 32), (block_index, 0, subsequence, 0))
    uniforms = [float(np.float32(word) * np.float32(2**-32) + np.float32(2**-33)) for word in words]
    return [
        math.sqrt(-2 * math.log(uniforms[i])) * sinusoid(2 * math.pi * uniforms[i + 1])
        for i in (0, 2)
        for sinusoid in (math.sin, math.cos)
    ]


@pytest.mark.parametrize(("seed", "offset"), [(42, 0), (2**63 + 9, 400)])
def test_normals_match_curand_box_muller_transform(device, seed, offset):
    thread_count = H100_RECORD["sm_count"] * H100_RECORD["threads_per_sm"]
    thread_indices = [*range(5), *range(5, thread_count, 997), thread_count - 1]
    # The dimensions are grid-stride iteration, lane and thread.
    key = gpurand.key(seed, offset)
    actual = gpurand.randn(2, 4, thread_count, device=device, key=key, engine=H100_ENGINE).cpu()
    for iteration, lanes in enumerate(actual):
        block_index = offset // 4 + iteration
        expected = torch.tensor(
            [compute_curand_normals(seed, i, block_index) for i in thread_indices]
        )
        torch.testing.assert_close(lanes.T[thread_indices], expected, atol=1e-5, rtol=0)
