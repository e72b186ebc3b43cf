"""gpurand's ops under torch.compile, activation checkpointing, export and opcheck."""

import itertools
import math
from functools import partial

import pytest
import torch
from support.assertions import assert_same_bits
from support.op_cases import FILL_CASES, parametrize_fills
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import gpurand

KEY = gpurand.key(11)
parametrize_backends = pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
parametrize_key_sources = pytest.mark.parametrize(
    "use_key", [False, True], ids=["generator", "key"]
)
pytestmark = pytest.mark.usefixtures("reset_compiler")


def get_optional_key(use_key, device):
    return KEY.to(device) if use_key else None


def assert_matches_eager(compiled, eager, make_arguments, seed=0):
    """Assert that both functions produce equal results, mutated inputs and generator states."""
    outputs = []
    for function in compiled, eager:
        torch.manual_seed(seed)
        arguments = make_arguments()
        results = [result.clone() for result in function(*arguments)]
        tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
        outputs.append([*results, *tensors, torch.rand(3, device=results[0].device)])
    for actual, expected in zip(*outputs, strict=True):
        assert_same_bits(actual, expected)


def assert_gradients_equal_outputs(xs, ys):
    """For `y = x * noise` at `x = 1`, they are equal only if backward uses the forward noise."""
    torch.stack(ys).sum().backward()
    for x, y in zip(xs, ys, strict=True):
        assert torch.equal(x.grad, y)


def call_all_fills(x, key):
    """Call each fill through its Python wrapper and through the dispatcher."""
    results = []
    for fill in FILL_CASES:
        results.append(fill.sample(x.shape, device=x.device, key=key))
        results.append(
            fill.call_via_dispatcher(fill.allocate_output(x.shape, device=x.device), key=key)
        )
    return results


@parametrize_backends
@parametrize_key_sources
def test_dynamic_shapes_match_eager_without_recompilation(device, backend, use_key):
    compiled = torch.compile(call_all_fills, backend=backend, fullgraph=True, dynamic=True)
    for i, shape in enumerate([(5, 7), (33, 100), (9, 4)]):
        arguments = torch.zeros(shape, device=device), get_optional_key(use_key, device)
        with torch.compiler.set_stance("fail_on_recompile" if i else "default"):
            assert_matches_eager(compiled, call_all_fills, lambda arguments=arguments: arguments)


@parametrize_backends
def test_repeated_fills_are_not_deduplicated(device, backend):
    def fill_repeatedly(x):
        results = []
        for fill in FILL_CASES:
            t = fill.allocate_output(x.shape, device=x.device)
            results += [fill(t).clone(), fill(t).clone(), fill(torch.empty_like(t))]
        return [x * result for result in results]

    compiled = torch.compile(fill_repeatedly, backend=backend, fullgraph=True)
    with torch._inductor.config.patch(fallback_random=False):
        results = compiled(torch.ones(200, device=device, requires_grad=True))
    assert len({tuple(result.tolist()) for result in results}) == len(results)


@parametrize_backends
@parametrize_key_sources
def test_inputs_and_views_are_filled_in_place(device, backend, use_key):
    def fill_views(key, *tensors):
        initial_values = [t + 1 for t in tensors]
        for fill, t in zip(FILL_CASES, tensors, strict=True):
            fill(t[0], key=key)
            fill(t[1:, 1::2].t(), key=key)
        return [*initial_values, *[t + 1 for t in tensors]]

    def fill_inputs(key, *tensors):
        return [(t + 1) * fill(t, key=key) for fill, t in zip(FILL_CASES, tensors, strict=True)]

    def make_arguments():
        return get_optional_key(use_key, device), *[
            fill.allocate_output(8, 6, device=device).fill_(1).t() for fill in FILL_CASES
        ]

    for function in fill_views, fill_inputs:
        compiled = torch.compile(function, backend=backend, fullgraph=True)
        assert_matches_eager(compiled, function, make_arguments)


