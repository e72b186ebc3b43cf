"""jax.random under jit, with two PRNGs. Standard size only, since compilation is slow."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from harness.cases import Case
from harness.timing import Call
from jax import random
from torch import Tensor

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

type Sampler = Callable[..., jax.Array]
SAMPLERS: dict[str, Sampler] = {
    "uniform_()": random.uniform,
    "normal_()": random.normal,
    "exponential_()": random.exponential,
    "logistic_()": random.logistic,
    "gumbel_()": random.gumbel,
    "trunc_normal_()": partial(random.truncated_normal, lower=-2, upper=2),
    "trunc_normal_(0, 1, 2.5, 4)": partial(random.truncated_normal, lower=2.5, upper=4),
    "trunc_normal_(0, 1, 6, 7)": partial(random.truncated_normal, lower=6, upper=7),
    "bernoulli_(0.3)": lambda key, shape, dtype: random.uniform(key, shape, "float32") < 0.3,
    "randint_(0, 100)": partial(random.randint, minval=0, maxval=100),
    "randint_(0, 200000000)": partial(random.randint, minval=0, maxval=2 * 10**8),
    "bits_()": random.bits,
}


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    sampler = SAMPLERS.get(str(case.fill))
    dtype_prefixes = {"bernoulli_": "bool", "randint_": "int", "bits_": "uint"}
    is_supported_dtype = case.dtype_name.startswith(dtype_prefixes.get(case.fill.name, ""))
    if not (sampler and case.is_standard_size and is_supported_dtype) or output.is_complex():
        return {}
    if output.is_cuda and jax.default_backend() == "cpu":
        return {}
    jax.config.update("jax_enable_x64", case.dtype.itemsize == 8)
    fill = jax.jit(lambda key: sampler(key, shape=(len(output),), dtype=case.dtype_name))
    device = jax.devices("gpu" if output.is_cuda else "cpu")[0]

    def make_call(implementation: str) -> Call:
        key = jax.device_put(random.key(1, impl=implementation), device)
        return lambda: fill(key).block_until_ready()

    return {"JAX threefry": make_call("threefry2x32"), "JAX rbg": make_call("rbg")}
