"""Private interfaces of Dynamo, AOTAutograd and Inductor.

A constant of the form `(owner, name)` identifies a function for `wrap_attribute`.
"""

from collections.abc import Callable

import torch
from torch._dynamo import convert_frame, eval_frame
from torch._dynamo.convert_frame import compile_lock
from torch._dynamo.guards import GuardManagerWrapper as GuardManager
from torch._dynamo.types import ConvertFrameReturn
from torch._functorch import partitioners
from torch._inductor import compile_fx
from torch._inductor import config as inductor_config
from torch._prims.rng_prims import get_device as infer_device_type
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode

__all__ = [
    "COMPILE_FRAME",
    "COMPILE_GRAPH",
    "EAGER_RANDOM_SETTINGS",
    "INDUCTOR_DECOMPOSES_RAND_LIKE",
    "NO_REORDERING_SETTINGS",
    "PRIVATE_SAMPLING_OPS",
    "SETTINGS_READERS",
    "GuardManager",
    "ProxyTorchDispatchMode",
    "add_guard",
    "compile_lock",
    "get_guard_manager",
    "inductor_config",
    "infer_device_type",
    "list_guard_managers",
    "run_and_save_rng_state",
    "run_with_rng_state",
]

# Dynamo compiles one frame. The result is an argument for `get_guard_manager`.
COMPILE_FRAME = convert_frame, "_compile"
# Inductor compiles one forward or backward graph: (graph_module, ...).
COMPILE_GRAPH = compile_fx, "_compile_fx_inner"
# These read Inductor's settings outside Dynamo too: in export and in AOTInductor.
SETTINGS_READERS = [
    (compile_fx, "compile_fx"),
    (partitioners, "functionalize_rng_ops"),
    (torch.fx.Graph, "eliminate_dead_code"),
]

# These passes reorder random ops. From torch 2.13 they reorder only checkpointed ones.
NO_REORDERING_SETTINGS = {"reorder_for_peak_memory": False, "graph_partition": False}
# With these settings, Inductor calls the eager random kernels in program order.
EAGER_RANDOM_SETTINGS = {"fallback_random": True} | (
    NO_REORDERING_SETTINGS if torch.__version__ < "2.13" else {}
)
# Whether Inductor, even with those settings, replaces `rand_like` with `rand` and a permutation.
# The values are then in memory order, and not in index order.
INDUCTOR_DECOMPOSES_RAND_LIKE = torch.__version__ < "2.14"
# The ops behind `torch.distributions.Gamma` and `Dirichlet`.
PRIVATE_SAMPLING_OPS = [
    torch.ops.aten._standard_gamma.default,
    torch.ops.aten._sample_dirichlet.default,
]


def get_guard_manager(compiled_frame: ConvertFrameReturn) -> GuardManager | None:
    """Return the guards of a result of COMPILE_FRAME, or None if Dynamo skipped the frame."""
    guarded_code = compiled_frame.guarded_code
    return None if guarded_code is None else guarded_code.guard_manager  # type: ignore[return-value]


def list_guard_managers() -> list[GuardManager]:
    """Return the guards of all valid code in Dynamo's cache."""
    return [
        entry.guard_manager
        for code in filter(None, (reference() for reference in convert_frame.input_codes.seen))
        for entry in eval_frame._debug_get_cache_entry_list(code)
        if entry.guard_manager.root is not None
    ]


def add_guard(guard_manager: GuardManager, is_valid: Callable[[], bool], description: str) -> None:
    """Make Dynamo use the guarded code only while `is_valid()` is true."""
    guard_manager.root.add_lambda_guard(lambda _: is_valid(), [description], None)
