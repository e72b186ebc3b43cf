"""gpurand's ops on DTensors in a process group. Run as a script, this file is one rank."""

import itertools
import warnings
from functools import partial

import pytest
import torch
import torch.distributed as dist
from support.assertions import assert_same_bits
from support.fused_cases import FUSED_CASES, IN_PLACE_FUSED_CASES, make_fused_input
from support.generators import call_with_seed, get_default_generator
from support.op_cases import (
    FILL_CASES,
    SAMPLING_CALLS,
    TENSOR_PARAMETER_BUILDERS,
    make_sampling_input,
    make_tensor_parameters,
)
from support.process_group import RankCheck, assert_check_passes, parametrize_checks, run_rank
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import gpurand

KEY = gpurand.key(21)


def list_placements(mesh):
    """Return every combination of placements of a matrix. The first is Shard(0) throughout."""
    return list(itertools.product([Shard(0), Shard(1), Replicate()], repeat=mesh.ndim))


def distribute_copy(t, mesh, placements):
    return distribute_tensor(t.to(mesh.device_type, copy=True), mesh, placements)


def call_with_rank_seed(function, *args):
    """Call `function` with a different seed on each rank. A DTensor op must use that of rank 0."""
    return call_with_seed(function, *args, seed=dist.get_rank())


def flatten_leading_dimensions(t):
    """Emulate `t.flatten(0, 1)`, which only some torch releases support for these placements."""
    flattened = torch.empty(t.shape, device="meta").flatten(0, 1)
    strided_shard = _StridedShard(0, split_factor=t.to_local().size(0))
    return DTensor.from_local(
        t.to_local().flatten(0, 1),
        t.device_mesh,
        [strided_shard if placement == Shard(1) else placement for placement in t.placements],
        shape=flattened.shape,
        stride=flattened.stride(),
    )


def assert_fill_matches_unsharded(fill, t):
    """Compare `fill` on the DTensor `t` with a plain tensor, for a key, row keys and a seed."""
    device = t.device.type
    keys = gpurand.split(KEY, t.shape[0])
    assert fill.call_via_dispatcher(t, key=KEY) is t
    assert_same_bits(t.full_tensor(), fill.sample(t.shape, key=KEY))
    assert_same_bits(fill(t, key=keys).full_tensor(), fill.sample(t.shape, key=keys))

    sample_unsharded = partial(fill.sample, t.shape, device=device, engine="portable")
    call_with_rank_seed(sample_unsharded)
    expected_state = get_default_generator(device).get_state()
    call_with_rank_seed(fill, t)
    assert torch.equal(get_default_generator(device).get_state(), expected_state)
    assert_same_bits(t.full_tensor(), call_with_seed(sample_unsharded, seed=0))


def check_first_call_inside_context(mesh):
    """The first call on a DTensor installs the handlers, even inside these contexts."""
    buffer = torch.zeros(1, 8 * mesh.size(), device=mesh.device_type)
    with (
        torch.inference_mode()
        if mesh.size() == 2
        else context_parallel(mesh, buffers=[buffer], buffer_seq_dims=[1])
    ):
        t = gpurand.rand_like(distribute_tensor(torch.zeros(4, 4), mesh, [Shard(0)]), key=KEY)
        assert_same_bits(t.full_tensor(), gpurand.rand(4, 4, key=KEY))


def check_fills(mesh):
    shapes = (8, 12), (5, 7), (1, 3)  # Even, uneven and empty shards.
    for placements, fill, shape in itertools.product(list_placements(mesh), FILL_CASES, shapes):
        assert_fill_matches_unsharded(fill, distribute_tensor(fill.sample(shape), mesh, placements))


def check_fsdp_parameters(mesh):
    model = torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.Linear(6, 7), torch.nn.Linear(7, 5))
    if mesh.ndim == 2:
        plan = {"0": ColwiseParallel(), "1": RowwiseParallel(), "2": ColwiseParallel()}
        parallelize_module(model, mesh["tp"], plan)
    fully_shard(model, mesh=mesh["dp"])
    with torch.no_grad():
        for weight in model.parameters():
            assert_fill_matches_unsharded(FILL_CASES[0], weight)


