"""torch's random ops and a training step, with and without use_portable()."""

import contextlib
import importlib.util
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from harness.timing import Call, measure_eager_time, measure_eager_times, measure_peak_gpu_bytes
from harness.workload import TableRow, Workload

import gpurand


def make_torch_calls(element_count: int, device: str) -> dict[str, Call]:
    output = torch.empty(element_count, device=device)
    inputs = torch.rand(element_count // 10, 10, device=device) + 0.1
    return {
        "uniform_": output.uniform_,
        "normal_": output.normal_,
        "exponential_": output.exponential_,
        "bernoulli_": output.bernoulli_,
        "randn": partial(torch.randn, element_count, device=device),
        "randint": partial(torch.randint, 100, [element_count], device=device),
        "randperm": partial(torch.randperm, element_count, device=device),
        "dropout": partial(F.dropout, inputs.clone().requires_grad_(), 0.1),
        "normal, tensor parameters": partial(torch.normal, inputs, inputs),
        "multinomial": partial(torch.multinomial, inputs.view(10, -1), 1),
        "poisson": partial(torch.poisson, inputs),
        "_standard_gamma": partial(torch._standard_gamma, inputs),
        "_sample_dirichlet": partial(torch._sample_dirichlet, inputs),
        "rrelu": partial(F.rrelu, inputs - 0.6, training=True),
    }


def measure_portable_ops(device: str, standard_size: int) -> Iterator[TableRow]:
    rows: dict[str, TableRow] = {}
    for element_count in 10, 100, 10_000, standard_size // 160 * 10:
        calls = make_torch_calls(element_count, device)
        torch_times = measure_eager_times(calls, device)
        with gpurand.use_portable():
            portable_times = measure_eager_times(calls, device)
        for op_name in calls:
            row = rows.setdefault(op_name, {"Op": op_name})
            row[f"{element_count:,}"] = torch_times[op_name] / portable_times[op_name]
    yield from rows.values()


def measure_peak_bytes(call: Call, device: str) -> int:
    """Return the peak memory that `call` allocates on `device`."""
    if device == "cuda":
        return measure_peak_gpu_bytes(call)
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    byte_deltas = [event.nbytes() for event in events if event.name() == "[memory]"]
    return int(torch.tensor(byte_deltas).cumsum(0).max())


def measure_portable_training(device: str, _standard_size: int) -> Iterator[TableRow]:
    if not importlib.util.find_spec("transformers"):
        return
    import transformers

    batch_size, sequence_length = (8, 1024) if device == "cuda" else (1, 256)
    tokens = torch.randint(50_257, (batch_size, sequence_length), device=device)
    contexts = {"torch": contextlib.nullcontext, "Portable mode": gpurand.use_portable}
    for attention_dropout in 0.1, 0:
        config = transformers.GPT2Config(attn_pdrop=attention_dropout)
        with torch.device(device):
            model = transformers.GPT2LMHeadModel(config)
        model.to(torch.bfloat16 if device == "cuda" else torch.float32)

        def run_training_step(model: torch.nn.Module = model) -> None:
            model(tokens, labels=tokens).loss.backward()

        row: TableRow = {
            "Batch x sequence": f"{batch_size} x {sequence_length:,}",
            "Attention dropout": attention_dropout,
        }
        for name, make_context in contexts.items():
            with make_context():
                row[f"{name}, ms"] = measure_eager_time(run_training_step, device) / 1e3
                row[f"{name}, MB"] = round(measure_peak_bytes(run_training_step, device) / 1e6)
        yield row


WORKLOADS = (
    Workload(
        "portable_ops",
        "Eager speedup of torch's ops in portable mode, by element count",
        measure_portable_ops,
    ),
    Workload(
        "portable_training",
        "Forward and backward pass of GPT-2 (124M), in bfloat16 on a GPU and float32 on the CPU",
        measure_portable_training,
    ),
)
