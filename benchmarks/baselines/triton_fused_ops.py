"""Straightforward Triton implementations of gpurand's fused ops."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

PHILOX_BLOCKS_PER_PROGRAM = 512


@triton.jit
def apply_op(
    output: tl.tensor,
    source: tl.tensor,
    other: tl.tensor,
    offsets: tl.tensor,
    element_count: tl.tensor,
    random: tl.tensor,
    op: tl.constexpr,
) -> None:
    values = tl.load(source + offsets, mask=offsets < element_count).to(tl.float32)
    if op == "add_noise_":
        values += 0.01 * random
    elif op == "dropout":
        values = tl.where(random < 0.9, values / 0.9, 0)
    else:
        if op == "add_stochastic_":
            values += 0.01 * tl.load(other + offsets, mask=offsets < element_count).to(tl.float32)
        values = ((values.to(tl.uint32, bitcast=True) + (random & 0xFFFF)) & 0xFFFF0000).to(
            tl.float32, bitcast=True
        )
    tl.store(output + offsets, values.to(output.dtype.element_ty), mask=offsets < element_count)


@triton.jit
def fused_op_kernel(
    output: tl.tensor,
    source: tl.tensor,
    other: tl.tensor,
    element_count: tl.tensor,
    op: tl.constexpr,
    block_count: tl.constexpr,
) -> None:
    counter = tl.program_id(0) * block_count + tl.arange(0, block_count)
    if op == "add_noise_":
        random0, random1, random2, random3 = tl.randn4x(1234, counter)
    elif op == "dropout":
        random0, random1, random2, random3 = tl.rand4x(1234, counter)
    else:
        random0, random1, random2, random3 = tl.randint4x(1234, counter)
    offsets = tl.program_id(0) * 4 * block_count + tl.arange(0, block_count)
    apply_op(output, source, other, offsets, element_count, random0, op)
    apply_op(output, source, other, offsets + block_count, element_count, random1, op)
    apply_op(output, source, other, offsets + 2 * block_count, element_count, random2, op)
    apply_op(output, source, other, offsets + 3 * block_count, element_count, random3, op)


def make_triton_op(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the equivalent of the gpurand op `name`, as a function of (tensor, other)."""

    def launch_kernel(tensor: Tensor, other: Tensor) -> Tensor:
        output = torch.empty_like(tensor) if name == "dropout" else tensor
        source = other if name == "copy_stochastic_" else tensor
        # Triton vectorizes stores only if the length is a multiple of 16, so round it down.
        element_count = len(tensor) // 16 * 16
        grid = (triton.cdiv(len(tensor), 4 * PHILOX_BLOCKS_PER_PROGRAM),)
        fused_op_kernel[grid](output, source, other, element_count, name, PHILOX_BLOCKS_PER_PROGRAM)
        return output

    return launch_kernel
