"""The libraries that gpurand is compared with.

Each module in BASELINE_MODULES defines `make_calls(case, output, args)`. It returns, by baseline
name, calls that sample the distribution of `case` into `output` or into a new tensor of the same
size. The dictionary is empty if the library does not support `case`.

triton_argmax and triton_fused_ops are baselines for workloads, which import them directly.
"""

import importlib
from types import ModuleType

BASELINE_MODULES = {
    "torch": "torch_eager",
    "Inductor": "inductor",
    "torch.func._random": "torch_func",
    "Triton": "triton_rand4x",
    "cuRAND": "curand",
    "JAX": "jax_random",
    "NumPy": "numpy_random",
}


def load_baseline(name: str) -> ModuleType | None:
    """Import the module of the baseline `name`, or return None if its library is unavailable."""
    try:
        return importlib.import_module(f"{__name__}.{BASELINE_MODULES[name]}")
    except ImportError:
        return None
