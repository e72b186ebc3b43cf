"""`sobol_`: agreement with other libraries, scrambling, normal quantiles and argument errors."""

import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import qmc
from support.assertions import assert_same_bits
from support.dtypes import FLOAT_DTYPES, parametrize_float_dtypes
from support.known_answers import compute_sha256
from support.paths import DATA_DIRECTORY
from support.strategies import StridedView

import gpurand

KNOWN_ANSWER_GROUPS = json.loads((DATA_DIRECTORY / "engines.json").read_text())["groups"]
KEY = gpurand.key(13)


def generate_sobol(point_count, dimension_count, dtype=torch.float32, device="cpu", **kwargs):
    return gpurand.sobol_(
        torch.empty(point_count, dimension_count, dtype=dtype, device=device), **kwargs
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("point_count", "dimension_count", "skip"),
    [(1, 1, 0), (70, 21_201, 0), (3000, 7, 1234), (2**21 + 3, 3, 2**25 - 9)],
)
def test_points_match_torch_sobol_engine(device, dtype, point_count, dimension_count, skip):
    engine = torch.quasirandom.SobolEngine(dimension_count)
    expected = (engine.fast_forward(skip) if skip else engine).draw(point_count, dtype=dtype)
    max_value = 1 - torch.finfo(dtype).eps / 2
    assert_same_bits(
        generate_sobol(point_count, dimension_count, dtype, device, skip=skip),
        expected.clamp(max=max_value),
    )


def test_points_match_scipy(device):
    expected = torch.from_numpy(qmc.Sobol(500, scramble=False).random(1024))
    assert_same_bits(generate_sobol(1024, 500, torch.float64, device), expected)


def test_words_match_curand_and_rocrand(device):
    def generate_hex_columns(point_count, dimension_count, skip):
        columns = (
            generate_sobol(point_count, dimension_count, torch.uint32, device, skip=skip)
            .cpu()
            .T.tolist()
        )
        return [" ".join(f"{word:08x}" for word in column) for column in columns]

    for case in (
        KNOWN_ANSWER_GROUPS["sobol32.curand"]["cases"]
        + KNOWN_ANSWER_GROUPS["sobol32.rocrand"]["cases"]
    ):
        if case["offset"] < 2**30:
            assert generate_hex_columns(6, case["dimension"] + 1, case["offset"])[-1] == case["u32"]
    for case in KNOWN_ANSWER_GROUPS["sobol32.curand_host"]["cases"]:
        assert " ".join(generate_hex_columns(5, 3, case["offset"])) == case["u32"]


@settings(max_examples=150)
@given(st.data(), st.integers(0, 3000), st.integers(0, 9) | st.integers(0, 700), st.booleans())
def test_points_are_independent_of_skip_and_strides(
    device, data, point_count, dimension_count, scramble
):
    dtype = data.draw(st.sampled_from([*FLOAT_DTYPES, torch.int32]))
    skip = data.draw(st.integers(0, 2**30 - point_count) | st.just(2**30 - point_count))
    strides = data.draw(
        st.sampled_from([(dimension_count, 1), (1, point_count), (2 * dimension_count + 1, 2)])
    )
    view = StridedView(
        (point_count, dimension_count), tuple(max(stride, 1) for stride in strides), 3
    )
    kwargs = {"scramble": True, "key": KEY} if scramble else {}
    buffer, t = view.allocate(dtype, device)
    expected, expected_view = view.allocate(dtype, "cpu")
    gpurand.sobol_(t, skip=skip, **kwargs)
    prefix_length = min(skip, 37)
    expected_view.copy_(
        generate_sobol(
            prefix_length + point_count,
            dimension_count + 1,
            dtype,
            skip=skip - prefix_length,
            **kwargs,
        )[prefix_length:, :-1]
    )
    assert_same_bits(buffer, expected)


@parametrize_float_dtypes
def test_points_are_less_than_one(device, dtype):
    all_ones_index = 0x2AAAAAAA  # the Gray code of this index selects every direction number
    assert generate_sobol(9, 1, dtype, device, skip=all_ones_index - 4).max() < 1
    assert generate_sobol(2**16, 64, dtype, device, scramble=True, key=KEY).max() < 1


@parametrize_float_dtypes
def test_scrambled_points_are_positive_and_remain_in_stratum(device, dtype):
    points = generate_sobol(65536, 64, dtype, device, scramble=True, key=gpurand.key(0))
    # This coordinate is in the lowest stratum, where rounding could produce 0.
    assert points[42207, 18] < 2**-23
    assert torch.special.ndtri(points.double()).isfinite().all()


def test_scrambled_zero_word_converts_to_positive_value(device):
    kwargs = {"scramble": True, "key": gpurand.key(137), "skip": 9947}
    assert generate_sobol(1, 726, torch.int32, device, **kwargs)[0, -1] == 0
    assert generate_sobol(1, 726, torch.float64, device, **kwargs)[0, -1] == 2**-33


