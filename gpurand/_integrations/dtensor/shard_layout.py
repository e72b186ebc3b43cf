"""Locates a DTensor's local elements in the global tensor."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from torch import Tensor
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from gpurand._torch_internals.dtensor import StridedShard, get_local_tensor


class Axis(NamedTuple):
    """This rank's indices `start` to `start + size` in a dimension of `global_size`."""

    global_size: int
    start: int
    size: int


class Split(NamedTuple):
    """`mesh_dim` shards each of `group_count` equal index ranges of `tensor_dim`."""

    mesh_dim: int
    tensor_dim: int
    group_count: int


def has_same_layout(value: object, t: DTensor) -> TypeGuard[DTensor]:
    """Return whether `value` is a DTensor with the shape, mesh and placements of `t`."""
    return isinstance(value, DTensor) and (
        (value.shape, value.device_mesh, value.placements) == (t.shape, t.device_mesh, t.placements)
    )


def get_row_placements(t: DTensor) -> list[Placement]:
    """Return the placements of `t` with the last dimension and partial values replicated."""
    return [p if 0 <= getattr(p, "dim", -1) < t.dim() - 1 else Replicate() for p in t.placements]


def _list_splits(op_name: str, t: DTensor) -> list[Split]:
    """Return the splits of `t` in the order in which they apply."""
    splits, final_splits = [], []
    for mesh_dim, placement in enumerate(t.placements):
        if isinstance(placement, StridedShard):
            later_rank_counts = [
                t.device_mesh.size(other_mesh_dim)
                for other_mesh_dim, other in enumerate(t.placements)
                if other_mesh_dim > mesh_dim and other == Shard(placement.dim)
            ]
            if later_rank_counts == [placement.split_factor]:
                # FSDP2 splits the shard that results from tensor parallelism.
                final_splits.append(Split(mesh_dim, placement.dim, 1))
            else:
                splits.append(Split(mesh_dim, placement.dim, int(placement.split_factor)))
        elif isinstance(placement, Shard):
            splits.append(Split(mesh_dim, placement.dim, 1))
        elif not placement.is_replicate():
            raise ValueError(
                f"gpurand: {op_name}: the DTensor's placements must be Shard or Replicate, but "
                f"are {t.placements}"
            )
    return splits + final_splits


def _split_axes(
    axes: list[Axis], group_count: int, rank: int, rank_count: int
) -> list[Axis] | None:
    """Divide a dimension into `group_count` equal ranges, and keep this rank's chunk of each.

    Return None if the resulting indices are not evenly spaced.
    """
    (global_size, start, size), *inner_axes = axes
    if size == 0:
        return axes
    if inner_axes and group_count % size == 0:
        split_axes = _split_axes(inner_axes, group_count // size, rank, rank_count)
        return split_axes and [axes[0], *split_axes]
    if group_count > 1:
        group_size = size // group_count
        if size % group_count != 0 or global_size % group_size != 0 or start % group_size != 0:
            return None
        outer_axis = Axis(global_size // group_size, start // group_size, group_count)
        group_axis = Axis(group_size, 0, group_size)
        split_axes = _split_axes([group_axis, *inner_axes], 1, rank, rank_count)
        return split_axes and [outer_axis, *split_axes]
    if inner_axes and size % rank_count != 0:
        return None
    chunk_size = -(-size // rank_count)
    offset = min(rank * chunk_size, size)
    return [Axis(global_size, start + offset, min(chunk_size, size - offset)), *inner_axes]


class LocalShard:
    """This rank's elements of a DTensor, as a rectangular slice of the global tensor.

    A dimension with strided shards is unflattened into several axes to make the slice rectangular.
    `global_shape` and `global_offset` have one entry for each axis.
    """

    def __init__(self, op_name: str, t: DTensor, coordinate: Sequence[int]) -> None:
        self.axes_by_dim = [[Axis(size, 0, size)] for size in t.shape]
        for mesh_dim, dim, group_count in _list_splits(op_name, t):
            rank, rank_count = coordinate[mesh_dim], t.device_mesh.size(mesh_dim)
            if (axes := _split_axes(self.axes_by_dim[dim], group_count, rank, rank_count)) is None:
                raise ValueError(
                    f"gpurand: {op_name}: the DTensor's strided shards must be evenly spaced, but "
                    f"it has shape {list(t.shape)} and placements {t.placements}; redistribute it"
                )
            self.axes_by_dim[dim] = axes
        expected_shape = [math.prod(axis.size for axis in axes) for axes in self.axes_by_dim]
        if expected_shape != (actual_shape := list(get_local_tensor(t).shape)):
            raise ValueError(
                f"gpurand: {op_name}: the DTensor's local shard must have shape {expected_shape} "
                f"for the placements {t.placements}, but has shape {actual_shape}"
            )
        self.global_shape = [axis.global_size for axis in self._list_axes()]
        self.global_offset = [axis.start for axis in self._list_axes()]

    def get_local_view(self, t: DTensor) -> Tensor:
        """Return the local tensor of `t`, which has this layout, with one dimension per axis."""
        local_tensor, sizes = get_local_tensor(t), [axis.size for axis in self._list_axes()]
        return local_tensor if len(sizes) == local_tensor.dim() else local_tensor.view(sizes)

    def slice_global_tensor(self, tensor: Tensor, dim_count: int | None = None) -> Tensor:
        """Return this rank's slice of `tensor`, whose first `dim_count` sizes are the DTensor's."""
        axes = self._list_axes(dim_count)
        trailing_sizes = tensor.shape[len(self.axes_by_dim[:dim_count]) :]
        tensor = tensor.view([*(axis.global_size for axis in axes), *trailing_sizes])
        for dim, axis in enumerate(axes):
            tensor = tensor.narrow(dim, axis.start, axis.size)
        return tensor

    def _list_axes(self, dim_count: int | None = None) -> list[Axis]:
        return [axis for axes in self.axes_by_dim[:dim_count] for axis in axes]
