"""ATen's random ops and the layers that use them, in portable mode."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from support.assertions import assert_same_bits
from support.aten_cases import (
    ATEN_CALLS,
    LAYER_CALLS,
    list_random_aten_ops,
    make_input_matrix,
    parametrize_aten_calls,
)
from support.generators import call_with_seed, count_portable_calls
from torch import distributions
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop
from torch.utils.data import DataLoader

import gpurand
from gpurand import _C

pytestmark = pytest.mark.usefixtures("portable")
UNSUPPORTED_NAME_SUBSTRINGS = "attention", "cudnn", "miopen", "_fill_mem_eff_dropout_mask_"
# These ops consume no RNG state, or have no kernel for the CPU or CUDA.
EXEMPT_NAME_SUFFIXES = (
    "_backward",
    "_fused_sdp_choice",
    "_mps",
    "_nested_tensor_softmax_with_shape",
    "_no_dropout_inplace",
    "_cudnn_init_dropout_state",
)


def get_mt19937_state():
    """Return the CPU generator's state without its first 40 bytes, which count portable calls."""
    return torch.get_rng_state()[40:]


def assert_results_match(name, actual, expected):
    if name in LAYER_CALLS:
        torch.testing.assert_close(actual.cpu(), expected.cpu())
    else:
        assert_same_bits(actual, expected)


def test_random_aten_ops_are_overridden_or_listed_as_unsupported():
    overridden_names, unsupported_names = _C.list_portable_ops(), _C.list_unsupported_ops()
    for name in unsupported_names:
        assert any(substring in name for substring in UNSUPPORTED_NAME_SUBSTRINGS), (
            f"{name} needs an override"
        )
    composite_kinds = "ImplicitAutograd", "ExplicitAutograd", "ExplicitAutogradNonFunctional"
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    names = [op.name() for op in list_random_aten_ops()]
    for name in set(names) - {*overridden_names, *unsupported_names}:
        is_composite = any(has_kernel(name, f"Composite{kind}") for kind in composite_kinds)
        is_absent = not has_kernel(name, "CPU") and not torch.backends.cuda.is_built()
        assert is_composite or is_absent or name.endswith(EXEMPT_NAME_SUFFIXES), name
    assert len(names) > 140


@parametrize_aten_calls
def test_call_consumes_one_key_and_matches_cpu(device, name):
    initial_state = call_with_seed(get_mt19937_state)
    actual = ATEN_CALLS[name](make_input_matrix(device))
    assert torch.equal(get_mt19937_state(), initial_state)
    assert count_portable_calls() == 1
    assert_results_match(name, actual, call_with_seed(ATEN_CALLS[name], make_input_matrix()))
    # Portable mode uses all 64 bits of the seed, whereas ATen's CPU generator uses 32.
    assert not torch.equal(
        actual.cpu(), call_with_seed(ATEN_CALLS[name], make_input_matrix(), seed=7 + 2**32)
    )
    with gpurand.use_portable(False):
        aten_result = ATEN_CALLS[name](make_input_matrix(device))
    assert (actual.shape, actual.dtype) == (aten_result.shape, aten_result.dtype)


@pytest.mark.parametrize("world_size", [2, 4])
def test_rank_results_concatenate_to_global_batch(device, world_size):
    def call_all_ops(x):
        x = x.clone().requires_grad_()
        y = F.dropout(x) + gpurand.dropout(x)
        gradients = torch.autograd.grad(y.sum(), x)
        return [
            *gradients,
            gpurand.categorical(x),
            *(call(x.detach()) for call in ATEN_CALLS.values()),
        ]

    def call_replicated_ops():
        """These outputs have no batch dimension, so they are equal on every rank."""
        return (
            torch.rand((), device=device),
            torch.randperm(9, device=device),
            torch.multinomial(make_input_matrix(device)[0], 4),
        )

    rank_results, expected = [], call_with_seed(call_replicated_ops)
    for rank, x in enumerate(make_input_matrix(device).chunk(world_size)):
        with gpurand.use_portable(part=(rank, world_size)):
            rank_results.append(call_with_seed(call_all_ops, x))
            torch.testing.assert_close(
                call_with_seed(call_replicated_ops), expected, atol=0, rtol=0
            )
    global_results = call_with_seed(call_all_ops, make_input_matrix(device))
    for name, global_result, *shards in zip(
        ["gradient", "categorical", *ATEN_CALLS], global_results, *rank_results, strict=True
    ):
        assert_results_match(name, torch.cat(shards), global_result)


