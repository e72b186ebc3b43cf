"""The fused ops (`add_noise_`, stochastic rounding, dropout): values, layouts and integration.

To add known-answer vectors, run from the repository root:
    PYTHONPATH=.:tests python tests/ops/test_fused.py
"""

import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import reference
from support.assertions import assert_same_bits, assert_signature_matches_schema
from support.dtypes import parametrize_float_dtypes
from support.fused_cases import (
    DROPOUT_CASE,
    FUSED_CASES,
    IN_PLACE_FUSED_CASES,
    cast_with_canonical_nan,
    emulate_fma,
    generate_standard_noise,
    make_fused_input,
    make_special_values,
    parametrize_fused_ops,
    parametrize_fused_ops_and_dtypes,
    parametrize_in_place_fused_ops,
    round_stochastically,
)
from support.generators import get_default_generator
from support.instrumentation import forbid_synchronization
from support.known_answers import add_known_answers, compute_sha256
from support.paths import DATA_DIRECTORY
from support.strategies import StridedView, generate_probability_tensors, generate_views
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint

import gpurand

pytestmark = pytest.mark.quick_module

SEED, OFFSET = 0xFEDCBA9876543210, 0x89ABCDEF01234567
KEY = gpurand.key(SEED, OFFSET)
KNOWN_ANSWERS_PATH = DATA_DIRECTORY / "maps.json"


def make_operands(*shape, dtype=torch.bfloat16, device="cpu"):
    """Return a tensor `t` of `dtype` and a float32 operand `other`."""
    t = make_fused_input(*shape, dtype=dtype, device=device)
    return t, make_fused_input(*shape, device=device, seed=1)


def compute_digests(device):
    return {
        f"{op.name} {op.label} {dtype}": compute_sha256(
            op(*make_operands(100_003, dtype=dtype, device=device), key=KEY)
        )
        for op in FUSED_CASES
        for dtype in op.dtypes
    }


def test_known_answer_vectors(device):
    assert compute_digests(device) == json.loads(KNOWN_ANSWERS_PATH.read_text())


@parametrize_fused_ops_and_dtypes
@pytest.mark.parametrize("first_index", [0, 2**47 + 2**21 - 35])
def test_matches_scalar_reference(device, op, dtype, first_index):
    t, other = make_operands(70, dtype=dtype)
    expected = [
        reference.compute_element(
            op.name,
            (SEED, OFFSET),
            first_index + i,
            dtype,
            x.item(),
            *op.make_arguments(y.item()),
            **dict(op.options),
        )
        for i, (x, y) in enumerate(zip(t, other, strict=True))
    ]
    shard = {"global_shape": [2**48], "global_offset": [first_index]}
    assert_same_bits(op(t.to(device), other.to(device), key=KEY, **shard), torch.stack(expected))


@parametrize_fused_ops_and_dtypes
@pytest.mark.parametrize("size", [1, 9, 4099, 2**21 + 5])
def test_matches_unfused_implementation(device, op, dtype, size):
    t, other = make_operands(size, dtype=dtype)
    expected = op.compute_expected(t, other, key=KEY)
    assert_same_bits(op(t.to(device), other.to(device), key=KEY), expected)


@parametrize_fused_ops_and_dtypes
def test_special_values_match_unfused_implementation(device, op, dtype):
    special_values = make_special_values(dtype)
    t, other = torch.cartesian_prod(special_values, special_values).T.contiguous()
    for other_dtype in torch.float32, torch.float64:
        operands = t.to(dtype, copy=True), other.to(other_dtype)
        expected = op.compute_expected(*operands, key=KEY)
        assert_same_bits(op(*(operand.to(device) for operand in operands), key=KEY), expected)


