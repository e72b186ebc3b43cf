"""A function that consumes RNG state, under each form of activation checkpointing."""

from functools import partial

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import (
    checkpoint,
)

import gpurand


def apply_noise(x):
    return F.dropout(x.sin()) * torch.randn_like(x) * gpurand.dropout(x) * gpurand.rand_like(x)


class LibraryCheckpoint(torch.autograd.Function):
    """Checkpointing as Megatron and DeepSpeed implement it, with only the generators restored."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.cpu_state = torch.get_rng_state()
        ctx.cuda_state = torch.cuda.get_rng_state() if x.is_cuda else None
        return apply_noise(x)

    @staticmethod
    def backward(ctx, gradient):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with torch.random.fork_rng(), torch.enable_grad():
            torch.set_rng_state(ctx.cpu_state)
            if x.is_cuda:
                torch.cuda.set_rng_state(ctx.cuda_state)
            return torch.autograd.grad(apply_noise(x), x, gradient)


def run_non_reentrant(x):
    return checkpoint(apply_noise, x, use_reentrant=False)


CHECKPOINTED_FUNCTIONS = {
    "reentrant": partial(checkpoint, apply_noise, use_reentrant=True),
    "non-reentrant": run_non_reentrant,
    "nested": partial(checkpoint, run_non_reentrant, use_reentrant=True),
    "custom function": LibraryCheckpoint.apply,
    "compiled": torch.compile(run_non_reentrant, fullgraph=True),
}
