"""Communication between the ranks of a device mesh."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from gpurand._torch_internals.dtensor import all_gather, broadcast, get_local_tensor
from gpurand._torch_internals.utils import assert_async


def gather_full_tensor[Value](value: Value) -> Value | Tensor:
    """Return the global tensor of a DTensor, and any other value as is."""
    return value.full_tensor() if isinstance(value, DTensor) else value


def draw_shared_key(tensors: Sequence[Tensor], generator: Generator | None) -> Tensor:
    """Advance the generator of every rank by one key, and return the key of the first rank."""
    key: Tensor = torch.ops.gpurand.draw_key(get_local_tensor(tensors[0]), generator=generator)
    if key.is_meta:
        return key
    for mesh in dict.fromkeys(t.device_mesh for t in tensors if isinstance(t, DTensor)):
        if mesh.get_coordinate() is not None:
            for mesh_dim in range(mesh.ndim):
                key = broadcast(key, mesh, mesh_dim)
    return key


def reduce_argmax(candidates: Tensor, mesh: DeviceMesh, mesh_dims: list[int]) -> Tensor:
    """Return each row's token from the ranks' results of `categorical_best`.

    The last dimension of `candidates` holds the score, logit and noise as float64 bits, and then
    the token. They are compared in that order, and the lowest token breaks a tie.
    """
    candidates = candidates[None]
    for mesh_dim in mesh_dims:
        candidates = all_gather(candidates, mesh, mesh_dim)
    tokens = candidates[..., -1]
    is_maximal = tokens >= 0
    for values in candidates.view(torch.float64).unbind(-1)[:-1]:
        # Invalid logits have a NaN score, which equals no maximum and so excludes every token.
        is_maximal = is_maximal & (
            values == values.where(is_maximal | values.isnan(), -torch.inf).amax(0)
        )
    invalid_token = torch.iinfo(torch.int64).max
    result = tokens.where(is_maximal, invalid_token).amin(0)
    assert_async(
        (result != invalid_token).all(),
        "gpurand: categorical: logits must not be NaN or +inf, and each row needs a finite logit",
    )
    return result
