"""The list of fill ops, their signatures, and the scalar types that they accept."""

import numpy as np
import pytest
import torch
from support.assertions import assert_same_bits, assert_signature_matches_schema
from support.fused_cases import IN_PLACE_FUSED_CASES
from support.op_cases import FILL_CASES, parametrize_fills

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(5)


def test_case_tables_cover_every_fill_op():
    qualified_names = torch._C._dispatch_get_all_op_names()
    op_names = {
        name.removeprefix("gpurand::") for name in qualified_names if name.startswith("gpurand::")
    }
    covered_names = (
        {fill.name for fill in FILL_CASES}
        | {"dirichlet_", "rand_uniform_", "randperm_", "sobol_"}
        | {op.name for op in IN_PLACE_FUSED_CASES}
    )
    assert {name for name in op_names if name.endswith("_")} == covered_names


@parametrize_fills
def test_wrapper_signature_matches_schema(fill):
    assert_signature_matches_schema(fill.name)


@pytest.mark.parametrize("namespace", [gpurand, torch.ops.gpurand], ids=["wrapper", "ops"])
def test_numpy_scalars_and_0_dim_tensors_are_accepted_as_scalars(device, namespace):
    def run_fill(name, dtype, *args):
        return getattr(namespace, name)(torch.empty(99, dtype=dtype, device=device), *args, key=KEY)

    for scalar_type in np.float16, np.float32, np.array, torch.tensor:
        for name, dtype in ("bernoulli_", torch.bool), ("bits_", torch.int8), ("normal_", float):
            assert_same_bits(run_fill(name, dtype, scalar_type(0.25)), run_fill(name, dtype, 0.25))
    for scalar_type in np.int8, np.uint64, np.array, torch.tensor:
        expected = run_fill("randint_", torch.int64, 3, 9)
        assert_same_bits(
            run_fill("randint_", torch.int64, scalar_type(3), scalar_type(9)), expected
        )
        assert_same_bits(gpurand.randint(scalar_type(3), scalar_type(9), [99], key=KEY), expected)
    assert_same_bits(run_fill("randint_", torch.uint64, 0, 2**64), run_fill("bits_", torch.uint64))
    max_values = run_fill("randint_", torch.uint64, 2**64 - 2, 2**64)
    assert set(max_values.tolist()) == {2**64 - 2, 2**64 - 1}
