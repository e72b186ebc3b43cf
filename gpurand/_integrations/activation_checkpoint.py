"""Makes every recomputation use the noise of its forward pass.

torch restores the generators before it recomputes. gpurand handles three more cases: the state of
portable mode, the random ops that selective checkpointing skips, and the random ops that the
compiler's partitioner repeats to save memory.
"""

import functools
import operator
from collections import Counter
from typing import Any

import torch
from torch import Generator, Tensor, fx

from gpurand import _C
from gpurand._dispatch.registry import is_attention_op
from gpurand._patching import Function, wrap_attribute
from gpurand._torch_internals import autograd
from gpurand._torch_internals.dispatcher import OpOverload
from gpurand._torch_internals.utils import exclude_from_dynamo

type PortableState = tuple[int, int]  # rank and world size
DISABLED: PortableState = 0, 0


def _record_state(node: Any) -> None:
    node.gpurand_portable_state = _C.get_portable_state()


def _get_recorded_state(node: object) -> PortableState:
    """A node without a record is older than the first use of portable mode."""
    return getattr(node, "gpurand_portable_state", DISABLED)


def _run_backward(apply: Function, node: object, *args: Any) -> Any:
    return _C.call_in_state(_get_recorded_state(node), apply, (node, *args), {})


def _run_recomputation(recompute: Function, frame: object, *args: Any) -> Any:
    return _C.call_in_state(_get_recorded_state(frame), recompute, args, {})


def install_state_hooks() -> None:
    """Run each recomputation in the portable state that its forward pass had.

    Non-reentrant checkpointing recomputes through a frame object. Reentrant checkpointing,
    other libraries' checkpointing and compiled graphs do so in the backward of a `Function`.
    """
    exclude_from_dynamo(_record_state, _get_recorded_state, _run_recomputation)
    autograd.set_function_node_hook(_record_state)
    for method in autograd.FUNCTION_BACKWARD_METHODS:
        wrap_attribute(*method, _run_backward)
    autograd.set_checkpoint_frame_hooks(_record_state, _run_recomputation)


class _GeneratorLog:
    """How the calls in a selectively checkpointed region advanced a generator.

    The recomputation skips the calls whose results were saved, and must advance as they did.
    """

    def __init__(self) -> None:
        self.forward_counts: Counter[object] = Counter()
        self.recompute_counts: Counter[object] = Counter()
        # By op and call index: the generator, and its states before and after the call.
        self.advances: dict[tuple[object, int], tuple[Generator, Tensor, Tensor]] = {}


def _get_generator_log(dispatch_mode: object) -> _GeneratorLog:
    storage = autograd.get_selective_storage(dispatch_mode)
    if _GeneratorLog not in storage:
        storage[_GeneratorLog] = _GeneratorLog()
    log: _GeneratorLog = storage[_GeneratorLog]
    return log


def _find_default_generator(op: object, args: tuple[Any, ...]) -> Generator | None:
    """Return the default generator from which gpurand may derive a key during this call."""
    if torch.compiler.is_compiling():
        return None
    if _C.is_portable():
        return torch.default_generator
    if getattr(op, "namespace", None) != "gpurand":
        return None
    t = args[0][0] if isinstance(args[0], list) and args[0] else args[0]
    if not (isinstance(t, Tensor) and t.is_cuda):
        return torch.default_generator
    if torch.cuda.is_current_stream_capturing():
        return None
    return torch.cuda.default_generators[t.get_device()]


def _record_generator_advance(
    dispatch: Function, mode: object, op: object, types: object, args: Any = (), kwargs: Any = None
) -> Any:
    log = _get_generator_log(mode)
    log.forward_counts[op] += 1
    if (generator := _find_default_generator(op, args)) is None:
        return dispatch(mode, op, types, args, kwargs)
    state_before = generator.get_state()
    result = dispatch(mode, op, types, args, kwargs)
    if not _C.has_generator_state(generator, state_before):
        log.advances[op, log.forward_counts[op]] = generator, state_before, generator.get_state()
    return result


def _replay_generator_advance(
    dispatch: Function, mode: object, op: object, types: object, args: Any = (), kwargs: Any = None
) -> Any:
    log = _get_generator_log(mode)
    log.recompute_counts[op] += 1
    result = dispatch(mode, op, types, args, kwargs)
    if advance := log.advances.get((op, log.recompute_counts[op])):
        generator, state_before, state_after = advance
        if _C.has_generator_state(generator, state_before):
            generator.set_state(state_after)
    return result


@functools.cache
def install_selective_checkpoint_hooks() -> None:
    wrap_attribute(*autograd.SELECTIVE_FORWARD_DISPATCH, _record_generator_advance)
    wrap_attribute(*autograd.SELECTIVE_RECOMPUTE_DISPATCH, _replay_generator_advance)


def _is_unrepeatable(node: fx.Node) -> bool:
    """Return whether a repeat of `node` uses another key. torch restores only checkpointed ops."""
    op = node.target
    if not isinstance(op, OpOverload) or torch.Tag.nondeterministic_seeded not in op.tags:
        return False
    if autograd.is_checkpointed(node):
        return False
    if op.namespace == "gpurand":
        return node.kwargs.get("key") is None
    # In portable mode a fused attention kernel runs only without dropout.
    return _C.is_portable() and not is_attention_op(op)


def _save_unrepeatable_nodes(
    choose_saved_nodes: Function,
    graph: fx.Graph,
    node_info: autograd.PartitionInfo,
    *args: Any,
    **kwargs: Any,
) -> list[fx.Node]:
    """Add the random ops that the backward graph would repeat to the values that it saves."""
    saved_nodes = list(choose_saved_nodes(graph, node_info, *args, **kwargs))
    pending, visited = list(node_info.required_bw_nodes), set(saved_nodes)
    while pending:
        node = pending.pop()
        if node in visited or node.op == "output":
            continue
        visited.add(node)
        source: Any = node.args[0] if node.target is operator.getitem else node
        if node_info.is_required_fw(source) and _is_unrepeatable(source):
            saved_nodes.append(node)
        else:
            pending += node.all_input_nodes
    return saved_nodes


@functools.cache
def install_partitioner_hook() -> None:
    """Under a memory budget, the partitioner may repeat any op in the backward graph."""
    wrap_attribute(*autograd.find_saved_values_chooser(), _save_unrepeatable_nodes)
