"""The portable engine: a value depends only on the key and the element index.

To add known-answer vectors, run from the repository root:
    PYTHONPATH=.:tests python tests/ops/test_portable.py
"""

import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import reference
from support.assertions import assert_same_bits, copy_to_bytes
from support.dtypes import parametrize_float_dtypes
from support.known_answers import add_known_answers, compute_sha256
from support.op_cases import (
    FILL_CASES,
    FILL_VARIANT_CASES,
    parametrize_fills,
    parametrize_fills_and_dtypes,
)
from support.paths import DATA_DIRECTORY, TESTS_DIRECTORY
from support.strategies import SEEDS, generate_views
from support.subprocesses import run_python

import gpurand

pytestmark = pytest.mark.quick_module

SEED, OFFSET = 0xFEDCBA9876543210, 0x89ABCDEF01234567
KEY = gpurand.key(SEED, OFFSET)
KNOWN_ANSWERS_PATH = DATA_DIRECTORY / "portable.json"


def compute_digests(device):
    """Return the SHA-256 digest of every fill case, keyed as in portable.json."""
    return {
        f"{fill.name}{fill.args} {dtype}": compute_sha256(
            fill(torch.empty(300_007, dtype=dtype, device=device), key=KEY)
        )
        for fill in FILL_CASES + FILL_VARIANT_CASES
        for dtype in fill.dtypes
    }


def compute_reference(name, args, dtype, indices):
    """Return the reference values of the op `name` at `indices` of the stream of KEY."""
    return reference.compute_fill(name, args, dtype, (SEED, OFFSET), indices)


def test_known_answer_vectors(device):
    assert compute_digests(device) == json.loads(KNOWN_ANSWERS_PATH.read_text())


def test_add_known_answers_never_changes_existing_entries(tmp_path):
    (path := tmp_path / "known_answers.json").write_text('{"old": "1"}')
    add_known_answers(path, {"new": "2"})
    with pytest.raises(SystemExit, match="old"):
        add_known_answers(path, {"old": "3", "newer": "4"})
    assert json.loads(path.read_text()) == {"old": "1", "new": "2"}


@pytest.mark.slow
@pytest.mark.parametrize("isa", ["default", "avx2"])
def test_lower_instruction_sets_produce_same_bits(isa):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this CPU supports only the baseline instruction set")
    node_ids = [
        f"{__file__}::test_known_answer_vectors[cpu]",
        *(
            f"{TESTS_DIRECTORY}/ops/test_{name}.py::test_known_answer_vectors[cpu]"
            for name in ("fused", "sampling", "dirichlet")
        ),
    ]
    node_ids += [
        f"{TESTS_DIRECTORY}/compat/test_aten_parity.py::test_{op}_matches_aten[cpu]"
        for op in ("uniform", "bernoulli")
    ]
    run_python("-m", "pytest", "-p", "no:cacheprovider", *node_ids, ATEN_CPU_CAPABILITY=isa)


@pytest.mark.parametrize("thread_count", [1, 3, 8])
def test_values_are_independent_of_thread_count(thread_count):
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        assert compute_digests("cpu") == json.loads(KNOWN_ANSWERS_PATH.read_text())
    finally:
        torch.set_num_threads(original_thread_count)


def test_reference_philox_matches_random123():
    # The digits-of-pi case from Random123's known answers.
    counter = 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344
    expected = 0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1
    assert reference.compute_philox((0xA4093822, 0x299F31D0), counter) == expected


@parametrize_fills_and_dtypes
@pytest.mark.parametrize("start", [0, 2**19 - 70, 2**47 + 2**21 - 75])
def test_fill_matches_reference(device, fill, dtype, start):
    t = torch.empty(150, dtype=dtype, device=device)
    fill(t, key=KEY, global_shape=[2**48], global_offset=[start])
    indices = range(start, start + 150)
    assert_same_bits(t, compute_reference(fill.name, fill.args, dtype, indices))


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32], ids=str)
def test_bernoulli_ties_are_resolved_by_retries(device, dtype):
    # Each p shares its leading 15-bit digits with the raw bits of element 37, forcing retries.
    digits = [
        reference.compute_raw_bits((SEED, OFFSET), 37, 16, retry_index) % 2**15
        for retry_index in range(3)
    ]
    fraction = sum(digit / 2 ** (15 * digit_index) for digit_index, digit in enumerate(digits, 1))
    for p, expected in (fraction, 0), (fraction + 2**-45, 1), (digits[0] / 2**15, 0):
        for t in torch.empty(100, 2, dtype=dtype, device=device).T:
            assert gpurand.bernoulli_(t, p, key=KEY)[37] == expected
        mask = gpurand.bernoulli_(torch.empty(100, dtype=dtype, device=device), p, key=KEY)
        assert_same_bits(mask, compute_reference("bernoulli_", [p], dtype, range(100)))