def check_rand_like(mesh):
    t = distribute_tensor(torch.zeros(6, 5), mesh, [Shard(0)])
    expected = gpurand.rand(6, 5, key=KEY)
    assert_same_bits(gpurand.rand_like(t, key=KEY).full_tensor(), expected)
    compiled = torch.compile(gpurand.rand_like, backend="aot_eager", fullgraph=True)
    assert_same_bits(compiled(t, key=KEY).full_tensor(), expected)
    actual = call_with_rank_seed(compiled, t).full_tensor()
    torch.manual_seed(0)
    assert_same_bits(actual, gpurand.rand(6, 5, device=t.device, engine="portable"))


def check_tensor_bernoulli(mesh):
    t = distribute_tensor(torch.zeros(6, 5), mesh, [Shard(0)])
    p = torch.linspace(0, 1, 30, device=t.device).view(6, 5)
    for argument, global_p in (
        (p, p),
        (p[:, :1], p[:, :1]),
        (distribute_tensor(p, mesh, [Shard(0)]), p),
        (distribute_tensor(p, mesh, [Shard(1)]), p),
    ):
        expected = gpurand.bernoulli_(torch.empty_like(p), global_p, key=KEY)
        assert_same_bits(gpurand.bernoulli_(t, argument, key=KEY).full_tensor(), expected)
    assert gpurand.bernoulli_(t, torch.ones(5)).full_tensor().all()


def check_sobol(mesh):
    for placement, scramble in itertools.product([Shard(0), Shard(1)], [False, True]):
        fill_sobol = partial(gpurand.sobol_, skip=3, scramble=scramble)
        points = distribute_tensor(torch.zeros(6, 5), mesh, [placement])
        call_with_rank_seed(fill_sobol, points)
        expected = call_with_seed(fill_sobol, torch.empty(6, 5, device=points.device), seed=0)
        assert_same_bits(points.full_tensor(), expected)


def check_ranks_outside_mesh(mesh):
    rank_zero_mesh = DeviceMesh(mesh.device_type, [0])
    t = gpurand.uniform_(distribute_tensor(torch.zeros(6, 5), rank_zero_mesh, [Shard(0)]), key=KEY)
    expected = gpurand.rand(6, 5, key=KEY) if dist.get_rank() == 0 else torch.empty(0)
    assert_same_bits(t.to_local(), expected)


def check_strided_shards(mesh):
    placements = [Shard(0), Shard(1)][-mesh.ndim :]
    for shape in (2, 8, 5), (4, 6, 3):
        for fill in FILL_CASES:
            t = distribute_tensor(fill.sample(shape), mesh, placements)
            assert_fill_matches_unsharded(fill, flatten_leading_dimensions(t))
        t = flatten_leading_dimensions(distribute_tensor(torch.zeros(shape), mesh, placements))
        p = torch.rand(t.shape, generator=torch.Generator().manual_seed(1)).to(t.device)
        expected = gpurand.bernoulli_(torch.empty_like(p), p, key=KEY)
        assert_same_bits(gpurand.bernoulli_(t, p, key=KEY).full_tensor(), expected)
        assert_same_bits(gpurand.sobol_(t).full_tensor(), gpurand.sobol_(p))


def make_fused_operands():
    return make_fused_input(7, 48, dtype=torch.bfloat16), make_fused_input(7, 48, seed=1)


def check_fused_ops(mesh):
    t, other = make_fused_operands()
    for op, placements in itertools.product(FUSED_CASES, list_placements(mesh)):
        for operand in (
            distribute_copy(other, mesh, placements),
            distribute_copy(other, mesh, [Shard(0)] * mesh.ndim),
            other.to(mesh.device_type),
        ):
            actual = op(distribute_copy(t, mesh, placements), operand, key=KEY)
            assert_same_bits(actual.full_tensor(), op.compute_expected(t, other, key=KEY))


def check_foreach_ops(mesh):
    """One list contains a DTensor of each placement and a plain tensor."""
    t, other = make_fused_operands()
    for op, is_compiled in itertools.product(IN_PLACE_FUSED_CASES, [False, True]):
        tensors = [distribute_copy(t, mesh, placements) for placements in list_placements(mesh)]
        tensors.append(t.to(mesh.device_type, copy=True))
        others = [distribute_copy(other, mesh, [Shard(0)] * mesh.ndim)] * len(tensors)
        torch.compiler.reset()
        function = torch.compile(op, backend="aot_eager") if is_compiled else op
        call_with_rank_seed(function, tensors, others)
        call_key = call_with_seed(torch.ops.gpurand.draw_key, tensors[-1], seed=0).cpu()
        for result, key in zip(tensors, gpurand.split(call_key, len(tensors)), strict=True):
            actual = result.full_tensor() if isinstance(result, DTensor) else result
            assert_same_bits(actual, op.compute_expected(t, other, key=key))


