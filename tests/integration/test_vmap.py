"""Fills and factories under torch.vmap."""

import pytest
import torch
from support.assertions import assert_same_bits
from support.op_cases import parametrize_fills

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(5)
parametrize_randomness = pytest.mark.parametrize("randomness", ["error", "same", "different"])


@parametrize_fills
@pytest.mark.parametrize("dim", [0, 1])
def test_vmap_respects_randomness_option(device, fill, dim):
    def run_vmap(randomness, function=fill):
        torch.manual_seed(0)
        t = fill.allocate_output(64, 64, device=device)
        return torch.vmap(function, in_dims=dim, randomness=randomness)(t)

    with pytest.raises(RuntimeError, match="randomness error mode"):
        run_vmap("error")
    assert len(run_vmap("different").unique(dim=0)) == 64
    broadcast_result = run_vmap("same")
    torch.manual_seed(0)
    assert_same_bits(broadcast_result, fill.sample(64, device=device).expand(64, 64))
    if fill.has_aten_equivalent and dim == 0:
        expected = run_vmap("different", lambda t: getattr(t, fill.name)(*fill.args))
        assert_same_bits(run_vmap("different"), expected)


@parametrize_fills
def test_unbatched_fill_requires_same_randomness(device, fill):
    def run_vmap(randomness):
        function = torch.vmap(lambda x: x + fill.sample(64, device=device), randomness=randomness)
        return function(torch.zeros(3, device=device))

    assert len(run_vmap("same").unique(dim=0)) == 1
    for randomness, message in ("error", "error mode"), ("different", "unbatched t"):
        with pytest.raises(RuntimeError, match=message):
            run_vmap(randomness)


@parametrize_fills
@parametrize_randomness
def test_vmap_with_keys_matches_loop(device, fill, randomness):
    def fill_shard(t, key):
        return fill(t, key=key, global_shape=[9, 9], global_offset=[2, 3])

    keys = gpurand.split(KEY.to(device), 3)
    t = fill.allocate_output(4, 3, 5, device=device)
    expected = torch.stack([fill_shard(fill.allocate_output(4, 5), key) for key in keys.cpu()])
    assert_same_bits(torch.vmap(fill_shard, (1, 0), randomness=randomness)(t, keys), expected)
    shared_key_result = torch.vmap(fill_shard, (1, None), randomness=randomness)(t, keys[0])
    assert_same_bits(shared_key_result, expected[0].expand(3, 4, 5))


def test_nested_vmap_over_derived_keys_matches_loop(device):
    def generate_noise(key, step):
        return gpurand.rand(2, 5, key=gpurand.split(gpurand.fold_in(key, step)), device=device)

    keys, steps = gpurand.split(KEY.to(device), 3), torch.arange(4, device=device)
    expected = torch.stack(
        [torch.stack([generate_noise(key, step) for step in steps]) for key in keys]
    )
    assert_same_bits(
        torch.vmap(torch.vmap(generate_noise, (None, 0)), (0, None))(keys, steps), expected
    )


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_factories_match_torch_under_vmap_and_grad(device, randomness):
    def run_vmap(namespace):
        def compute_loss(x):
            return (x * namespace.rand(5, device=device) * namespace.rand_like(x)).sum()

        torch.manual_seed(0)
        return torch.vmap(torch.func.grad(compute_loss), randomness=randomness)(
            torch.ones(3, 5, device=device)
        )

    assert_same_bits(run_vmap(gpurand), run_vmap(torch))
