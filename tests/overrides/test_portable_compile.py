"""In portable mode, compiled code returns the same values as eager code."""

import pytest
import torch
from support.aten_cases import list_random_aten_ops, make_input_matrix
from support.generators import call_with_seed, count_portable_calls
from support.subprocesses import run_script
from torch.utils.checkpoint import checkpoint

import gpurand

pytestmark = pytest.mark.usefixtures("portable")
# Kernels of one backend, layers that other tests cover, and overloads for named tensors.
EXCLUDED_NAME_SUBSTRINGS = (
    "attention",
    "cudnn",
    "miopen",
    "_mps",
    "nested",
    "sdp",
    "mem_eff",
    "lstm",
    "gru",
    "rnn",
    "names",
)
NON_TENSOR_ARGUMENTS = {
    "p": 0.3,
    "mean": 0.5,
    "std": 2.0,
    "low": 3,
    "from": 3,
    "high": 50,
    "to": 50,
    "n": 20,
    "num_samples": 3,
    "size": [8, 12],
    "train": True,
    "training": True,
    "generator": None,
}


def call_with_schema(op, x):
    """Call `op` with `x`, or a copy if it is written, for every tensor parameter."""
    arguments = {}
    for parameter in op._schema.arguments:
        is_written = parameter.alias_info is not None and parameter.alias_info.is_write
        if parameter.name == "device":
            arguments["device"] = x.device
        elif str(parameter.type) != "Tensor":
            if parameter.name in NON_TENSOR_ARGUMENTS:
                arguments[parameter.name] = NON_TENSOR_ARGUMENTS[parameter.name]
        else:
            arguments[parameter.name] = (
                x.clone() if is_written else x - 0.5 if "rrelu" in op.name() else x
            )
    if op.name().startswith("aten::uniform"):
        arguments |= {"from": -1.0, "to": 3.0}
    return op(**arguments)


def list_compilable_ops(device):
    """Return the ops to test. Functionalization converts each `out=` overload to one of them."""
    return [
        op
        for op in list_random_aten_ops()
        if not any(substring in op.name() for substring in EXCLUDED_NAME_SUBSTRINGS)
        and not any(parameter.is_out for parameter in op._schema.arguments)
        # torch cannot put these in a graph, with or without gpurand.
        and not op.name().startswith(
            ("aten::randint_like.Tensor", "aten::random.from", "aten::random_.from")
        )
        and (device == "cuda" or "_fused_dropout" not in op.name())
    ]


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_random_aten_ops_match_eager(device, layout):
    torch._inductor.config.fallback_random = False  # Portable mode must override this.
    x = make_input_matrix(device)
    if layout == "transposed":
        x = x.T.contiguous().T
    ops = list_compilable_ops(device)
    assert len(ops) > 60

    @torch.compiler.allow_in_graph
    def call_every_op(x):
        return [call_with_schema(op, x) for op in ops]

    expected, expected_call_count = call_with_seed(call_every_op, x), count_portable_calls()
    actual = call_with_seed(torch.compile(lambda x: call_every_op(x), fullgraph=True), x)
    for op, actual_result, expected_result in zip(ops, actual, expected, strict=True):
        torch.testing.assert_close(actual_result, expected_result, msg=op.name())
    assert count_portable_calls() == expected_call_count


@pytest.mark.usefixtures("reset_compiler")
def test_checkpointed_ops_with_strided_parameters_match_eager(device):
    def apply_noise(x):
        parameter = (x.detach() + 1).T
        return x.T * torch.poisson(parameter) * torch.normal(parameter, parameter[:, :1])

    def compute_gradient(model):
        x = make_input_matrix(device).requires_grad_()
        return torch.autograd.grad(call_with_seed(model, x).sum(), x)

    compiled = torch.compile(lambda x: checkpoint(apply_noise, x, use_reentrant=False))
    torch.testing.assert_close(compute_gradient(compiled), compute_gradient(apply_noise))


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("layer_type", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
@pytest.mark.parametrize("batch_first", [False, True])
def test_rnns_match_eager(device, layer_type, batch_first):
    rnn = layer_type(4, 5, 2, dropout=0.5, batch_first=batch_first).to(device, torch.float64)
    x = make_input_matrix(device).double()[:2].view(3, 2, 4)
    with torch._dynamo.config.patch(allow_rnn=True):
        actual = call_with_seed(torch.compile(lambda x: rnn(x)[0], backend="aot_eager"), x)
    torch.testing.assert_close(actual, call_with_seed(rnn, x)[0])


@pytest.mark.usefixtures("reset_compiler")
def test_compile_options_cannot_enable_inductor_rng(device):
    def sample_noise(x):
        return torch.distributions.Bernoulli(x, validate_args=False).sample() + torch.rand_like(x)

    compiled = torch.compile(sample_noise, options={"fallback_random": False})
    torch.testing.assert_close(
        call_with_seed(compiled, make_input_matrix(device)),
        call_with_seed(sample_noise, make_input_matrix(device)),
    )


def test_use_portable_inside_compiled_function_matches_eager(device):
    def sample_in_both_states(x):
        with gpurand.use_portable(False):
            x = x + torch.rand_like(x)
        return x * torch.rand_like(x)

    actual = call_with_seed(
        torch.compile(sample_in_both_states, backend="aot_eager"), make_input_matrix(device)
    )
    torch.testing.assert_close(
        actual, call_with_seed(sample_in_both_states, make_input_matrix(device))
    )


@pytest.mark.slow
def test_disk_cache_key_includes_portable_state(tmp_path):
    """A process without gpurand may reuse only code that was compiled outside portable mode."""
    definitions = """
        import torch
        from torch._dynamo.utils import counters
        portable_function = torch.compile(lambda: torch.rand(4) + 1)
        default_function = torch.compile(lambda: torch.rand(4) * 2)
    """
    cache_environment = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    run_script(
        definitions
        + """
        import gpurand
        with gpurand.use_portable():
            portable_function()
        default_function()
        """,
        **cache_environment,
    )
    run_script(
        definitions
        + """
        torch._inductor.config.fallback_random = True
        for compiled in portable_function, default_function:
            torch.manual_seed(0)
            actual = compiled()
            torch.manual_seed(0)
            assert torch.equal(actual, compiled.__wrapped__())
        assert counters["inductor"]["fxgraph_cache_hit"] == 0
        torch.compiler.reset()
        torch._inductor.config.fallback_random = False
        default_function()
        assert counters["inductor"]["fxgraph_cache_hit"] == 1
        """,
        **cache_environment,
    )
