"""The keyed fills of torch.func._random, in the torch releases that have that module."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.cases import Case
from harness.timing import Call
from torch import Tensor
from torch.func._random import key, normal_, uniform_

FILLS: dict[str, Callable[..., Tensor]] = {"uniform_": uniform_, "normal_": normal_}


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    if case.fill.name not in FILLS or output.is_complex():
        return {}
    return {
        "torch.func._random": partial(FILLS[case.fill.name], key(1, device=output.device), output)
    }
