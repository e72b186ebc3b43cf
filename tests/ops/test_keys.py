"""Key construction and derivation, batched keys, and shards of a global tensor."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import reference
from support.assertions import assert_same_bits
from support.generators import get_default_generator
from support.instrumentation import count_kernel_launches, forbid_synchronization
from support.op_cases import parametrize_fills
from support.strategies import SEEDS, generate_views

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(7, 9)


def to_unsigned_words(key):
    """Return the words of `key` as the unsigned integers that `reference` uses."""
    return tuple(word % 2**64 for word in key.tolist())


def test_key_accepts_integers_lists_and_tensors(device):
    assert gpurand.key(2**64 - 1, 2**63).tolist() == [-1, -(2**63)]
    assert gpurand.key(np.uint64(2**64 - 1), -2).tolist() == [-1, -2]
    assert gpurand.key([1, 2**64 - 2], 5, device).tolist() == [[1, 5], [-2, 5]]
    assert gpurand.key([], 5).shape == (0, 2)
    keys = gpurand.key(torch.tensor([[1], [2]], dtype=torch.int32, device=device), range(3))
    assert (keys.shape, keys.dtype, keys.device.type) == ((2, 3, 2), torch.int64, device)
    assert keys[1, 2].tolist() == [2, 2]


@pytest.mark.parametrize(
    "invalid_value", [2**64, -(2**63) - 1, 1.5, b"1", [1, None], torch.ones(2)]
)
def test_invalid_seed_or_data_raises_value_error(invalid_value):
    with pytest.raises(ValueError, match="seed must"):
        gpurand.key(invalid_value)
    with pytest.raises(ValueError, match="data must"):
        gpurand.fold_in(KEY, invalid_value)


def test_split_rejects_float_key_and_negative_count():
    with pytest.raises(ValueError, match="key must be an int64"):
        gpurand.split(KEY.float())
    with pytest.raises(ValueError, match="n must not be negative"):
        gpurand.split(KEY, -1)


@given(SEEDS, SEEDS, SEEDS)
def test_fold_in_matches_reference(device, seed, offset, data):
    derived_key = gpurand.fold_in(gpurand.key(seed, offset, device), data)
    assert to_unsigned_words(derived_key) == reference.fold_in((seed, offset), data)


def test_split_and_fold_in_broadcast(device):
    parents = gpurand.key([1, 2, 3], device=device)
    children = gpurand.split(parents, 200)
    assert children.shape == (200, 3, 2)
    assert to_unsigned_words(children[150, 2]) == reference.fold_in((3, 0), 150)
    assert torch.equal(gpurand.fold_in(parents, [5, 6, 7]), children[[5, 6, 7], [0, 1, 2]])
    assert torch.equal(
        gpurand.fold_in(parents[0].cpu(), torch.arange(200).to(device)), children[:, 0]
    )
    assert gpurand.split(parents, 0).shape == (0, 3, 2)


def test_output_depends_on_every_key_bit(device):
    bits = [2**i for i in range(64)]
    keys = gpurand.key([0, *bits, *[0] * 64], [0, *[0] * 64, *bits], device)
    assert gpurand.rand(129, key=keys, dtype=torch.float64, device=device).unique().numel() == 129


def test_fill_accepts_torch_func_random_keys(device):
    stateless = pytest.importorskip("torch.func._random")
    if device == "cpu" and torch.__version__ < "2.14":
        pytest.skip("before torch 2.14, torch.func._random.split requires a GPU")
    keys = stateless.split(stateless.key(3, device=device), 4)
    expected = gpurand.rand(4, 9, key=gpurand.key(keys[:, 0], keys[:, 1]))
    assert_same_bits(gpurand.rand(4, 9, key=keys, device=device), expected)


@parametrize_fills
def test_key_batch_shape_accepts_trailing_singleton_dimensions(device, fill):
    keys = gpurand.split(KEY, 4)
    for shape, key_shape in ((4, 3), (4, 1)), ((4, 3, 5), (4, 1, 1)), ((4, 1, 5), (4, 1, 1)):
        t = fill.sample(shape, device=device, key=keys.view(*key_shape, 2))
        assert_same_bits(t, fill.sample(shape, key=keys))
    assert_same_bits(fill.sample(4, 3, key=KEY.view(1, 1, 2)), fill.sample(4, 3, key=KEY))


@parametrize_fills
def test_uint64_and_strided_keys_match_int64_key_and_preserve_generator_state(device, fill):
    state = get_default_generator(device).get_state()
    strided_key = torch.tensor([7, 0, 9], device=device)[::2]
    for key in KEY.view(torch.uint64), strided_key:
        assert_same_bits(fill.sample(50, device=device, key=key), fill.sample(50, key=KEY))
    assert torch.equal(get_default_generator(device).get_state(), state)


@parametrize_fills
@settings(max_examples=50)
@given(st.data(), generate_views(max_elements=20_000), st.booleans())
def test_batched_keys_match_per_slice_calls(device, fill, data, view, keys_on_host):
    dtype = data.draw(st.sampled_from(fill.dtypes))
    batch_shape = view.shape[: data.draw(st.integers(0, len(view.shape)))]
    keys = gpurand.split(KEY, math.prod(batch_shape))
    # The double transpose makes the two words of each key non-adjacent.
    strided_keys = (
        keys.T.contiguous().T.reshape(*batch_shape, 2).to("cpu" if keys_on_host else device)
    )
    t = fill(view.allocate(dtype, device)[1], key=strided_keys)
    assert_same_bits(t, fill(torch.empty(view.shape, dtype=dtype), key=keys.view(*batch_shape, 2)))
    slices = t.reshape(len(keys), *view.shape[len(batch_shape) :])
    for i in range(0, len(keys), len(keys) // 5 + 1):
        assert_same_bits(slices[i], fill(torch.empty(slices.shape[1:], dtype=dtype), key=keys[i]))


@parametrize_fills
@pytest.mark.parametrize("shape", [(65_536, 77), (31, 128_257), (700_000, 3)])
def test_large_key_batches_match_cpu_and_single_key_calls(device, fill, shape):
    keys = gpurand.split(KEY, shape[0])
    for dtype in fill.dtypes[1], fill.dtypes[2], fill.dtypes[-1]:
        t = fill(torch.empty(shape, dtype=dtype, device=device), key=keys.to(device))
        assert_same_bits(t, fill(torch.empty(shape, dtype=dtype), key=keys))
        assert_same_bits(t[-1], fill(torch.empty(shape[1], dtype=dtype), key=keys[-1]))


@parametrize_fills
@settings(max_examples=80)
@given(st.data(), generate_views(max_elements=3000))
def test_shard_equals_slice_of_global_tensor(device, fill, data, view):
    dtype = data.draw(st.sampled_from(fill.dtypes))
    global_offset = [data.draw(st.integers(0, 5)) for _ in view.shape]
    global_shape = [
        length + start + data.draw(st.integers(0, 3))
        for length, start in zip(view.shape, global_offset, strict=True)
    ]
    local_slices = tuple(
        slice(start, start + length)
        for length, start in zip(view.shape, global_offset, strict=True)
    )
    key_dimension_count = data.draw(st.integers(0, min(len(global_shape), 1)))
    keys = gpurand.split(KEY, global_shape[0]) if key_dimension_count else KEY
    (buffer, t), (expected_buffer, expected_view) = (
        view.allocate(dtype, device),
        view.allocate(dtype, "cpu"),
    )
    fill(
        t,
        key=keys[local_slices[:key_dimension_count]],
        global_shape=global_shape,
        global_offset=global_offset,
    )
    expected_view.copy_(fill(torch.empty(global_shape, dtype=dtype), key=keys)[local_slices])
    assert_same_bits(buffer, expected_buffer)


@pytest.mark.gpu
@parametrize_fills
@settings(max_examples=150)
@given(st.data(), generate_views(max_elements=300_000, min_elements=2**16))
def test_large_strided_views_match_cpu(fill, data, view):
    dtype = data.draw(st.sampled_from(fill.dtypes))
    kwargs = {"key": gpurand.split(KEY, view.shape[0]) if data.draw(st.booleans()) else KEY}
    if data.draw(st.booleans()):
        global_offset = [data.draw(st.integers(0, 17)) for _ in view.shape]
        global_shape = [
            length + start for length, start in zip(view.shape, global_offset, strict=True)
        ]
        kwargs |= {"global_shape": global_shape, "global_offset": global_offset}
    (buffer, t), (expected_buffer, expected_view) = (
        view.allocate(dtype, "cuda"),
        view.allocate(dtype, "cpu"),
    )
    fill(t, **kwargs)
    fill(expected_view, **kwargs)
    assert_same_bits(buffer, expected_buffer)


@parametrize_fills
@pytest.mark.parametrize(("start", "width"), [(1000, 1001), (7, 1), (0, 2000)])
def test_large_column_shard_equals_slice_of_global_tensor(device, fill, start, width):
    shard = {"global_shape": (3000, 2003), "global_offset": (0, start)}
    expected = fill.sample(3000, 2003, key=KEY)[:, start : start + width]
    assert_same_bits(fill.sample(3000, width, device=device, key=KEY, **shard), expected)


def test_shard_with_48_bit_indices_matches_reference(device):
    global_length, row, column = 2**24 - 3, 2**23 + 1, 2**22 + 5
    t = gpurand.rand(
        3,
        5,
        device=device,
        key=KEY,
        global_shape=(global_length, global_length),
        global_offset=(row, column),
    )
    indices = [(row + i) * global_length + column + j for i in range(3) for j in range(5)]
    assert_same_bits(
        t.flatten(), reference.compute_fill("uniform_", (), torch.float32, (7, 9), indices)
    )


@pytest.mark.gpu
@parametrize_fills
def test_fill_needs_no_synchronization_or_large_temporaries(fill):
    t = fill.allocate_output(1000, 4001, device="cuda")
    keys = gpurand.split(KEY, 1000)
    device_keys = keys.cuda()
    fill(t)
    torch.cuda.reset_peak_memory_stats()
    with forbid_synchronization():
        fill(t.T[::2])
        for key in (
            KEY,
            keys,
            device_keys,
            gpurand.fold_in(device_keys, 3),
            gpurand.split(device_keys[0], 1000),
        ):
            fill(t, key=key)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 2**17


@pytest.mark.gpu
@parametrize_fills
def test_batched_keys_use_one_launch(fill):
    t, keys = fill.allocate_output(300, 77, device="cuda"), gpurand.split(KEY.cuda(), 300)
    assert count_kernel_launches(lambda: fill(t, key=keys)) == 1


def test_fold_in_hashes_strings_with_sha256():
    key = gpurand.key(3)
    # The SHA-256 of "abc" starts with the bytes ba 78 16 bf 8f 01 cf ea.
    expected = gpurand.fold_in(key, 0xEACF018FBF1678BA)
    assert torch.equal(gpurand.fold_in(key, "abc"), expected)
    compiled = torch.compile(
        lambda k: gpurand.fold_in(k, "abc"), backend="aot_eager", fullgraph=True
    )
    assert torch.equal(compiled(key), expected)
    names = "", "1", "layers.0.weight", "layers.1.weight", "größe"
    assert len(torch.stack([gpurand.fold_in(key, name) for name in (1, *names)]).unique(dim=0)) == 6
