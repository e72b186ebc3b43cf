"""`use_portable` and `accelerate`: each is a plain call, a `with` block or a decorator."""

import abc
import copy
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, cast

import torch

from gpurand import _C
from gpurand._integrations import activation_checkpoint
from gpurand._integrations.activation_checkpoint import DISABLED, PortableState
from gpurand._torch_internals.utils import context_decorator

_lock = threading.RLock()


class _SettingStack[Value]:
    """The values of the active contexts of one kind. The newest is the setting."""

    def __init__(self, initial_value: Value, apply_value: Callable[[Value], None]) -> None:
        self._base_value = initial_value
        self._apply_value = apply_value
        self._values: dict[weakref.ref[object], Value] = {}

    def push(self, context: object, value: Value) -> None:
        """Make `value` the setting, unless `context` is already active."""
        with _lock:
            # A context that no longer exists was a plain call, and supersedes all older contexts.
            if self._values and next(reversed(self._values))() is None:
                self._base_value = self._get_setting()
                self._values.clear()
            self._values.setdefault(weakref.ref(context), value)
            self._apply_value(self._get_setting())

    def remove(self, context: object) -> None:
        with _lock:
            self._values.pop(weakref.ref(context), None)
            self._apply_value(self._get_setting())

    def _get_setting(self) -> Value:
        return next(reversed(self._values.values()), self._base_value)


class _OverrideContext(abc.ABC):
    """The constructor enters the context, since it cannot tell a plain call from a `with` block."""

    @abc.abstractmethod
    def __enter__(self) -> None: ...

    @abc.abstractmethod
    def __exit__(self, *_: object) -> None: ...

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        """Return a wrapper that enters this context for each call of `function`."""
        self.__exit__()
        return cast(Function, context_decorator(lambda: copy.copy(self), function))


class accelerate(_OverrideContext):
    """Run torch's `uniform_`, `bernoulli_`, `normal_` and `exponential_` on gpurand's kernels.

    The values do not change: each op and dtype is compared with torch at its first use on a
    device, and keeps torch's kernel if the results differ. A plain call lasts for the process, a
    `with` block until its end, and a decorator for each call of the function. All three affect
    every thread, and they nest.

    Returns:
        An active context, which is also a decorator.

    Example:
        >>> with gpurand.accelerate():
        ...     layer = torch.nn.Linear(64, 64)
    """

    _stack: ClassVar = _SettingStack(initial_value=False, apply_value=_C.set_acceleration)

    def __init__(self) -> None:
        _C.install_device_overrides()
        self.__enter__()

    def __enter__(self) -> None:
        self._stack.push(self, value=True)

    def __exit__(self, *_: object) -> None:
        self._stack.remove(self)


@functools.cache
def _install_portable_overrides() -> None:
    """Each step does nothing while portable mode is off, so a failure changes no behavior."""
    with _lock:
        # These modules import Dynamo, Inductor and DTensor, which takes seconds.
        from gpurand._overrides import compiler

        compiler.install_hooks()
        if torch.distributed.is_available():
            from gpurand._overrides import dtensor

            dtensor.install_hooks()
        activation_checkpoint.install_state_hooks()
        activation_checkpoint.install_selective_checkpoint_hooks()
        activation_checkpoint.install_partitioner_hook()
        _C.install_device_overrides()
        _C.install_layer_overrides()


class use_portable(_OverrideContext):
    """Make torch's random ops return the same values on every device and for every sharding.

    Each random op derives a key from its `generator` argument, or else from the default CPU
    generator. A plain call lasts for the process, a `with` block until its end, and a decorator
    for each call of the function. All three affect every thread, and the most recent one applies.

    Args:
        mode: Whether portable mode is enabled.
        part: `(rank, world)`, where `world` is the number of data-parallel ranks. The first
            dimension of each plain tensor is then treated as shard `rank` of `world` equal shards,
            so that the ranks together generate the values of a single process.

    Returns:
        An active context, which is also a decorator.

    Raises:
        ValueError: `mode` is not a bool, `part` does not satisfy `0 <= rank < world < 2**31`, or
            `part` is combined with `mode=False`.

    Example:
        >>> with gpurand.use_portable():
        ...     layer = torch.nn.Linear(64, 64)
    """

    _stack: ClassVar = _SettingStack(DISABLED, _C.set_process_state)

    def __init__(self, mode: bool = True, *, part: tuple[int, int] | None = None) -> None:
        if not isinstance(mode, bool):
            raise ValueError(f"gpurand: use_portable: mode must be True or False, but is {mode!r}")
        match part:
            case None:
                self._state = (0, 1) if mode else DISABLED
            case (int(rank), int(world_size)) if mode and 0 <= rank < world_size < 2**31:
                self._state = rank, world_size
            case _:
                raise ValueError(
                    "gpurand: use_portable: part must be (rank, world) with 0 <= rank < world < "
                    f"2**31 and requires mode=True, but part is {part!r} and mode is {mode}"
                )
        if mode:
            _install_portable_overrides()
        self._outer_thread_state: PortableState | None = None
        self.__enter__()

    def __enter__(self) -> None:
        # A recomputation has a thread-local state, so there the context affects only that thread.
        if not _C.has_thread_state():
            self._stack.push(self, self._state)
        elif self._outer_thread_state is None:
            self._outer_thread_state = _C.get_portable_state()
            _C.set_thread_state(self._state)

    def __exit__(self, *_: object) -> None:
        if self._outer_thread_state is None:
            self._stack.remove(self)
        else:
            _C.set_thread_state(self._outer_thread_state)
            self._outer_thread_state = None