@pytest.mark.parametrize(("name", "tail_sign"), [("exponential_", -1), ("gumbel_", 1)])
def test_extreme_tail_values_use_retry_bits(device, name, tail_sign):
    t = getattr(gpurand, name)(torch.empty(2**23, device=device), key=KEY).cpu()
    tail_indices = (tail_sign * t).topk(12).indices
    assert_same_bits(t[tail_indices], compute_reference(name, (), t.dtype, tail_indices.tolist()))


@pytest.mark.parametrize(
    ("name", "args", "dtype"),
    [
        ("normal_", (), torch.float64),
        ("trunc_normal_", (0, 1, 1, math.inf), torch.float64),
        ("trunc_normal_", (0, 1, -math.inf, -5), torch.float32),
    ],
)
def test_normal_tail_matches_reference(device, name, args, dtype):
    t = getattr(gpurand, name)(torch.empty(2**20, dtype=dtype, device=device), *args, key=KEY).cpu()
    tail_indices = t.abs().topk(20).indices
    assert_same_bits(t[tail_indices], compute_reference(name, args, dtype, tail_indices.tolist()))


@parametrize_fills
@settings(max_examples=100)
@given(st.data(), generate_views(), SEEDS, SEEDS)
def test_values_are_independent_of_strides_and_alignment(device, fill, data, view, seed, offset):
    dtype = data.draw(st.sampled_from(fill.dtypes))
    key = gpurand.key(seed, offset)
    buffer, t = view.allocate(dtype, device)
    expected, expected_view = view.allocate(dtype, "cpu")
    fill(t, key=key)
    longer_output = fill(torch.empty(t.numel() + 5, dtype=dtype), key=key)
    expected_view.copy_(longer_output[:-5].view(t.shape))
    assert_same_bits(buffer, expected)


@parametrize_fills
@settings(max_examples=12)
@given(st.data(), generate_views(max_elements=4_000_000))
def test_large_views_match_contiguous_fill(device, fill, data, view):
    dtype = data.draw(st.sampled_from(fill.dtypes))
    t = fill(view.allocate(dtype, device)[1], key=KEY)
    assert_same_bits(t, fill(torch.empty(view.shape, dtype=dtype), key=KEY))


@pytest.mark.gpu
@parametrize_fills_and_dtypes
def test_transposed_fill_matches_contiguous_fill(fill, dtype):
    for row_count, column_count in (
        (3, 2_000_003),
        (29, 9001),
        (128, 2050),
        (129, 2048),
        (256, 40_001),
        (1001, 8301),
        (50_001, 3),
    ):
        t = fill(torch.empty(2, column_count, row_count, dtype=dtype, device="cuda").mT, key=KEY)
        assert_same_bits(
            t, fill(torch.empty_like(t, memory_format=torch.contiguous_format), key=KEY)
        )


@pytest.mark.slow
def test_fill_supports_more_than_2_pow_31_elements(device):
    t = torch.full([2**31 + 5], 7, dtype=torch.uint8, device=device)
    gpurand.bernoulli_(t, 0.3, key=KEY)
    assert t.max() == 1
    for start in 0, 2**29 - 20, 2**30 - 20, 2**31 - 35:
        indices = range(start, start + 40)
        expected = compute_reference("bernoulli_", [0.3], torch.uint8, indices)
        assert_same_bits(t[start : start + 40], expected)


