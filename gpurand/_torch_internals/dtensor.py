"""Private interfaces of DTensor and of the functional collectives."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.distributed import _functional_collectives as collectives
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, _api
from torch.distributed.tensor.placement_types import _StridedShard as StridedShard

__all__ = [
    "MAKE_DTENSOR",
    "OpHandler",
    "StridedShard",
    "all_gather",
    "broadcast",
    "get_local_tensor",
    "register_op_handlers",
    "set_local_tensor",
]

type OpHandler = Callable[[Any, tuple[Any, ...], dict[str, Any]], object]  # (op, args, kwargs)

# The function `(torch_factory, size, ...)` behind `torch.distributed.tensor.rand` and `empty`.
MAKE_DTENSOR = _api, "_dtensor_init_helper"


def get_local_tensor(t: Tensor) -> Tensor:
    """Return this rank's shard of a DTensor, or a plain tensor itself.

    `DTensor.to_local` would apply an autograd function in each call.
    """
    return t._local_tensor if isinstance(t, DTensor) else t


def set_local_tensor(t: DTensor, local_tensor: Tensor) -> None:
    """Replace this rank's shard. `DTensor.from_local` would apply an autograd function."""
    t._local_tensor = local_tensor


def all_gather(t: Tensor, mesh: DeviceMesh, mesh_dim: int) -> Tensor:
    """Concatenate along dimension 0 the tensors of the ranks in `mesh_dim`."""
    name = "all_gather_tensor" if torch.__version__ < "2.14" else "all_gather_single"
    gathered: Tensor = collectives.wait_tensor(getattr(collectives, name)(t, 0, (mesh, mesh_dim)))
    return gathered


def broadcast(t: Tensor, mesh: DeviceMesh, mesh_dim: int) -> Tensor:
    """Return the tensor of the first rank in `mesh_dim`."""
    received: Tensor = collectives.wait_tensor(collectives.broadcast(t, 0, (mesh, mesh_dim)))
    return received


def register_op_handlers(handlers: Mapping[Any, OpHandler]) -> None:
    """Make DTensor call `handlers[op]` instead of its sharding propagation."""
    DTensor._op_dispatcher._custom_op_handlers.update(handlers)
    # context_parallel installs a copy of that dict, and restores `existing_custom_ops` on exit.
    attention = sys.modules.get(
        "torch.distributed.tensor.experimental._context_parallel._attention"
    )
    if attention is not None:
        getattr(attention, "existing_custom_ops", {}).update(handlers)  # absent during its import