@parametrize_backends
def test_keys_shards_and_factories_match_eager(device, backend):
    def call_factories(x, key, step):
        keys = gpurand.split(gpurand.fold_in(key, step), x.shape[0])
        shard_options = {
            "global_shape": [x.shape[0], 2 * x.shape[1]],
            "global_offset": [0, x.shape[1]],
        }
        return (
            gpurand.rand_like(x, key=keys),
            gpurand.rand(x.shape, device=x.device, key=key, **shard_options),
            gpurand.rand(5, device=x.device, key=gpurand.key(2**63 + 1, step, x.device)),
            gpurand.randint(step, x.shape, device=x.device, key=key),
            gpurand.randint(-(2**63), 2**63, [3], device=x.device, key=key),
            gpurand.bernoulli_(torch.empty_like(x), x[0] + 0.5, key=key),
            gpurand.rand(5, device=x.device, key=key, engine=gpurand.torch_cuda(132)),
        )

    compiled = torch.compile(call_factories, backend=backend, fullgraph=True, dynamic=True)
    for step in 3, 4:
        arguments = torch.zeros(step, 9, device=device), gpurand.key(step, device=device), step
        assert_matches_eager(compiled, call_factories, lambda arguments=arguments: arguments)


def test_filling_new_tensor_generates_no_extra_kernel(device):
    def fill_new_tensors(x):
        return [fill.sample(x.shape, device=x.device) for fill in FILL_CASES]

    compiled = torch.compile(fill_new_tensors, fullgraph=True)
    _, (code,) = torch._inductor.utils.run_and_get_code(compiled, torch.empty(99, device=device))
    assert code.count("= torch.ops.gpurand.") == len(FILL_CASES)
    assert "async_compile.cpp" not in code
    assert "async_compile.triton" not in code


