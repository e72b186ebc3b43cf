"""`accelerate()`, which runs ATen's random ops on gpurand's kernels with the same results."""

import contextlib

import pytest
import torch
from support.assertions import assert_same_bits
from support.generators import call_with_seed
from support.kernel_overrides import is_accelerated
from support.op_cases import FILL_CASES
from support.subprocesses import run_script

import gpurand


def pair_accelerated_and_original_results(function):
    """Zip the results of `function()` with and without `accelerate()`, from the same seed."""
    results = []
    for context in gpurand.accelerate, contextlib.nullcontext:
        with context():
            results.append(call_with_seed(function, seed=0))
    return zip(*results, strict=True)


def assert_acceleration_preserves_bits(function):
    for actual, expected in pair_accelerated_and_original_results(function):
        assert_same_bits(actual.detach(), expected.detach())


def test_nested_contexts_restore_previous_state():
    with gpurand.accelerate():
        with pytest.raises(KeyError), gpurand.accelerate():
            raise KeyError
        assert is_accelerated()
    assert not is_accelerated()


def test_decorator_supports_recursion():
    @gpurand.accelerate()
    def is_accelerated_at_every_depth(depth):
        return (depth == 0 or is_accelerated_at_every_depth(depth - 1)) and is_accelerated()

    assert not is_accelerated()
    assert is_accelerated_at_every_depth(2)
    assert not is_accelerated()


def test_aten_fallback_is_clamped_to_support():
    t = torch.empty(2**16, dtype=torch.float16)
    assert t.exponential_(1e4).min() == 0
    with gpurand.accelerate():
        assert t.exponential_(1e4).min() > 0
        assert t.uniform_(1, 1.01).max() < 1.01


@pytest.mark.parametrize(
    "fill", [fill for fill in FILL_CASES if fill.has_aten_equivalent], ids=lambda fill: fill.name
)
def test_values_match_aten(device, fill):
    def call_random_ops():
        results = []
        for dtype in fill.dtypes:
            t = torch.zeros(30, 41, dtype=dtype, device=device)
            results.append(getattr(t[1:, ::2].t(), fill.name)())
        mask = torch.bernoulli(torch.linspace(0, 1, 99, device=device))
        return [
            *results,
            mask,
            torch.rand(9, device=device),
            torch.nn.Linear(5, 5, device=device).weight,
        ]

    assert_acceleration_preserves_bits(call_random_ops)


@pytest.mark.gpu
def test_cuda_uniform_is_clamped_to_support():
    t = torch.empty(2**20, dtype=torch.bfloat16, device="cuda")
    assert t.uniform_(-5, 0.3).max() > 0.301
    with gpurand.accelerate():
        assert t.uniform_(-5, 0.3).max() < 0.3


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.uniform_(2, 1),
        lambda t: t.int().uniform_(),
        lambda t: t.bernoulli_(2),
        lambda t: t.bernoulli_(t[:2]),
        lambda t: t.normal_(0, -1),
        lambda t: t.exponential_(0),
        lambda t: t.to(torch.uint16).bernoulli_(),
        lambda t: t.expand(2, 3).uniform_(),
        lambda t: t.clone().requires_grad_().uniform_(),
    ],
)
def test_errors_match_aten(device, call):
    def get_error():
        with pytest.raises(RuntimeError) as error:
            call(torch.zeros(3, device=device))
        return [(error.type, str(error.value))]

    for actual, expected in pair_accelerated_and_original_results(get_error):
        assert actual == expected


def test_autograd_and_unsupported_calls_match_aten(device):
    def run_forward_and_backward():
        x = torch.ones(50, device=device, requires_grad=True)
        y = (x * 2).uniform_() + torch.nn.functional.dropout(x, 0.3)
        y.sum().backward()
        overlapping = torch.zeros(9, device="cpu")
        overlapping.unfold(0, 3, 2).uniform_()
        return y.detach(), x.grad, overlapping

    assert_acceleration_preserves_bits(run_forward_and_backward)


@pytest.mark.slow
def test_transformer_weights_and_losses_match_aten(device):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(
        vocab_size=500, n_embd=64, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )

    def train_model():
        with torch.device(device):
            model = transformers.AutoModelForCausalLM.from_config(
                config, attn_implementation="eager"
            )
            tokens = torch.randint(500, (4, 32))
        results = [weight.detach().clone() for weight in model.train().parameters()]
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            results.append(loss.detach())
        return results

    assert_acceleration_preserves_bits(train_model)


@pytest.mark.slow
def test_parity_mismatch_falls_back_only_for_affected_op_and_dtype(device):
    """Emulate a torch release whose float32 `uniform_` returns different values."""
    result = run_script(
        f"""
        import torch, gpurand
        from gpurand._cli.self_check import print_kernel_table
        dispatch_key = "{device}".upper()
        original_kernel = torch.library.get_kernel("aten::uniform_", dispatch_key)
        aten_call_dtypes = []

        def fill_uniform(keyset, t, *args, **kwargs):
            aten_call_dtypes.append(t.dtype)
            if t.dtype == torch.float32:
                return t.fill_(0.25)
            return original_kernel.call_boxed(keyset, t, *args, **kwargs)

        library = torch.library.Library("aten", "IMPL")
        library.impl("uniform_", fill_uniform, dispatch_key, with_keyset=True)
        assert not print_kernel_table(torch.empty(0, device="{device}").device)
        aten_call_dtypes.clear()
        gpurand.accelerate()
        for rand in torch.rand, gpurand.rand:
            assert rand(3, device="{device}").tolist() == [0.25] * 3
            assert len(rand(3, device="{device}", dtype=torch.float64).unique()) == 3
        assert gpurand.uniform_(torch.empty(1, device="{device}"), 0.125, 0.25).item() == 0.125
        assert aten_call_dtypes == [torch.float32] * 3
        """
    )
    assert result.stdout.count("torch (changed)") == 1
    assert "aten::uniform_ with dtype float32" in result.stderr


@pytest.mark.slow
def test_call_without_context_persists_and_does_not_initialize_cuda():
    run_script(
        """
        import gpurand, torch
        from support.kernel_overrides import is_accelerated
        gpurand.accelerate()
        with gpurand.accelerate():
            pass
        assert is_accelerated() and not torch.cuda.is_initialized()
        """
    )
