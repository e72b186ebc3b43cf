"""Groups of dtypes."""

import pytest
import torch

FLOAT_DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX_DTYPES = [torch.complex64, torch.complex128]
INTEGER_DTYPES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
WIDE_UNSIGNED_DTYPES = [torch.uint16, torch.uint32, torch.uint64]

REDUCED_PRECISION_DTYPES = [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]
INTEGER_DTYPE_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
parametrize_float_dtypes = pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
