"""Keys, generators, sharding and compilation of categorical, multinomial and randperm.

To add known-answer vectors, run from the repository root:
    PYTHONPATH=.:tests python tests/ops/test_sampling.py
"""

import json

import pytest
import torch
from support.assertions import assert_same_bits
from support.dtypes import FLOAT_DTYPES
from support.generators import get_default_generator
from support.instrumentation import forbid_synchronization
from support.known_answers import add_known_answers, compute_sha256
from support.op_cases import SAMPLING_CALLS, make_sampling_input
from support.paths import DATA_DIRECTORY
from torch.utils.checkpoint import checkpoint

import gpurand

pytestmark = pytest.mark.quick_module

KEY = gpurand.key(0xFEDCBA9876543210, 0x89ABCDEF01234567)
KNOWN_ANSWERS_PATH = DATA_DIRECTORY / "sampling.json"
parametrize_sampling_calls = pytest.mark.parametrize(
    "call", SAMPLING_CALLS.values(), ids=SAMPLING_CALLS
)


def compute_digests(device):
    """Return a truncated SHA-256 digest of every sampling call, keyed as in sampling.json."""
    return {
        f"{name} {length} {dtype}": compute_sha256(
            call(gpurand, make_sampling_input(200, length, dtype=dtype, device=device), key=KEY)
        )[:16]
        for name, call in SAMPLING_CALLS.items()
        for length in (20, 3001)
        for dtype in (FLOAT_DTYPES if name != "randperm_" else FLOAT_DTYPES[:1])
    }


def test_known_answer_vectors(device):
    assert compute_digests(device) == json.loads(KNOWN_ANSWERS_PATH.read_text())


@parametrize_sampling_calls
def test_wrapper_and_torch_op_consume_one_key(device, call):
    x = make_sampling_input(9, 500, device=device).requires_grad_()
    key, expected_state = torch.ops.gpurand.draw_key(x), get_default_generator(device).get_state()
    for namespace in gpurand, torch.ops.gpurand:
        torch.manual_seed(0)
        assert_same_bits(call(namespace, x), call(gpurand, x, key=key))
        assert torch.equal(get_default_generator(device).get_state(), expected_state)
    assert call(gpurand, x.to("meta")).shape == call(gpurand, x).shape
    assert call(gpurand, x[:0]).numel() == 0


@parametrize_sampling_calls
def test_rows_depend_on_key_and_global_index(device, call):
    x, keys = make_sampling_input(4, 3, 501, device=device), gpurand.split(KEY, 4)
    expected = torch.stack(
        [call(gpurand, batch_entry, key=key) for batch_entry, key in zip(x, keys, strict=True)]
    )
    assert_same_bits(call(gpurand, x, key=keys), expected)
    assert_same_bits(torch.vmap(lambda x, key: call(gpurand, x, key=key))(x, keys), expected)
    shard = {"global_shape": x.shape, "global_offset": [1, 2, 0]}
    assert_same_bits(call(gpurand, x[1:, 2:], key=KEY, **shard), call(gpurand, x, key=KEY)[1:, 2:])


class AllSamplingOps(torch.nn.Module):
    def forward(self, x, key):
        results = [call(gpurand, x, key=key) for call in SAMPLING_CALLS.values()]
        return [*results, gpurand.randperm(x.shape[1], key=key, device=x.device)]


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("frontend", ["inductor", "export"])
@pytest.mark.parametrize("key", [None, KEY], ids=["generator", "key"])
@pytest.mark.not_quick
def test_compiled_and_exported_calls_match_eager(device, frontend, key):
    model = AllSamplingOps()
    if frontend == "export":
        dynamic_dims = {0: torch.export.Dim("rows"), 1: torch.export.Dim("length", min=5)}
        program = torch.export.export(
            model,
            (make_sampling_input(6, 70, device=device), key),
            dynamic_shapes=(dynamic_dims, None),
        )
        compiled = program.run_decompositions().module()
    else:
        compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for shape in (6, 70), (9, 301):
        outputs = []
        for module in compiled, model:
            torch.manual_seed(1)
            outputs.append(module(make_sampling_input(*shape, device=device), key))
        for actual, expected in zip(*outputs, strict=True):
            assert_same_bits(actual, expected)


@pytest.mark.usefixtures("reset_compiler")
@pytest.mark.parametrize("recomputation", ["checkpoint", "zero_memory_budget"])
@pytest.mark.not_quick
def test_compiled_backward_recomputes_same_samples(device, recomputation):
    def scale_by_samples(weight, x):
        return weight * sum(result.sum() for result in AllSamplingOps()(x, None))

    model = (
        scale_by_samples
        if recomputation == "zero_memory_budget"
        else lambda *args: checkpoint(scale_by_samples, *args, use_reentrant=False)
    )
    weight = torch.ones((), dtype=torch.float64, device=device, requires_grad=True)
    with torch._functorch.config.patch(
        activation_memory_budget=float(recomputation != "zero_memory_budget")
    ):
        y = torch.compile(model, backend="aot_eager", fullgraph=True)(
            weight, make_sampling_input(6, 70, device=device)
        )
        y.backward()
    assert weight.grad == y


def test_sampling_ops_pass_opcheck(device):
    x, ops = make_sampling_input(4, 9, device=device), torch.ops.gpurand
    for op, args in (ops.categorical, [x]), (ops.multinomial, [x, 3]), (ops.randperm_, [x.long()]):
        torch.library.opcheck(op.default, args, {"key": KEY.to(device)})


@pytest.mark.gpu
@pytest.mark.parametrize("name", SAMPLING_CALLS)
def test_graph_replay_matches_eager_without_synchronization_or_large_temporaries(name):
    call, x = SAMPLING_CALLS[name], make_sampling_input(16, 300_000, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call(gpurand, x)
    torch.manual_seed(3)
    graph.replay()
    torch.manual_seed(3)
    torch.cuda.reset_peak_memory_stats()
    with forbid_synchronization():
        expected = call(gpurand, x)
    temporary_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert temporary_bytes < (2**16 if "categorical" in name else x.nbytes / 3)
    assert_same_bits(result, expected)


if __name__ == "__main__":
    add_known_answers(KNOWN_ANSWERS_PATH, compute_digests("cpu"))
