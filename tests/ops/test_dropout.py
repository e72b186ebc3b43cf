"""`dropout` and `Dropout`: gradients, saved tensors, recomputation and identity cases."""

import contextlib
import pickle
from functools import partial

import pytest
import torch
from support.assertions import assert_same_bits
from support.dtypes import parametrize_float_dtypes
from support.fused_cases import apply_reference_dropout, make_fused_input
from support.generators import get_default_generator
from torch.utils.checkpoint import checkpoint

import gpurand

KEY = gpurand.key(61)


@contextlib.contextmanager
def record_saved_shapes():
    """Yield a list that receives the shape of each tensor that autograd saves in the block."""
    shapes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: shapes.append(t.shape) or t, lambda t: t
    ):
        yield shapes


def test_first_and_second_derivatives_pass_gradcheck(device):
    x = make_fused_input(3, 7, dtype=torch.float64, device=device).requires_grad_()
    shard = {"global_shape": [3, 20], "global_offset": [0, 5]}
    for kwargs in {"key": KEY}, {"key": gpurand.split(KEY, 3), **shard}:
        function = partial(gpurand.dropout, p=0.3, **kwargs)
        assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True)


@parametrize_float_dtypes
def test_autograd_saves_only_copy_of_key(device, dtype):
    x = make_fused_input(2, 9, 30, 31, dtype=dtype, device=device).to(
        memory_format=torch.channels_last
    )
    gradient = make_fused_input(x.shape, dtype=dtype, seed=1)
    key = KEY.to(device, copy=True)
    with record_saved_shapes() as saved_shapes:
        y = gpurand.dropout(x.requires_grad_(), 0.3, key=key)
    key += 1  # This must not affect the saved key.
    y.backward(gradient.to(device))
    assert saved_shapes == [(2,)]
    assert y.stride() == x.stride()
    assert_same_bits(x.grad, apply_reference_dropout(gradient, 0.3, key=KEY))


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize(
    "backend",
    [None, "aot_eager", "inductor"],
    ids=["eager", "compile_aot_eager", "compile_inductor"],
)
@pytest.mark.parametrize("recomputation", ["none", "checkpoint", "reentrant", "zero_memory_budget"])
def test_backward_uses_forward_mask(device, backend, recomputation):
    def apply_dropouts(x):
        return gpurand.dropout(gpurand.dropout(x, 0.5) * 3, 0.75)

    def run_model(x):
        if recomputation in ("checkpoint", "reentrant"):
            return checkpoint(apply_dropouts, x, use_reentrant=recomputation == "reentrant")
        return apply_dropouts(x)

    x = torch.ones(5000, device=device, requires_grad=True)
    with torch._functorch.config.patch(
        activation_memory_budget=float(recomputation != "zero_memory_budget")
    ):
        y = (torch.compile(run_model, backend=backend, fullgraph=True) if backend else run_model)(x)
        torch.rand(3, device=device)  # Advance the generator between the two passes.
        y.sum().backward()
    # The model is linear and x is 1, so the gradient equals y if the masks are equal.
    assert torch.equal(x.grad, y)
    torch.manual_seed(0)
    assert torch.equal(y, apply_dropouts(x.detach()))


@pytest.mark.usefixtures("reset_compiler")
def test_compiled_graph_saves_only_key(device):
    x = torch.ones(5000, device=device, requires_grad=True)
    compiled = torch.compile(gpurand.dropout, fullgraph=True)
    with record_saved_shapes() as saved_shapes:
        compiled(x)
    assert saved_shapes == [(2,)]


def test_per_sample_gradients_use_forward_masks(device):
    x = torch.ones(3, 99, dtype=torch.bfloat16, device=device)

    def compute_loss(x):
        y = gpurand.dropout(x, 0.3)
        return y.sum(), y

    compute_gradient = torch.func.grad(compute_loss, has_aux=True)
    gradients, y = torch.vmap(compute_gradient, randomness="different")(x)
    assert torch.equal(gradients, y)
    torch.manual_seed(0)
    assert_same_bits(y, torch.vmap(compute_loss, randomness="different")(x)[1])


@pytest.mark.gpu
def test_cuda_graph_replay_uses_one_new_mask_for_forward_and_backward():
    x = torch.ones(999, device="cuda", requires_grad=True)
    graphed_dropout, masks = torch.cuda.make_graphed_callables(gpurand.dropout, (x,)), []
    for _ in range(2):
        masks.append(graphed_dropout(x).clone())
        assert torch.equal(torch.autograd.grad(masks[-1].sum(), x)[0], masks[-1])
    assert not torch.equal(*masks)


def test_consecutive_masks_are_uncorrelated_at_every_lag(device):
    def compute_max_correlation(a, b):
        """Return the largest z-score of the circular cross-correlation of `a` and `b`."""
        spectra = [torch.fft.rfft(mask.cpu().double() - 1) for mask in (a, b)]
        return torch.fft.irfft(spectra[0] * spectra[1].conj()).abs().max() / len(a) ** 0.5

    x = torch.ones(2**21, dtype=torch.bfloat16, device=device)
    first, second = gpurand.dropout(x), gpurand.dropout(x)
    assert compute_max_correlation(first, second) < 6
    # The test has the power to detect an overlap of 1% between the streams.
    second[:20_000] = first[-20_000:]
    assert compute_max_correlation(first, second) > 6


def test_p_zero_and_eval_mode_are_identity_and_p_one_returns_zeros(device):
    x = make_fused_input(99, device=device).requires_grad_()
    state = get_default_generator(device).get_state()
    assert gpurand.dropout(x, 0) is x
    assert gpurand.dropout(x, training=False) is x
    for operand in x, x.detach():
        assert torch.equal(torch.ops.gpurand.dropout(operand, 0.5, False), x)
        assert torch.equal(torch.vmap(torch.ops.gpurand.dropout)(operand, p=0), x)
    assert torch.equal(get_default_generator(device).get_state(), state)
    assert not gpurand.dropout(x, 1).any()


@pytest.mark.parametrize("namespace", [gpurand, torch.ops.gpurand], ids=["wrapper", "op"])
def test_identity_cases_accept_integer_and_sparse_tensors(device, namespace):
    for x in (
        torch.arange(5, dtype=torch.int32, device=device),
        torch.eye(3, device=device).to_sparse(),
    ):
        for p, training in (0, True), (0.5, False):
            assert torch.equal(namespace.dropout(x, p, training).to_dense(), x.to_dense())
        with pytest.raises(ValueError, match="x must be"):
            namespace.dropout(x, 0.5)
    with pytest.raises(ValueError, match="p must be in"):
        namespace.dropout(torch.ones(3, device=device), 1.5, False)


@pytest.mark.parametrize("inplace", [False, True])
def test_module_is_compatible_with_torch_dropout(device, inplace):
    module = gpurand.Dropout(0.3, inplace)
    x = torch.ones(99, device=device, requires_grad=True)
    module_input = x * 1
    y = module(module_input, key=KEY)
    y.sum().backward()
    assert (y is module_input) == inplace
    assert_same_bits(x.grad, apply_reference_dropout(torch.ones(99), 0.3, key=KEY))
    assert module.eval()(x) is x
    assert isinstance(module, torch.nn.Dropout)
    assert repr(module) == repr(torch.nn.Dropout(0.3, inplace))


def test_module_loads_from_a_pickle_of_an_earlier_release():
    assert pickle.loads(b"cgpurand._dropout\nDropout\n.") is gpurand.Dropout
