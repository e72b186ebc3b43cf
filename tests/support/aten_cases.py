"""Calls of ATen's random ops. Each accepts a float32 matrix with values in (0, 1)."""

import pytest
import torch
import torch.nn.functional as F


def allocate_like(x, dtype=None):
    return torch.empty_like(x, dtype=dtype)


def apply_attention_with_dropout(x):
    heads = x.unflatten(1, (1, -1, 2))
    return F.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.3, is_causal=True)


# In portable mode, these return identical bits on every device.
BIT_EXACT_CALLS = {
    "uniform_": lambda x: allocate_like(x).uniform_(-1, 3),
    "normal_": lambda x: allocate_like(x, torch.bfloat16).normal_(1, 2),
    "exponential_": lambda x: allocate_like(x).exponential_(2),
    "cauchy_": lambda x: allocate_like(x).cauchy_(),
    "log_normal_": lambda x: allocate_like(x).log_normal_(),
    "geometric_": lambda x: allocate_like(x).geometric_(0.2),
    "bernoulli_": lambda x: allocate_like(x, torch.bool).bernoulli_(0.3),
    "bernoulli_ of a tensor": lambda x: allocate_like(x).bernoulli_(x),
    "bernoulli": torch.bernoulli,
    "bernoulli of a scalar": lambda x: torch.bernoulli(x, 0.4),
    "random_": lambda x: allocate_like(x, torch.int64).random_(),
    "random_ of floats": lambda x: allocate_like(x).random_(-5, 1000),
    "rand_like": torch.rand_like,
    "randn_like": lambda x: torch.randn_like(x, dtype=torch.float64),
    "randn_like, transposed": lambda x: torch.randn_like(x.T.contiguous().T),
    "randint_like": lambda x: torch.randint_like(x, 3, 99, dtype=torch.int32),
    "normal of a mean": lambda x: torch.normal(x, 2.0),
    "normal of a std": lambda x: torch.normal(1.0, x),
    "normal of both": lambda x: torch.normal(x, x),
    "poisson": lambda x: torch.poisson(32 * x),
    "binomial": lambda x: torch.binomial((64 * x).floor(), x),
    "gamma": torch._standard_gamma,
    "dirichlet": torch._sample_dirichlet,
    "multinomial": lambda x: torch.multinomial(x, 1),
    "multinomial of several": lambda x: torch.multinomial(x, 3, True),
    "dropout": lambda x: F.dropout(x, 0.3),
    "native_dropout": lambda x: torch.native_dropout(x, 0.3, True)[1],
    "rrelu": lambda x: F.rrelu(x - 0.5, training=True),
}
# These return a torch.Tensor even if the input is a tensor subclass.
FACTORY_CALLS = {
    "rand": lambda x: torch.rand(x.shape, device=x.device),
    "randn": lambda x: torch.randn(x.shape, device=x.device),
    "randn of complex numbers": lambda x: torch.randn(x.shape, device=x.device, dtype=torch.cfloat),
    "randint": lambda x: torch.randint(10**12, x.shape, device=x.device),
    "normal": lambda x: torch.normal(1, 2, x.shape, device=x.device),
}
# These apply ATen arithmetic to the random values, so rounding can differ between devices.
LAYER_CALLS = {
    "dropout_": lambda x: F.dropout(x.clone(), 0.3, inplace=True),
    "dropout1d": lambda x: F.dropout1d(x[..., None], 0.3),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.3, True),
    "feature_alpha_dropout": lambda x: F.feature_alpha_dropout(x, 0.3, True),
    "gumbel_softmax": F.gumbel_softmax,
    "attention": apply_attention_with_dropout,
}
ATEN_CALLS = BIT_EXACT_CALLS | FACTORY_CALLS | LAYER_CALLS
parametrize_aten_calls = pytest.mark.parametrize("name", ATEN_CALLS)


def make_input_matrix(device="cpu"):
    """Return a deterministic 8 by 12 float32 matrix with values in (0, 1)."""
    return (torch.arange(8 * 12).view(8, 12) * 37 % 101 + 1).div(103).to(device)


def list_random_aten_ops():
    """Return every ATen overload that has the tag `nondeterministic_seeded`."""
    ops = []
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            ops.append(getattr(getattr(torch.ops.aten, packet), overload or "default"))
    return [op for op in ops if torch.Tag.nondeterministic_seeded in op.tags]
