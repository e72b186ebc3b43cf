"""The foreach overloads of the fused ops, which accept lists of tensors."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.assertions import assert_same_bits
from support.fused_cases import make_fused_input, parametrize_in_place_fused_ops
from support.generators import get_default_generator
from support.instrumentation import count_kernel_launches, forbid_synchronization
from support.strategies import generate_views

import gpurand

KEY = gpurand.key(41)


def make_tensor_list(count, dtypes, device):
    """Return `count` tensors of varied sizes that cycle through `dtypes`, and their operands."""
    sizes = [(i * 997) % 5003 * (1 if i % 50 else 40) for i in range(count)]
    tensors = [
        make_fused_input(size, dtype=dtypes[i % len(dtypes)], device=device)
        for i, size in enumerate(sizes)
    ]
    return tensors, [make_fused_input(size, device=device, seed=1) for size in sizes]


def apply_per_tensor(op, tensors, others, key):
    """Apply `op` to a copy of each tensor, with the subkey that the foreach overload uses."""
    keys = gpurand.split(key, len(tensors))
    return [
        op(t.clone(), other, key=subkey)
        for t, other, subkey in zip(tensors, others, keys, strict=True)
    ]


def assert_same_lists(actual, expected):
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert_same_bits(actual_tensor, expected_tensor)


@parametrize_in_place_fused_ops
@settings(max_examples=60)
@given(st.data(), st.lists(generate_views(), max_size=5), st.booleans(), st.booleans())
def test_matches_per_tensor_calls_for_any_views_and_shards(
    device, op, data, views, has_key_per_tensor, is_sharded
):
    dtypes = [data.draw(st.sampled_from(op.dtypes)) for _ in views]
    actual, expected = (
        [view.allocate(dtype, device) for view, dtype in zip(views, dtypes, strict=True)]
        for _ in range(2)
    )
    others = [
        make_fused_input(
            data.draw(st.sampled_from([view.shape, view.shape, view.shape[-1:], ()])),
            dtype=data.draw(st.sampled_from([torch.float32, torch.float64])),
            device=device,
        )
        for view in views
    ]
    global_offsets = [
        [data.draw(st.sampled_from([0, 0, 5, 8])) * is_sharded for _ in view.shape]
        for view in views
    ]
    global_shapes = [
        [length + start for length, start in zip(view.shape, offset, strict=True)]
        for view, offset in zip(views, global_offsets, strict=True)
    ]
    keys = gpurand.split(KEY, len(views))
    for (_, t), other, key, shape, offset in zip(
        expected, others, keys, global_shapes, global_offsets, strict=True
    ):
        op(t, other, key=key, global_shape=shape, global_offset=offset)
    key = (keys if has_key_per_tensor else KEY).to(data.draw(st.sampled_from(["cpu", device])))
    tensors = [t for _, t in actual]
    assert (
        op(tensors, others, key=key, global_shape=global_shapes, global_offset=global_offsets)
        is tensors
    )
    assert_same_lists([buffer for buffer, _ in actual], [buffer for buffer, _ in expected])


@parametrize_in_place_fused_ops
def test_long_list_consumes_one_generator_key(device, op):
    tensors, others = make_tensor_list(700, op.dtypes[:2], device)
    key = torch.ops.gpurand.draw_key(others[0])
    expected_state = get_default_generator(device).get_state()
    expected = apply_per_tensor(op, tensors, others, key)
    torch.manual_seed(0)
    op(tensors, others, torch.ops.gpurand)
    assert_same_lists(tensors, expected)
    assert torch.equal(get_default_generator(device).get_state(), expected_state)


def test_disjoint_chunks_of_one_buffer_accept_tensor_alpha(device):
    for dim, alpha in (0, torch.tensor(0.3)), (1, torch.tensor(0.3, device=device)):
        chunks = make_fused_input(30, 303, device=device).chunk(3, dim)
        expected = apply_per_tensor(gpurand.add_noise_, chunks, [0.3] * 3, KEY)
        assert_same_lists(gpurand.add_noise_(chunks, alpha, key=KEY), expected)


@pytest.mark.parametrize(
    "split_views",
    [
        lambda t: t.view(4, -1).unbind(1),
        lambda t: t.view(2, 2, -1).unbind(2),
        lambda t: [block for rows in t.view(8, -1).chunk(2) for block in rows.unbind(1)],
    ],
    ids=["columns", "fibers", "blocks"],
)
def test_overlap_detection_scales_to_many_interleaved_views(split_views):
    """Comparing all pairs of these views would take minutes."""
    tensors = list(split_views(torch.zeros(4 * 50_000)))
    gpurand.add_noise_(tensors, noise="rademacher", key=KEY)
    assert (torch.stack(tensors).abs() == 1).all()
    with pytest.raises(ValueError, match=r"t\[777\] and t\[50000\] do"):
        gpurand.add_noise_([*tensors, tensors[777][1:]])


@settings(max_examples=300)
@given(st.data())
def test_overlap_detection_among_many_views_is_exact(data):
    indices = torch.arange(6 * 8 * 12).view(6, 8, 12)
    index_views = list(indices.unbind(2))[data.draw(st.integers(0, 2)) :]
    for view_index in data.draw(st.sets(st.integers(0, 9), min_size=1, max_size=2)):
        starts = [data.draw(st.integers(0, size - 1)) for size in indices.shape]
        steps = [data.draw(st.sampled_from([1, 2, 5, 12, 12])) for _ in starts]
        shifted = indices.view(-1)[data.draw(st.integers(0, 12)) :][: 5 * 96].view(5, 8, 12)
        index_views[view_index] = shifted[tuple(map(slice, starts, [None] * 3, steps))]
    buffer = torch.zeros(indices.numel())
    tensors = [
        buffer.as_strided(view.shape, view.stride(), view.storage_offset()) for view in index_views
    ]
    all_indices = torch.cat([view.flatten() for view in index_views])
    if len(all_indices.unique()) == len(all_indices):
        gpurand.add_noise_(tensors, noise="rademacher")
        assert buffer.count_nonzero() == len(all_indices)
    else:
        with pytest.raises(ValueError, match="must not share memory"):
            gpurand.add_noise_(tensors)


@pytest.mark.slow
def test_supports_tensor_with_more_than_2_pow_30_elements(device):
    tensors = [torch.zeros(size, dtype=torch.half, device=device) for size in (5, 2**30 + 5)]
    gpurand.add_noise_(tensors, noise="rademacher", key=KEY)
    shard = {
        "key": gpurand.fold_in(KEY, 1),
        "global_shape": [2**30 + 5],
        "global_offset": [2**30 - 94],
    }
    expected_tail = gpurand.add_noise_(
        torch.zeros(99, dtype=torch.half), noise="rademacher", **shard
    )
    assert_same_bits(tensors[1][-99:], expected_tail)


@pytest.mark.gpu
@parametrize_in_place_fused_ops
def test_uses_one_launch_per_dtype(op):
    tensors, others = make_tensor_list(90, op.dtypes[:2], "cuda")
    for key in None, KEY, KEY.cuda(), gpurand.split(KEY.cuda(), 90):
        assert count_kernel_launches(lambda key=key: op(tensors, others, key=key)) == 2
        with forbid_synchronization():
            op(tensors, others, key=key)


@pytest.mark.gpu
@parametrize_in_place_fused_ops
@pytest.mark.parametrize("has_key", [False, True])
def test_cuda_graph_reads_key_at_replay(op, has_key):
    tensors, others = make_tensor_list(400, op.dtypes[:1], "cuda")
    # A strided tensor needs a separate launch.
    tensors[1], others[1] = tensors[1][::2], others[1][::2]
    key = KEY.cuda() if has_key else None
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        op(tensors, others, key=key)
    for step in range(2):
        torch.manual_seed(step)
        replay_key = key.add_(1) if has_key else torch.ops.gpurand.draw_key(others[0])
        expected = apply_per_tensor(op, tensors, others, replay_key)
        torch.manual_seed(step)
        graph.replay()
        assert_same_lists(tensors, expected)


@pytest.mark.gpu
def test_tensors_on_different_devices_raise_value_error():
    t = torch.zeros(3, dtype=torch.half, device="cuda")
    with pytest.raises(ValueError, match="on one device"):
        gpurand.add_noise_([t, torch.zeros(3)])
    with pytest.raises(ValueError, match="must be on t's device"):
        gpurand.copy_stochastic_([t], [torch.ones(3)])
    assert not t.any()
