"""Makes compiled code return the same values as eager code in portable mode."""

import contextlib
import functools
import struct
from collections.abc import Iterator
from typing import Any

import torch
from torch import DispatchKey, Tensor

import gpurand
from gpurand import _C
from gpurand._integrations.activation_checkpoint import DISABLED, PortableState
from gpurand._overrides import tracing
from gpurand._patching import Function, wrap_attribute
from gpurand._torch_internals import compiler
from gpurand._torch_internals.dispatcher import OperatorBase, wrap_python_kernel

compiler_config: Any = torch.compiler.config  # its stub lacks patch()


def _get_code_variant(state: PortableState) -> int:
    """Compiled code differs between off (0), on (1) and on with `part` (2), and not by rank."""
    return min(state[1], 2)


@contextlib.contextmanager
def _apply_settings() -> Iterator[None]:
    """The tag separates the disk caches' entries from those of code without portable mode."""
    tag = f" gpurand {gpurand.__version__} {_get_code_variant(_C.get_portable_state())}"
    user_tag = compiler_config.cache_key_tag.removesuffix(tag)
    with (
        compiler.inductor_config.patch(compiler.EAGER_RANDOM_SETTINGS),
        compiler_config.patch(cache_key_tag=user_tag + tag),
    ):
        yield


def _call_with_settings(function: Function, *args: Any, **kwargs: Any) -> Any:
    if not _C.is_portable():
        return function(*args, **kwargs)
    with _apply_settings():
        return function(*args, **kwargs)


def _compile_graph(
    compile_graph: Function, module: torch.fx.GraphModule, *args: Any, **kwargs: Any
) -> Any:
    has_checkpointed_random_ops = _C.is_portable() and module.graph.find_nodes(
        op="call_function", target=compiler.run_and_save_rng_state
    )
    settings = compiler.NO_REORDERING_SETTINGS if has_checkpointed_random_ops else {}
    with compiler.inductor_config.patch(settings):
        return _call_with_settings(compile_graph, module, *args, **kwargs)


def _add_state_guard(guard_manager: compiler.GuardManager, state: PortableState) -> None:
    variant = _get_code_variant(state)
    description = f"gpurand.use_portable() is {['off', 'on', 'on with part'][variant]}"
    compiler.add_guard(
        guard_manager, lambda: _get_code_variant(_C.get_portable_state()) == variant, description
    )


def _compile_frame(compile_frame: Function, *args: Any, **kwargs: Any) -> Any:
    """Compile in one state, whatever other threads do meanwhile, and guard the code on it."""
    state = _C.get_portable_state()
    result = _C.call_in_state(state, _call_with_settings, (compile_frame, *args), kwargs)
    if (guard_manager := compiler.get_guard_manager(result)) is not None:
        _add_state_guard(guard_manager, state)
    return result


@functools.cache
def _install_dynamo_hook() -> None:
    with compiler.compile_lock:
        wrap_attribute(*compiler.COMPILE_FRAME, _compile_frame)
        # The code that exists was compiled before the first use of portable mode.
        for guard_manager in compiler.list_guard_managers():
            _add_state_guard(guard_manager, DISABLED)


def _run_and_save_state(op: Function, *args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
    """The compiled code expects 16 bytes, the size of a CUDA generator's state."""
    state = bytearray(struct.pack("QQ", *_C.get_seed_and_call_count(torch.default_generator)))
    return torch.frombuffer(state, dtype=torch.uint8), op(*args, **kwargs)


def _run_with_state(state: Tensor, op: Function, *args: Any, **kwargs: Any) -> Any:
    with torch.random.fork_rng(devices=[]):
        _C.set_seed_and_call_count(
            torch.default_generator, *struct.unpack("QQ", bytes(state.tolist()))
        )
        return op(*args, **kwargs)


def _dispatch_by_device(
    cuda_override: Function,
    first_operand_index: int,
    original_kernel: Function,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Call `cuda_override` in portable mode if `args[first_operand_index:]` are on CUDA."""
    is_overridden = (
        _C.is_portable()
        and compiler.infer_device_type(args[first_operand_index:], kwargs) == "cuda"
    )
    return (cuda_override if is_overridden else original_kernel)(*args, **kwargs)


@functools.cache
def _install_rng_state_hooks() -> None:
    """A compiled checkpoint restores a GPU's generator, but the keys come from the CPU's."""
    overrides: list[tuple[OperatorBase, Function, int]] = [
        (compiler.run_and_save_rng_state, _run_and_save_state, 1),  # (op, *operands)
        (compiler.run_with_rng_state, _run_with_state, 2),  # (state, op, *operands)
    ]
    for op, cuda_override, first_operand_index in overrides:
        wrapper = functools.partial(_dispatch_by_device, cuda_override, first_operand_index)
        for key in DispatchKey.CUDA, DispatchKey.BackendSelect:
            wrap_python_kernel(op, key, wrapper)


def install_hooks() -> None:
    for function in compiler.SETTINGS_READERS:
        wrap_attribute(*function, _call_with_settings)
    # The first backward pass compiles its graph outside Dynamo.
    wrap_attribute(*compiler.COMPILE_GRAPH, _compile_graph)
    _install_dynamo_hook()
    _install_rng_state_hooks()
    tracing.install_rules()