@parametrize_fused_ops
@settings(max_examples=80)
@given(
    st.data(),
    generate_views(max_elements=20_000) | generate_views(max_elements=200_000, min_elements=2**16),
)
def test_matches_unfused_implementation_for_any_layout_keys_and_shard(device, op, data, view):
    dtype = data.draw(st.sampled_from(op.dtypes))
    other = data.draw(generate_probability_tensors(view.shape, device))
    if other.itemsize <= dtype.itemsize and op.label == "copy":
        other = other.float() / 3  # The source must be wider than t.
    has_batched_keys = view.shape and data.draw(st.booleans())
    kwargs = {"key": gpurand.split(KEY, view.shape[0]) if has_batched_keys else KEY}
    if data.draw(st.booleans()):
        global_offset = [data.draw(st.sampled_from([0, 3, 8])) for _ in view.shape]
        global_shape = [
            length + start for length, start in zip(view.shape, global_offset, strict=True)
        ]
        kwargs |= {"global_shape": global_shape, "global_offset": global_offset}
    (buffer, t), (expected_buffer, expected_view) = (
        view.allocate(dtype, device),
        view.allocate(dtype, "cpu"),
    )
    t.copy_(expected_view.copy_(make_fused_input(view.shape, dtype=dtype)))
    expected = op.compute_expected(expected_view, other.cpu(), **kwargs)
    assert_same_bits(op(t, other, **kwargs), expected)
    if op is not DROPOUT_CASE:
        expected_view.copy_(expected)
    assert_same_bits(buffer, expected_buffer)


@parametrize_fused_ops_and_dtypes
@pytest.mark.parametrize("length", [8, 64, 1024, 1029])
def test_aligned_rows_match_unfused_implementation(device, op, dtype, length):
    row_count, pitch = 300, (length + 23) // 8 * 8
    view = StridedView((row_count, length), (pitch, 1), 32)
    shard = {"global_shape": [row_count, 3 * pitch], "global_offset": [0, pitch]}
    for other in (
        make_fused_input(length),
        make_fused_input(row_count, 1),
        make_fused_input(row_count, pitch)[:, :length],
    ):
        for kwargs in {"key": gpurand.split(KEY, row_count)}, {"key": KEY, **shard}:
            t = view.allocate(dtype, device)[1].copy_(
                make_fused_input(row_count, length, dtype=dtype)
            )
            device_other = torch.empty_strided(other.shape, other.stride(), device=device).copy_(
                other
            )
            expected = op.compute_expected(t.cpu(), other, **kwargs)
            assert_same_bits(op(t, device_other, **kwargs), expected)


@parametrize_float_dtypes
@pytest.mark.parametrize("shape", [(), (40, 1), (1024,), (40, 1024)])
def test_alpha_accepts_scalar_or_tensor(device, dtype, shape):
    (t, other), alpha = make_operands(40, 1024), make_fused_input(shape, dtype=dtype, seed=2)
    for alpha_argument in alpha.to(device), alpha, alpha.item() if shape == () else alpha:
        noisy = gpurand.add_noise_(t.to(device, copy=True), alpha_argument, key=KEY)
        assert_same_bits(
            noisy,
            cast_with_canonical_nan(
                emulate_fma(alpha, generate_standard_noise(t, "normal", key=KEY), t), t.dtype
            ),
        )
        summed = gpurand.add_stochastic_(
            t.to(device, copy=True), other.to(device), alpha_argument, key=KEY
        )
        assert_same_bits(
            summed, round_stochastically(emulate_fma(alpha, other, t), t.dtype, key=KEY)
        )


@pytest.mark.slow
@parametrize_fused_ops
def test_supports_more_than_2_pow_31_elements(device, op):
    if device == "cpu" and op.label not in ("add", "dropout"):
        pytest.skip("all fused ops use the same loop on the CPU")
    t = torch.ones(2**31 + 5, dtype=torch.bfloat16, device=device)
    other = torch.tensor(0.3, device=device)
    result = op(t, other, key=KEY)
    for start in 0, 2**30 - 500, 2**31 - 995:
        shard = {"global_shape": t.shape, "global_offset": [start]}
        expected = op.compute_expected(
            torch.ones(1000, dtype=t.dtype), other.cpu(), key=KEY, **shard
        )
        assert_same_bits(result[start : start + 1000], expected)


