"""Gumbel-max sampling in Triton with a Murmur hash, as in the seeded samplers of LLM servers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE = 4096


@triton.jit
def block_argmax_kernel(
    logits: tl.tensor,
    scores: tl.tensor,
    tokens: tl.tensor,
    row_length: tl.tensor,
    block_size: tl.constexpr,
) -> None:
    row_index, columns = tl.program_id(1), tl.program_id(0) * block_size + tl.arange(0, block_size)
    values = tl.load(
        logits + row_index * row_length + columns, mask=columns < row_length, other=-float("inf")
    ).to(tl.float32)
    bits = (columns * 0x1B873593 + row_index * 0x3C6EF372 + 1234).to(tl.uint32)
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    bits = (bits ^ bits >> 13) * 0xC2B2AE35
    uniform = ((bits ^ bits >> 16) >> 8).to(tl.float32) * 2**-24 + 2**-25
    max_score, max_index = tl.max(values - tl.log(-tl.log(uniform)), 0, return_indices=True)
    output_index = row_index * tl.num_programs(0) + tl.program_id(0)
    tl.store(scores + output_index, max_score)
    tl.store(tokens + output_index, tl.program_id(0) * block_size + max_index)


@triton.jit
def row_argmax_kernel(
    scores: tl.tensor,
    tokens: tl.tensor,
    output: tl.tensor,
    block_count: tl.tensor,
    padded_block_count: tl.constexpr,
) -> None:
    row_offset, block_indices = tl.program_id(0) * block_count, tl.arange(0, padded_block_count)
    block_scores = tl.load(
        scores + row_offset + block_indices, mask=block_indices < block_count, other=-float("inf")
    )
    max_index = tl.argmax(block_scores, 0)
    tl.store(output + tl.program_id(0), tl.load(tokens + row_offset + max_index))


def sample_tokens(logits: Tensor) -> Tensor:
    row_count, block_count = len(logits), triton.cdiv(logits.size(1), BLOCK_SIZE)
    scores = logits.new_empty(row_count, block_count, dtype=torch.float32)
    tokens = torch.empty_like(scores, dtype=torch.int64)
    output = logits.new_empty(row_count, dtype=torch.int64)
    block_argmax_kernel[block_count, row_count](logits, scores, tokens, logits.size(1), BLOCK_SIZE)
    row_argmax_kernel[(row_count,)](
        scores, tokens, output, block_count, triton.next_power_of_2(block_count)
    )
    return output
