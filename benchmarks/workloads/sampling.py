"""categorical, multinomial and randperm, against torch and Triton."""

import contextlib
from collections.abc import Iterator
from functools import partial

import torch
from harness.cases import KEY
from harness.timing import Call, measure_eager_times, measure_kernel_times
from harness.workload import TableRow, Workload
from torch import Tensor

import gpurand

TOP_K, TOP_P = 50, 0.9
# Shapes are (batch size, vocabulary size).
CATEGORICAL_SHAPES = {
    "cuda": [
        (1, 128_256),
        (16, 128_256),
        (256, 128_256),
        (1024, 128_256),
        (64, 32_000),
        (64, 50_257),
        (64, 262_144),
    ],
    "cpu": [(1, 128_256), (16, 50_257)],
}
MULTINOMIAL_SHAPES = {"cuda": [(1, 128_256), (256, 128_256)], "cpu": [(1, 128_256), (16, 50_257)]}


def make_flat_logits(shape: tuple[int, int], device: str) -> Tensor:
    return gpurand.randn(shape, key=KEY, device=device).bfloat16()


def make_peaked_logits(shape: tuple[int, int], device: str) -> Tensor:
    """Return logits whose probabilities are a power of their rank, as in a language model."""
    ranks = gpurand.randperm(shape[1], key=gpurand.split(KEY, shape[0]), device=device)
    return (20 - 1.3 * ranks.log1p()).bfloat16()


def sample_with_torch(logits: Tensor) -> Tensor:
    return torch.multinomial(logits.softmax(-1, dtype=torch.float32), 1)


def sample_top_p_with_torch(logits: Tensor, top_k: int | None) -> Tensor:
    sorted_logits, tokens = (
        logits.float().topk(top_k) if top_k else logits.float().sort(descending=True)
    )
    probabilities = sorted_logits.softmax(-1)
    probabilities.masked_fill_(probabilities.cumsum(-1) - probabilities >= TOP_P, 0)
    return tokens.gather(-1, torch.multinomial(probabilities, 1))


def measure_token_sampling(device: str, _standard_size: int) -> Iterator[TableRow]:
    for shape in CATEGORICAL_SHAPES[device]:
        for distribution, make_logits in ("peaked", make_peaked_logits), ("flat", make_flat_logits):
            logits = make_logits(shape, device)
            sample = partial(gpurand.categorical, logits)
            calls: dict[str, Call] = {
                "gpurand": sample,
                "torch": partial(sample_with_torch, logits),
            }
            if device == "cuda":
                with contextlib.suppress(ImportError):
                    from baselines.triton_argmax import sample_tokens

                    calls["Triton"] = partial(sample_tokens, logits)
            calls |= {
                "Top-k and top-p, gpurand": partial(sample, top_k=TOP_K, top_p=TOP_P),
                "Top-k and top-p, torch": partial(sample_top_p_with_torch, logits, TOP_K),
                "Top-p, gpurand": partial(sample, top_p=TOP_P),
                "Top-p, torch": partial(sample_top_p_with_torch, logits, None),
            }
            label = f"{shape[0]:,} x {shape[1]:,}, {distribution}"
            yield {"Logits": label, **measure_kernel_times(calls, device)}


def measure_index_sampling(device: str, _standard_size: int) -> Iterator[TableRow]:
    libraries = {"gpurand": gpurand, "torch": torch}
    calls_by_label: dict[str, dict[str, Call]] = {}
    for shape in MULTINOMIAL_SHAPES[device]:
        weights = make_peaked_logits(shape, device).softmax(-1, dtype=torch.float32)
        for sample_count, replacement in (1, False), (100, False), (100, True), (100_000, True):
            suffix = " with replacement" if replacement else ""
            label = f"multinomial, {shape[0]:,} x {shape[1]:,}, {sample_count:,}{suffix}"
            calls_by_label[label] = {
                name: partial(library.multinomial, weights, sample_count, replacement)
                for name, library in libraries.items()
            }
    for length in 50_000, 1_000_003, 10**7, 2**24 + 1:
        calls_by_label[f"randperm, {length:,}"] = {
            name: partial(library.randperm, length, device=device)
            for name, library in libraries.items()
        }
    for label, calls in calls_by_label.items():
        eager_times = measure_eager_times(calls, device) if device == "cuda" else {}
        eager_columns = {f"{name}, eager": time for name, time in eager_times.items()}
        yield {"Op": label, **measure_kernel_times(calls, device), **eager_columns}


WORKLOADS = (
    Workload(
        "token_sampling",
        f"categorical on bfloat16 logits, with top_k={TOP_K} and top_p={TOP_P} where stated, us",
        measure_token_sampling,
    ),
    Workload(
        "index_sampling", "multinomial on float32 weights, and randperm, us", measure_index_sampling
    ),
)