@parametrize_fused_ops
def test_wrapper_and_op_consume_one_generator_key(device, op):
    for namespace in gpurand, torch.ops.gpurand:
        t, other = make_operands(99, device=device)
        torch.manual_seed(1)
        key = torch.ops.gpurand.draw_key(t)
        expected_state = get_default_generator(device).get_state()
        expected = op.compute_expected(t.cpu(), other.cpu(), key=key.cpu())
        torch.manual_seed(1)
        assert_same_bits(op(t, other, namespace), expected)
        assert torch.equal(get_default_generator(device).get_state(), expected_state)


@parametrize_fused_ops
def test_wrapper_signature_matches_schema(op):
    assert_signature_matches_schema(op.name)


@parametrize_in_place_fused_ops
def test_mutation_increments_version_and_records_no_autograd_history(device, op):
    t, other = make_operands(9, device=device)
    assert not op(t, other.requires_grad_()).requires_grad
    assert t._version == 1
    for t_argument, other_argument in (t.requires_grad_(), other), ([t], [other]):
        with pytest.raises(RuntimeError, match="t requires grad"):
            op(t_argument, other_argument)
    with torch.no_grad():
        op([t], [other])
    assert t._version == 2


@parametrize_fused_ops
def test_supports_meta_and_fake_tensors_and_passes_opcheck(device, op):
    t, other = make_operands(4, 5, device=device)
    assert op(t.to("meta"), other.to("meta")).shape == t.shape
    with FakeTensorMode() as mode:
        assert op(mode.from_tensor(t), mode.from_tensor(other)).dtype == t.dtype
    kwargs = {"key": KEY.to(device), **dict(op.options)}
    for name in {op.name, op.name.removesuffix("_")}:
        overload_packet = getattr(torch.ops.gpurand, name)
        torch.library.opcheck(
            overload_packet.default,
            (t.requires_grad_(op is DROPOUT_CASE), *op.make_arguments(other)),
            kwargs,
        )
        if op is not DROPOUT_CASE:
            torch.library.opcheck(overload_packet.List, ([t], *op.make_arguments([other])), kwargs)


class AllFusedOps(torch.nn.Module):
    """Calls each fused op and each foreach overload, including calls that mutate the input."""

    def forward(self, t, other, key):
        results = [op(t.clone(), other, key=key) for op in FUSED_CASES]
        for op in IN_PLACE_FUSED_CASES:
            results += op([t.clone(), t[1:].half()], [other, other[1:]], key=key)
        gpurand.add_noise_([t], other[0, 0], key=key)
        return [*results, gpurand.add_stochastic_(t[1:], other[0], other[1, 0], key=key).clone()]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor", "export"])
@pytest.mark.parametrize("key", [None, KEY], ids=["generator", "key"])
@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.not_quick
def test_compiled_and_exported_models_match_eager(device, backend, key):
    model = AllFusedOps()
    if backend == "export":
        dynamic_dims = {0: torch.export.Dim("row_count", min=4)}
        program = torch.export.export(
            model,
            (*make_operands(6, 7, device=device), key),
            dynamic_shapes=(dynamic_dims, dynamic_dims, None),
        )
        compiled = program.run_decompositions().module()
    else:
        compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for row_count in 6, 9:
        outputs = []
        for module in compiled, model:
            torch.manual_seed(row_count)
            t, other = make_operands(row_count, 7, device=device)
            outputs.append([*module(t, other, key), t])
        for actual, expected in zip(*outputs, strict=True):
            assert_same_bits(actual, expected)


@pytest.mark.parametrize(
    "recomputation", ["eager_checkpoint", "compiled_checkpoint", "compiled_zero_memory_budget"]
)
@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.not_quick
def test_recomputation_reproduces_forward_noise(device, recomputation):
    uses_checkpoint = recomputation.endswith("checkpoint")

    def multiply_by_noise(*xs):
        t, other = (
            torch.full([64], 0.3, dtype=dtype, device=device)
            for dtype in (torch.half, torch.float32)
        )
        noises = [op(t.clone(), other) for op in FUSED_CASES] + gpurand.add_noise_(
            [t.clone(), t.clone()]
        )
        return [x * noise for x, noise in zip(xs, noises, strict=True)]

    def run_model(*xs):
        return (
            checkpoint(multiply_by_noise, *xs, use_reentrant=False)
            if uses_checkpoint
            else multiply_by_noise(*xs)
        )

    xs = [torch.ones(64, device=device, requires_grad=True) for _ in range(len(FUSED_CASES) + 2)]
    with torch._functorch.config.patch(activation_memory_budget=float(uses_checkpoint)):
        ys = (
            run_model
            if recomputation == "eager_checkpoint"
            else torch.compile(run_model, backend="aot_eager", fullgraph=True)
        )(*xs)
        torch.stack(ys).sum().backward()
    # Each x is 1, so its gradient equals y if the recomputed noise is the same.
    for x, y in zip(xs, ys, strict=True):
        assert torch.equal(x.grad, y)