@pytest.mark.parametrize(
    ("dtype", "bit_count"), [(torch.bfloat16, 8), (torch.float32, 16), (torch.float64, 16)]
)
def test_scrambling_preserves_net_property(device, dtype, bit_count):
    points = (
        generate_sobol(2**bit_count, 30, dtype, device, scramble=True, key=KEY, skip=2**bit_count)
        .cpu()
        .double()
    )
    for column in points.T:
        assert (column * 2**bit_count).long().unique().numel() == 2**bit_count
    # Every elementary interval of the first two dimensions contains exactly one point.
    for first_bit_count in range(bit_count + 1):
        interval_indices = (points[:, 0] * 2**first_bit_count).long() << bit_count | (
            points[:, 1] * 2 ** (bit_count - first_bit_count)
        ).long()
        assert interval_indices.unique().numel() == 2**bit_count


def test_scrambled_points_match_known_answer(device):
    assert (
        compute_sha256(generate_sobol(5000, 77, torch.int32, device, scramble=True, key=KEY))[:16]
        == "2620b65f31ce344f"
    )


def test_integration_is_unbiased_and_more_accurate_than_monte_carlo(device):
    def compute_errors(point_sets):
        # The integral of this product over the unit cube is 1.
        integrands = (1 + (torch.stack(point_sets) - 0.5) / torch.arange(1, 9, device=device)).prod(
            -1
        )
        return integrands.mean(1) - 1

    keys = gpurand.split(KEY, 64)
    sobol_errors = compute_errors(
        [generate_sobol(2**12, 8, torch.float64, device, scramble=True, key=key) for key in keys]
    )
    monte_carlo_errors = compute_errors(
        [gpurand.rand(2**12, 8, dtype=torch.float64, device=device, key=key) for key in keys]
    )
    assert sobol_errors.square().mean().sqrt() < monte_carlo_errors.square().mean().sqrt() / 100
    # The tolerance is 4 standard errors of the mean over 64 keys.
    assert abs(sobol_errors.mean()) < 4 * sobol_errors.std() / 8


def test_only_scrambling_advances_generator(device):
    key = torch.ops.gpurand.draw_key(torch.empty(0, device=device))
    torch.manual_seed(0)
    generate_sobol(8, 3, device=device)  # must not consume RNG state
    first, second = (generate_sobol(8, 3, device=device, scramble=True) for _ in range(2))
    assert_same_bits(first, generate_sobol(8, 3, scramble=True, key=key))
    assert not torch.equal(first, second)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_sobol_matches_eager(device, backend):
    def generate_points(t, skip, key):
        return gpurand.sobol_(torch.empty_like(t), skip=skip, scramble=True, key=key)

    compiled = torch.compile(generate_points, backend=backend, fullgraph=True, dynamic=True)
    for point_count in 5, 9:
        arguments = torch.empty(point_count, 3, device=device), point_count, KEY.to(device)
        assert_same_bits(compiled(*arguments), generate_points(*arguments))


def test_sobol_supports_vmap_and_passes_opcheck(device):
    t, keys = torch.zeros(3, 8, 2, device=device), gpurand.split(KEY, 3)
    torch.library.opcheck(torch.ops.gpurand.sobol_, (t[0],), {"skip": 2})
    assert_same_bits(torch.vmap(gpurand.sobol_)(t), generate_sobol(8, 2).expand(3, 8, 2))
    scrambled = torch.vmap(lambda t, key: gpurand.sobol_(t, scramble=True, key=key))(t, keys)
    assert_same_bits(
        scrambled, torch.stack([generate_sobol(8, 2, scramble=True, key=key) for key in keys])
    )
    assert (
        len(torch.vmap(gpurand.sobol_, randomness="different")(t, scramble=True).unique(dim=0)) == 3
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "kwargs", "message"),
    [
        ([4], torch.float32, {}, r"\[points, dimensions\]"),
        ([4, 2], torch.int64, {}, "t must be float16"),
        ([1, 21_202], torch.float32, {}, "at most 21201"),
        ([4, 2], torch.float32, {"skip": -1}, "skip must not be negative"),
        ([4, 2], torch.float32, {"skip": 2**30 - 3}, r"at most 2\^30"),
        ([4, 2], torch.float32, {"key": KEY}, "needs scramble=True"),
        ([4, 2], torch.float32, {"scramble": True, "key": gpurand.split(KEY, 4)}, "one key"),
    ],
)
def test_invalid_arguments_raise_value_error(device, shape, dtype, kwargs, message):
    t = torch.zeros(shape, dtype=dtype, device=device)
    with pytest.raises(ValueError, match=message):
        gpurand.sobol_(t, **kwargs)
    assert not t.any()


@parametrize_float_dtypes
@pytest.mark.parametrize(
    "kwargs", [{}, {"scramble": True, "key": KEY}], ids=["unscrambled", "scrambled"]
)
def test_normal_option_returns_finite_quantiles_of_points(device, dtype, kwargs):
    quantiles = generate_sobol(2**14, 33, dtype, device, normal=True, **kwargs)
    points = generate_sobol(2**14, 33, torch.float64, **kwargs).clamp(
        min=2**-33 if dtype.itemsize == 8 else 2**-32
    )
    tolerance = {"atol": 1e-14 if dtype.itemsize == 8 else 1e-4, "rtol": 4 * torch.finfo(dtype).eps}
    torch.testing.assert_close(quantiles.cpu().double(), torch.special.ndtri(points), **tolerance)
    assert_same_bits(quantiles, generate_sobol(2**14, 33, dtype, normal=True, **kwargs))
    with pytest.raises(ValueError, match="t must be float16"):
        generate_sobol(2, 2, torch.int32, normal=True)