@pytest.mark.parametrize(
    "key_source", ["generator", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_reduce_overhead_mode_matches_eager(device, key_source):
    def add_noise(x, key):
        first, *remaining = call_all_fills(x, key)
        return first + x, *remaining

    if key_source != "generator":
        # Restore the default. With explicit keys, the order of the ops does not affect the values.
        torch._inductor.config.graph_partition = True
    compiled = torch.compile(add_noise, mode="reduce-overhead", fullgraph=True)
    for step in range(5):
        key = None if key_source == "generator" else gpurand.key(step, device=key_source)
        torch.compiler.cudagraph_mark_step_begin()
        assert_matches_eager(
            compiled, add_noise, lambda key=key: (torch.ones(50, device=device), key), step
        )


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
@parametrize_key_sources
def test_checkpointing_recomputes_forward_noise(device, backend, use_key):
    def apply_noise(key, *xs):
        noises = [fill.sample(64, device=device, key=key) for fill in FILL_CASES]
        return [x * noise for x, noise in zip(xs, noises, strict=True)]

    def run_model(*arguments):
        return checkpoint(apply_noise, *arguments, use_reentrant=False)

    if backend:
        run_model = torch.compile(run_model, backend=backend, fullgraph=True)
    for _ in range(2):
        xs = [torch.ones(64, device=device, requires_grad=True) for _ in FILL_CASES]
        ys = run_model(get_optional_key(use_key, device), *xs)
        torch.rand(5, device=device)  # Advance the generator between forward and backward.
        assert_gradients_equal_outputs(xs, ys)


@pytest.mark.parametrize(
    "options",
    [
        {"activation_memory_budget": 0.0},
        {"activation_memory_budget": 0.1},
        {"aggressive_recomputation": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("fallback_random", [False, True])
def test_partitioner_options_preserve_forward_noise(device, options, fallback_random):
    def apply_noise(*xs):
        noises = [fill.sample(64, device=device) for fill in FILL_CASES]
        noises += [gpurand.rand_like(xs[0]), gpurand.randn_like(xs[0], engine="portable")]
        return [x * noise for x, noise in zip(xs, noises, strict=True)]

    xs = [torch.ones(64, device=device, requires_grad=True) for _ in range(len(FILL_CASES) + 2)]
    torch._inductor.config.fallback_random = fallback_random
    with torch._functorch.config.patch(options):
        ys = torch.compile(apply_noise, backend="aot_eager_decomp_partition", fullgraph=True)(*xs)
        assert_gradients_equal_outputs(xs, ys)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_selective_checkpointing_can_save_factory_outputs(device, is_compiled):
    def choose_policy(_, op, *args, **kwargs):
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        return CheckpointPolicy.MUST_SAVE if is_random else CheckpointPolicy.PREFER_RECOMPUTE

    def apply_noise(x):
        noise = gpurand.rand_like(x) + gpurand.randn(9, device=device)
        return x * (noise + gpurand.randint(5, [9], device=device, dtype=x.dtype))

    create_contexts = partial(create_selective_checkpoint_contexts, choose_policy)

    def run_model(x):
        return checkpoint(apply_noise, x, use_reentrant=False, context_fn=create_contexts)

    x = torch.ones(9, device=device, requires_grad=True)
    y = (
        torch.compile(run_model, backend="aot_eager", fullgraph=True) if is_compiled else run_model
    )(x)
    assert_gradients_equal_outputs([x], [y])


@pytest.mark.gpu
@parametrize_backends
def test_pinned_key_can_be_modified_immediately_after_call(backend):
    def consume_key(x, key):
        return gpurand.rand_like(x, key=key), gpurand.fold_in(key, x.long())

    x, key = torch.zeros(9, device="cuda"), KEY.pin_memory()
    compiled = torch.compile(consume_key, backend=backend, fullgraph=True)
    compiled(x, key)
    torch.cuda._sleep(200_000_000)  # Delays the host-to-device copies of the key.
    results = compiled(x, key)
    key += 1
    for actual, expected in zip(results, consume_key(x, KEY), strict=True):
        assert_same_bits(actual, expected)


class RandomIndices(torch.nn.Module):
    def forward(self, x, key):
        length, kwargs = x.shape[0], {"key": key, "device": x.device}
        return [
            gpurand.randint(length, [50], **kwargs),
            gpurand.randint(length, 2 * length, [50], dtype=x.dtype, **kwargs),
        ]


def test_size_used_as_randint_bound_stays_symbolic(device):
    model, key = RandomIndices(), KEY.to(device)
    example, dynamic_shapes = (
        (torch.zeros(6, device=device), key),
        ({0: torch.export.Dim("n")}, None),
    )
    exported = torch.export.export(model, example, dynamic_shapes=dynamic_shapes).module()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    compiled(*example)
    for length, function in itertools.product([7, 300], [exported, compiled]):
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_matches_eager(
                function, model, lambda length=length: (torch.zeros(length, device=device), key)
            )
    if device == "cpu":  # On a GPU, this triggers a device-side assertion.
        with pytest.raises(RuntimeError, match="holds all integers only"):
            exported(torch.zeros(2**24), key)


@pytest.mark.slow
def test_aotinductor_package_matches_eager(device, tmp_path):
    class Noise(torch.nn.Module):
        def forward(self, x, key):
            return [
                *call_all_fills(x, key),
                gpurand.trunc_normal_(torch.empty_like(x), 0, 1, 0, math.inf, key=key),
                gpurand.trunc_normal_(torch.empty_like(x), a=-math.inf, key=key),
                gpurand.randint(-(2**63), 2**63, [3], device=x.device, key=key),
            ]

    example = torch.zeros(6, device=device), KEY.to(device)
    package = torch._inductor.aoti_compile_and_package(
        torch.export.export(Noise(), example), package_path=str(tmp_path / "noise.pt2")
    )
    assert_matches_eager(torch._inductor.aoti_load_package(package), Noise(), lambda: example)


def test_explicit_generator_matches_eager(device):
    def add_noise(x, generator):
        return [gpurand.rand_like(x, generator=generator) + x]

    def make_arguments():
        return torch.ones(9, device=device), torch.Generator(device).manual_seed(4)

    assert_matches_eager(torch.compile(add_noise, backend="aot_eager"), add_noise, make_arguments)


@parametrize_key_sources
@pytest.mark.parametrize("strict", [False, True])
def test_exported_program_matches_eager(device, use_key, strict):
    class Noise(torch.nn.Module):
        def forward(self, x, key):
            return call_all_fills(x, key)

    key = get_optional_key(use_key, device)
    dynamic_shapes = {0: torch.export.Dim("n")}, None
    example = torch.zeros(6, device=device), key
    program = torch.export.export(Noise(), example, dynamic_shapes=dynamic_shapes, strict=strict)
    for module in program.module(), program.run_decompositions().module():
        assert_matches_eager(module, call_all_fills, lambda: (torch.zeros(40, device=device), key))


@parametrize_fills
@parametrize_key_sources
def test_fills_pass_opcheck(device, fill, use_key):
    for name in fill.name, fill.name.removesuffix("_"):
        op = getattr(torch.ops.gpurand, name).default
        t = fill.allocate_output(4, 5, device=device).zero_()
        torch.library.opcheck(op, (t, *fill.args), {"key": get_optional_key(use_key, device)})


def test_fold_in_passes_opcheck(device):
    torch.library.opcheck(torch.ops.gpurand.fold_in, (KEY.to(device), torch.arange(3)))