def check_dropout_gradients(mesh):
    ones = torch.ones(7, 48, device=mesh.device_type)
    compiled = torch.compile(gpurand.dropout, backend="aot_eager")
    for placements, is_compiled in itertools.product(list_placements(mesh), [False, True]):
        x = distribute_copy(ones, mesh, placements).requires_grad_()
        torch.compiler.reset()
        y = call_with_rank_seed(compiled if is_compiled else gpurand.dropout, x)
        # The partial gradients of the ranks sum to one.
        partial_gradient = DTensor.from_local(ones / mesh.size(), mesh, [Partial()] * mesh.ndim)
        y.backward(torch.ones_like(y) if is_compiled else partial_gradient)
        expected = call_with_seed(gpurand.dropout, ones, seed=0)
        assert_same_bits(y.detach().full_tensor(), expected)
        assert_same_bits(x.grad.full_tensor(), expected)


def check_tensor_parameters(mesh):
    row_sharding = [Shard(0)] * mesh.ndim
    for name, placements in itertools.product(TENSOR_PARAMETER_BUILDERS, list_placements(mesh)):
        op = getattr(gpurand, name)
        parameters = make_tensor_parameters(name, 7, 9, device=mesh.device_type)
        t = distribute_tensor(torch.zeros(7, 9), mesh, placements)
        sharded_parameter = distribute_copy(parameters[0], mesh, row_sharding)
        expected = op(torch.empty(7, 9), *parameters, key=KEY)
        assert_same_bits(op(t, sharded_parameter, *parameters[1:], key=KEY).full_tensor(), expected)
    if mesh.device_type == "cpu":  # On a GPU, an invalid value triggers a device-side assertion.
        counts = torch.arange(63.0).view(7, 9)
        counts[-1, 3] = 30.5  # In one shard only, and neither the global minimum nor the maximum.
        t = distribute_tensor(counts, mesh, row_sharding)
        with pytest.raises(ValueError, match="count must be an integer"):
            gpurand.binomial_(t, t, 0.5)


def check_sampling_ops(mesh):
    x = make_sampling_input(7, 45, device=mesh.device_type)
    for call, placements in itertools.product(SAMPLING_CALLS.values(), list_placements(mesh)):
        distributed_x = distribute_tensor(x, mesh, placements)
        for key in KEY, gpurand.split(KEY, 7):
            actual = call(gpurand, distributed_x, key=key).full_tensor()
            assert_same_bits(actual, call(gpurand, x, key=key))


def make_tied_logits(mesh):
    """Return logits with ties, and their DTensor sharded by column. One of 4 shards is empty."""
    logits = make_sampling_input(7, 45, device=mesh.device_type)[:, :5].round()
    logits[:, :2] = -torch.inf
    return logits, distribute_tensor(logits, mesh, [Shard(1)] * mesh.ndim)


def check_categorical_with_sharded_vocabulary(mesh):
    logits, sharded_logits = make_tied_logits(mesh)
    for temperature in 0, 1:
        sample_tokens = partial(gpurand.categorical, temperature=temperature)
        actual = call_with_rank_seed(sample_tokens, sharded_logits).to_local()
        assert_same_bits(actual, call_with_seed(sample_tokens, logits, seed=0))
    with CommDebugMode() as communication:
        gpurand.categorical(sharded_logits, key=KEY)
    assert communication.get_total_counts() <= mesh.ndim
    if mesh.device_type == "cpu":
        logits[0, 0] = torch.nan
        with pytest.raises(RuntimeError, match="must not be NaN"):
            gpurand.categorical(distribute_tensor(logits, mesh, sharded_logits.placements))


def check_categorical_ties_at_tiny_temperatures(mesh):
    """The rounded scores of tied logits are equal, so their terms must break the tie."""
    logits, sharded_logits = make_tied_logits(mesh)
    for temperature in 1e-20, 1e-308:
        sample_tokens = partial(gpurand.categorical, temperature=temperature, key=KEY)
        assert_same_bits(sample_tokens(sharded_logits + 5).to_local(), sample_tokens(logits + 5))


