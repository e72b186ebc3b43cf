"""Fills under autograd and inference mode."""

import pytest
import torch
from support.assertions import assert_same_bits
from support.op_cases import parametrize_fills

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(5)


@parametrize_fills
def test_filling_parameter_requires_no_grad(device, fill):
    if torch.float32 not in fill.dtypes:
        pytest.skip("integers have no gradients")
    weight = torch.nn.Parameter(torch.zeros(50, device=device))
    for t in weight, weight[1:], weight * 1:
        with pytest.raises(RuntimeError, match="t requires grad"):
            fill(t)
    assert not weight.any()
    with torch.no_grad():
        assert fill(weight) is weight
    assert weight.any()
    assert weight.is_leaf


@parametrize_fills
@pytest.mark.not_quick
def test_backward_detects_overwritten_saved_tensor(device, fill):
    t = fill.sample(6, device=device)
    initial_version = t._version
    loss = (torch.ones(6, device=device, requires_grad=True) * t).sum()
    fill(t[2:])
    assert t._version == initial_version + 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@parametrize_fills
def test_inference_tensor_can_be_filled_only_in_inference_mode(device, fill):
    with torch.inference_mode():
        t = fill.sample(50, device=device, key=KEY)
    with pytest.raises(RuntimeError, match="inference tensor outside InferenceMode"):
        fill(t)
    assert_same_bits(t, fill.sample(50, key=KEY))
