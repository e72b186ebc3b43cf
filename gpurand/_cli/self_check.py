"""`python -m gpurand`: describes the installation, and checks and benchmarks it."""

import hashlib
import platform
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import gpurand
from gpurand import _C
from gpurand._loader import read_build_record

# The known answer for compute_fingerprint(). The streams are stable, so it never changes.
EXPECTED_FINGERPRINT = "b2263b2d133e47b9"
ATEN_OPS = "uniform_", "bernoulli_.float", "bernoulli_.Tensor", "normal_", "exponential_"
FLOAT_DTYPES = "float16", "bfloat16", "float32", "float64"
KERNEL_LABELS = {"EQUAL": "gpurand", "NO_KERNEL": "torch", "DIFFERENT": "torch (changed)"}


def compute_fingerprint(device: torch.device) -> str:
    """Hash the output of distributions and engines whose bits are the same on every device."""
    float_dtypes = torch.float16, torch.bfloat16, torch.float32, torch.float64
    op_names = [
        "uniform_",
        "bernoulli_",
        "logistic_",
        "normal_",
        "exponential_",
        "gumbel_",
        "trunc_normal_",
    ]
    engines = [gpurand.torch_cuda(1), gpurand.torch_rocm(1), "pcg32", "tausworthe"]
    engines += ["curand_philox", "curand_xorwow", "rocrand_mrg32k3a"]
    calls: list[tuple[str, torch.dtype, dict[str, Any]]] = [
        *((name, dtype, {}) for name in op_names for dtype in float_dtypes),
        *(("uniform_", torch.float32, {"engine": engine}) for engine in engines),
        # MTGP32 has no skip-ahead, and would take seconds to reach the other calls' offset.
        ("uniform_", torch.float32, {"engine": "rocrand_mtgp32", "key": gpurand.key(2**63 + 1, 4)}),
        ("bernoulli_", torch.bool, {"p": 0.3}),
        ("randint_", torch.int64, {"low": -5, "high": 3 * 2**60}),
        ("bits_", torch.uint8, {"p": 0.3}),
        ("sobol_", torch.float32, {"scramble": True}),
    ]
    key, digest = gpurand.key(2**63 + 1, 2**32 + 4), hashlib.sha256()
    for name, dtype, kwargs in calls:
        buffer = torch.zeros(2, 101, 53, dtype=dtype, device=device)
        for t in buffer[0], buffer[1, :, 1:], buffer[1].T[::2]:
            getattr(gpurand, name)(t, **{"key": key, **kwargs})
        digest.update(bytes(buffer.view(torch.uint8).flatten().tolist()))
    return digest.hexdigest()[:16]


def measure_microseconds(fill: Callable[[], object], device: torch.device) -> float:
    def run_ten_fills() -> None:
        for _ in range(10):
            fill()
        torch.get_device_module(device).synchronize()

    return min(timeit.repeat(run_ten_fills, number=1, repeat=3)) * 1e5


def print_kernel_table(device: torch.device) -> bool:
    """Print which kernel runs for engine 'torch'. Return False if any parity check fails."""
    print(" " * 20, *(f"{dtype:<16}" for dtype in FLOAT_DTYPES))
    statuses = []
    for op_name in ATEN_OPS:
        row = [
            _C.check_aten_parity(op_name, getattr(torch, dtype), device).name
            for dtype in FLOAT_DTYPES
        ]
        print(f"  {op_name:<18}", *(f"{KERNEL_LABELS[status]:<16}" for status in row))
        statuses += row
    return "DIFFERENT" not in statuses


def check_device(device: torch.device) -> bool:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "one thread"
    print(f"\n{device} ({name})")
    values = gpurand.uniform_(torch.empty(4, device=device))
    print("  uniform_:", *(f"{value:.4f}" for value in values))
    results = {
        "as torch": print_kernel_table(device),
        "as everywhere": compute_fingerprint(device) == EXPECTED_FINGERPRINT,
    }
    for reference, is_equal in results.items():
        print(f"  same numbers {reference}:", "yes" if is_equal else "NO")

    log2_size = 26 if device.type == "cuda" else 20
    for op_name, dtype in ("uniform_", "float32"), ("uniform_", "bfloat16"), ("bernoulli_", "bool"):
        t = torch.empty(2**log2_size, dtype=getattr(torch, dtype), device=device)
        gpurand_us = measure_microseconds(partial(getattr(gpurand, op_name), t), device)
        torch_us = measure_microseconds(getattr(t, op_name), device)
        timing = f"{gpurand_us:5.0f} us, {torch_us / gpurand_us:4.1f}x torch"
        print(f"  {op_name:<10} 2^{log2_size} {dtype:<8} {timing}")
    return all(results.values())


def run_self_check() -> bool:
    """Print the report for the CPU and the current GPU. Return whether all checks pass."""
    torch.set_num_threads(1)
    architectures = read_build_record()["architectures"]
    version = gpurand.__version__
    print(f"gpurand {version}, torch {torch.__version__}, Python {platform.python_version()}")
    print("CPU backend:", torch.backends.cpu.get_cpu_capability())
    gpu_platform = "HIP" if torch.version.hip else "CUDA"
    print(
        f"{gpu_platform} backend:", f"built for {architectures}" if architectures else "not built"
    )
    devices = [torch.device("cpu")]
    if architectures and torch.cuda.is_available():
        devices.append(torch.device("cuda", torch.cuda.current_device()))
    results = [check_device(device) for device in devices]
    return all(results)
