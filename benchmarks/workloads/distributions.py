"""Gamma, Poisson and the other distributions outside harness/cases.py, against torch and NumPy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.cases import KEY
from harness.timing import Call, measure_eager_times, measure_kernel_times
from harness.workload import TableRow, Workload
from torch import Tensor

import gpurand

CONCENTRATION_RANGE = 0.1, 5.1
TRIAL_COUNT_RANGE = 0, 500


@dataclass(frozen=True)
class Distribution:
    name: str
    # Each is a scalar, or the (low, high) range of a uniform float32 tensor of the output's shape.
    parameters: tuple[Any, ...]
    make_torch_call: Callable[..., Call]  # accepts the output tensor and the op's arguments
    row_length: int = 1

    def __str__(self) -> str:
        parameters = ", ".join(
            f"{parameter[0]} to {parameter[1]}" if isinstance(parameter, tuple) else str(parameter)
            for parameter in self.parameters
        )
        suffix = f", rows of {self.row_length:,}" if self.row_length > 1 else ""
        return f"{self.name}_({parameters}){suffix}"

    def make_args(self, output: Tensor) -> Iterator[Any]:
        for parameter, key in zip(self.parameters, gpurand.split(KEY), strict=False):
            if isinstance(parameter, tuple):
                low, high = parameter
                values = gpurand.uniform_(torch.empty_like(output), low, high, key=key)
                yield values.round_() if parameter == TRIAL_COUNT_RANGE else values
            else:
                yield parameter


def expand_args(output: Tensor, args: tuple[Any, ...]) -> list[Tensor]:
    """Convert `args` to tensors of the shape of `output`, as torch's sampling ops require."""
    tensors = (torch.as_tensor(arg, dtype=output.dtype, device=output.device) for arg in args)
    return [tensor.expand_as(output) for tensor in tensors]


def make_expanded_call(op: Callable[..., Tensor], output: Tensor, *args: Any) -> Call:
    return partial(op, *expand_args(output, args))


def make_beta_call(output: Tensor, *args: Any) -> Call:
    return partial(torch._sample_dirichlet, torch.stack(expand_args(output, args), -1))


def make_geometric_call(output: Tensor, p: Any) -> Call:
    if isinstance(p, Tensor):
        return torch.distributions.Geometric(p, validate_args=False).sample
    return partial(output.geometric_, p)


make_gamma_call = partial(make_expanded_call, torch._standard_gamma)
make_dirichlet_call = partial(make_expanded_call, torch._sample_dirichlet)
make_poisson_call = partial(make_expanded_call, torch.poisson)
make_binomial_call = partial(make_expanded_call, torch.binomial)

DISTRIBUTIONS = [
    Distribution("gamma", (CONCENTRATION_RANGE,), make_gamma_call),
    Distribution("gamma", (0.5,), make_gamma_call),
    Distribution("gamma", (3,), make_gamma_call),
    Distribution("beta", (CONCENTRATION_RANGE, CONCENTRATION_RANGE), make_beta_call),
    Distribution("beta", (2, 5), make_beta_call),
    Distribution("dirichlet", (CONCENTRATION_RANGE,), make_dirichlet_call, row_length=10),
    Distribution("dirichlet", (CONCENTRATION_RANGE,), make_dirichlet_call, row_length=1000),
    *(Distribution("poisson", (rate,), make_poisson_call) for rate in ((0, 5), 3, (0.1, 500), 200)),
    Distribution("binomial", (TRIAL_COUNT_RANGE, (0, 1)), make_binomial_call),
    Distribution("binomial", (200, 0.3), make_binomial_call),
    *(Distribution("geometric", (p,), make_geometric_call) for p in (0.3, 0.001, (0.05, 0.95))),
    Distribution("cauchy", (), lambda output: output.cauchy_),
    Distribution("log_normal", (), lambda output: output.log_normal_),
]
NUMPY_METHOD_NAMES = {"cauchy": "standard_cauchy", "log_normal": "lognormal"}


def make_numpy_call(distribution: Distribution, output: Tensor, args: list[Any]) -> Call | None:
    rng = np.random.default_rng(0)
    numpy_args: list[Any] = [arg.numpy() if isinstance(arg, Tensor) else arg for arg in args]
    if distribution.name == "dirichlet":  # NumPy accepts only one row of concentrations
        return partial(rng.dirichlet, numpy_args[0][0], len(output))
    if distribution.name == "binomial":
        numpy_args[0] = np.asarray(numpy_args[0], dtype=np.int64)
    if distribution.name == "gamma":
        return partial(rng.standard_gamma, numpy_args[0], output.shape, np.float32)
    method = getattr(rng, NUMPY_METHOD_NAMES.get(distribution.name, distribution.name), None)
    return partial(method, *numpy_args, size=output.shape) if method else None


def measure_distributions(device: str, standard_size: int) -> Iterator[TableRow]:
    element_counts = [standard_size // 16, standard_size] if device == "cuda" else [standard_size]
    for element_count in element_counts:
        for distribution in DISTRIBUTIONS:
            row_length = distribution.row_length
            output = torch.empty(element_count // row_length, row_length, device=device)
            args = list(distribution.make_args(output))
            calls: dict[str, Call] = {
                "Bandwidth baseline": partial(output.fill_, 1),
                "gpurand": partial(getattr(gpurand, f"{distribution.name}_"), output, *args),
            }
            baseline_calls = {"torch": distribution.make_torch_call(output, *args)}
            if device == "cpu" and (numpy_call := make_numpy_call(distribution, output, args)):
                baseline_calls["NumPy"] = numpy_call
            times = measure_kernel_times(calls, device)
            # The baselines' launch overhead is negligible, so they need no CUDA graph.
            baseline_times = measure_eager_times(baseline_calls, device)
            yield {
                "Fill": str(distribution),
                "Elements": element_count,
                **times,
                **baseline_times,
                "Speedup over fastest": min(baseline_times.values()) / times["gpurand"],
            }


WORKLOADS = (Workload("distributions", "Other distributions, float32, us", measure_distributions),)
