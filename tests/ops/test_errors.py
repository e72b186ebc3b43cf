"""Invalid arguments raise descriptive errors, and modify neither the tensor nor the generator."""

import itertools
import re
from math import inf, nan

import pytest
import torch
from support.assertions import assert_same_bits
from support.generators import get_default_generator
from support.op_cases import parametrize_fills

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(1)
H100_ENGINE = gpurand.torch_cuda(132)


def assert_rejected(fill, t, message, *args, **kwargs):
    """Assert that `fill` raises ValueError, and modifies neither `t` nor the default generator."""
    generator = get_default_generator(t.device.type)
    original, state, version = t.clone(), generator.get_state(), t._version
    with pytest.raises(ValueError, match=message):
        fill(t, *args, **kwargs)
    assert_same_bits(t.to_dense(), original.to_dense())
    assert torch.equal(generator.get_state(), state)
    assert t._version == version


INVALID_PARAMETER_CASES = [
    ("uniform_", torch.float32, {"low": nan}, "low must be a finite number"),
    ("uniform_", torch.float32, {"high": inf}, "high must be a finite number"),
    ("uniform_", torch.float32, {"low": 2, "high": 1}, "low must not exceed high"),
    ("uniform_", torch.float16, {"high": 70_000}, "high .*65504 for float16"),
    ("uniform_", torch.float32, {"low": -3e38, "high": 3e38}, "high - low must be"),
    ("uniform_", torch.float64, {"low": -1e308, "high": 1e308}, "high - low must be"),
    ("uniform_", torch.float16, {"low": -32_785, "high": 32_718}, "overflows float16"),
    ("uniform_", torch.int32, {}, "t must be .* but is int32"),
    ("uniform_", torch.float8_e4m3fn, {}, "t must be .* but is float8_e4m3fn"),
    ("bernoulli_", torch.bool, {"p": -0.1}, r"p must be in \[0, 1\], but is -0.1"),
    ("bernoulli_", torch.bool, {"p": 1.0000001}, "but is 1.0000001"),
    ("bernoulli_", torch.bool, {"p": nan}, "p must be in"),
    ("bernoulli_", torch.complex64, {}, "t must be .* but is complex64"),
    ("logistic_", torch.float32, {"std": -1}, "std must not be negative"),
    ("logistic_", torch.float32, {"scale": -1}, "scale must not be negative"),
    ("logistic_", torch.float32, {"std": nan}, "std must be a finite number"),
    ("logistic_", torch.float16, {"mean": 1e5}, "mean must be a finite number"),
    ("logistic_", torch.float32, {"std": 1, "scale": 1}, "std or scale, not both"),
    ("logistic_", torch.complex64, {}, "t must be"),
    ("logistic_", torch.float32, {"engine": "torch"}, "does not support this distribution"),
    ("normal_", torch.float32, {"std": -1}, "std must not be negative"),
    ("normal_", torch.float32, {"mean": nan}, "mean must be a finite number"),
    ("normal_", torch.int64, {}, "t must be"),
    (
        "normal_",
        torch.float32,
        {"engine": gpurand.torch_rocm(1), "key": KEY},
        "does not support this",
    ),
    ("exponential_", torch.float32, {"engine": H100_ENGINE, "key": KEY}, "does not support this"),
    ("exponential_", torch.float32, {"lambd": 0}, "lambd must be finite and above zero"),
    ("exponential_", torch.float32, {"lambd": inf}, "lambd must be finite and above zero"),
    ("exponential_", torch.float16, {"lambd": 1e-6}, "1 / lambd must be"),
    ("gumbel_", torch.float32, {"scale": -1}, "scale must not be negative"),
    ("gumbel_", torch.float32, {"loc": inf}, "loc must be a finite number"),
    ("trunc_normal_", torch.float32, {"std": 0}, "std must be above zero"),
    ("trunc_normal_", torch.float32, {"a": 3}, "a must not exceed b"),
    ("trunc_normal_", torch.float32, {"b": nan}, "a must not exceed b"),
    ("trunc_normal_", torch.float32, {"a": inf, "b": inf}, "a must be a finite number"),
    ("randint_", torch.int32, {"low": 3, "high": 3}, "low must be less than high"),
    ("randint_", torch.int8, {"low": 0, "high": 129}, "from -128 to 128 for int8"),
    ("randint_", torch.uint8, {"low": -1, "high": 2}, "from 0 to 256 for uint8, but are -1 and"),
    ("randint_", torch.bool, {"low": 0, "high": 3}, "from 0 to 2 for bool"),
    ("randint_", torch.int64, {"low": 0, "high": 2**63 + 1}, "and 9223372036854775809"),
    ("randint_", torch.int64, {"low": 0, "high": 2**64}, "in the range of torch.int64"),
    ("randint_", torch.uint64, {"low": -(2**70), "high": 1}, "in the range of torch.uint64"),
    ("randint_", torch.int64, {"low": 0, "high": 2.5}, "must be integers"),
    ("randint_", torch.float32, {"low": 0, "high": 2}, "t must be bool or an integer type"),
    ("bits_", torch.bool, {}, "t must be of an integer type"),
    ("bits_", torch.int32, {"p": 2}, "p must be in"),
    ("bernoulli_", torch.bool, {"p": torch.tensor([0.5] * 5 + [1.5])}, "p must be in .* 1.5"),
    ("bernoulli_", torch.bool, {"p": torch.tensor([0.5] * 5 + [nan])}, "p must be in"),
    ("bernoulli_", torch.bool, {"p": torch.tensor(-1.0)}, "p must be in"),
    ("bernoulli_", torch.bool, {"p": torch.ones(4)}, "p must broadcast"),
    ("bernoulli_", torch.bool, {"p": torch.ones(1, 4, 6)}, "p must broadcast"),
    ("bernoulli_", torch.bool, {"p": torch.tensor(1)}, "p must be float16"),
    (
        "bernoulli_",
        torch.bool,
        {"p": torch.ones(6), "engine": H100_ENGINE, "key": KEY},
        "does not support this",
    ),
    ("uniform_", torch.float32, {"engine": "torch", "key": KEY}, "accepts no key"),
    ("uniform_", torch.float32, {"engine": H100_ENGINE}, "needs one key"),
    (
        "uniform_",
        torch.float32,
        {"engine": H100_ENGINE, "key": gpurand.split(KEY, 4)},
        "needs one key",
    ),
    ("uniform_", torch.float32, {"engine": H100_ENGINE, "key": gpurand.key(1, 2)}, "multiple of 4"),
    ("uniform_", torch.float32, {"engine": gpurand.torch_cuda(0), "key": KEY}, "sm_count from 1"),
    ("uniform_", torch.float32, {"engine": "torch_cuda:132", "key": KEY}, "threads_per_sm"),
    (
        "uniform_",
        torch.float32,
        {"engine": H100_ENGINE, "key": KEY, "global_shape": [4, 6], "global_offset": [0, 0]},
        "accepts no global_shape",
    ),
]
INVALID_KEYWORD_CASES = [
    ({"engine": "philox"}, "engine must be .*'portable'.* but is 'philox'"),
    ({"key": KEY, "generator": torch.Generator()}, "key or generator, not both"),
    ({"key": KEY.int()}, "key must be an int64 or uint64 tensor, but is int32"),
    ({"key": KEY[0]}, r"key must have shape \[..., 2\]"),
    ({"key": KEY.repeat(2)}, r"key must have shape \[..., 2\]"),
    ({"key": KEY.to("meta")}, "key must hold data"),
    ({"key": gpurand.split(KEY, 3)}, "leading dimensions of key"),
    ({"key": KEY.expand(4, 6, 1, 2)}, "leading dimensions of key"),
    ({"key": KEY, "global_shape": [4, 6]}, "together"),
    ({"key": KEY, "global_offset": [0, 0]}, "together"),
    ({"engine": "portable", "global_shape": [4, 6], "global_offset": [0, 0]}, "needs a key"),
    ({"global_shape": [4, 6], "global_offset": [0, 0]}, "needs a key"),
    ({"key": KEY, "global_shape": [24], "global_offset": [0]}, "one entry for each"),
    ({"key": KEY, "global_shape": [4, 8], "global_offset": [0, 3]}, "must be inside"),
    ({"key": KEY, "global_shape": [4, 8], "global_offset": [0, -1]}, "must be inside"),
    ({"key": KEY, "global_shape": [4, -(2**63)], "global_offset": [0, 0]}, "must be inside"),
    ({"key": KEY, "global_shape": [2**40, 2**40], "global_offset": [0, 0]}, r"at most 2\^49"),
]