@parametrize_fused_ops
def test_vmap_matches_batched_keys_and_respects_randomness(device, op):
    def call_with_vmap(function, *extra_args, **options):
        return torch.vmap(function, **options)(t.clone(), other, *extra_args)

    t, other = make_operands(3, 200, device=device)
    keys = gpurand.split(KEY.to(device), 3)
    assert_same_bits(
        call_with_vmap(lambda t, other, key: op(t, other, key=key), keys),
        op(t.clone(), other, key=keys),
    )
    assert_same_bits(
        call_with_vmap(lambda t, other: op(t, other, key=KEY)),
        op(t.clone(), other, key=KEY.expand(3, 2)),
    )
    if op is not DROPOUT_CASE:
        foreach_result = call_with_vmap(lambda t, other, key: op([t], [other], key=key)[0], keys)
        assert_same_bits(foreach_result, op(t.clone(), other, key=gpurand.fold_in(keys, 0)))
    t, other = t[:1].repeat(3, 1), other[:1].repeat(3, 1)
    assert len(call_with_vmap(op, randomness="same").float().unique(dim=0)) == 1
    assert len(call_with_vmap(op, randomness="different").float().unique(dim=0)) == 3
    with pytest.raises(RuntimeError, match="randomness error mode"):
        call_with_vmap(op)


@pytest.mark.gpu
@parametrize_fused_ops
@pytest.mark.parametrize("has_key", [False, True])
def test_graph_replay_matches_eager_without_synchronization_or_temporaries(op, has_key):
    initial_values, other = make_operands(1000, 1001, device="cuda")
    t, key = initial_values.clone(), KEY.cuda() if has_key else None
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = op(t, other, key=key)
    for step in range(2):
        torch.manual_seed(step)
        key = key.add_(1) if has_key else None
        t.copy_(initial_values)
        graph.replay()
        torch.manual_seed(step)
        # Rebinding `expected` frees the previous result before the peak is reset.
        eager_input = expected = initial_values.clone()
        torch.cuda.reset_peak_memory_stats()
        with forbid_synchronization():
            expected = op(eager_input, other, key=key)
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
        assert_same_bits(result, expected)


