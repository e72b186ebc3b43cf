"""Hypothesis strategies for seeds, strided views and probability tensors."""

import math
from dataclasses import dataclass

import torch
from hypothesis import strategies as st

from support.dtypes import FLOAT_DTYPES

SEEDS = st.integers(0, 2**64 - 1)


@dataclass(frozen=True)
class StridedView:
    """A strided view into a buffer with guard elements on both sides."""

    shape: tuple
    strides: tuple
    offset: int

    def allocate(self, dtype, device):
        """Return the buffer, with every byte set to 1, and the view into it."""
        span = sum(
            max(length - 1, 0) * stride
            for length, stride in zip(self.shape, self.strides, strict=True)
        )
        byte_count = (self.offset + span + 40) * dtype.itemsize
        buffer = torch.full([byte_count], 1, dtype=torch.uint8, device=device).view(dtype)
        return buffer, buffer.as_strided(self.shape, self.strides, self.offset)


@st.composite
def generate_views(draw, max_elements=50_000, min_elements=0):
    """Generate a `StridedView` without internal overlap."""
    shape = []
    for _ in range(draw(st.integers(0, 4))):
        max_length = max_elements // math.prod(max(length, 1) for length in shape)
        shape.append(draw(st.integers(0, min(max_length, 9)) | st.integers(1, max_length)))
    if min_elements:
        shape = [max(length, 1) for length in shape]
        shape.append(min_elements // math.prod(shape) + 1)
    shape = draw(st.permutations(shape))
    dimension_order = list(reversed(range(len(shape))))
    if draw(st.booleans()):
        dimension_order = draw(st.permutations(dimension_order))
    strides, stride = [0] * len(shape), draw(st.sampled_from([1, 1, 1, 2, 3]))
    for dim in dimension_order:
        strides[dim] = stride
        stride = stride * max(shape[dim], 1) + draw(st.sampled_from([0, 0, 0, 1, 4]))
    return StridedView(
        tuple(shape), tuple(strides), draw(st.sampled_from([0, 32]) | st.integers(0, 40))
    )


@st.composite
def generate_probability_tensors(draw, shape, device):
    """Generate a tensor in [0, 1], of any float dtype and strides, that broadcasts to `shape`."""
    sizes = [
        draw(st.sampled_from([length, length, 1]))
        for length in shape[draw(st.integers(0, len(shape))) :]
    ]
    if draw(st.booleans()):
        sizes = list(shape)
    dimension_order = draw(st.permutations(range(len(sizes))))
    element_stride = draw(st.sampled_from([1, 1, 2]))
    values = torch.rand(
        *[sizes[i] for i in dimension_order],
        element_stride,
        generator=torch.Generator().manual_seed(1),
    )
    values = (values * 1.2 - 0.1).clamp(0, 1).to(device, draw(st.sampled_from(FLOAT_DTYPES)))
    probabilities = values[..., 0].permute([dimension_order.index(i) for i in range(len(sizes))])
    return probabilities.expand(shape) if draw(st.booleans()) else probabilities
