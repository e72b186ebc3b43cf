"""Tensor-valued distribution parameters, and validation of scalar and tensor parameters."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import reference
from support.assertions import assert_same_bits
from support.dtypes import parametrize_float_dtypes
from support.generators import get_default_generator
from support.instrumentation import forbid_synchronization
from support.op_cases import FILL_CASES, TENSOR_PARAMETER_BUILDERS, make_tensor_parameters
from support.strategies import generate_probability_tensors, generate_views
from support.subprocesses import run_python

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(61)
parametrize_op_names = pytest.mark.parametrize("name", TENSOR_PARAMETER_BUILDERS)
parametrize_elementwise_fills = pytest.mark.parametrize(
    "fill",
    [fill for fill in FILL_CASES if fill.name in TENSOR_PARAMETER_BUILDERS],
    ids=lambda fill: fill.name,
)


def fill_new_tensor(name, shape, *args, device="cpu", dtype=torch.float32, **kwargs):
    t = torch.empty(shape, dtype=dtype, device=device)
    return getattr(gpurand, name)(t, *args, **{"key": KEY} | kwargs)


@parametrize_op_names
@parametrize_float_dtypes
def test_tensor_parameters_match_scalar_parameters(device, name, dtype):
    for x in 0.125, 0.875:
        scalars = TENSOR_PARAMETER_BUILDERS[name](x, x)
        expected = fill_new_tensor(name, (301, 400), *scalars)
        for shape in (), (400,), (301, 1), (301, 400):
            tensors = [torch.full(shape, p, dtype=dtype, device=device) for p in scalars]
            for parameters in tensors, [tensors[0].cpu(), *scalars[1:]], [scalars[0], *tensors[1:]]:
                assert_same_bits(
                    fill_new_tensor(name, (301, 400), *parameters, device=device), expected
                )


@parametrize_elementwise_fills
def test_elementwise_parameters_match_reference(device, fill):
    parameters = make_tensor_parameters(fill.name, 300)
    expected = [
        reference.compute_element(
            fill.name, (61, 0), i, torch.float32, *(p[i].item() for p in parameters)
        )
        for i in range(300)
    ]
    actual = fill_new_tensor(fill.name, 300, *(p.to(device) for p in parameters), device=device)
    assert_same_bits(actual, torch.stack(expected))


@parametrize_elementwise_fills
@settings(max_examples=60)
@given(st.data(), generate_views(max_elements=20_000))
def test_strided_parameters_match_contiguous_parameters(device, fill, data, view):
    dtype = data.draw(st.sampled_from(fill.dtypes))
    tensors = [data.draw(generate_probability_tensors(view.shape, device)) for _ in range(2)]
    parameters = TENSOR_PARAMETER_BUILDERS[fill.name](*tensors)
    has_batched_key = view.shape and data.draw(st.booleans())
    kwargs = {
        "key": gpurand.split(KEY, view.shape[0]) if has_batched_key else KEY,
        "global_shape": [length + 3 for length in view.shape],
        "global_offset": [1] * len(view.shape),
    }
    buffer, t = view.allocate(dtype, device)
    expected, expected_view = view.allocate(dtype, "cpu")
    getattr(gpurand, fill.name)(t, *parameters, **kwargs)
    contiguous_parameters = [p.cpu().double().expand(view.shape).contiguous() for p in parameters]
    expected_view.copy_(
        fill_new_tensor(fill.name, view.shape, *contiguous_parameters, dtype=dtype, **kwargs)
    )
    assert_same_bits(buffer, expected)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_binomial_count_accepts_integer_tensors(device, dtype):
    counts = torch.arange(0, 2**31, 2**22, device=device)
    expected = fill_new_tensor("binomial_", 512, counts.cpu().double(), 0.3)
    assert_same_bits(
        fill_new_tensor("binomial_", 512, counts.to(dtype), 0.3, device=device), expected
    )


@parametrize_op_names
def test_parameter_may_overlap_output(device, name):
    first_parameter, *other_parameters = make_tensor_parameters(name, 50, 101, device=device)
    other_parameters = [p[:, :-1] for p in other_parameters]
    expected = fill_new_tensor(name, (50, 100), first_parameter[:, :-1], *other_parameters)
    for output_slice in slice(0, -1), slice(1, None):
        t = first_parameter.clone()
        assert_same_bits(
            getattr(gpurand, name)(t[:, output_slice], t[:, :-1], *other_parameters, key=KEY),
            expected,
        )


@parametrize_op_names
@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.not_quick
def test_compile_export_and_vmap_match_eager(device, name):
    class Model(torch.nn.Module):
        def forward(self, t, *parameters):
            return getattr(gpurand, name)(t.clone(), *parameters, key=KEY.to(t.device))

    t, parameters = (
        torch.zeros(4, 30, device=device),
        make_tensor_parameters(name, 4, 30, device=device),
    )
    expected = Model()(t, *parameters)
    assert_same_bits(torch.compile(Model(), fullgraph=True, dynamic=True)(t, *parameters), expected)
    exported = torch.export.export(Model(), (t, *parameters)).run_decompositions()
    assert_same_bits(exported.module()(t, *parameters), expected)
    expected_rows = torch.stack([Model()(*row) for row in zip(t, *parameters, strict=True)])
    assert_same_bits(torch.vmap(Model())(t, *parameters), expected_rows)
    # The overload with the longest name accepts a tensor for every parameter.
    packet = getattr(torch.ops.gpurand, name)
    torch.library.opcheck(
        getattr(packet, max(packet.overloads(), key=len)), (t, *parameters), {"key": KEY.to(device)}
    )


@pytest.mark.gpu
@parametrize_op_names
def test_graph_reads_parameters_at_replay_without_allocating(name):
    t = torch.empty(2000, 3000, device="cuda")
    parameters = make_tensor_parameters(name, 3000, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        getattr(gpurand, name)(t, *parameters)
    for p in parameters:
        p.copy_(p.flip(0))
    torch.manual_seed(2)
    graph.replay()
    torch.manual_seed(2)
    expected = torch.empty_like(t)
    torch.cuda.reset_peak_memory_stats()
    with forbid_synchronization():
        getattr(gpurand, name)(expected, *parameters)
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    assert_same_bits(t, expected)


@pytest.mark.gpu
@pytest.mark.slow
def test_tensor_rate_supports_more_than_2_pow_31_elements():
    t = torch.empty(2**31 + 5, dtype=torch.uint8, device="cuda")
    gpurand.poisson_(t, torch.tensor(11.0, device="cuda"), key=KEY)
    for start in 0, 2**30 - 500, 2**31 - 995:
        shard = {"global_shape": t.shape, "global_offset": [start]}
        assert_same_bits(
            t[start : start + 1000], fill_new_tensor("poisson_", 1000, 11, dtype=t.dtype, **shard)
        )


INVALID_VALUES = [math.nan, -1, math.inf]


@pytest.mark.parametrize(
    ("name", "dtype", "args", "message"),
    [
        *(
            ("gamma_", torch.float32, (a, 1), "concentration must be in")
            for a in (*INVALID_VALUES, 0, 1e26)
        ),
        *(
            ("gamma_", torch.float64, (1, rate), "rate must be in")
            for rate in (*INVALID_VALUES, 1e-26)
        ),
        *(
            ("beta_", torch.half, (1, b), r"b must be in \[1e-25, 1e\+25\]")
            for b in (*INVALID_VALUES, 0)
        ),
        *(
            ("dirichlet_", torch.half, (a,), "concentration must be in")
            for a in (*INVALID_VALUES, 0)
        ),
        *(
            ("poisson_", torch.float64, (rate,), "rate must be in")
            for rate in (*INVALID_VALUES, 1e16)
        ),
        *(
            ("binomial_", torch.int64, (n, 0.5), "count must be in")
            for n in (*INVALID_VALUES, 2**53 + 1)
        ),
        *(("binomial_", torch.int64, (5, p), "p must be in") for p in (*INVALID_VALUES, 1.1)),
        *(("geometric_", torch.float32, (p,), "p must be in") for p in (*INVALID_VALUES, 0, 1.1)),
        ("binomial_", torch.float32, (2.5, 0.5), "count must be an integer"),
        ("binomial_", torch.uint8, (256, 0.5), "count must be at most 255, or count"),
        ("poisson_", torch.int8, (37,), r"rate must be in \[0, 36\] for int8"),
        ("poisson_", torch.int32, (2**31 - 1e5,), "for int32"),
        ("geometric_", torch.int16, (0.0005,), "for int16"),
        ("geometric_", torch.int64, (1e-15,), "for int64"),
        ("gamma_", torch.int32, (1,), "t must be float16"),
        ("poisson_", torch.bool, (1,), "t must be of an integer or a real float"),
    ],
)
def test_invalid_parameters_raise_without_side_effects(device, name, dtype, args, message):
    t, state = torch.ones(3, dtype=dtype, device=device), get_default_generator(device).get_state()
    # Only the middle element is invalid. 2^53 + 1 is not representable in float64.
    tensors = [
        torch.tensor([1, p, 1], dtype=torch.float64 if p != 2**53 + 1 else None) for p in args
    ]
    if name == "binomial_":
        tensors[1][::2] = 0
    for values in args, tensors:
        with pytest.raises(ValueError, match=message):
            getattr(gpurand, name)(t, *values)
    assert (t == 1).all()
    assert torch.equal(get_default_generator(device).get_state(), state)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("cauchy_", (0, -1), "sigma must not be negative"),
        ("cauchy_", (math.nan, 1), "median must be a finite"),
        ("log_normal_", (math.inf, 1), "mean must be within"),
        ("log_normal_", (0, math.nan), "std must be in"),
        ("gamma_", (torch.ones(2),), "concentration must broadcast"),
        ("poisson_", (torch.ones(3, dtype=torch.bool),), "rate must be float16"),
    ],
)
def test_invalid_arguments_raise_value_error(name, args, message):
    with pytest.raises(ValueError, match=message):
        fill_new_tensor(name, 3, *args)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    "call", ["gamma_(t, -t)", "binomial_(t, t, t)", "poisson_(t, t / 0)", "geometric_(t, -t)"]
)
def test_invalid_parameter_triggers_device_assertion(call):
    script = f"import gpurand, torch; t = torch.full([9], .5).cuda(); gpurand.{call}.cpu()"
    result = run_python("-c", script, check=False)
    assert result.returncode != 0
    assert "must be" in result.stderr
