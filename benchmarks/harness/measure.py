"""Measure one case: every engine through every call path, interleaved with the baselines."""

import sys
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

import gpurand
from harness.cases import Case
from harness.result import BANDWIDTH_BASELINE, Result
from harness.timing import Call, measure_eager_times, measure_graph_time, measure_peak_gpu_bytes

CAPTURABLE_BASELINES = BANDWIDTH_BASELINE, "torch", "Triton", "torch.func._random"


def probe_baseline(call: Call, description: str) -> bool:
    """Return whether `call` succeeds. The dtypes that a baseline supports depend on its version."""
    try:
        call()
    except Exception as error:
        tqdm.write(f"Skipped {description}: {str(error).strip().splitlines()[0]}", sys.stderr)
        return False
    return True


def make_baseline_calls(
    case: Case, output: Tensor, args: tuple[Any, ...], baseline_modules: list[ModuleType]
) -> dict[str, Call]:
    """Return the bandwidth baseline and the calls of `baseline_modules` that support `case`."""
    calls: dict[str, Call] = {
        BANDWIDTH_BASELINE: partial(output.copy_, *args)
        if case.fill.has_tensor_parameter
        else partial(output.fill_, 1)
    }
    for module in baseline_modules:
        for name, call in module.make_calls(case, output, args).items():
            if probe_baseline(call, f"{name}, {case}"):
                calls[name] = call
    return calls


def make_gpurand_calls(
    case: Case, engine: str, output: Tensor, args: tuple[Any, ...], *, include_compiled: bool
) -> dict[str, Call]:
    """Return the calls that run `case` on `engine`, by call path."""
    kwargs = case.fill.make_kwargs(engine)
    is_default_engine = engine == case.engines[0]
    if case.layout.make_key_kwargs:
        kwargs |= case.layout.make_key_kwargs(output)
    elif is_default_engine:
        kwargs.pop("engine", None)
    wrapper = getattr(gpurand, case.fill.name)
    calls: dict[str, Call] = {
        "wrapper": partial(wrapper, output, *args, **kwargs),
        "torch.ops": partial(getattr(torch.ops.gpurand, case.fill.name), output, *args, **kwargs),
    }
    if include_compiled and case.is_standard_size and is_default_engine:
        # Dynamo caches by code object, so this lambda cannot be shared with baselines/inductor.py.
        fill_new_tensor = torch.compile(
            lambda *fill_args: wrapper(torch.empty_like(output), *fill_args, **kwargs)
        )
        calls["compiled"] = partial(fill_new_tensor, *args)
    return calls


def measure_case(
    case: Case, device: str, baseline_modules: list[ModuleType], *, include_compiled: bool
) -> list[Result]:
    """Return one result for each of `case.engines`."""
    if case.is_standard_size:
        torch.compiler.reset()  # otherwise Dynamo reaches its recompilation limit
    torch.cuda.empty_cache()  # JAX and cuRAND allocate outside torch's caching allocator
    output = case.allocate_output(device)
    args = case.fill.make_args(output)
    baseline_calls = make_baseline_calls(case, output, args, baseline_modules)
    calls_by_engine = {
        engine: make_gpurand_calls(case, engine, output, args, include_compiled=include_compiled)
        for engine in case.engines
    }
    gpurand_calls = {
        f"{engine} {call_path}": call
        for engine, calls in calls_by_engine.items()
        for call_path, call in calls.items()
    }
    eager_times = measure_eager_times(baseline_calls | gpurand_calls, device)

    baseline_eager_times = {name: eager_times[name] for name in baseline_calls}
    baseline_graph_times = {}
    # torch's trunc_normal_ loops on the host, so a CUDA graph cannot capture it.
    if output.is_cuda and case.fill.name != "trunc_normal_":
        baseline_graph_times = {
            name: measure_graph_time(baseline_calls[name], eager_times[name])
            for name in CAPTURABLE_BASELINES
            if name in baseline_calls
        }
    results = []
    for engine, calls in calls_by_engine.items():
        gpurand_times = {call_path: eager_times[f"{engine} {call_path}"] for call_path in calls}
        if engine == "torch":
            with gpurand.accelerate():
                accelerated_calls = {"accelerate()": baseline_calls["torch"]}
                gpurand_times |= measure_eager_times(accelerated_calls, device)
        peak_gpu_bytes = None
        if output.is_cuda:
            gpurand_times["graph"] = measure_graph_time(calls["wrapper"], gpurand_times["wrapper"])
            peak_gpu_bytes = measure_peak_gpu_bytes(calls["wrapper"])
        results.append(
            Result(
                case_index=case.index,
                fill=str(case.fill),
                dtype=case.dtype_name,
                engine=engine,
                layout=case.layout.name,
                shape=list(output.shape),
                is_standard_size=case.is_standard_size,
                gpurand_times=gpurand_times,
                baseline_eager_times=baseline_eager_times,
                baseline_graph_times=baseline_graph_times,
                peak_gpu_bytes=peak_gpu_bytes,
            )
        )
    return results
