"""Hipifies the sources as setup.py would on ROCm, compiles them, and inspects the kernels."""

import contextlib
import io
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton
from setuptools import Extension
from torch.utils import cpp_extension
from torch.utils.hipify import hipify_python

ROOT = Path(__file__).resolve().parents[1]
SETUP = runpy.run_path(str(ROOT / "setup.py"))
TOOLCHAIN = Path(sys.argv[1])
LLVM = TOOLCHAIN / "llvm" / "bin"
HIP = Path(triton.__path__[0], "backends", "amd")
ARCHITECTURES = sys.argv[2:] or ["gfx90a", "gfx942", "gfx1100"]
# Sources whose kernels must use no scratch memory. hipify replaces "cuda" in file names.
SCRATCH_FREE_SOURCE_PATTERNS = (
    r"/gpu/portable/fill\.",
    r"/gpu/portable/elementwise_strided\.",
    r"/gpu/portable/elementwise_vectorized\.",
    r"/gpu/compat/aten_(cuda|hip)\.",
    r"/gpu/runtime/keys\.",
)
# Demangled names of the kernels that must contain a 16-byte store.
VECTORIZED_KERNEL_PATTERNS = (
    r"::fill_contiguous_kernel<",
    r"::fill_long_runs_kernel<",
    r"::elementwise_vectorized_kernel<\S+ \S+<(float|double|unsigned (int|long))",
    r"::vendor_fill_kernel<\S+::PhiloxOrdering, \S+RawWordSampler",
    r"::vendor_fill_kernel<\S+::PhiloxOrdering, \S+Uniform<(float|double)",
    r"::aten_fill_vectorized_kernel<2",
    r"::aten_fill_vectorized_kernel<4, \S+<(float|unsigned int)",
    r"::aten_fill_vectorized_kernel<8, (?!\S+<unsigned char)",
)


class CheckError(Exception):
    pass


