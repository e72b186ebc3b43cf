"""cuRAND's host API on the GPU, from the library that a CUDA build of torch installs."""

import ctypes
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from harness.cases import VENDOR_ALGORITHMS, Case
from harness.timing import Call
from torch import Tensor

# Values of curandRngType_t.
RNG_TYPES = {"xorwow": 101, "mrg32k3a": 121, "mtgp32": 141, "philox": 161, "sobol32": 201}
# Maps a fill and dtype to the name of a cuRAND function and its distribution parameters.
FUNCTIONS: dict[tuple[str, torch.dtype], tuple[Any, ...]] = {
    ("uniform_()", torch.float32): ("GenerateUniform",),
    ("uniform_()", torch.float64): ("GenerateUniformDouble",),
    ("normal_()", torch.float32): ("GenerateNormal", ctypes.c_float(0), ctypes.c_float(1)),
    ("normal_()", torch.float64): ("GenerateNormalDouble", ctypes.c_double(0), ctypes.c_double(1)),
    ("bits_()", torch.int32): ("Generate",),
    ("bits_()", torch.uint32): ("Generate",),
    ("sobol_()", torch.float32): ("GenerateUniform",),
    ("sobol_()", torch.float64): ("GenerateUniformDouble",),
    ("sobol_()", torch.int32): ("Generate",),
    ("sobol_()", torch.uint32): ("Generate",),
}

SITE_PACKAGES = Path(torch.__file__).parents[1]
if not (library_paths := sorted(SITE_PACKAGES.glob("nvidia/*/lib/libcurand.so*"))):
    raise ImportError(f"libcurand.so was not found under {SITE_PACKAGES / 'nvidia'}")
LIBRARY = ctypes.CDLL(library_paths[0])


def call_curand(function_name: str, *args: object) -> None:
    if status := getattr(LIBRARY, f"curand{function_name}")(*args):
        raise RuntimeError(f"curand{function_name} returned status {status}")


@cache
def get_generator(algorithm: str, dimension_count: int = 0) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    call_curand("CreateGenerator", ctypes.byref(handle), RNG_TYPES[algorithm])
    if dimension_count:
        call_curand("SetQuasiRandomGeneratorDimensions", handle, dimension_count)
    return handle


def make_calls(case: Case, output: Tensor, args: tuple[Any, ...]) -> dict[str, Call]:
    function = FUNCTIONS.get((str(case.fill), output.dtype))
    if not (function and output.is_cuda and case.layout.name in ("contiguous", "points")):
        return {}
    function_name, *parameters = function
    element_count = output.numel()
    if case.fill.name == "normal_":
        element_count -= element_count % 2  # cuRAND requires an even count
    generate_args = ctypes.c_void_p(output.data_ptr()), ctypes.c_size_t(element_count), *parameters
    if case.fill.name == "sobol_":
        generators = {"cuRAND": get_generator("sobol32", output.size(1))}
    else:
        generators = {f"cuRAND {name}": get_generator(name) for name in VENDOR_ALGORITHMS}
    return {
        name: partial(call_curand, function_name, generator, *generate_args)
        for name, generator in generators.items()
    }
