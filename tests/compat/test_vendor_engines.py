"""The engines of cuRAND, rocRAND and tiny-cuda-nn, and the Tausworthe engine.

To add known-answer vectors, run from the repository root:
    PYTHONPATH=.:tests python tests/compat/test_vendor_engines.py
"""

import ctypes
import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import reference
from support.assertions import assert_same_bits
from support.dtypes import FLOAT_DTYPES
from support.generators import get_default_generator
from support.harness import compile_harness
from support.known_answers import add_known_answers, compute_sha256
from support.op_cases import (
    CURAND_AND_ROCRAND_ENGINES,
    CURAND_RNG_TYPES,
    VENDOR_ENGINES,
    VENDOR_FILL_CASES,
)
from support.paths import DATA_DIRECTORY
from support.strategies import SEEDS, generate_views
from support.subprocesses import run_script

import gpurand

KNOWN_ANSWER_GROUPS = json.loads((DATA_DIRECTORY / "engines.json").read_text())["groups"]
parametrize_engines = pytest.mark.parametrize("engine", VENDOR_ENGINES)
KEY = gpurand.key(77, 5)
KNOWN_ANSWERS_PATH = DATA_DIRECTORY / "libraries.json"


def parse_hex_words(text, dtype):
    words = np.array([int(word, 16) for word in text.split()], dtype=f"u{dtype.itemsize}")
    return torch.from_numpy(words).view(dtype)


def generate_values(engine, count, dtype, seed, offset=0, device="cpu"):
    """Return uniform values for a float `dtype`, and raw words for an integer `dtype`."""
    fill = gpurand.uniform_ if dtype.is_floating_point else gpurand.bits_
    t = torch.empty(count, dtype=dtype, device=device)
    return fill(t, key=gpurand.key(seed, offset), engine=engine).cpu()


DTYPE_BY_FIELD = {"u32": torch.int32, "f32": torch.float32, "f64": torch.float64}


@pytest.mark.parametrize("engine", CURAND_AND_ROCRAND_ENGINES)
def test_values_match_host_api_known_answers(device, engine):
    group = KNOWN_ANSWER_GROUPS["{1}.{0}_host".format(*engine.split("_"))]
    for case in group["cases"]:
        for field, indices in group["indices"].items():
            values = generate_values(
                engine, 300_000, DTYPE_BY_FIELD[field], case["seed"], case["offset"], device
            )
            assert_same_bits(values[indices], parse_hex_words(case[field], DTYPE_BY_FIELD[field]))


def test_first_value_matches_subsequence_known_answers(device):
    for engine, group, subsequence in (
        ("pcg32", "pcg32.jakob", 1),
        ("rocrand_philox", "philox.rocrand", 0),
    ):
        cases = [
            case
            for case in KNOWN_ANSWER_GROUPS[group]["cases"]
            if case["subsequence"] == subsequence
        ]
        assert cases
        for case in cases:
            for field, dtype in DTYPE_BY_FIELD.items():
                first_value = generate_values(
                    engine, 1, dtype, case["seed"], case["offset"], device
                )
                assert_same_bits(first_value, parse_hex_words(case[field], dtype)[:1])


@pytest.mark.parametrize(
    "case",
    KNOWN_ANSWER_GROUPS["pcg32.tcnn_fill"]["cases"],
    ids=lambda case: f"seed={case['seed']}-n={case['n']}",
)
def test_pcg32_matches_tiny_cuda_nn(device, case):
    seed, count, indices = case["seed"], case["n"], case["indices"]
    for field, offset in ("f32", 0), ("f32_second_call", count):
        assert_same_bits(
            generate_values("pcg32", count, torch.float32, seed, offset, device)[indices],
            parse_hex_words(case[field], torch.float32),
        )
    logistic = gpurand.logistic_(
        torch.empty(count, device=device), key=gpurand.key(seed), engine="pcg32"
    )
    torch.testing.assert_close(
        logistic.cpu()[indices],
        parse_hex_words(case["logistic_f32"], torch.float32),
        rtol=1e-5,
        atol=1e-6,
    )


