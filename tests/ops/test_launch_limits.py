"""Work that exceeds HIP's limit of 2^32 threads for a launch, which is enforced on CUDA too."""

import pytest
import torch
from support.assertions import assert_same_bits

import gpurand

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
KEY = gpurand.key(14)


def test_randperm_exceeding_thread_limit_matches_cpu():
    row_count = 2**22 + 3
    actual = gpurand.randperm_(
        torch.empty(row_count, 1024, dtype=torch.int32, device="cuda"), key=KEY
    )
    shard = {"global_shape": actual.shape, "global_offset": [row_count - 6, 0]}
    assert_same_bits(
        actual[-6:], gpurand.randperm_(torch.empty(6, 1024, dtype=torch.int32), key=KEY, **shard)
    )


@pytest.mark.parametrize("options", [{}, {"top_k": 5}], ids=str)
def test_categorical_exceeding_thread_limit_matches_cpu(options):
    """A row of 65 logits uses a thread block of 32 threads."""
    row_count, row = 2**27 + 3, torch.linspace(0, 1, 65)
    actual = gpurand.categorical(row.cuda().expand(row_count, 65), key=KEY, **options)
    for first_row in 2**25 - 20, row_count - 40:
        shard = {"global_shape": [row_count, 65], "global_offset": [first_row, 0]}
        expected = gpurand.categorical(row.expand(40, 65), key=KEY, **shard, **options)
        assert_same_bits(actual[first_row : first_row + 40], expected)
