"""Private utilities of torch that are available without importing Dynamo."""

import sys
from collections.abc import Callable
from typing import Any

from torch import _assert_async as assert_async
from torch.utils._contextlib import context_decorator
from torch.utils._pytree import tree_map_only

__all__ = [
    "assert_async",
    "assume_constant_result",
    "context_decorator",
    "exclude_from_dynamo",
    "is_dynamo_imported",
    "tree_map_only",
]


def is_dynamo_imported() -> bool:
    return "torch._dynamo" in sys.modules


def assume_constant_result[Function: Callable[..., Any]](function: Function) -> Function:
    """Equivalent to `torch.compiler.assume_constant_result`, which imports Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def exclude_from_dynamo(*functions: Callable[..., Any]) -> None:
    """Keep Dynamo from compiling the frames of `functions`, but not those of their callees."""
    from torch._dynamo.eval_frame import skip_code  # importing Dynamo takes a second

    for function in functions:
        skip_code(function.__code__)
