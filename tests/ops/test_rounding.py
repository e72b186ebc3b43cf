"""Stochastic rounding: absence of bias, representable values, NaN and overflow."""

from fractions import Fraction

import pytest
import torch
from support.assertions import assert_same_bits
from support.dtypes import INTEGER_DTYPE_BY_SIZE, REDUCED_PRECISION_DTYPES
from support.fused_cases import find_adjacent_magnitudes, make_special_values

import gpurand

KEY = gpurand.key(51)
parametrize_reduced_precision_dtypes = pytest.mark.parametrize(
    "dtype", REDUCED_PRECISION_DTYPES, ids=str
)


@parametrize_reduced_precision_dtypes
@pytest.mark.parametrize("source_dtype", [torch.float32, torch.float64], ids=str)
def test_mean_over_all_raw_bits_equals_source(sample_from_bits, dtype, source_dtype):
    info = torch.finfo(dtype)
    min_subnormal = info.tiny * info.eps
    magnitudes = [
        min_subnormal * 123 / 2**16,
        min_subnormal * 2 / 3,
        min_subnormal * 2.7,
        info.tiny * 1.37,
        0.1,
        1.9999,
        info.max * 0.9991,
    ]
    for magnitude in torch.tensor(magnitudes, dtype=torch.float64).to(source_dtype).tolist():
        lower, upper, fraction = (
            t.item()
            for t in find_adjacent_magnitudes(torch.tensor(magnitude, dtype=torch.float64), dtype)
        )
        # Two 15-bit digits cover 30 bits of the fraction, which is exact for these float32 values.
        fraction = Fraction(int(fraction * 2**30), 2**30)
        for sign in 1, -1:
            source = sign * float(Fraction(lower) + fraction * Fraction(upper - lower))
            assert source_dtype == torch.float64 or source == sign * magnitude

            def sum_outputs(retry_bits, source=source, adjacent_magnitudes=(lower, upper)):
                values = sample_from_bits(
                    "copy_stochastic_",
                    [source, source_dtype.itemsize],
                    dtype,
                    range(2**15),
                    retry_bits=retry_bits,
                )
                outputs, counts = (t.tolist() for t in values.double().unique(return_counts=True))
                assert all(abs(value) in adjacent_magnitudes for value in outputs)
                return sum(
                    Fraction(value) * count for value, count in zip(outputs, counts, strict=True)
                )

            # Exactly one first digit needs a retry. It rounds up if retry_bits < second_digit.
            second_digit = int(fraction * 2**30) % 2**15
            rounded_up_sum, rounded_down_sum = sum_outputs(0), sum_outputs(2**15 - 1)
            assert (sum_outputs(max(second_digit - 1, 0)), sum_outputs(second_digit)) == (
                rounded_up_sum,
                rounded_down_sum,
            )
            assert (
                rounded_up_sum * second_digit + rounded_down_sum * (2**15 - second_digit)
            ) / 2**30 == Fraction(source)


def test_source_far_below_min_subnormal_can_round_up(sample_from_bits):
    # The source is 2^-20 of the minimum subnormal, so the two 15-bit digits are 0 and 2^10.
    for retry_bits, expected in (2**10 - 1, 2**-24), (2**10, 0):
        actual = sample_from_bits(
            "copy_stochastic_", [2**-44, 4], torch.half, [0], retry_bits=retry_bits
        )
        assert actual == expected


@parametrize_reduced_precision_dtypes
def test_representable_values_are_unchanged(device, dtype):
    bit_patterns = torch.arange(2 ** (8 * dtype.itemsize)).to(INTEGER_DTYPE_BY_SIZE[dtype.itemsize])
    values = (
        bit_patterns.view(dtype)[~bit_patterns.view(dtype).float().isnan()].repeat(20).to(device)
    )
    assert_same_bits(gpurand.copy_stochastic_(torch.empty_like(values), values.float()), values)
    assert_same_bits(gpurand.add_stochastic_(values.clone(), torch.tensor(-0.0)), values)


@parametrize_reduced_precision_dtypes
def test_nan_propagates_and_overflow_matches_cast(device, dtype):
    t = torch.empty(1000, dtype=dtype, device=device)
    for bits in 0x7FFFFFFF, -1, 0x7F800001:
        source = torch.tensor(bits, dtype=torch.int32, device=device).view(torch.float32)
        assert gpurand.copy_stochastic_(t, source).float().isnan().all()
    out_of_range = make_special_values(dtype)
    out_of_range = out_of_range[out_of_range.abs() > torch.finfo(dtype).max].float().to(device)
    assert_same_bits(
        gpurand.copy_stochastic_(t[: len(out_of_range)], out_of_range), out_of_range.to(dtype)
    )


def test_updates_below_half_ulp_accumulate_without_bias(device):
    rounded_to_nearest, t = (
        torch.ones(20_000, dtype=torch.bfloat16, device=device) for _ in range(2)
    )
    step = torch.tensor(0.001, device=device)
    for key in gpurand.split(KEY, 1000):
        rounded_to_nearest += step
        gpurand.add_stochastic_(t, step, key=key)
    assert (rounded_to_nearest == 1).all()
    standard_error = t.double().std().item() / len(t) ** 0.5
    assert abs(t.double().mean() - 2) < 4 * standard_error < 0.003