@pytest.mark.slow
def test_short_rows_support_more_than_2_pow_30_elements(device):
    row_count = 2**30 // 100 + 1
    buffer = torch.full([row_count, 101], 7, dtype=torch.uint8, device=device)
    t = gpurand.bernoulli_(buffer[:, :100], torch.tensor(0.25, device=device), key=KEY)
    assert buffer[:, 100].min() == 7
    for row_index in 0, row_count // 2 - 1, row_count // 2, row_count - 1:
        indices = range(100 * row_index, 100 * row_index + 100)
        expected = compute_reference("bernoulli_", [0.25], torch.uint8, indices)
        assert_same_bits(t[row_index], expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_values_equal_rounded_float32_values(device, dtype):
    for fill in FILL_CASES + FILL_VARIANT_CASES:
        if dtype in fill.dtypes and fill.name != "uniform_":
            t = torch.empty(100_000, dtype=dtype, device=device)
            expected = fill.sample(100_000, key=KEY).to(dtype)
            if fill.name in ("exponential_", "gamma_", "log_normal_"):
                expected.clamp_(min=reference.get_min_positive(dtype).item())
            if fill.name == "cauchy_":
                expected.nan_to_num_()
            assert_same_bits(fill(t, key=KEY), expected)


@parametrize_float_dtypes
def test_logistic_scale_and_std_are_equivalent(dtype):
    def sample_logistic(**parameters):
        return gpurand.logistic_(torch.empty(1000, dtype=dtype), key=KEY, **parameters)

    assert_same_bits(sample_logistic(), sample_logistic(std=1))
    assert_same_bits(sample_logistic(std=2), sample_logistic(scale=2 * (3**0.5 / torch.pi)))
    assert_same_bits(sample_logistic(mean=3, std=0), torch.full([1000], 3, dtype=dtype))


@parametrize_fills
def test_cpu_generator_provides_key_for_any_device(device, fill):
    actual_generator, expected_generator = (torch.Generator().manual_seed(3) for _ in range(2))
    for _ in range(2):
        key = torch.empty(2, dtype=torch.int64).random_(
            -(2**63), None, generator=expected_generator
        )
        t = fill.sample(100, device=device, generator=actual_generator, engine="portable")
        assert_same_bits(t, fill.sample(100, key=key))
    assert torch.equal(actual_generator.get_state(), expected_generator.get_state())


@pytest.mark.gpu
@parametrize_fills
def test_cuda_generator_offset_advances_by_four_per_call(fill):
    generator = torch.Generator("cuda").manual_seed(SEED)
    for call_index, size in enumerate([100, 0, 3_000_000]):
        t = fill.sample(size, device="cuda", generator=generator, engine="portable")
        assert_same_bits(t, fill.sample(size, key=gpurand.key(SEED, 4 * call_index)))
    assert generator.get_offset() == 12


def test_consecutive_fills_have_no_common_values(device):
    first, second = (
        gpurand.rand(100, device=device, dtype=torch.float64, engine="portable") for _ in range(2)
    )
    assert not torch.isin(first, second).any()


@parametrize_fills
@pytest.mark.parametrize("row_length", [4, 16, 128, 304, 768])
def test_short_vectorized_rows_match_cpu_and_preserve_padding(device, fill, row_length):
    keys = gpurand.split(KEY, 300_000 // row_length)
    for dtype in fill.dtypes[::2]:
        expected = fill(torch.empty(len(keys), row_length, dtype=dtype), key=keys)
        for row_stride in row_length, row_length + 16:
            buffer = torch.zeros(len(keys), row_stride, dtype=dtype, device=device)
            assert_same_bits(fill(buffer[:, :row_length], key=keys), expected)
            assert not copy_to_bytes(buffer[:, row_length:]).any()


@pytest.mark.gpu
@parametrize_fills
@pytest.mark.parametrize("row_length", [19, 77, 80, 1001, 4099, 70_001])
def test_misaligned_rows_with_multiple_vectors_per_thread(fill, row_length):
    for dtype in {dtype.itemsize: dtype for dtype in fill.dtypes}.values():
        row_count = 2**25 // dtype.itemsize // row_length
        keys = gpurand.split(KEY, row_count)
        shard = {"global_shape": (row_count, 2 * row_length + 1), "global_offset": (0, 3)}
        for kwargs in {"key": keys}, {"key": KEY}, {"key": KEY, **shard}:
            # A transposed tensor is filled by a different kernel.
            expected = fill(
                torch.empty(row_length, row_count, dtype=dtype, device="cuda").T, **kwargs
            )
            for padding in 0, 2:
                buffer = torch.zeros(row_count, row_length + padding, dtype=dtype, device="cuda")
                t = fill(buffer[:, :row_length], **kwargs)
                assert torch.equal(copy_to_bytes(t), copy_to_bytes(expected))
                assert not copy_to_bytes(buffer[:, row_length:]).any()


if __name__ == "__main__":
    add_known_answers(KNOWN_ANSWERS_PATH, compute_digests("cpu"))
