"""Private interfaces through which torch recomputes activations in the backward pass.

A constant of the form `(owner, name)` identifies a function for `wrap_attribute`.
"""

import functools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Protocol

from torch import fx
from torch.autograd.function import BackwardCFunction
from torch.utils import checkpoint

from gpurand._torch_internals.utils import exclude_from_dynamo

# The methods that run the backward of a `torch.autograd.Function`: (node, *gradients).
FUNCTION_BACKWARD_METHODS = [
    (BackwardCFunction, name)
    for name in ("apply", "apply_boxed")
    if name in vars(BackwardCFunction)
]
# The dispatch modes of selective checkpointing: (mode, op, types, args, kwargs).
SELECTIVE_FORWARD_DISPATCH = checkpoint._CachingTorchDispatchMode, "__torch_dispatch__"
SELECTIVE_RECOMPUTE_DISPATCH = checkpoint._CachedTorchDispatchMode, "__torch_dispatch__"


def set_function_node_hook(on_create: Callable[[Any], None]) -> None:
    """Call `on_create(node)` when the forward of a `torch.autograd.Function` creates its node."""
    BackwardCFunction.__init__ = on_create  # type: ignore[method-assign, assignment]


def set_checkpoint_frame_hooks(
    on_create: Callable[[Any], None], recompute_wrapper: Callable[..., Any]
) -> None:
    """Intercept non-reentrant checkpointing, which has one frame object for each forward call.

    `on_create(frame)` runs in the forward pass. `recompute_wrapper(recompute, frame, *args)`
    replaces `recompute(*args)`, also in the frames that already exist.
    """

    def get_recompute_function(frame: object) -> Callable[..., Any]:
        return functools.partial(recompute_wrapper, vars(frame)["recompute_fn"], frame)

    def set_recompute_function(frame: object, recompute: Callable[..., Any]) -> None:
        on_create(frame)
        vars(frame)["recompute_fn"] = recompute

    exclude_from_dynamo(get_recompute_function, set_recompute_function)
    frame_class: Any = checkpoint._CheckpointFrame
    frame_class.recompute_fn = property(get_recompute_function, set_recompute_function)


def get_selective_storage(dispatch_mode: Any) -> dict[object, Any]:
    """Return the dict that a region's forward and recompute dispatch modes share."""
    storage: dict[object, Any] = dispatch_mode.storage
    return storage


def is_checkpointed(node: fx.Node) -> bool:
    """Return whether activation checkpointing has marked `node` for recomputation."""
    policy = checkpoint.CheckpointPolicy
    return node.meta.get("recompute") in (policy.MUST_RECOMPUTE, policy.PREFER_RECOMPUTE)


class PartitionInfo(Protocol):
    """The partitioner's classification of the nodes of a joint forward and backward graph."""

    @property
    def required_bw_nodes(self) -> Iterable[fx.Node]: ...

    def is_required_fw(self, node: fx.Node, /) -> bool: ...


def find_saved_values_chooser() -> tuple[ModuleType, str]:
    """Identify the function `(graph, PartitionInfo, ...)` that returns the nodes to save."""
    from torch._functorch import partitioners  # importing it takes a second

    return partitioners, "choose_saved_values_set"
