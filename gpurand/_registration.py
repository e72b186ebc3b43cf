"""Registers the Python parts of the ops with torch."""

import sys

from gpurand import _C
from gpurand._dispatch.operator import Operator
from gpurand._dispatch.registry import OP_INFOS
from gpurand._integrations import activation_checkpoint, fake_tensor, vmap
from gpurand._ops.sampling import define_randperm_overload
from gpurand._torch_internals.utils import is_dynamo_imported


def _install_deferred_integrations() -> bool:
    """Run before a dispatch mode or a tensor subclass receives an op, until the result is True.

    Importing Dynamo or DTensor takes about a second, so an integration is installed only after the
    program has imported its module.
    """
    has_dynamo, has_dtensor = is_dynamo_imported(), "torch.distributed.tensor" in sys.modules
    if has_dynamo:
        activation_checkpoint.install_selective_checkpoint_hooks()
        activation_checkpoint.install_partitioner_hook()
    if has_dtensor:
        from gpurand._integrations.dtensor import handlers

        handlers.register_handlers()
    return has_dynamo and has_dtensor


def register_ops() -> None:
    define_randperm_overload()
    public_packets = {
        op.overloadpacket
        for op, info in OP_INFOS.items()
        if info.is_in_place or info.kind == _C.OpKind.FUNCTION
    }
    for packet in public_packets:
        Operator(packet).replace_overload_resolution()
    fake_tensor.register_fake_kernels()
    vmap.register_batching_rules()
    _C.set_subclass_hook(_install_deferred_integrations)
