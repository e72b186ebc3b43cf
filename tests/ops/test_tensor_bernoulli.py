"""`bernoulli_` with a tensor `p`: values, broadcasting, aliasing, transforms and CUDA graphs."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.assertions import assert_same_bits
from support.dtypes import parametrize_float_dtypes
from support.op_cases import FILL_CASES
from support.strategies import generate_probability_tensors, generate_views
from support.subprocesses import run_python
from torch.utils.checkpoint import checkpoint

import gpurand

KEY = gpurand.key(31)


def sample_mask(shape, p, device="cpu", **kwargs):
    return gpurand.bernoulli_(torch.empty(shape, dtype=torch.bool, device=device), p, **kwargs)


@parametrize_float_dtypes
@pytest.mark.parametrize("scalar_p", [0, 1, 0.3, 2**-15, 1e-5, 0.99999])
def test_tensor_p_matches_scalar_p(device, dtype, scalar_p):
    p = torch.tensor(scalar_p, dtype=dtype, device=device)
    expected = sample_mask(2**20 + 1, p.item(), key=KEY)
    for tensor_p in p, p.repeat(2**20 + 1):
        assert_same_bits(sample_mask(2**20 + 1, tensor_p, device, key=KEY), expected)


@settings(max_examples=200)
@given(st.data(), generate_views(max_elements=10_000), st.sampled_from(FILL_CASES[1].dtypes))
def test_strided_and_sharded_masks_match_scalar_p(device, data, view, dtype):
    p = data.draw(generate_probability_tensors(view.shape, device))
    has_batched_key = view.shape and data.draw(st.booleans())
    kwargs = {
        "key": gpurand.split(KEY, view.shape[0]) if has_batched_key else KEY,
        "global_shape": [length + 3 for length in view.shape],
        "global_offset": [1] * len(view.shape),
    }
    # Quantizing p makes many elements equal to each scalar that is compared below.
    p = (p * 4).round() / 4 if data.draw(st.booleans()) else p
    buffer, t = view.allocate(dtype, device)
    expected, expected_view = view.allocate(dtype, "cpu")
    gpurand.bernoulli_(t, p, **kwargs)
    expected_view.copy_(sample_mask(view.shape, p.cpu().expand(view.shape).contiguous(), **kwargs))
    assert_same_bits(buffer, expected)
    for scalar_p in p.unique()[:5].tolist():
        is_selected = (p.cpu() == scalar_p).expand(view.shape)
        assert torch.equal(
            expected_view.bool()[is_selected],
            sample_mask(view.shape, scalar_p, **kwargs)[is_selected],
        )


def test_p_may_overlap_output_or_require_grad(device):
    p = torch.rand(5001, device=device, requires_grad=True)
    expected = sample_mask(5000, p[:-1], device, key=KEY).float()
    assert not expected.requires_grad
    for output_slice in slice(0, -1), slice(1, None):
        t = p.detach().clone()
        assert_same_bits(gpurand.bernoulli_(t[output_slice], t[:-1], key=KEY), expected)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_checkpoint_recomputes_same_mask(device, backend):
    def apply_mask(x, p):
        return x * gpurand.bernoulli_(torch.empty(x.shape, device=x.device), p)

    model = torch.compile(
        lambda *args: checkpoint(apply_mask, *args, use_reentrant=False), backend=backend
    )
    x, p = torch.ones(9, 20, device=device, requires_grad=True), torch.rand(20, device=device)
    y = model(x, p.requires_grad_())
    y.sum().backward()
    assert torch.equal(x.grad, y)
    assert 0 < y.sum() < y.numel()


def test_overload_resolution_does_not_call_tensor_repr(device, monkeypatch):
    # Overload resolution formats rejected arguments, which would synchronize with the GPU.
    repr_calls = []
    monkeypatch.setattr(torch.Tensor, "__repr__", lambda p: repr_calls.append(p) or "p")
    t, p = torch.zeros(5, device=device), torch.ones(5, device=device)
    assert torch.ops.gpurand.bernoulli_(t, p).all()
    assert not torch.ops.gpurand.bernoulli_(t, p=1 - p).any()
    assert not repr_calls


def test_tensor_overloads_pass_opcheck(device):
    arguments = torch.zeros(4, 5, device=device), torch.rand(5, device=device)
    for op in torch.ops.gpurand.bernoulli_, torch.ops.gpurand.bernoulli:
        torch.library.opcheck(op.Tensor, arguments, {"key": KEY.to(device)})


def test_vmap_over_p_matches_loop(device):
    t, p = torch.empty(3, 4, 50, device=device), torch.rand(3, 50, device=device)
    expected = torch.stack([sample_mask((4, 50), row, device, key=KEY) for row in p]).float()
    assert_same_bits(torch.vmap(gpurand.bernoulli_)(t, p, key=KEY), expected)
    assert torch.equal(
        torch.vmap(gpurand.bernoulli_, randomness="different")(t, p.round())[:, 1], p.round()
    )
    with pytest.raises(RuntimeError, match="a batched parameter needs"):
        torch.vmap(gpurand.bernoulli_, randomness="same")(t, p)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["torch", "portable"])
def test_graph_reads_p_at_replay_without_allocating(engine):
    t, p = torch.empty(2000, 3000, device="cuda"), torch.zeros(3000, device="cuda").half()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.cuda.reset_peak_memory_stats()
        gpurand.bernoulli_(t, p, engine=engine)
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
        with pytest.raises(ValueError, match="captured as a constant"):
            gpurand.bernoulli_(t, torch.ones(1), engine=engine)
    p.fill_(0.3)
    torch.manual_seed(2)
    graph.replay()
    torch.manual_seed(2)
    assert_same_bits(t, gpurand.bernoulli_(torch.empty_like(t), p, engine=engine))


@pytest.mark.gpu
@pytest.mark.slow
def test_invalid_p_triggers_device_assertion():
    script = "import gpurand, torch; p = torch.full([9], 2.).cuda(); gpurand.bernoulli_(p, p).cpu()"
    result = run_python("-c", script, check=False)
    assert result.returncode != 0
    assert "p must be in [0, 1]" in result.stderr
