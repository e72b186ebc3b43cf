"""Meta and fake tensors, torch function and dispatch modes, and functionalization."""

import pytest
import torch
from support.assertions import assert_same_bits
from support.generators import get_default_generator
from support.op_cases import parametrize_fills
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(5)


@parametrize_fills
@pytest.mark.parametrize("key", [None, KEY], ids=["generator", "key"])
def test_meta_and_fake_fills_consume_no_rng_state(device, fill, key):
    initial_state = get_default_generator(device).get_state()
    meta = fill.allocate_output(3, 4, device="meta")
    assert fill(meta, key=key) is meta
    with FakeTensorMode(allow_non_fake_inputs=True):
        fake = fill.allocate_output(3, 4, device=device)
        assert fill.call_via_dispatcher(fake, key=key) is fake
    assert torch.equal(get_default_generator(device).get_state(), initial_state)


@parametrize_fills
def test_torch_function_and_dispatch_modes_intercept_wrappers(fill):
    op_names = []

    def record_call(self, function, types, args=(), kwargs=None):
        op_names.append(str(function).removesuffix(".default"))
        return function(*args, **(kwargs or {}))

    t = fill.allocate_output(3)
    with type("Mode", (TorchFunctionMode,), {"__torch_function__": record_call})():
        fill(t)
    with type("Mode", (TorchDispatchMode,), {"__torch_dispatch__": record_call})():
        fill(t)
    assert op_names == [f"gpurand.{fill.name}"] * 2


@parametrize_fills
def test_functionalized_view_fill_matches_eager(device, fill):
    def fill_row(t):
        fill(t[1], key=KEY)
        return t + 1

    t = fill.allocate_output(2, 9, device=device).zero_()
    assert_same_bits(torch.func.functionalize(fill_row)(t.clone()), fill_row(t))
