"""Portable mode accepts every argument that ATen accepts, including extreme values."""

import math

import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.assertions import assert_same_bits
from support.generators import call_with_seed, count_portable_calls
from torch import distributions

import gpurand

pytestmark = pytest.mark.usefixtures("portable")
MAGNITUDES = [
    0.0,
    5e-324,
    1e-300,
    1e-40,
    1e-30,
    1e-3,
    0.5,
    1.0,
    2.5,
    7e4,
    1e17,
    1e30,
    3e38,
    1e300,
    math.inf,
]
FLOATS = st.sampled_from([*MAGNITUDES, *(-x for x in MAGNITUDES), math.nan]) | st.sampled_from(
    MAGNITUDES
)
INTEGERS = st.sampled_from(
    [0, 1, 2, 3, -1, 127, 256, 2049, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 2, -(2**63)]
)
FLOAT_DTYPES = st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64])
DTYPES = FLOAT_DTYPES | st.sampled_from(
    [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.uint16, torch.uint64,
     torch.complex64, torch.complex128, torch.float8_e4m3fn, torch.float8_e5m2]
)  # fmt: skip
LAYOUTS = {
    "contiguous": lambda t: t.view(2, 3),
    "transposed": lambda t: t.view(3, 2).T,
    "vector": lambda t: t[:3],
    "scalar": lambda t: t[0],
    "empty": lambda t: t[:0],
    "no rows": lambda t: t.view(2, 3)[:0],
    "no columns": lambda t: t.view(2, 3)[:, :0],
    "expanded": lambda t: t[:3].expand(2, 3),
    "overlapping": lambda t: t[:5].unfold(0, 3, 2),
}
# Each call accepts tensors t and u of one shape, floats a and b, and integers i and j.
CALLS = {
    "uniform_": lambda t, u, a, b, i, j: t.uniform_(a, b),
    "normal_": lambda t, u, a, b, i, j: t.normal_(a, b),
    "exponential_": lambda t, u, a, b, i, j: t.exponential_(a),
    "cauchy_": lambda t, u, a, b, i, j: t.cauchy_(a, b),
    "log_normal_": lambda t, u, a, b, i, j: t.log_normal_(a, b),
    "geometric_": lambda t, u, a, b, i, j: t.geometric_(a),
    "bernoulli_": lambda t, u, a, b, i, j: t.bernoulli_(a),
    "bernoulli_ of a tensor": lambda t, u, a, b, i, j: t.bernoulli_(u),
    "bernoulli out": lambda t, u, a, b, i, j: torch.bernoulli(u, out=t),
    "random_": lambda t, u, a, b, i, j: t.random_(),
    "random_ from": lambda t, u, a, b, i, j: t.random_(i, None),
    "random_ between": lambda t, u, a, b, i, j: t.random_(i, j),
    "randperm out": lambda t, u, a, b, i, j: torch.randperm(min(i, 300), out=t),
    "normal of a mean": lambda t, u, a, b, i, j: torch.normal(t, a),
    "normal of a std": lambda t, u, a, b, i, j: torch.normal(a, t),
    "normal of both": lambda t, u, a, b, i, j: torch.normal(t, u),
    "normal out": lambda t, u, a, b, i, j: torch.normal(u, a, out=t),
    "poisson": lambda t, u, a, b, i, j: torch.poisson(t),
    "binomial": lambda t, u, a, b, i, j: torch.binomial(t, u),
    "gamma": lambda t, u, a, b, i, j: torch._standard_gamma(t),
    "dirichlet": lambda t, u, a, b, i, j: torch._sample_dirichlet(t),
    "multinomial": lambda t, u, a, b, i, j: torch.multinomial(t, min(i, 3), j % 2 == 1),
    "dropout": lambda t, u, a, b, i, j: F.dropout(t, a),
    "native_dropout": lambda t, u, a, b, i, j: torch.native_dropout(t, a, j % 2 == 0)[0],
    "rrelu": lambda t, u, a, b, i, j: F.rrelu(t, a, b, training=True, inplace=j % 2 == 1),
}
ARGUMENT_ERRORS = RuntimeError, ValueError, IndexError, TypeError


