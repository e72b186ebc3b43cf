"""torch's op on a new tensor under torch.compile. Standard size only, since compilation is slow."""

from functools import partial
from typing import Any

import torch
from harness.cases import Case
from harness.timing import Call
from torch import Tensor

from baselines.torch_eager import SIGNED_DTYPES, get_torch_op


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    fill = get_torch_op(case)
    if not (fill and case.is_standard_size) or output.dtype in SIGNED_DTYPES:
        return {}
    if case.fill.name in ("trunc_normal_", "bits_") or output.is_complex():
        return {}  # Inductor falls back to eager kernels or breaks the graph
    fill = torch.randint_like if case.fill.name == "randint_" else fill
    fill_new_tensor = torch.compile(lambda *fill_args: fill(torch.empty_like(output), *fill_args))
    return {"Inductor": partial(fill_new_tensor, *args)}