@pytest.mark.parametrize("namespace", [gpurand, torch.ops.gpurand], ids=["wrapper", "ops"])
@pytest.mark.parametrize(("name", "dtype", "kwargs", "message"), INVALID_PARAMETER_CASES)
def test_invalid_parameters_raise_value_error(device, namespace, name, dtype, kwargs, message):
    t = torch.ones(4, 6, dtype=dtype, device=device)
    assert_rejected(getattr(namespace, name), t, message, **kwargs)


@parametrize_fills
@pytest.mark.parametrize(("kwargs", "message"), INVALID_KEYWORD_CASES)
def test_invalid_keyword_arguments_raise_value_error(device, fill, kwargs, message):
    assert_rejected(fill, fill.allocate_output(4, 6, device=device).fill_(1), message, **kwargs)


@parametrize_fills
def test_arguments_are_validated_for_empty_and_meta_tensors(fill):
    for t in fill.allocate_output(0), fill.allocate_output(3, device="meta"):
        with pytest.raises(ValueError, match="engine must be"):
            fill(t, engine="")


@parametrize_fills
def test_sparse_and_self_overlapping_tensors_raise_value_error(device, fill):
    t = fill.allocate_output(12, device=device).fill_(1)
    assert_rejected(fill, t.to_sparse(), "t must be a dense tensor")
    assert_rejected(fill, t.expand(2, 12), "share memory")
    assert_rejected(fill, t.unfold(0, 3, 2), "share memory")