def make_tensor(values, dtype, layout):
    return LAYOUTS[layout](torch.tensor(values * (6 // len(values)), dtype=torch.float64).to(dtype))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=300)
@given(st.data())
def test_extreme_arguments_are_accepted_if_aten_accepts_them(name, data):
    """Runs only on the CPU, because invalid values trigger ATen's device-side assertions."""
    dtype, layout = data.draw(DTYPES), data.draw(st.sampled_from(list(LAYOUTS)))
    dtypes = dtype, data.draw(st.just(dtype) | DTYPES)
    values = [data.draw(st.lists(FLOATS, min_size=1, max_size=3)) for _ in dtypes]
    scalars = data.draw(st.tuples(FLOATS, FLOATS, INTEGERS, INTEGERS))

    def run_call():
        tensors = [make_tensor(*case, layout) for case in zip(values, dtypes, strict=True)]
        torch.manual_seed(0)
        return CALLS[name](*tensors, *scalars)

    try:
        with gpurand.use_portable(False):
            expected = run_call()
    except ARGUMENT_ERRORS:
        try:
            run_call()
        except ARGUMENT_ERRORS:
            # A failed call consumes no key. The exception is ATen's dropout of integers, which
            # fails after its call of bernoulli_ has succeeded.
            assert count_portable_calls() == 0 or name == "dropout"
    else:
        actual = run_call()
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


INF, NAN = math.inf, math.nan
TINY = torch.finfo(torch.float32).tiny


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda tensor: tensor([0.0]).exponential_(INF), [0]),
        (lambda tensor: tensor([0.0]).half().exponential_(1e-30), [INF]),
        (lambda tensor: tensor([0.0]).normal_(-INF, 1), [-INF]),
        (lambda tensor: tensor([0.0]).normal_(NAN, 1), [NAN]),
        (lambda tensor: tensor([0.0]).half().normal_(1e6, 1), [INF]),
        (lambda tensor: tensor([0.0]).cauchy_(0, INF).abs(), [INF]),
        (lambda tensor: tensor([0.0]).log_normal_(-1e300, 1), [0]),
        (lambda tensor: tensor([0]).to(torch.int8).geometric_(1e-9), [127]),
        (lambda tensor: torch.normal(tensor([3]), 1e-9, out=tensor([0.0])), [3]),
        (lambda tensor: torch.normal(tensor([1.0]), INF).abs(), [INF]),
        (lambda tensor: torch.poisson(tensor([0, 1e20, 3e38, INF])), [0, 1e20, 3e38, INF]),
        (lambda tensor: torch._standard_gamma(tensor([0, 1e-30, 1e30, 3e38])), [0, 0, 1e30, 3e38]),
        (lambda tensor: torch._sample_dirichlet(tensor([1e30, 3e30, 0])), [0.25, 0.75, TINY]),
        (
            lambda tensor: torch.binomial(
                tensor([-1, 5, 5, 5, 0.9, 1e30]), tensor([0.5, -1, 2, NAN, 0.5, 0.75])
            ),
            [0, 0, 5, NAN, 0, 7.5e29],
        ),
    ],
)
def test_extreme_parameters_return_limiting_value(device, call, expected):
    actual = call(lambda values: torch.tensor(values, device=device))
    assert actual.tolist() == pytest.approx(expected, rel=1e-6, abs=1e-44, nan_ok=True)
    assert count_portable_calls() == 1


def test_distributions_accept_zero_concentration(device):
    def sample_all(device):
        def to_tensor(*values):
            return torch.tensor(values, device=device)

        return torch.stack(
            [
                distributions.NegativeBinomial(to_tensor(0.0, 3.0), probs=0.5).sample([1000]),
                distributions.Beta(F.softplus(to_tensor(-60.0, 1.0)), 1).sample([1000]),
                distributions.Dirichlet(to_tensor(1e-30, 1, 1)).sample([1000])[:, :2],
            ]
        )

    samples = call_with_seed(sample_all, device)
    assert samples[..., 0].max() <= TINY
    assert samples[..., 1].mean(1).tolist() == pytest.approx([3, 0.568, 0.5], rel=0.1)
    torch.testing.assert_close(samples.cpu(), call_with_seed(sample_all, "cpu"))


def test_dirichlet_selects_vertex_in_proportion_to_tiny_concentrations(device):
    concentration = torch.tensor([1e-32, 3e-32], device=device).expand(100_000, 2)
    first_vertex_count = (torch._sample_dirichlet(concentration)[:, 0] > 0.5).sum().item()
    assert stats.binomtest(first_vertex_count, 100_000, 0.25).pvalue > 1e-3
    # Control: the test has enough power to reject a nearby probability.
    assert stats.binomtest(first_vertex_count, 100_000, 0.26).pvalue < 1e-6


def test_aten_ops_match_gpurand_ops_in_documented_range(device):
    x = torch.logspace(-24, 15, 4000, device=device)
    for aten_op, op in (torch._standard_gamma, gpurand.gamma_), (torch.poisson, gpurand.poisson_):
        assert_same_bits(call_with_seed(aten_op, x), call_with_seed(op, torch.empty_like(x), x))


def test_gpurand_ops_still_validate_parameters():
    with pytest.raises(ValueError, match="requires 3 values above zero"):
        gpurand.multinomial(torch.tensor([0.7, 0, 0.3, 0]), 3)
    with pytest.raises(ValueError, match="concentration must be in"):
        gpurand.gamma_(torch.empty(2), torch.tensor([0.0, 1.0]))
    with pytest.raises(ValueError, match="lambd must be finite"):
        gpurand.exponential_(torch.empty(2), INF)


@pytest.mark.parametrize("length", [4, 21, 5000])
def test_multinomial_selects_zero_weights_last(device, length):
    weights = torch.zeros(50, length, device=device)
    weights[:, 0], weights[:, 2] = 0.7, 0.3
    for sample_count in 3, length:
        samples = call_with_seed(torch.multinomial, weights, sample_count)
        assert samples[:, :2].sort().values.unique(dim=0).tolist() == [[0, 2]]
        assert (samples.sort().values.diff() > 0).all()
        assert 0 <= samples.min() <= samples.max() < length
        assert_same_bits(samples, call_with_seed(torch.multinomial, weights.cpu(), sample_count))


def test_beam_sampling_with_top_p_matches_cpu(device):
    """Beam sampling can request more samples than top_p leaves positive weights."""

    def generate_tokens(device):
        config = transformers.GPT2Config(
            vocab_size=50,
            n_embd=16,
            n_layer=1,
            n_head=2,
            initializer_range=3.0,
            bos_token_id=0,
            eos_token_id=1,
            pad_token_id=1,
        )
        model = transformers.GPT2LMHeadModel(config).to(device, torch.float64).eval()
        prompt = torch.tensor([[2, 3]], device=device)
        return model.generate(prompt, do_sample=True, num_beams=4, top_p=0.9, max_new_tokens=5)

    assert_same_bits(
        call_with_seed(generate_tokens, device), call_with_seed(generate_tokens, "cpu")
    )
