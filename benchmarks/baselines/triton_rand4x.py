"""A Triton kernel that uses all four words of each Philox block."""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from harness.cases import Case
from harness.timing import Call
from torch import Tensor

PHILOX_BLOCKS_PER_PROGRAM = 1024
SUPPORTED_FILLS = (
    "uniform_()",
    "bernoulli_(0.3)",
    "normal_()",
    "exponential_()",
    "logistic_()",
    "gumbel_()",
)


@triton.jit
def transform_and_store(
    output: tl.tensor,
    offsets: tl.tensor,
    element_count: tl.tensor,
    values: tl.tensor,
    op: tl.constexpr,
) -> None:
    if op == "bernoulli_":
        values = values < 0.3
    if op == "exponential_":
        values = -tl.log(values)
    if op == "logistic_":
        values = tl.log(values / (1 - values))
    if op == "gumbel_":
        values = -tl.log(-tl.log(values))
    tl.store(output + offsets, values.to(output.dtype.element_ty), mask=offsets < element_count)


@triton.jit
def fill_kernel(
    output: tl.tensor, element_count: tl.tensor, op: tl.constexpr, block_count: tl.constexpr
) -> None:
    counter = tl.program_id(0) * block_count + tl.arange(0, block_count)
    if op == "normal_":
        random0, random1, random2, random3 = tl.randn4x(1234, counter)
    else:
        random0, random1, random2, random3 = tl.rand4x(1234, counter)
    offsets = tl.program_id(0) * 4 * block_count + tl.arange(0, block_count)
    transform_and_store(output, offsets, element_count, random0, op)
    transform_and_store(output, offsets + block_count, element_count, random1, op)
    transform_and_store(output, offsets + 2 * block_count, element_count, random2, op)
    transform_and_store(output, offsets + 3 * block_count, element_count, random3, op)


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    if str(case.fill) not in SUPPORTED_FILLS or not output.is_cuda:
        return {}
    if case.layout.name != "contiguous" or len(output) >= 2**31:
        return {}
    if output.itemsize >= 8 and case.fill.name != "bernoulli_":
        return {}  # Triton's uniforms have 24 random bits, too few for a float64 fill
    launch = fill_kernel[(triton.cdiv(len(output), 4 * PHILOX_BLOCKS_PER_PROGRAM),)]
    # Triton vectorizes stores only if the length is a multiple of 16, so round it down.
    element_count = len(output) // 16 * 16
    kernel_args = output, element_count, case.fill.name, PHILOX_BLOCKS_PER_PROGRAM
    return {"Triton": partial(launch, *kernel_args)}
