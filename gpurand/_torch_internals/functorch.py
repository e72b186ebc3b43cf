"""Private interfaces of `torch.func`.

`torch.library.register_vmap` is no alternative: it rejects keyword-only tensors such as `key`.
"""

from typing import cast

from torch._C import _are_functorch_transforms_active as is_transform_active
from torch._C._functorch import _add_batch_dim as add_batch_dim
from torch._C._functorch import _unwrap_batched as unwrap_batched
from torch._functorch.pyfunctorch import VmapInterpreter, retrieve_current_functorch_interpreter

__all__ = [
    "VmapInterpreter",
    "add_batch_dim",
    "get_vmap_interpreter",
    "is_transform_active",
    "unwrap_batched",
]


def get_vmap_interpreter() -> VmapInterpreter:
    """Return the level, batch size and randomness of the vmap whose batching rule is running."""
    return cast(VmapInterpreter, retrieve_current_functorch_interpreter())
