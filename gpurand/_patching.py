"""Permanent wrappers around functions of torch.

A wrapper is installed once and tests gpurand's state at each call. Nothing is patched or restored
when that state changes, so a change is cheap and thread-safe.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

from gpurand._torch_internals.utils import exclude_from_dynamo

type Function = Callable[..., Any]

_lock = threading.Lock()
_wrapped_attributes: set[tuple[object, str]] = set()


def wrap_attribute(owner: object, name: str, wrapper: Function) -> None:
    """Replace `owner.name` with a function that calls `wrapper(original, *args, **kwargs)`.

    A second call for the same attribute has no effect, so a failed installation can be repeated.
    """
    with _lock:
        if (owner, name) in _wrapped_attributes:
            return
        original = getattr(owner, name)

        @functools.wraps(original)
        def call_wrapper(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        exclude_from_dynamo(call_wrapper, wrapper)
        setattr(owner, name, call_wrapper)
        _wrapped_attributes.add((owner, name))