def test_out_overloads_match_functional_overloads(device):
    x = make_input_matrix(device)
    for call in (
        partial(torch.rand, 5, device=device),
        partial(torch.randn, 5, device=device),
        partial(torch.randint, 9, [5], device=device),
        partial(torch.randperm, 50, device=device),
        partial(torch.randperm, 50, device=device, dtype=torch.half),
        partial(torch.normal, x, x[0]),
        partial(torch.normal, 1, x),
        partial(torch.bernoulli, x),
        partial(torch.multinomial, x, 2),
        partial(torch.ops.aten.poisson, x),
    ):
        expected = call_with_seed(call)
        out = expected.new_empty(0)
        assert call_with_seed(partial(call, out=out)) is out
        assert_same_bits(out, expected)


@pytest.mark.parametrize(
    ("dtype", "max_value"),
    [(torch.bool, 1), (torch.int8, 127), (torch.bfloat16, 256), (torch.half, 2048)],
)
def test_random_default_range_matches_aten(device, dtype, max_value):
    values = torch.empty(100_000, dtype=dtype, device=device).random_().float()
    assert torch.equal(values.unique().cpu(), torch.arange(max_value + 1.0))


def list_random_op_infos():
    from torch.testing._internal.common_methods_invocations import op_db

    names = "rand bernoulli cauchy exponential geometric log_normal multinomial normal uniform"
    layers = "dropout", "rrelu", "scaled_dot_product_attention", "fractional_max_pool"
    return [
        info
        for info in op_db
        if info.name.startswith(tuple(names.split())) or any(layer in info.name for layer in layers)
    ]


SUPPORT_PREDICATES = {
    "bernoulli": lambda t, *_: (t == 0) | (t == 1),
    "exponential": lambda t, *_: t > 0,
    "log_normal": lambda t, *_: t > 0,
    "geometric": lambda t, *_: (t >= 1) & (t.double() % 1 == 0),
    "rand_like": lambda t, *_: (t.real >= 0) & (t.real < 1),
    "uniform": lambda t, _, low=0, high=1: (t.real >= low) & (t.real <= high),
    "multinomial": lambda t, weights, *_: weights.gather(-1, t) > 0,
    "randint_like": lambda t, _, *bounds: (t.double() < bounds[-1]) & (t.double() % 1 == 0),
}


@pytest.mark.slow
def test_opinfo_samples_match_aten_metadata_and_support(device):
    sample_count = 0
    for info in list_random_op_infos():
        for dtype in info.supported_dtypes(device) - {torch.complex32}:
            for sample in info.sample_inputs(device, dtype):
                # The OpInfo of rand_like calls randn_like.
                op = torch.rand_like if info.name == "rand_like" else info
                run_op = partial(op, sample.input, *sample.args, **sample.kwargs)
                with gpurand.use_portable(False):
                    expected = run_op()
                actual, expected = (
                    result[0] if isinstance(result, tuple) else result
                    for result in (run_op(), expected)
                )
                sample_count += 1
                assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), info.name
                if info.name in SUPPORT_PREDICATES:
                    assert SUPPORT_PREDICATES[info.name](
                        actual, sample.input, *sample.args
                    ).all(), info.name
    assert sample_count > 1000


