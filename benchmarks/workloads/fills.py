"""Fills by row length and tensor size, their call overhead, and their use in applications."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from harness.cases import KEY, format_dtype, make_column_shard_kwargs, make_per_row_key_kwargs
from harness.timing import (
    Call,
    measure_eager_time,
    measure_eager_times,
    measure_kernel_times,
    measure_peak_gpu_bytes,
)
from harness.workload import TableRow, Workload

import gpurand


def measure_row_lengths(device: str, standard_size: int) -> Iterator[TableRow]:
    layouts = {"Per-row keys": make_per_row_key_kwargs, "Column shard": make_column_shard_kwargs}
    for layout, make_key_kwargs in layouts.items():
        row: TableRow = {"Layout": layout}
        for row_length in 77, 128, 768, 1001, 4096, 50_257:
            output = torch.empty(standard_size // 2 // row_length, row_length, device=device)
            fill = partial(gpurand.uniform_, output)
            calls: dict[str, Call] = {
                "Single key": partial(fill, key=KEY),
                layout: partial(fill, **make_key_kwargs(output)),
            }
            times = measure_kernel_times(calls, device)
            row[f"{row_length:,}"] = round(100 * times["Single key"] / times[layout])
        yield row


def measure_medium_sizes(device: str, _standard_size: int) -> Iterator[TableRow]:
    for op_name, args, dtype in (
        ("uniform_", (), torch.bfloat16),
        ("normal_", (), torch.bfloat16),
        ("exponential_", (), torch.bfloat16),
        ("bernoulli_", (0.3,), torch.bool),
    ):
        for engine in "torch", "portable":
            row: TableRow = {"Fill": f"{op_name} {format_dtype(dtype)}, {engine}"}
            for element_count in 1_000_003, 3_000_017, 10_000_019:
                output = torch.empty(element_count, dtype=dtype, device=device)
                calls: dict[str, Call] = {
                    "gpurand": partial(getattr(gpurand, op_name), output, *args, engine=engine),
                    "torch": partial(getattr(output, op_name), *args),
                }
                times = measure_kernel_times(calls, device)
                row[f"{element_count:,}"] = times["torch"] / times["gpurand"]
            yield row


def measure_call_overhead(device: str, _standard_size: int) -> Iterator[TableRow]:
    tensor_16, tensor_256 = torch.zeros(16, device=device), torch.zeros(256, device=device)
    calls: dict[str, Call] = {
        "torch.add, 16": partial(torch.add, tensor_16, tensor_16),
        "key": partial(gpurand.key, 1),
        "fold_in": partial(gpurand.fold_in, KEY, 1),
        "torch, 16": tensor_16.uniform_,
        "gpurand, 16": partial(gpurand.uniform_, tensor_16),
        "gpurand with a key, 16": partial(gpurand.uniform_, tensor_16, key=KEY),
        "torch, 256": tensor_256.uniform_,
        "gpurand, 256": partial(gpurand.uniform_, tensor_256),
    }
    yield {"Device": device, **measure_eager_times(calls, device)}


def measure_size_scaling(device: str, _standard_size: int) -> Iterator[TableRow]:
    if device != "cuda":
        return
    fills: list[tuple[str, torch.dtype, dict[str, Any]]] = [
        ("uniform_", torch.float32, {}),
        ("bernoulli_", torch.bool, {}),
        ("normal_", torch.bfloat16, {"key": KEY}),
        ("uniform_", torch.float64, {"key": KEY, "engine": "curand_xorwow"}),
        ("bernoulli_", torch.bool, {"key": KEY, "engine": "pcg32"}),
    ]
    for op_name, dtype, kwargs in fills:
        engine = kwargs.get("engine", "portable" if kwargs else "torch")
        row: TableRow = {"Fill": f"{op_name} {format_dtype(dtype)}, {engine}"}
        for gigabytes in 0.2, 1, 5, 20:
            if gigabytes * 2e9 > torch.cuda.get_device_properties().total_memory:
                break
            output = torch.empty(int(gigabytes * 1e9) // dtype.itemsize, dtype=dtype, device=device)
            call = partial(getattr(gpurand, op_name), output, **kwargs)
            row[f"{gigabytes} GB"] = gigabytes * 1e6 / measure_eager_time(call, device)
            temporary_bytes = measure_peak_gpu_bytes(call)
            del output, call
        yield row | {"Temporary bytes": temporary_bytes}


def measure_fill_applications(device: str, _standard_size: int) -> Iterator[TableRow]:
    output = torch.empty(256, 128_256, device=device)
    generators = [torch.Generator(device).manual_seed(seed) for seed in range(len(output))]
    keys = gpurand.key(range(len(output)), device=device)

    def fill_rows_with_torch() -> None:
        for row, generator in zip(output, generators, strict=True):
            row.exponential_(generator=generator)

    calls: dict[str, Call] = {
        "torch": fill_rows_with_torch,
        "gpurand": partial(gpurand.exponential_, output, key=keys),
    }
    label = "exponential_ with per-row seeds, 256 x 128,256"
    yield {"Workload": label, **measure_eager_times(calls, device)}

    fills = {
        "torch": lambda tensor: tensor.uniform_(),
        "gpurand": lambda tensor: gpurand.uniform_(tensor),
    }
    calls = {name: partial(torch.compile(fill), output) for name, fill in fills.items()}
    label = "In-place uniform_ under torch.compile, 256 x 128,256"
    yield {"Workload": label, **measure_eager_times(calls, device)}

    if importlib.util.find_spec("transformers"):
        yield from measure_model_initialization(device)


def measure_model_initialization(device: str) -> Iterator[TableRow]:
    import transformers

    layer_count = 8 if device == "cuda" else 1
    constructors: dict[str, Call] = {
        "GPT-2": partial(transformers.GPT2LMHeadModel, transformers.GPT2Config()),
        f"{layer_count}-layer Llama": partial(
            transformers.LlamaForCausalLM, transformers.LlamaConfig(num_hidden_layers=layer_count)
        ),
    }

    def build_model(constructor: Call, make_context: Callable[[], Any]) -> None:
        with torch.device(device), make_context():
            constructor()

    for model_name, constructor in constructors.items():
        calls: dict[str, Call] = {
            "torch": partial(build_model, constructor, contextlib.nullcontext),
            "gpurand": partial(build_model, constructor, gpurand.accelerate),
        }
        label = f"{model_name} initialization under accelerate()"
        yield {"Workload": label, **measure_eager_times(calls, device)}


WORKLOADS = (
    Workload(
        "row_lengths",
        "Throughput of float32 uniform_ by row length, % of the throughput with a single key",
        measure_row_lengths,
    ),
    Workload(
        "medium_sizes",
        "Speedup of bfloat16 and bool fills over torch, by element count",
        measure_medium_sizes,
    ),
    Workload(
        "call_overhead",
        "Eager time of key ops, and of uniform_ by element count, us",
        measure_call_overhead,
    ),
    Workload("size_scaling", "Throughput by tensor size, GB/s", measure_size_scaling),
    Workload(
        "fill_applications", "Eager time of fills in applications, us", measure_fill_applications
    ),
)