@pytest.mark.parametrize("namespace", [gpurand, torch.ops.gpurand], ids=["wrapper", "ops"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ops, t, x: ops.add_noise_(t, noise="pink"), "noise must be 'normal', 'uniform' or"),
        (lambda ops, t, x: ops.add_noise_(t.view(torch.int16)), "t must be float16"),
        (lambda ops, t, x: ops.add_noise_(t, 1j), "alpha must be real"),
        (lambda ops, t, x: ops.add_noise_(t, x[:3]), "alpha must broadcast"),
        (lambda ops, t, x: ops.add_noise_(t, x.int()), "alpha must be float16"),
        (lambda ops, t, x: ops.add_noise_(t, t[0]), "partly overlap"),
        (lambda ops, t, x: ops.copy_stochastic_(x, x.double()), "t must be bfloat16"),
        (lambda ops, t, x: ops.copy_stochastic_(t, x.half()), "source must be a wider float"),
        (
            lambda ops, t, x: ops.copy_stochastic_(t, x.to(torch.float8_e5m2)),
            "must be a wider float",
        ),
        (lambda ops, t, x: ops.copy_stochastic_(t, x.T), "source must broadcast"),
        (lambda ops, t, x: ops.copy_stochastic_(t, x.to_sparse()), "source must be a dense tensor"),
        (lambda ops, t, x: ops.copy_stochastic_(t[:, :3], t.view(x.dtype)), "partly overlap"),
        (lambda ops, t, x: ops.add_stochastic_(t[1:], t[:-1]), "partly overlap"),
        (lambda ops, t, x: ops.add_stochastic_(t[1:, ::2], t[:-1, ::2]), "partly overlap"),
        (lambda ops, t, x: ops.add_stochastic_(t, x.int()), "other must be float16"),
        (lambda ops, t, x: ops.dropout(x.requires_grad_(), 1.5), r"p must be in \[0, 1\]"),
        (lambda ops, t, x: ops.dropout(x, -0.5, False), r"p must be in \[0, 1\]"),
        (lambda ops, t, x: ops.dropout(x.int()), "x must be float16"),
        (
            lambda ops, t, x: ops.dropout(
                x.requires_grad_(), global_shape=[4, 6], global_offset=[0, 0]
            ),
            "needs a key",
        ),
        (lambda ops, t, x: ops.add_noise_([t, x, t]), r"t\[0\] and t\[2\] do"),
        (lambda ops, t, x: ops.add_noise_([x, t[:2], t[1:]]), "must not share memory"),
        (lambda ops, t, x: ops.add_noise_([t, x.int()]), "t must be float16"),
        (lambda ops, t, x: ops.add_noise_([t, x.to("meta")]), "must be on one device"),
        (lambda ops, t, x: ops.add_noise_([t], x), "alpha must be a number or a 0-dim"),
        (lambda ops, t, x: ops.add_noise_([t, x], x[0, 0]), "partly overlap"),
        (lambda ops, t, x: ops.add_noise_([t, x], key=gpurand.split(KEY, 3)), r"\[2\] or \[2, 2\]"),
        (
            lambda ops, t, x: ops.add_noise_([t], key=KEY, global_shape=[4], global_offset=[0]),
            "one entry for each",
        ),
        (
            lambda ops, t, x: ops.copy_stochastic_([t], [x, x]),
            "a tensor for each of t's 1, but has 2",
        ),
        (lambda ops, t, x: ops.copy_stochastic_([t[0], t[1]], [x[0], x]), "source must broadcast"),
        (lambda ops, t, x: ops.add_stochastic_([t[0], t[1]], [t[1], t[0]]), "partly overlap"),
    ],
)
def test_invalid_input_raises_without_side_effects(device, namespace, call, message):
    t, x = make_operands(4, 6, device=device)
    state = get_default_generator(device).get_state()
    with pytest.raises(ValueError, match=message):
        call(namespace, t, x)
    for actual, expected in zip((t, x.detach()), make_operands(4, 6), strict=True):
        assert_same_bits(actual, expected)
    assert torch.equal(get_default_generator(device).get_state(), state)


@settings(max_examples=500)
@given(st.data())
def test_overlap_detection_between_two_views_is_exact(data):
    shape = data.draw(st.sampled_from([(4,), (2, 3), (3, 2, 2)]))
    stride_strategy = st.tuples(*[st.integers(0, 9)] * len(shape))
    t_layout = (shape, [[2], [9, 2], [14, 5, 2]][len(shape) - 1], data.draw(st.integers(0, 9)))
    other_layout = (shape, data.draw(stride_strategy), data.draw(st.integers(0, 9)))
    buffer, offsets = torch.zeros(99, dtype=torch.half), torch.arange(99)
    t_offsets, other_offsets = (
        offsets.as_strided(*layout).flatten() for layout in (t_layout, other_layout)
    )
    # Views that alias element for element are allowed.
    if torch.isin(t_offsets, other_offsets).any() and not torch.equal(t_offsets, other_offsets):
        with pytest.raises(ValueError, match="partly overlap"):
            gpurand.add_stochastic_(buffer.as_strided(*t_layout), buffer.as_strided(*other_layout))
    else:
        assert not gpurand.add_stochastic_(
            buffer.as_strided(*t_layout), buffer.as_strided(*other_layout)
        ).any()


if __name__ == "__main__":
    add_known_answers(KNOWN_ANSWERS_PATH, compute_digests("cpu"))
