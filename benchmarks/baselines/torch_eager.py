"""torch's equivalent op, or the shortest composition of torch ops, in eager mode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from harness.cases import Case
from harness.timing import Call
from torch import Tensor

# The fills for which Tensor has no method of the same name.
EQUIVALENT_OPS: dict[str, Callable[..., Tensor]] = {
    "logistic_": lambda output: output.uniform_().logit_(),
    "gumbel_": lambda output: output.exponential_().log_().neg_(),
    "trunc_normal_": torch.nn.init.trunc_normal_,
    "randint_": Tensor.random_,
    "bits_": Tensor.random_,
}
SIGNED_DTYPES = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def get_torch_op(case: Case) -> Callable[..., Tensor] | None:
    name = case.fill.name
    if name == "sobol_" or case.fill.is_packed_mask:
        return None
    return EQUIVALENT_OPS.get(name) or getattr(Tensor, name)


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    is_supported_by_sobol_engine = output.is_cpu and output.dtype in (torch.float32, torch.float64)
    if case.fill.name == "sobol_" and is_supported_by_sobol_engine:
        engine = torch.quasirandom.SobolEngine(output.size(1))
        return {"torch": lambda: engine.reset().draw(len(output), dtype=output.dtype)}
    # torch has few kernels for unsigned dtypes.
    output = output.view(SIGNED_DTYPES.get(output.dtype, output.dtype))
    fill = get_torch_op(case)
    return {"torch": partial(fill, output, *args)} if fill else {}