def test_internal_overlap_detection_is_exact():
    for shape in (2, 3), (3, 3), (2, 2, 3):
        for strides in itertools.product(range(1, 8), repeat=len(shape)):
            offsets = torch.arange(50).as_strided(shape, strides).flatten()
            buffer = torch.zeros(50)
            if offsets.unique().numel() < offsets.numel():
                assert_rejected(gpurand.uniform_, buffer.as_strided(shape, strides), "share memory")
            else:
                gpurand.uniform_(buffer.as_strided(shape, strides), 1, 2)
                assert torch.equal(buffer.nonzero().flatten(), offsets.sort().values)


@pytest.mark.gpu
@parametrize_fills
def test_generator_on_wrong_device_raises_value_error(fill):
    assert_rejected(fill, fill.sample(5), "generator must be on", generator=torch.Generator("cuda"))
    if fill.has_aten_equivalent:
        t = fill.sample(5, device="cuda")
        assert_rejected(fill, t, "generator must be on", generator=torch.Generator())


def test_wrong_argument_type_error_names_parameter():
    with pytest.raises(RuntimeError, match="for argument 'low'"):
        gpurand.uniform_(torch.empty(3), "0")


@pytest.mark.parametrize(
    "call",
    [
        lambda key: gpurand.uniform_(torch.empty(3), key=key),
        lambda key: gpurand.sobol_(torch.empty(3, 3), scramble=True, key=key),
        lambda key: gpurand.randint(5, [3], key=key),
        lambda key: gpurand.fold_in(key, 1),
        gpurand.split,
    ],
)
def test_integer_key_raises_value_error(call):
    with pytest.raises(ValueError, match=r"use gpurand\.key\(42\)"):
        call(42)


@pytest.mark.parametrize(
    ("call", "parameter_name"),
    [
        (gpurand.dropout, "x"),
        (lambda x, **kwargs: gpurand.dropout(x.requires_grad_(), **kwargs), "x"),
        (gpurand.categorical, "logits"),
        (lambda x, **kwargs: gpurand.multinomial(x, 2, **kwargs), "weights"),
    ],
)
def test_error_messages_name_first_parameter_of_op(call, parameter_name):
    key = gpurand.key(1)
    for x, kwargs in (
        (torch.ones(3, 4).to_sparse(), {}),
        (torch.ones(3, 4), {"key": gpurand.split(key, 2)}),
        (torch.ones(3, 4), {"key": key, "global_shape": [3], "global_offset": [0]}),
        (torch.ones(3, 4), {"key": key, "global_shape": [3, 4], "global_offset": [1, 0]}),
    ):
        with pytest.raises(ValueError, match=rf"\b{parameter_name}\b") as error:
            call(x, **kwargs)
        assert not re.search(r"\bt\b", str(error.value))


@pytest.mark.parametrize("parameters", [(1.0, inf), (-inf, 1.0)])
def test_infinite_parameter_raises_under_functionalize(parameters):
    with pytest.raises(ValueError, match=r"must be in \[1e-25"):
        torch.func.functionalize(lambda t: gpurand.beta_(t, *parameters))(torch.empty(3))


@pytest.mark.parametrize("alpha", [nan, inf, -1e39])
def test_non_finite_or_overflowing_alpha_raises_value_error(device, alpha):
    t = torch.zeros(3, dtype=torch.bfloat16, device=device)
    state = get_default_generator(device).get_state()
    for destination, other in (t, t + 1), ([t], [t + 1]):
        with pytest.raises(ValueError, match="alpha must be a finite number"):
            gpurand.add_noise_(destination, alpha)
        with pytest.raises(ValueError, match="alpha must be a finite number"):
            gpurand.add_stochastic_(destination, other, alpha)
    assert not t.any()
    assert torch.equal(get_default_generator(device).get_state(), state)