def make_distributions(x):
    one_parameter_names = (
        "Bernoulli Categorical Chi2 Dirichlet Exponential Geometric HalfCauchy HalfNormal Poisson"
    )
    two_parameter_names = (
        "Beta Cauchy Gamma Gumbel Laplace Normal LogNormal Uniform Weibull VonMises"
    )
    return [
        *(getattr(distributions, name)(x) for name in one_parameter_names.split()),
        *(getattr(distributions, name)(x + 1, x + 2) for name in two_parameter_names.split()),
        distributions.Binomial(30, x),
        distributions.NegativeBinomial(3, x / 2),
        distributions.Multinomial(5, x[0]),
        distributions.StudentT(x + 3),
        distributions.MultivariateNormal(x[0], x[0].diag()),
    ]


def test_distributions_sample_alike_and_have_gradients(device):
    x = make_input_matrix(device).double().requires_grad_()
    for distribution, cpu_distribution in zip(
        make_distributions(x), make_distributions(x.cpu()), strict=True
    ):
        sample = call_with_seed(distribution.sample, [3])
        assert distribution.support.check(sample).all() or isinstance(
            distribution, distributions.Multinomial
        )
        torch.testing.assert_close(sample.cpu(), call_with_seed(cpu_distribution.sample, [3]))
        if distribution.has_rsample:
            (gradient,) = torch.autograd.grad(
                distribution.rsample().square().sum(), x, retain_graph=True
            )
            assert gradient.isfinite().all()
            assert gradient.any()


@pytest.mark.parametrize("name", ["dropout", "rrelu", *LAYER_CALLS])
def test_gradients_pass_gradcheck_and_checkpointing_recomputes_masks(device, name):
    x = make_input_matrix(device).double()[:2].requires_grad_()
    assert torch.autograd.gradcheck(partial(call_with_seed, ATEN_CALLS[name]), x)
    expected = torch.autograd.grad(call_with_seed(ATEN_CALLS[name], x).square().sum(), x)
    for use_reentrant in False, True:
        x.grad = None
        # torch saves rrelu's noise tensor before filling it, so early stopping would skip the fill.
        with set_checkpoint_early_stop(name != "rrelu"):
            y = call_with_seed(
                partial(checkpoint, use_reentrant=use_reentrant), ATEN_CALLS[name], x
            )
        y.square().sum().backward()
        torch.testing.assert_close(x.grad, *expected)
        assert count_portable_calls() == 1


def test_vmap_respects_randomness_option(device):
    rows = make_input_matrix(device)[:1].repeat(3, 1)
    for call in F.dropout, torch.randn_like:
        assert len(torch.vmap(call, randomness="same")(rows).unique(dim=0)) == 1
        sample_independently = partial(call_with_seed, torch.vmap(call, randomness="different"))
        assert len(sample_independently(rows).unique(dim=0)) == 3
        torch.testing.assert_close(
            sample_independently(rows).cpu(), sample_independently(rows.cpu())
        )


