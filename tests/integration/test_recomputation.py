"""Activation checkpointing: a recomputation uses the random values of its forward pass."""

import contextlib
import threading
from functools import partial

import pytest
import torch
from support.aten_cases import make_input_matrix
from support.checkpointing import CHECKPOINTED_FUNCTIONS, apply_noise
from support.generators import call_with_seed
from support.subprocesses import run_script
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import gpurand

PORTABLE_STATES = {"off": {"mode": False}, "on": {"mode": True}, "part": {"part": (1, 2)}}


def compute_gradient(model, device, forward_state="on", backward_state="on"):
    x = make_input_matrix(device).requires_grad_()
    with gpurand.use_portable(**PORTABLE_STATES[forward_state]):
        y = call_with_seed(model, x)
    with gpurand.use_portable(**PORTABLE_STATES[backward_state]):
        torch.rand(3, device=device)  # Advance the generator between forward and backward.
        y.sum().backward()
    return y.detach(), x.grad


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("name", CHECKPOINTED_FUNCTIONS)
@pytest.mark.parametrize("states", [("on", "off"), ("off", "on"), ("part", "on")], ids="-".join)
def test_backward_in_different_portable_state_uses_forward_noise(device, name, states):
    expected = compute_gradient(apply_noise, device, *states)
    torch.testing.assert_close(
        compute_gradient(CHECKPOINTED_FUNCTIONS[name], device, *states), expected
    )


@pytest.mark.slow
def test_forward_before_first_use_portable_call_is_recomputed():
    run_script(
        """
        import torch, gpurand
        from support.aten_cases import make_input_matrix
        from support.generators import call_with_seed
        from support.checkpointing import CHECKPOINTED_FUNCTIONS, apply_noise
        torch._inductor.config.fallback_random = True
        models = [apply_noise, *CHECKPOINTED_FUNCTIONS.values()]
        inputs = [make_input_matrix().requires_grad_() for _ in models]
        losses = [call_with_seed(model, x).sum() for model, x in zip(models, inputs)]
        gpurand.use_portable()
        for loss, x in zip(losses, inputs):
            loss.backward()
            torch.testing.assert_close(x.grad, inputs[0].grad)
        """
    )


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_use_portable_inside_recomputation_is_thread_local(device, use_reentrant):
    other_thread_states = []

    def record_state():
        other_thread_states.append(gpurand._C.is_portable())

    def apply_noise_in_both_states(x):
        with gpurand.use_portable(False):
            x = apply_noise(x)
        thread = threading.Thread(target=record_state)
        thread.start()
        thread.join()
        return apply_noise(x)

    model = partial(checkpoint, apply_noise_in_both_states, use_reentrant=use_reentrant)
    actual = compute_gradient(model, device, "on", "off")
    # The other thread observes the process-wide state in both forward and backward.
    assert other_thread_states == [True, False]
    torch.testing.assert_close(actual, compute_gradient(apply_noise_in_both_states, device))


@torch.library.custom_op("gpurand_tests::make_noise", mutates_args=())
def make_noise(x: torch.Tensor) -> torch.Tensor:
    """A custom op that consumes RNG state but lacks the tag `nondeterministic_seeded`."""
    return torch.rand_like(x)


@pytest.mark.parametrize(
    ("state", "saved_op"),
    [
        ("on", torch.ops.aten.native_dropout.default),
        ("on", torch.ops.aten.randn_like.default),
        ("on", torch.ops.gpurand_tests.make_noise.default),
        ("on", torch.ops.gpurand.draw_key.default),
        ("off", torch.ops.gpurand.draw_key.default),
        ("off", torch.ops.gpurand.uniform.default),
    ],
    ids=str,
)
def test_selective_checkpointing_advances_generator_past_saved_ops(device, state, saved_op):
    def apply_all_random_ops(x):
        return apply_noise(x * make_noise(x.detach())) * torch.rand_like(x)

    def choose_policy(_, op, *args, **kwargs):
        return CheckpointPolicy.MUST_SAVE if op is saved_op else CheckpointPolicy.PREFER_RECOMPUTE

    create_contexts = partial(create_selective_checkpoint_contexts, choose_policy)
    model = partial(
        checkpoint, apply_all_random_ops, use_reentrant=False, context_fn=create_contexts
    )
    expected = compute_gradient(apply_all_random_ops, device, state, state)
    torch.testing.assert_close(compute_gradient(model, device, state, state), expected)


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("budget", [0.0, 0.2])
def test_compiled_memory_budget_preserves_portable_noise(device, budget):
    expected = compute_gradient(apply_noise, device)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        actual = compute_gradient(torch.compile(apply_noise, fullgraph=True), device)
    torch.testing.assert_close(actual, expected)


@pytest.mark.skipif(
    not hasattr(torch._functorch.config, "activation_memory_budget_require_full_coverage"),
    reason="this torch release has no memory budget for a region of a graph",
)
@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("state", ["off", "on"])
def test_compiled_region_with_memory_budget_preserves_surrounding_noise(device, state):
    def run_model(x, region):
        x = gpurand.dropout(x.sin())
        with region(0.0):
            x = x.cos()
        return x * gpurand.rand_like(x)

    eager = partial(run_model, region=contextlib.nullcontext)
    compiled = torch.compile(
        lambda x: run_model(x, torch.autograd.graph.region_activation_memory_budget), fullgraph=True
    )
    with torch._functorch.config.patch(activation_memory_budget_require_full_coverage=False):
        actual = compute_gradient(compiled, device, state, state)
    torch.testing.assert_close(actual, compute_gradient(eager, device, state, state))
