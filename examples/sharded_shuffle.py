"""Shuffle a large dataset. Each rank generates only its batches, and can resume at any step."""

import torch

import gpurand

DATASET_SIZE, BATCH_SIZE, WORLD_SIZE = 10**12, 8, 4


def get_batch_indices(rank: int, epoch: int, step: int) -> torch.Tensor:
    key = gpurand.fold_in(gpurand.key(42), epoch)
    offset = (step * WORLD_SIZE + rank) * BATCH_SIZE
    return gpurand.randperm(
        BATCH_SIZE, key=key, global_shape=[DATASET_SIZE], global_offset=[offset]
    )


indices = torch.cat(
    [get_batch_indices(rank, 0, step) for step in range(100) for rank in range(WORLD_SIZE)]
)
assert len(indices.unique()) == len(indices)
print(f"{len(indices)} distinct sample indices")
print(f"batch of rank 3 at step 10^9: {get_batch_indices(3, 0, 10**9).tolist()}")