@pytest.mark.parametrize("layer_type", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
@pytest.mark.parametrize("input_format", ["time first", "batch first", "packed"])
@pytest.mark.filterwarnings("error")
def test_rnn_dropout_matches_cpu(device, layer_type, input_format):
    rnn = layer_type(
        3, 5, 3, dropout=0.5, bidirectional=True, batch_first=input_format == "batch first"
    ).double()
    x, batch_dim = make_input_matrix().view(8, 4, 3).double(), int(input_format != "batch first")

    def run_rnn(rnn, x):
        rnn_input = (
            torch.nn.utils.rnn.pack_padded_sequence(x, [8, 7, 2, 1])
            if input_format == "packed"
            else x
        )
        y, state = call_with_seed(rnn, rnn_input)
        return y.data if input_format == "packed" else y, state

    expected = run_rnn(rnn, x)
    assert count_portable_calls() == 2
    device_rnn = copy.deepcopy(rnn).to(device)
    torch.testing.assert_close(
        actual := run_rnn(device_rnn, x.to(device)), expected, check_device=False
    )
    actual[0].sum().backward()
    assert all(weight.grad.any() for weight in device_rnn.parameters())
    if input_format != "packed":
        with gpurand.use_portable(part=(1, 2)):
            rank_output = run_rnn(rnn, x.chunk(2, batch_dim)[1])[0]
        torch.testing.assert_close(rank_output, expected[0].chunk(2, batch_dim)[1])
    # With negligible dropout, the override must match ATen's implementation.
    rnn.dropout = 1e-12
    torch.testing.assert_close(run_rnn(rnn, x), run_rnn(rnn.eval(), x))


def test_attention_with_masks_and_grouped_heads_matches_cpu(device):
    def apply_attention(x, mask):
        query, key_value = x.view(2, 4, 6, 2), x.view(2, 4, 6, 2)[:, :2]
        return F.scaled_dot_product_attention(
            query, key_value, key_value, mask.to(x.device), 0.2, scale=0.7, enable_gqa=True
        )

    boolean_mask = make_input_matrix()[:6, :6] > 0.3
    for mask in boolean_mask, boolean_mask.float():
        expected = call_with_seed(apply_attention, make_input_matrix(), mask)
        torch.testing.assert_close(
            call_with_seed(apply_attention, make_input_matrix(device), mask).cpu(), expected
        )


class NoiseDataset(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        initial_state = get_mt19937_state()  # Changes only if ATen's kernel runs.
        noise = torch.rand(700)[0]
        return index, noise, torch.equal(get_mt19937_state(), initial_state)


@pytest.mark.parametrize("worker_count", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_data_loader_shuffles_reproducibly(worker_count):
    def run_epoch():
        options = {
            "num_workers": worker_count,
            "multiprocessing_context": "fork" if worker_count else None,
        }
        return [
            torch.cat(batches)
            for batches in zip(*DataLoader(NoiseDataset(), 4, True, **options), strict=True)
        ]

    indices, noise, is_portable = call_with_seed(run_epoch)
    assert sorted(indices.tolist()) == list(range(20)) != indices.tolist()
    assert len(noise.unique()) == is_portable.sum() == 20
    torch.testing.assert_close(
        call_with_seed(run_epoch), [indices, noise, is_portable], atol=0, rtol=0
    )
    assert not torch.equal(call_with_seed(run_epoch, seed=7 + 2**32)[0], indices)


def test_compiled_code_matches_eager(device):
    def call_all_ops(x):
        torch.rand_like(x)  # The result is unused, but the call must still consume a key.
        return [call(x) for call in ATEN_CALLS.values()], torch.randperm(9, device=x.device)

    actual, expected = (
        call_with_seed(function, make_input_matrix(device))
        for function in (torch.compile(call_all_ops), call_all_ops)
    )
    assert torch.equal(actual[1], expected[1])
    for name, actual_result, expected_result in zip(
        ATEN_CALLS, actual[0], expected[0], strict=True
    ):
        torch.testing.assert_close(actual_result, expected_result, msg=name)


@pytest.mark.parametrize("part", [None, (1, 2)])
def test_compiled_checkpoint_recomputes_masks(device, part):
    def apply_noise(x):
        return (F.dropout(x.sin()) * gpurand.dropout(x) * torch.rand_like(x)).square()

    def run_step(model):
        x = make_input_matrix(device).requires_grad_()
        y = model(x)
        torch.rand(1)  # Advance the generator between forward and backward.
        return y, *torch.autograd.grad(y.sum(), x), count_portable_calls()

    with gpurand.use_portable(part=part):
        compiled = torch.compile(
            lambda x: checkpoint(apply_noise, x, use_reentrant=False), fullgraph=True
        )
        torch.testing.assert_close(
            call_with_seed(run_step, compiled), call_with_seed(run_step, apply_noise)
        )


def test_code_is_recompiled_when_portable_mode_changes():
    compiled = torch.compile(lambda x: torch.rand_like(x) + 1)
    with gpurand.use_portable(False):
        inductor_result = call_with_seed(compiled, make_input_matrix())
    assert_same_bits(
        call_with_seed(compiled, make_input_matrix()), call_with_seed(torch.rand, 8, 12) + 1
    )
    with gpurand.use_portable(False):
        assert_same_bits(call_with_seed(compiled, make_input_matrix()), inductor_result)
