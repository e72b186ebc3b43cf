"""Detection of gpurand's kernel overrides, and emulation of another library's overrides."""

import contextlib

import torch
import torch.nn.functional as F


def is_accelerated():
    """Detect the override: ATen's kernel returns zeros here, which are outside the support."""
    return torch.empty(2**12, dtype=torch.float16).exponential_(6e4).min() > 0


@contextlib.contextmanager
def override_kernel(op_name, dispatch_key):
    """Register a kernel that returns its first argument, and yield the list of its calls."""
    calls = []
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op_name, lambda t, *_, **__: calls.append(t) or t, dispatch_key)
        yield calls


def apply_attention(x):
    heads = x.view(1, 2, 6, 8)
    return F.scaled_dot_product_attention(heads, heads, heads)


# (op name, dispatch key of its kernel, a call that consumes no RNG state)
OVERRIDDEN_CALLS = [
    ("scaled_dot_product_attention", "CompositeImplicitAutograd", apply_attention),
    ("dropout", "CompositeImplicitAutograd", lambda x: F.dropout(x, training=False)),
    ("rrelu_with_noise", "CPU", lambda x: F.rrelu(x - 1)),
]
