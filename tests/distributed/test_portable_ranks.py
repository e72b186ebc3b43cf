"""Portable mode in a process group. Run as a script, this file is one rank."""

from functools import partial

import pytest
import torch
import torch.distributed as dist
from support.assertions import assert_same_bits
from support.aten_cases import BIT_EXACT_CALLS, make_input_matrix
from support.generators import call_with_seed
from support.gpt2 import TOKEN_IDS, assert_same_weights, build_gpt2, run_training_steps, train_gpt2
from support.process_group import RankCheck, assert_check_passes, parametrize_checks, run_rank
from torch.distributed import tensor
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import gpurand


def make_uneven_input(mesh):
    """Return a matrix whose 7 rows do not divide evenly among several ranks."""
    return make_input_matrix(mesh.device_type)[:7]


def assert_call_matches_unsharded(call, x, mesh, placement):
    actual = call_with_seed(call, distribute_tensor(x, mesh, [placement])).full_tensor()
    assert_same_bits(actual, call_with_seed(call, x))


def check_aten_ops(mesh):
    for placement in Shard(0), Shard(1), Replicate():
        for call in BIT_EXACT_CALLS.values():
            assert_call_matches_unsharded(call, make_uneven_input(mesh), mesh, placement)


def check_factories(mesh):
    for placement in Shard(0), Shard(1), Replicate():
        for name in "rand", "randn":
            factory = partial(getattr(tensor, name), device_mesh=mesh, placements=[placement])
            actual = call_with_seed(factory, 7, 5).full_tensor()
            assert_same_bits(actual, call_with_seed(getattr(torch, name), 7, 5))


def check_extreme_parameters(mesh):
    """ATen accepts these parameters, although gpurand's public ops reject them."""
    x = make_uneven_input(mesh)
    mostly_zeros = x * (x > 0.9) + torch.eye(7, 12, device=x.device)
    for call in (
        torch._standard_gamma,
        lambda t: torch.multinomial(t, 9),
        lambda t: t.clone().exponential_(torch.inf),
    ):
        assert_call_matches_unsharded(call, mostly_zeros, mesh, Shard(0))


def check_disabled_portable_mode(mesh):
    """With portable mode disabled, DTensor's handler runs and generates different values."""
    x = make_uneven_input(mesh)
    sharded_x = distribute_tensor(x, mesh, [Shard(0)])
    portable_values = call_with_seed(torch.rand_like, sharded_x).full_tensor()
    assert_same_bits(portable_values, call_with_seed(torch.rand_like, x))
    with gpurand.use_portable(False):
        torch_values = call_with_seed(torch.rand_like, sharded_x).full_tensor()
    assert not torch.equal(torch_values, portable_values)


def check_dtensor_dropout_ignores_part(mesh):
    apply_dropout = BIT_EXACT_CALLS["dropout"]
    ones = torch.ones_like(make_uneven_input(mesh))
    expected = call_with_seed(apply_dropout, ones)
    with gpurand.use_portable(part=(1, 2)):
        for function in apply_dropout, torch.compile(apply_dropout, backend="aot_eager"):
            x = distribute_tensor(ones.clone(), mesh, [Shard(1)]).requires_grad_()
            y = call_with_seed(function, x)
            y.backward(torch.ones_like(y))
            assert_same_bits(y.detach().full_tensor(), expected)
            assert_same_bits(x.grad.full_tensor(), expected)


def check_fsdp_initialization(mesh):
    def initialize_weights(model, device):
        model.to_empty(device=device)
        call_with_seed(model.apply, model._init_weights)
        return model

    build_meta_model = partial(build_gpt2, "meta", tie_word_embeddings=False)
    actual = initialize_weights(fully_shard(build_meta_model(), mesh=mesh), mesh.device_type)
    assert_same_weights(actual, initialize_weights(build_meta_model(), "cpu"))


def check_tensor_parallel_initialization(mesh):
    def build_model():
        return torch.nn.Sequential(torch.nn.Linear(8, 12), torch.nn.Linear(12, 5))

    plan = {"0": ColwiseParallel(), "1": RowwiseParallel()}
    model = parallelize_module(build_model(), mesh, plan)
    call_with_seed(lambda: [layer.reset_parameters() for layer in model])
    assert_same_weights(model, call_with_seed(build_model))


def check_data_parallel_training(mesh):
    rank, world_size, device = dist.get_rank(), mesh.size(), mesh.device_type

    def train_data_parallel():
        model = torch.nn.parallel.DistributedDataParallel(build_gpt2(device))
        losses = run_training_steps(model, TOKEN_IDS.chunk(world_size)[rank].to(device))
        dist.all_reduce(losses)
        return losses.cpu() / world_size

    with gpurand.use_portable(part=(rank, world_size)):
        actual = call_with_seed(train_data_parallel)
    torch.testing.assert_close(actual, call_with_seed(train_gpt2, "cpu"))
    # Control: without portable mode, the losses depend on the world size and the device.
    with gpurand.use_portable(False):
        difference = call_with_seed(train_data_parallel) - call_with_seed(train_gpt2, "cpu")
    assert difference.abs().max() > 1e-3 or (world_size, device) == (1, "cpu")


CHECKS = [
    RankCheck(check_aten_ops),
    RankCheck(check_factories),
    RankCheck(check_extreme_parameters),
    RankCheck(check_disabled_portable_mode),
    RankCheck(check_dtensor_dropout_ignores_part),
    RankCheck(check_fsdp_initialization),
    RankCheck(check_tensor_parallel_initialization),
    RankCheck(check_data_parallel_training),
]


@pytest.mark.slow
@parametrize_checks(CHECKS)
def test_ranks_match_single_process(request, check, device, world_size):
    assert_check_passes(request, check, device, world_size)


if __name__ == "__main__":
    gpurand.use_portable()
    run_rank(CHECKS)
