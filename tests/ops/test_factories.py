"""The factory functions accept the arguments of torch's factories."""

import pytest
import torch
from support.assertions import assert_same_bits

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(5)


@pytest.mark.parametrize(
    "call",
    [
        lambda namespace, device: namespace.rand(3, 4, device=device),
        lambda namespace, device: namespace.rand((), device=device),
        lambda namespace, device: namespace.rand(size=[5], dtype=torch.complex128, device=device),
        lambda namespace, device: namespace.rand(5, device=device, requires_grad=True),
        lambda namespace, device: namespace.rand(2, 3, out=torch.empty(0, device=device)),
        lambda namespace, device: namespace.rand(
            7, device=device, generator=torch.Generator(device).manual_seed(1)
        ),
        lambda namespace, device: namespace.randn(3, 40, device=device),
        lambda namespace, device: namespace.randn(5, dtype=torch.complex64, device=device),
        lambda namespace, device: namespace.randn_like(torch.empty(4, 50, device=device).t()),
        lambda namespace, device: namespace.rand_like(torch.empty(4, 5, device=device).t()),
        lambda namespace, device: namespace.rand_like(
            torch.empty(4, 6), dtype=torch.float64, device=device
        ),
        lambda namespace, device: namespace.rand_like(
            torch.empty(2, 3, 4, 5, device=device), memory_format=torch.channels_last
        ),
    ],
)
def test_factories_match_torch(device, call):
    actual = call(gpurand, device)
    torch.manual_seed(0)
    expected = call(torch, device)
    assert_same_bits(actual.detach(), expected.detach())
    assert (actual.stride(), actual.requires_grad) == (expected.stride(), expected.requires_grad)


def test_randint_accepts_arguments_of_torch_randint(device):
    kwargs = {"key": KEY, "device": device}
    expected = gpurand.randint_(torch.empty(2, 3, dtype=torch.int64), 0, 9, key=KEY)
    assert_same_bits(gpurand.randint(9, (2, 3), **kwargs), expected)
    assert_same_bits(gpurand.randint(9, size=[2, 3], **kwargs), expected)
    assert_same_bits(gpurand.randint(high=9, size=[2, 3], **kwargs), expected)
    assert_same_bits(gpurand.randint(-9, 0, (2, 3), **kwargs), expected - 9)
    for dtype in torch.uint8, torch.float16:
        assert_same_bits(gpurand.randint(9, (2, 3), dtype=dtype, **kwargs), expected.to(dtype))
        out = torch.empty(0, dtype=dtype, device=device)
        assert gpurand.randint(9, (2, 3), out=out, key=KEY) is out
        assert_same_bits(out, expected.to(dtype))
    with pytest.raises(ValueError, match="holds all integers only"):
        gpurand.randint(3000, (2,), dtype=torch.float16)
    with pytest.raises(ValueError, match="needs high and size"):
        gpurand.randint(0, 9)
    with pytest.raises(ValueError, match=r"but out is torch\.int8"):
        gpurand.randint(5, (2,), dtype=torch.float32, out=torch.empty(2, dtype=torch.int8))
    for python_type in int, float, bool:
        assert (
            gpurand.randint(2, (2,), dtype=python_type).dtype
            == torch.randint(2, (2,), dtype=python_type).dtype
        )