def check_distributed_keys(mesh):
    keys, steps = gpurand.split(KEY.to(mesh.device_type), 6), torch.arange(6)
    for placement in Replicate(), Shard(0), Shard(1):
        distributed_keys = distribute_tensor(keys, mesh, [placement])
        assert torch.equal(gpurand.split(distributed_keys, 3).full_tensor(), gpurand.split(keys, 3))
        for data in 7, steps:
            derived_keys = gpurand.fold_in(distributed_keys, data)
            assert torch.equal(derived_keys.full_tensor(), gpurand.fold_in(keys, data))
            # Shard(1) separates the two words of a key, so it cannot be preserved.
            assert placement == Shard(1) or derived_keys.placements == (placement,)
    derived_keys = gpurand.fold_in(KEY, distribute_tensor(steps, mesh, [Shard(0)]))
    assert torch.equal(derived_keys.full_tensor(), keys)
    for placement in Shard(0), Shard(1):
        t = distribute_tensor(torch.zeros(6, 4), mesh, [placement])
        for key in derived_keys, keys[:, None]:
            actual = gpurand.uniform_(t, key=key).full_tensor()
            assert_same_bits(actual, gpurand.rand(6, 4, key=keys))


def check_invalid_arguments(mesh):
    """Every rank raises, and neither the tensor nor the generator changes."""
    local_shard = torch.zeros(3, 4, device=mesh.device_type)
    initial_state = get_default_generator(mesh.device_type).get_state()
    sharded = DTensor.from_local(local_shard, mesh, [Shard(0)])
    for t, kwargs, message in [
        (DTensor.from_local(local_shard, mesh, [Partial()]), {}, "placements must be"),
        (sharded, {"engine": "torch"}, "needs engine 'portable'"),
        (sharded, {"low": 2}, "low must not exceed"),
        (sharded, {"key": gpurand.split(KEY, 5)}, "leading dimensions"),
        (sharded, {"key": KEY, "generator": torch.Generator()}, "not both"),
        (
            sharded,
            {"key": KEY, "global_shape": [9, 9], "global_offset": [0, 0]},
            "must be None for a DTensor",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            gpurand.uniform_(t, **kwargs)
    if mesh.device_type == "cpu":
        p = torch.zeros(sharded.shape)
        p[-1, -1] = 2  # In the last rank's shard only.
        for argument, key in (p, None), (p, KEY), (distribute_tensor(p, mesh, [Shard(0)]), None):
            with pytest.raises(ValueError, match="p must be in"):
                gpurand.bernoulli_(sharded, argument, key=key)
    with pytest.raises(ValueError, match="must not share memory"):
        gpurand.add_noise_([sharded, sharded])
    with pytest.raises(ValueError, match="skip must not"):
        gpurand.sobol_(sharded, skip=2**30 - len(sharded) + 1)
    assert not local_shard.any()
    assert torch.equal(get_default_generator(mesh.device_type).get_state(), initial_state)


ANY_MESH_FUNCTIONS = [
    check_fills,
    check_fsdp_parameters,
    check_fused_ops,
    check_foreach_ops,
    check_dropout_gradients,
    check_tensor_parameters,
    check_sampling_ops,
    check_categorical_with_sharded_vocabulary,
    check_categorical_ties_at_tiny_temperatures,
]
if torch.__version__ >= "2.14":  # torch 2.11 cannot gather strided shards.
    ANY_MESH_FUNCTIONS.append(check_strided_shards)
CHECKS = [
    RankCheck(check_first_call_inside_context),  # Must precede every other use of a DTensor.
    *(RankCheck(function, mesh_ndim) for mesh_ndim in (1, 2) for function in ANY_MESH_FUNCTIONS),
    RankCheck(check_rand_like),
    RankCheck(check_tensor_bernoulli),
    RankCheck(check_sobol),
    RankCheck(check_ranks_outside_mesh),
    RankCheck(check_distributed_keys),
    RankCheck(check_invalid_arguments),
]


@pytest.mark.slow
@parametrize_checks(CHECKS)
def test_dtensor_ops_match_unsharded_ops(request, check, device, world_size):
    assert_check_passes(request, check, device, world_size)


if __name__ == "__main__":
    warnings.filterwarnings("error", ".*all_gather", FutureWarning)
    run_rank(CHECKS)
