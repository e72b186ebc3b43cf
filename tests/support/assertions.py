"""Assertions on the bits of tensors and on the signatures of ops."""

import inspect

import pytest
import torch

import gpurand


def copy_to_bytes(t):
    """Return the elements of `t` in row-major order as a flat uint8 tensor."""
    return torch.empty(t.shape, dtype=t.dtype, device=t.device).copy_(t).view(-1).view(torch.uint8)


def assert_same_bits(actual, expected):
    """Assert that `actual` and `expected` have equal dtypes, shapes and bit patterns."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    mismatch_mask = copy_to_bytes(actual) != copy_to_bytes(expected).to(actual.device)
    if mismatch_mask.any():
        actual, expected = actual.cpu(), expected.cpu()
        indices = (
            mismatch_mask.nonzero()[:, 0].div(actual.element_size(), rounding_mode="floor").unique()
        )
        first_values = [t.flatten()[indices[0].item()].item() for t in (actual, expected)]
        pytest.fail(
            f"{len(indices)} elements differ, starting at indices {indices[:8].tolist()}; "
            f"first [actual, expected]: {first_values}"
        )


def assert_signature_matches_schema(name):
    """Assert that the Python wrapper `name` has the parameters and defaults of its op schema."""
    schema_arguments = getattr(torch.ops.gpurand, name).default._schema.arguments
    wrapper_parameters = inspect.signature(getattr(gpurand, name)).parameters.values()
    no_default = inspect.Parameter.empty
    assert [
        (parameter.name, parameter.default, parameter.kind == parameter.KEYWORD_ONLY)
        for parameter in wrapper_parameters
    ] == [
        (
            argument.name,
            argument.default_value if argument.has_default_value() else no_default,
            argument.kwarg_only,
        )
        for argument in schema_arguments
    ]
