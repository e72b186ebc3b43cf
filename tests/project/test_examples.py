"""The programs in examples/, and the Python code blocks in the README and docs/."""

import ast
import re
import runpy
import socket
import traceback
from functools import partial

import pytest
import torch
from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python

import gpurand

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
PYTHON_BLOCK_PATTERN = re.compile(r"```python\n(.*?)```", re.DOTALL)


def load_example(name):
    """Run the example `name`, except its `__main__` block, and return its global variables."""
    return runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"))


def run_example_and_parse_losses(name):
    """Run the example `name` as a script, and return the losses that it prints, by label."""
    stdout = run_python(EXAMPLES_DIRECTORY / f"{name}.py").stdout
    matches = re.findall(r"(\w[^:;\n]*): (\d+\.\d+)", stdout)
    return {label: float(loss) for label, loss in matches}


def test_same_run_losses_match_cpu_in_portable_mode(device):
    train_model = load_example("same_run")["train_model"]
    with gpurand.use_portable():
        actual, expected = train_model(device), train_model("cpu")
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)
    assert actual[-1] < actual[0] / 2
    assert not torch.allclose(actual, train_model(device), atol=0.1)


def test_sharded_shuffle_batches_are_slices_of_global_permutation():
    example = load_example("sharded_shuffle")
    key = gpurand.fold_in(gpurand.key(42), 0)
    expected = gpurand.randperm(3200, key=key, global_shape=[10**12], global_offset=[0])
    assert torch.equal(example["indices"], expected)
    assert len(expected.unique()) == 3200
    assert not torch.equal(example["get_batch_indices"](rank=0, epoch=1, step=0), expected[:8])


def test_porting_batched_keys_match_individual_calls():
    example = load_example("porting")
    expected_rows = torch.stack([gpurand.rand(5, key=key) for key in example["keys"]])
    assert torch.equal(example["rows"], expected_rows)
    assert example["torch_key"].tolist() == example["key"].tolist()
    assert example["tokens"].shape == (3,)
    assert set(example["tokens"].tolist()) <= set(range(5))
    assert example["uniforms"].mean().item() == pytest.approx(0.5, abs=0.02)


def test_diffusion_noise_is_independent_of_layout_and_dtype():
    noise = load_example("diffusion_noise")["noise"]
    assert noise.dtype == torch.bfloat16
    assert noise.is_contiguous(memory_format=torch.channels_last)
    expected = gpurand.randn(4 * 64 * 64, key=gpurand.fold_in(gpurand.key(1234), 2))
    assert torch.equal(noise.cpu().flatten(), expected.bfloat16())


@pytest.mark.slow
def test_stochastic_adamw_matches_float32_loss():
    losses = run_example_and_parse_losses("bfloat16_adamw")
    stochastic_loss = losses["bfloat16 loss, stochastic rounding"]
    assert stochastic_loss < 2 * losses["float32 loss"]
    assert stochastic_loss < losses["bfloat16 loss, rounding to nearest"] / 100


@pytest.mark.slow
def test_zeroth_order_training_reduces_loss():
    pytest.importorskip("transformers")
    losses = run_example_and_parse_losses("zeroth_order")
    # An untrained model's loss is close to log(vocab_size) = log(64).
    assert losses["initial loss"] == pytest.approx(4.16, abs=0.2)
    assert losses["final loss"] < 0.8 * losses["initial loss"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_zeroth_order_evaluations_leave_weights_unchanged(device, dtype):
    pytest.importorskip("transformers")
    example = load_example("zeroth_order")
    layer = torch.nn.Linear(16, 16).to(device, dtype)
    initial_weights = [weight.clone() for weight in layer.parameters()]
    optimizer = example["ZerothOrderOptimizer"](layer, learning_rate=0)
    perturbed_weights = []

    def compute_loss():
        perturbed_weights.append(layer.weight)
        return layer.weight.float().sum()

    for key in gpurand.split(gpurand.key(0), 1000):
        optimizer.step(compute_loss, key)
    assert all(map(torch.equal, optimizer.weights, initial_weights))
    assert not any(torch.equal(weight, initial_weights[0]) for weight in perturbed_weights)


@pytest.mark.slow
def test_sharded_init_matches_unsharded_weights_under_torchrun():
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    result = run_python(
        *("-m", "torch.distributed.run", "--nproc-per-node", 2),
        *("--master-addr", "127.0.0.1", "--master-port", free_port),
        EXAMPLES_DIRECTORY / "sharded_init.py",
        GLOO_SOCKET_IFNAME="lo",
    )
    # Every rank asserts the equality of each weight, and run_python checks the exit status.
    expected_line = "world size 2: the sharded weights equal the unsharded weights"
    assert result.stdout.splitlines().count(expected_line) == 1


def test_sample_logits_decoding_is_batch_invariant(device):
    transformers = pytest.importorskip("transformers")
    example = load_example("sample_logits")
    config = transformers.GPT2Config(
        vocab_size=500, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    model = transformers.GPT2LMHeadModel(config).to(device, torch.float64).eval()
    prompt = torch.tensor([[1, 2]], device=device)
    generate_tokens = partial(example["generate_tokens"], model, prompt, token_count=9)
    request_type = example["Request"]
    requests = [
        request_type(seed=1),
        request_type(seed=2),
        request_type(seed=3, temperature=0.0),
        request_type(seed=4, temperature=0.5, top_k=9, top_p=0.8),
    ]
    batched_tokens = generate_tokens(requests)
    assert len(batched_tokens.unique(dim=0)) == 4
    expected = torch.cat([generate_tokens([request]) for request in requests])
    assert torch.equal(batched_tokens, expected)


def find_pages_with_python_blocks():
    pages = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
    return [page for page in pages if PYTHON_BLOCK_PATTERN.search(page.read_text())]


def parse_python_blocks(page):
    """Return the Python blocks of `page` as one module, with the line numbers of `page`."""
    text, statements = page.read_text(), []
    for match in PYTHON_BLOCK_PATTERN.finditer(text):
        line_offset = text.count("\n", 0, match.start(1))
        statements += ast.parse("\n" * line_offset + match[1], page).body
    return ast.Module(statements, type_ignores=[])


def run_python_blocks(page):
    try:
        exec(compile(parse_python_blocks(page), page, "exec", optimize=0), {})
    finally:
        gpurand.use_portable(False)


parametrize_pages = pytest.mark.parametrize(
    "page", find_pages_with_python_blocks(), ids=lambda page: page.name
)


@parametrize_pages
def test_documentation_assertions_pass(page):
    run_python_blocks(page)


def test_false_documentation_assertion_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nvalue = 1\n```\nText.\n```python\nassert value == 2\n```\n")
    with pytest.raises(AssertionError) as error:
        run_python_blocks(page)
    assert traceback.extract_tb(error.tb)[-1].lineno == 6


@parametrize_pages
def test_documentation_uses_existing_public_names(page):
    """This also covers the branches that run only on a GPU."""
    names = {
        node.attr
        for node in ast.walk(parse_python_blocks(page))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "gpurand"
    }
    public_names = {name for name in dir(gpurand) if not re.match("_[^_]", name)}
    assert names <= public_names