@pytest.fixture(scope="module")
def generate_with_curand():
    """A function that generates values with the host API of the installed libcurand."""
    library_paths = sorted(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libcurand.so*"))
    if not library_paths:
        pytest.skip("libcurand is not installed with torch")
    library = ctypes.CDLL(library_paths[0])

    def generate_on_host(family, count, dtype, seed, offset, preceding_count=0):
        """Return `count` values, after a preceding call for `preceding_count` values if nonzero."""
        function_suffix = {
            torch.int32: "",
            torch.float32: "Uniform",
            torch.float64: "UniformDouble",
        }[dtype]
        generator, output = ctypes.c_void_p(), torch.empty(max(count, preceding_count), dtype=dtype)
        assert not library.curandCreateGeneratorHost(
            ctypes.byref(generator), CURAND_RNG_TYPES[family]
        )
        assert not library.curandSetPseudoRandomGeneratorSeed(generator, ctypes.c_uint64(seed))
        assert not offset or not library.curandSetGeneratorOffset(
            generator, ctypes.c_uint64(offset)
        )
        for call_size in filter(None, (preceding_count, count)):
            output_arguments = ctypes.c_void_p(output.data_ptr()), ctypes.c_size_t(call_size)
            assert not getattr(library, f"curandGenerate{function_suffix}")(
                generator, *output_arguments
            )
        library.curandDestroyGenerator(generator)
        values = output[:count]
        # gpurand replaces cuRAND's uniform value 1 with 0.
        return values.masked_fill(values == 1, 0) if dtype.is_floating_point else values

    return generate_on_host


@pytest.mark.parametrize("family", CURAND_RNG_TYPES)
@settings(max_examples=12)
@given(
    SEEDS,
    st.integers(0, 2**62),
    st.integers(1, 700_000),
    st.sampled_from(list(DTYPE_BY_FIELD.values())),
)
def test_values_match_installed_curand(
    device, generate_with_curand, family, seed, offset, count, dtype
):
    if family == "mtgp32":  # cuRAND does not support an offset for MTGP32
        offset %= 100_000
        expected = generate_with_curand(family, offset + count, dtype, seed, 0)[offset:]
    else:
        offset -= offset % 4 if (dtype, family) == (torch.float64, "philox") else 0
        expected = generate_with_curand(family, count, dtype, seed, offset)
    assert_same_bits(
        generate_values(f"curand_{family}", count, dtype, seed, offset, device), expected
    )


@pytest.mark.parametrize("family", CURAND_RNG_TYPES)
@pytest.mark.parametrize("dtype", DTYPE_BY_FIELD.values(), ids=str)
@pytest.mark.parametrize("first_count", [100, 101, 5000, 2**18, 300_001])
def test_documented_offset_matches_second_curand_call(
    device, generate_with_curand, family, dtype, first_count
):
    # In float64, a second call resumes within a period of the ordering; see docs/engines.md.
    period = {"xorwow": 4096, "philox": 2**18}.get(family) if dtype == torch.float64 else None
    discard_count = first_count % period if period else 0
    offset = 2 * (first_count - discard_count) if period else first_count
    engine = f"curand_{family}"
    values = generate_values(engine, discard_count + 300_000, dtype, 9, offset, device)
    actual = values[discard_count:]
    expected = generate_with_curand(family, 300_000, dtype, 9, 0, preceding_count=first_count)
    assert_same_bits(actual, expected)
    if period and first_count < period and first_count % 4 == 0:
        remainder = generate_values(engine, period - first_count, dtype, 9, first_count, device)
        assert_same_bits(remainder, actual[: period - first_count])


@pytest.mark.slow
@pytest.mark.parametrize("family", CURAND_RNG_TYPES)
def test_long_array_matches_installed_curand(device, generate_with_curand, family):
    count = 2**26 + 5
    assert_same_bits(
        generate_values(f"curand_{family}", count, torch.float32, 9, 0, device),
        generate_with_curand(family, count, torch.float32, 9, 0),
    )


def generate_tausworthe_words(state):
    """Yield the XOR of three Tausworthe generators and an LCG, given their four `state` words."""
    # (feedback shift, right shift, left shift, cleared low bits) of each Tausworthe generator.
    parameters = (13, 19, 12, 1), (2, 25, 4, 7), (3, 11, 17, 15)
    while True:
        state = [
            *(
                ((word & ~low_mask) << left) % 2**32 ^ ((word << feedback) % 2**32 ^ word) >> right
                for word, (feedback, right, left, low_mask) in zip(
                    state[:3], parameters, strict=True
                )
            ),
            (1664525 * state[3] + 1013904223) % 2**32,
        ]
        yield state[0] ^ state[1] ^ state[2] ^ state[3]


def test_tausworthe_applies_burn_recurrence_to_philox_seeds(device):
    case = KNOWN_ANSWER_GROUPS["taus.burn"]["cases"][0]
    burn_words = generate_tausworthe_words(
        [int(word, 16) + 1000000007 * case["subsequence"] for word in case["words"].split()]
    )
    assert " ".join(f"{next(burn_words):08x}" for _ in range(6)) == case["u32"]

    words = generate_values("tausworthe", 2 * 16384, torch.uint32, 77, 5, device)
    words = words.view(2, 32, 128, 4)
    for subsequence in 0, 127, 200:
        block = reference.compute_block((77, 5), subsequence, domain=0xB)
        outputs = generate_tausworthe_words(
            [block >> 32 * i & 2**32 - 1 | bit for i, bit in enumerate([2, 8, 16, 0])]
        )
        assert words[subsequence // 128, :, subsequence % 128].flatten().tolist() == [
            next(outputs) for _ in range(128)
        ]


def test_tausworthe_streams_are_uncorrelated():
    def compute_max_z_score(first_words):
        signs = (first_words < 0).double() * 2 - 1
        return max(abs(signs[lag:] @ signs[:-lag]) for lag in range(1, 400)) / len(signs) ** 0.5

    words = generate_values("tausworthe", 2**22, torch.int32, 3).view(-1, 32, 128, 4)
    assert max(compute_max_z_score(words[:, 0, :, lane].flatten()) for lane in range(4)) < 4.5
    # Positive control: Burn's additive seeding produces correlated streams.
    burn_words = [
        next(
            generate_tausworthe_words(
                [(word + 1000000007 * thread_index) % 2**32 for word in (11, 222, 3333, 44444)]
            )
        )
        for thread_index in range(4096)
    ]
    assert compute_max_z_score(torch.tensor(burn_words).to(torch.int32)) > 4.5


def test_tausworthe_derives_key_from_generator(device):
    state = get_default_generator(device).get_state()
    first, second = (gpurand.rand(100, device=device, engine="tausworthe") for _ in range(2))
    get_default_generator(device).set_state(state)
    key = torch.ops.gpurand.draw_key(first)
    assert_same_bits(first, gpurand.rand(100, device=device, engine="tausworthe", key=key))
    assert not torch.isin(first, second).any()


def compute_digests(engine, device):
    """Return the entry of `engine` in libraries.json: a truncated SHA-256 digest per fill."""
    fills = (
        getattr(gpurand, name)(
            torch.empty(140_001, dtype=dtype, device=device), *args, key=KEY, engine=engine
        )
        for name, args, dtype in VENDOR_FILL_CASES
    )
    return " ".join(compute_sha256(t)[:12] for t in fills)


@parametrize_engines
def test_known_answer_vectors(device, engine):
    assert compute_digests(engine, device) == json.loads(KNOWN_ANSWERS_PATH.read_text())[engine]


@parametrize_engines
@settings(max_examples=25)
@given(generate_views(), st.sampled_from(VENDOR_FILL_CASES))
def test_values_are_independent_of_strides_and_alignment(device, engine, view, fill_case):
    name, args, dtype = fill_case
    buffer, t = view.allocate(dtype, device)
    expected, expected_view = view.allocate(dtype, "cpu")
    fill = partial(getattr(gpurand, name), key=KEY, engine=engine)
    fill(t, *args)
    expected_view.copy_(fill(torch.empty(view.shape, dtype=dtype), *args))
    assert_same_bits(buffer, expected)


@parametrize_engines
def test_large_views_match_contiguous_fill(device, engine):
    for name, args, dtype in VENDOR_FILL_CASES[::2]:
        fill = partial(getattr(gpurand, name), key=gpurand.key(77, 4093), engine=engine)
        expected = fill(torch.empty(601, 703, dtype=dtype), *args)
        buffer = torch.empty(703, 1202, dtype=dtype, device=device)
        for view in buffer[:, ::2].T, buffer[:601, 1:704]:
            assert_same_bits(fill(view, *args), expected)


@pytest.fixture(scope="module")
def fill_with_gpu_ordering(tmp_path_factory):
    """The harness function that runs the GPU ordering and output writer on the CPU."""
    harness = compile_harness("ordering_harness.cpp", tmp_path_factory.mktemp("ordering_harness"))
    fill = harness.fill_with_gpu_ordering
    fill.argtypes = [
        ctypes.c_char_p,  # engine
        ctypes.c_uint64,  # seed
        ctypes.c_uint64,  # offset
        ctypes.c_bool,  # uniform_ if true, otherwise bits_
        ctypes.c_double,  # p
        ctypes.c_int,  # element size in bytes
        ctypes.c_int64,  # element count
        ctypes.c_void_p,  # output
    ]
    return fill


# MTGP32 is excluded because its threads cooperate instead of processing independent work items.
@pytest.mark.parametrize("engine", [name for name in VENDOR_ENGINES if "mtgp32" not in name])
@pytest.mark.parametrize(("count", "start"), [(36, 5), (2**19 + 5, 4)])
def test_gpu_ordering_and_output_writer_match_cpu_fill(
    fill_with_gpu_ordering, engine, count, start
):
    uniform_cases = [(dtype, None) for dtype in (torch.float16, torch.float32, torch.float64)]
    for dtype, p in [*uniform_cases, (torch.uint8, 0.5), (torch.int64, 0.5), (torch.int32, 0.3)]:
        buffer, expected = torch.zeros(2, count + 11, dtype=dtype)
        t = buffer[start : start + count]
        fill_with_gpu_ordering(
            engine.encode(), 77, 4094, not p, p or 0, dtype.itemsize, count, t.data_ptr()
        )
        fill = partial(gpurand.bits_, p=p) if p else gpurand.uniform_
        fill(expected[start : start + count], key=gpurand.key(77, 4094), engine=engine)
        assert_same_bits(buffer, expected)


@pytest.mark.gpu
@parametrize_engines
def test_chunked_gpu_fill_matches_cpu(engine):
    for name, args, dtype in VENDOR_FILL_CASES:
        size = 2**23 + 5 if engine == "curand_xorwow" else 2**20 + 5
        fill = partial(getattr(gpurand, name), key=gpurand.key(77, 4094), engine=engine)
        cpu_output, gpu_output = (
            torch.empty(size, dtype=dtype, device=device) for device in ("cpu", "cuda")
        )
        assert_same_bits(fill(gpu_output, *args), fill(cpu_output, *args))


@pytest.mark.gpu
@pytest.mark.slow
@parametrize_engines
def test_long_gpu_fill_writes_every_element_and_matches_cpu(engine):
    for count in 17_334_273, 2**28 + 2**27 + 5:
        t = torch.full([count], -1.0, device="cuda")
        assert gpurand.uniform_(t, key=KEY, engine=engine).min() >= 0
    assert_same_bits(t, gpurand.rand(count, key=KEY, engine=engine))
    mask = torch.zeros(2**31 + 5, dtype=torch.bool, device="cuda")
    assert gpurand.bernoulli_(mask, 1, key=KEY, engine=engine).all()


@parametrize_engines
def test_values_follow_distribution_and_remain_in_support(device, engine):
    def fill_new_tensor(name, dtype, *args):
        t = torch.empty(2**20, dtype=dtype, device=device)
        return getattr(gpurand, name)(t, *args, key=KEY, engine=engine).cpu()

    for dtype in FLOAT_DTYPES:
        for low, high in (1, 2), (100, 101), (-5, 0.3):
            values = fill_new_tensor("uniform_", dtype, low, high)
            assert low <= values.min() <= values.max() < torch.tensor(high, dtype=dtype)
        assert fill_new_tensor("logistic_", dtype).isfinite().all()
    assert fill_new_tensor("bernoulli_", torch.bool, 1).all()
    assert not fill_new_tensor("bernoulli_", torch.bool, 0).any()
    assert torch.equal(
        fill_new_tensor("bernoulli_", torch.bool, 0.3),
        fill_new_tensor("uniform_", torch.float32) <= 0.3,
    )
    packed_bits = fill_new_tensor("bits_", torch.uint8, 0.3).numpy()
    assert np.unpackbits(packed_bits).mean() == pytest.approx(0.3, abs=7e-4)
    logistic = fill_new_tensor("logistic_", torch.float64, 1, 2)
    distribution = stats.logistic(1, 2 * math.sqrt(3) / math.pi)
    assert (
        stats.kstest(logistic, distribution.cdf).pvalue
        > 1e-4
        > stats.kstest(logistic + 0.03, distribution.cdf).pvalue
    )


@parametrize_engines
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_logistic_equals_logit_of_uniform(device, engine, dtype):
    t = torch.empty(2**18, dtype=dtype, device=device)
    expected = gpurand.uniform_(t, key=KEY, engine=engine).double().logit()
    actual = gpurand.logistic_(t, scale=1, key=KEY, engine=engine).double()
    tolerance, is_finite = 2 * torch.finfo(dtype).eps, expected.isfinite()
    torch.testing.assert_close(
        actual[is_finite], expected[is_finite], rtol=tolerance, atol=tolerance
    )


def test_rocrand_float16_uses_16_bits_per_value(device):
    words = generate_values("rocrand_xorwow", 500, torch.int32, 1).view(torch.uint16).float()
    expected = ((words + 1) / 2**16).half()
    assert_same_bits(
        generate_values("rocrand_xorwow", 1000, torch.float16, 1, 0, device),
        expected * (expected < 1),
    )


@pytest.mark.parametrize("engine", [*CURAND_AND_ROCRAND_ENGINES, "pcg32"])
def test_documented_next_offset_reuses_no_word(engine):
    count, offset = 100, 7
    next_offset = offset + (512 * math.ceil(count / 512) if engine == "pcg32" else count)
    first, second = (
        generate_values(engine, count, torch.int32, 1, start) for start in (offset, next_offset)
    )
    assert not torch.isin(first, second).any()
    if engine != "pcg32":
        assert torch.equal(
            torch.cat([first, second]), generate_values(engine, 2 * count, torch.int32, 1, offset)
        )


@pytest.mark.parametrize(
    ("engine", "kwargs", "message"),
    [
        *[(engine, {}, "needs one key") for engine in ("pcg32", "curand_xorwow")],
        ("rocrand_philox", {"generator": torch.Generator()}, "needs one key"),
        *[
            (engine, {"key": gpurand.split(KEY, 4)}, "needs one key")
            for engine in VENDOR_ENGINES[-3:]
        ],
        ("tausworthe", {"key": KEY, "global_shape": [4], "global_offset": [0]}, "no global_shape"),
        ("curand_mrg32k3a", {"key": gpurand.key(0xAAAAAAAA55555555)}, "state of zeros"),
        ("rocrand_mrg32k3a", {"key": gpurand.key(0xAAAAAAAA55555555)}, "state of zeros"),
        ("rocrand_mrg32k3a", {"key": gpurand.key(4294967087)}, "state of zeros"),
        ("curand_mtgp32", {"key": gpurand.key(1, 2**36 + 1)}, r"at most 2\^36"),
        ("rocrand_xorwow", {"key": gpurand.key(1, -2)}, "leaves no room"),
        pytest.param("pcg32", {"key": "cuda"}, "key on the CPU", marks=pytest.mark.gpu),
    ],
)
def test_unsupported_arguments_raise_value_error(device, engine, kwargs, message):
    t = torch.zeros(4, device=device)
    # The string "cuda" defers the creation of a CUDA key until the test runs.
    kwargs = {
        name: KEY.cuda() if isinstance(value, str) else value for name, value in kwargs.items()
    }
    with pytest.raises(ValueError, match=message):
        gpurand.uniform_(t, engine=engine, **kwargs)
    with pytest.raises(ValueError, match="does not support this distribution"):
        gpurand.normal_(t, engine=engine, key=KEY)
    assert not t.any()


@pytest.mark.parametrize("engine", ["curand_xorwow", "tausworthe"])
def test_compiled_and_captured_calls_match_eager(device, engine):
    def sample_uniform(t, key):
        return gpurand.rand_like(t, key=key, engine=engine)

    t = torch.empty(999, dtype=torch.float64, device=device)
    expected = sample_uniform(t, KEY)
    assert_same_bits(
        torch.compile(sample_uniform, backend="aot_eager", fullgraph=True)(t, KEY), expected
    )
    if device == "cuda":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = sample_uniform(t, KEY)
            sample_uniform(t, KEY + 1)
        # Calls with other keys must not change the result of the captured call.
        sample_uniform(t, KEY + 2)
        graph.replay()
        assert_same_bits(captured, expected)


@pytest.mark.gpu
@pytest.mark.slow
def test_first_table_upload_is_allowed_during_graph_capture():
    script = """
        import torch, gpurand
        def fill(t):
            gpurand.sobol_(t[0])
            gpurand.uniform_(t[1], key=gpurand.key(1), engine="curand_xorwow")
            return t
        t = torch.zeros(2, 100, 7, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            fill(t)
        graph.replay()
        print(torch.equal(t.cpu(), fill(torch.empty(t.shape))))
    """
    assert run_script(script).stdout.strip() == "True"


if __name__ == "__main__":
    add_known_answers(
        KNOWN_ANSWERS_PATH,
        {engine: compute_digests(engine, "cpu") for engine in VENDOR_ENGINES},
    )