def run_command(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise CheckError(f"{command[0]} failed on {command[-1]}:\n{result.stderr[:4000]}")
    return result.stdout


def matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(re.search(pattern, name) for pattern in patterns)


def check_patterns_match(patterns: Iterable[str], names: list[str], description: str) -> None:
    """Fail if a pattern matches none of `names`, so that a rename cannot disable a check."""
    for pattern in patterns:
        if not any(re.search(pattern, name) for name in names):
            raise CheckError(f"the pattern {pattern!r} matches no {description}")


def make_hipified_extension(name: str, appended_code: dict[str, str]) -> Extension:
    """Configure a ROCm build of a copy of csrc, with `appended_code[path]` added to each path."""
    shutil.copytree(ROOT / "csrc", TOOLCHAIN / name / "csrc")
    os.chdir(TOOLCHAIN / name)
    for path, line in appended_code.items():
        Path(path).write_text(Path(path).read_text() + line)
    cpp_extension.IS_HIP_EXTENSION = True
    cpp_extension.ROCM_HOME = cpp_extension.HIP_HOME = str(HIP)
    environment = SETUP["BuildEnvironment"]("ROCm", str(HIP), [], ARCHITECTURES)
    with contextlib.redirect_stdout(io.StringIO()):
        extension = SETUP["make_extension"](environment, Path("build"))
    extension.sources = sorted(map(os.path.abspath, extension.sources))
    return extension


def hipify_torch_headers() -> list[str]:
    """Hipify a copy of torch's headers, as in a ROCm build, and return its include flags."""
    headers, tree = Path(torch.__path__[0], "include"), TOOLCHAIN / "torch"
    for name, destination in ("ATen", "aten/src/ATen"), ("c10", "c10"), ("torch", "torch"):
        shutil.copytree(headers / name, tree / destination)
    with contextlib.redirect_stdout(io.StringIO()):
        header_patterns = [
            "c10/cuda/*",
            "aten/src/ATen/cuda/*",
            "c10/macros/*",
            "torch/headeronly/*",
        ]
        hipify_python.hipify(
            str(tree),
            output_directory=str(tree),
            includes=[str(tree / pattern) for pattern in header_patterns],
        )
    (tree / "c10/hip/impl/hip_cmake_macros.h").touch()
    directories = (
        tree,
        tree / "aten/src",
        tree / "torch/csrc/api/include",
        headers,
        sysconfig.get_path("include"),
    )
    return [f"-isystem{directory}" for directory in directories]


def get_common_flags(extension: Extension) -> list[str]:
    csrc_directory, public_include_directory, *_ = extension.include_dirs
    return [
        f"-I{csrc_directory}",
        f"-I{public_include_directory}",
        f"-isystem{HIP}/include",
        "-DGPURAND_GPU",
        "-DTORCH_EXTENSION_NAME=_C",
        *cpp_extension.COMMON_HIP_FLAGS,
    ]


def compile_hip(extension: Extension, source: str, architecture: str, *mode: object) -> None:
    toolkit = (
        f"--rocm-path={HIP}",
        "--hip-version=7.1.0",
        f"--rocm-device-lib-path={TOOLCHAIN}/libs/lib/amdgcn/bitcode",
    )
    flags = (
        *get_common_flags(extension),
        *cpp_extension.COMMON_HIPCC_FLAGS,
        *extension.extra_compile_args["nvcc"],
    )
    run_command(
        LLVM / "clang++",
        "-x",
        "hip",
        f"--offload-arch={architecture}",
        *toolkit,
        *flags,
        *mode,
        source,
    )


def check_kernels(extension: Extension, source: str, architecture: str) -> list[str]:
    """Check scratch memory and vector stores, and return the demangled symbol names."""
    object_file = Path(f"{source}.{architecture}.o")
    compile_hip(
        extension,
        source,
        architecture,
        "--offload-device-only",
        "--no-gpu-bundle-output",
        "-c",
        "-o",
        object_file,
    )
    notes = run_command(LLVM / "llvm-readelf", "--notes", object_file)
    scratch_sizes = re.findall(r"\.name: +(\S+)\s+\.private_segment_fixed_size: (\d+)", notes)
    if not scratch_sizes:
        raise CheckError(f"{os.path.relpath(object_file)} has no kernels")
    if matches_any(SCRATCH_FREE_SOURCE_PATTERNS, source) and (
        scratch_users := [name for name, size in scratch_sizes if int(size)]
    ):
        raise CheckError(
            f"{os.path.relpath(object_file)}: scratch memory in\n"
            + run_command("c++filt", "-p", *scratch_users)
        )
    kernel_names = []
    disassembly = run_command(LLVM / "llvm-objdump", "-dC", object_file)
    for kernel in re.split(r"\n[0-9a-f]{16} <", disassembly):
        name = kernel.partition("\n")[0]
        kernel_names.append(name)
        if matches_any(VECTORIZED_KERNEL_PATTERNS, name) and not re.search(
            r"global_store_(dwordx4|b128)", kernel
        ):
            raise CheckError(f"{os.path.relpath(object_file)}: no 16-byte store in {name}")
    print(f"{os.path.relpath(object_file)}: {len(scratch_sizes)} kernels", flush=True)
    return kernel_names


def check_host(extension: Extension, source: str, torch_flags: list[str]) -> None:
    if source.endswith(".cpp"):
        run_command(
            "g++",
            "-fsyntax-only",
            *extension.extra_compile_args["cxx"],
            *get_common_flags(extension),
            *torch_flags,
            source,
        )
    else:
        compile_hip(extension, source, ARCHITECTURES[0], "--offload-host-only", "-fsyntax-only")
    print(f"{os.path.relpath(source)}: host code compiles", flush=True)


def check_that_cuda_only_calls_fail(torch_flags: list[str]) -> None:
    device_code = "__global__ void injected(unsigned* x) { *x = __vimax3_s16x2(x[0], x[1], x[2]); }"
    host_code = "void injected() { cudaCtxResetPersistingL2Cache(); }"
    extension = make_hipified_extension(
        "injected",
        {"csrc/gpu/runtime/keys.cu": device_code, "csrc/extension/runtime/backend.cpp": host_code},
    )
    for path_fragment, name in (
        ("gpu/runtime/keys", "__vimax3_s16x2"),
        ("extension/runtime/backend", "cudaCtxResetPersistingL2Cache"),
    ):
        check_patterns_match([path_fragment], extension.sources, "source")
        source = next(source for source in extension.sources if path_fragment in source)
        try:
            check_host(extension, source, torch_flags)
        except CheckError as failure:
            if name in str(failure):
                print(f"the injected call to {name} fails to compile, as expected")
                continue
        raise CheckError(f"the injected call to {name} caused no error that names it")


def main() -> None:
    torch_flags = hipify_torch_headers()
    extension = make_hipified_extension("tree", {})
    kernel_sources = [
        source for source in extension.sources if "__global__" in Path(source).read_text()
    ]
    check_patterns_match(SCRATCH_FREE_SOURCE_PATTERNS, kernel_sources, "source with kernels")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        kernel_checks = [
            pool.submit(check_kernels, extension, source, architecture)
            for source in kernel_sources
            for architecture in ARCHITECTURES
        ]
        host_checks = [
            pool.submit(check_host, extension, source, torch_flags) for source in extension.sources
        ]
    if failures := [
        str(error) for check in (*kernel_checks, *host_checks) if (error := check.exception())
    ]:
        sys.exit("\n".join(failures))
    kernel_names = [name for check in kernel_checks for name in check.result()]
    check_patterns_match(VECTORIZED_KERNEL_PATTERNS, kernel_names, "kernel")
    check_that_cuda_only_calls_fail(torch_flags)


if __name__ == "__main__":
    main()
