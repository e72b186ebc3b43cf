"""NumPy's default generator, on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.cases import Case
from harness.timing import Call
from torch import Tensor

RNG = np.random.default_rng(1)
FILLS: dict[str, Callable[..., object]] = {
    "uniform_": lambda out: RNG.random(out=out, dtype=out.dtype),
    "normal_": lambda out: RNG.standard_normal(out=out, dtype=out.dtype),
    "exponential_": lambda out: RNG.standard_exponential(out=out, dtype=out.dtype),
    "logistic_": lambda out: RNG.logistic(size=out.size),
    "gumbel_": lambda out: RNG.gumbel(size=out.size),
    "bernoulli_": lambda out, p: np.less(RNG.random(out.size, np.float32), p, out=out),
    "randint_": lambda out, low, high: RNG.integers(low, high, out.size, out.dtype),
    "bits_": lambda out: RNG.bit_generator.random_raw(-(-out.nbytes // 8)),
}


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    fill = FILLS.get(case.fill.name)
    if (
        not (fill and output.is_cpu and case.layout.name == "contiguous")
        or case.fill.is_packed_mask
    ):
        return {}
    if output.dtype in (torch.float16, torch.bfloat16) or output.is_complex():
        return {}
    args = tuple(arg.numpy() if isinstance(arg, Tensor) else arg for arg in args)
    return {"NumPy": partial(fill, output.numpy(), *args)}
