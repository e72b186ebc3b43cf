"""Builds gpurand._C against the torch of the environment that it is installed into."""

import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from setuptools import Extension, setup

MIN_TORCH_VERSION = "2.11"
NVCC_WHEELS = "cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]"
SOURCE_DIRECTORY = Path("csrc")
# The portable stream needs each operation rounded as written. The other two flags change no
# value, and let comparisons and square roots vectorize.
CXX_FLAGS = ["-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
CXX_FLAGS += ["-std=c++20", "-O3", "-g0", "-fopenmp", "-fvisibility=hidden"]
NVCC_FLAGS = ["-std=c++20", "-O3", "--threads=0", "-UNDEBUG", "--fmad=false", "--ftz=false"]
HIP_FLAGS = ["-std=c++20", "-O3", "-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero"]


def disable_build_isolation() -> None:
    """Undo pip's build isolation, which would build against the newest torch, not the user's."""
    isolation_variables = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {k: v for k, v in os.environ.items() if k not in isolation_variables}
    script = "import json, sys; print(json.dumps(sys.path[1:]))"
    sys.path += json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def find_system_toolkit(cuda_home: str | None, cuda_version: str) -> str | None:
    """Return the toolkit of the nvcc in `cuda_home`, if its major version is `cuda_version`'s."""
    if cuda_home is None or not (nvcc := Path(cuda_home, "bin", "nvcc")).exists():
        return None
    major_version = cuda_version.partition(".")[0]
    if f"release {major_version}." not in subprocess.getoutput(f"'{nvcc}' --version"):
        return None
    if Path(cuda_home, "include", "cuda_runtime.h").exists():
        return cuda_home
    # torch derives CUDA_HOME from the path of nvcc, which is wrong if nvcc is a wrapper script.
    steps = subprocess.run([nvcc, "--dryrun", "-c", "a.cu"], capture_output=True, text=True).stderr
    return str(Path(re.findall(r"_HERE_=(.*)", steps)[0]).parent)


def find_wheel_toolkit(cuda_version: str) -> str | None:
    """Return the toolkit directory of NVIDIA's nvcc wheel for `cuda_version`, if installed."""
    for wheel in importlib.metadata.distributions(name="nvidia-cuda-nvcc"):
        if wheel.version.startswith(f"{cuda_version}."):
            return str(wheel.locate_file(f"nvidia/cu{cuda_version.partition('.')[0]}"))
    return None


@dataclass
class BuildEnvironment:
    """The inputs that select the GPU kernels to build. An architecture is "9.0" or "gfx942"."""

    platform: str | None  # "CUDA 13.0", "ROCm 7.1", or None for a CPU build of torch
    toolkit: str | None
    gpus: list[str]  # the architecture of each installed GPU
    torch_architectures: list[str]

    @property
    def is_rocm(self) -> bool:
        return (self.platform or "").startswith("ROCm")

    @property
    def architecture_variable(self) -> str:
        return "PYTORCH_ROCM_ARCH" if self.is_rocm else "TORCH_CUDA_ARCH_LIST"

    @property
    def is_gpu_build_enabled(self) -> bool:
        return self.platform is not None and os.environ.get("GPURAND_CPU_ONLY") != "1"

    def list_missing_wheels(self) -> list[str]:
        """Return the requirements that provide a missing nvcc. The wheels exist from CUDA 13."""
        if self.toolkit or not self.is_gpu_build_enabled or self.is_rocm:
            return []
        version = str(self.platform).removeprefix("CUDA ")
        has_target = self.gpus or os.environ.get(self.architecture_variable)
        return [f"{NVCC_WHEELS}=={version}.*"] if has_target and float(version) >= 13 else []

    def select_architectures(self) -> str | None:
        """Return the value for `architecture_variable`, or None for a CPU-only build."""
        if not self.is_gpu_build_enabled:
            return None
        if self.toolkit is None and self.gpus:
            compiler, home = ("hipcc", "ROCM_HOME") if self.is_rocm else ("nvcc", "CUDA_HOME")
            pip_advice = "".join(f"run pip install '{w}', or " for w in self.list_missing_wheels())
            sys.exit(
                f"gpurand: this machine has a GPU, but no toolkit was found. Install "
                f"{self.platform} and put its {compiler} on PATH or set {home}, or {pip_advice}set "
                "GPURAND_CPU_ONLY=1 to build without GPU kernels."
            )
        if self.toolkit is None:
            return None
        detected = ";".join(dict.fromkeys(self.gpus or self.torch_architectures))
        requested = os.environ.get(self.architecture_variable, "").removeprefix("native")
        return requested or (detected if self.is_rocm else f"{detected}+PTX")


def detect_build_environment() -> BuildEnvironment:
    import torch
    from torch.utils import cpp_extension

    gpus = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    if torch.version.hip:
        home = cpp_extension.ROCM_HOME
        return BuildEnvironment(
            f"ROCm {torch.version.hip}",
            home if home and Path(home, "bin", "hipcc").exists() else None,
            [gpu.gcnArchName.partition(":")[0] for gpu in gpus],
            torch._C._cuda_getArchFlags().split(),
        )
    if cuda := torch.version.cuda:
        toolkit = find_system_toolkit(cpp_extension.CUDA_HOME, cuda)
        cpp_extension.CUDA_HOME = toolkit or find_wheel_toolkit(cuda)
        return BuildEnvironment(
            f"CUDA {cuda}",
            cpp_extension.CUDA_HOME,
            [f"{gpu.major}.{gpu.minor}" for gpu in gpus],
            [".".join(sm) for sm in re.findall(r"sm_(\d+)(\d)", torch._C._cuda_getArchFlags())],
        )
    return BuildEnvironment(None, None, [], [])


def write_unity_source(source_directory: Path, unity_source: Path) -> Path:
    """Write a file that includes every source of the directory, so torch's headers compile once."""
    sources = sorted(source_directory.rglob("*.cpp"))
    text = "".join(f'#include "{source.relative_to(SOURCE_DIRECTORY)}"\n' for source in sources)
    if not unity_source.exists() or unity_source.read_text() != text:  # or ninja would rebuild it
        unity_source.parent.mkdir(parents=True, exist_ok=True)
        unity_source.write_text(text)
    return unity_source


def make_extension(environment: BuildEnvironment, build_base: Path) -> Extension:
    from torch.utils import cpp_extension

    architectures = environment.select_architectures()
    if architectures and environment.is_rocm:
        # torch writes its hipified files beside the sources, so the build uses a copy. It skips
        # sources that another source includes, so there is no unity source.
        root = build_base / SOURCE_DIRECTORY
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(SOURCE_DIRECTORY, root)
        sources = list(root.glob("extension/**/*.cpp"))
    else:
        root = SOURCE_DIRECTORY
        sources = [write_unity_source(root / "extension", build_base / "extension.cpp")]
    sources += root.glob("cpu/**/*.cpp")
    if architectures:
        os.environ[environment.architecture_variable] = architectures
        sources += root.glob("gpu/**/*.cu")
    extension = (cpp_extension.CUDAExtension if architectures else cpp_extension.CppExtension)(
        "gpurand._C",
        sorted(map(str, sources)),
        include_dirs=[str(root.resolve()), str(root.resolve() / "include")],
        define_macros=[("GPURAND_GPU", None)] if architectures else [],
        extra_compile_args={
            "cxx": CXX_FLAGS,
            "nvcc": HIP_FLAGS if environment.is_rocm else NVCC_FLAGS,
        },
        extra_link_args=["-fopenmp"],
    )
    # NVIDIA's wheels have the runtime only under its versioned name.
    if architectures and (
        runtime := next(Path(environment.toolkit).glob("lib/libcudart.so.*"), None)
    ):
        extension.libraries.remove("cudart")
        extension.extra_objects.append(str(runtime))
    return extension


def is_metadata_build() -> bool:
    """Return whether pip only queries setup_requires, which it installs before the real build."""
    return bool({"egg_info", "sdist"} & set(sys.argv))


def get_extension_options() -> dict[str, Any]:
    import torch
    from torch.utils import cpp_extension

    if torch.__version__ < MIN_TORCH_VERSION:
        sys.exit(
            f"gpurand needs torch {MIN_TORCH_VERSION} or newer, but found {torch.__version__}."
        )
    environment = detect_build_environment()
    if is_metadata_build() and (wheels := environment.list_missing_wheels()):
        return {"setup_requires": wheels}

    class Build(cpp_extension.BuildExtension):
        def run(self) -> None:
            super().run()
            record = {
                "torch": torch.__version__,
                "architectures": environment.select_architectures(),
            }
            library = Path(self.get_ext_fullpath("gpurand._C"))
            library.with_name("_build.json").write_text(json.dumps(record))

    # `force` leaves dependency tracking to ninja. Object files are specific to a torch version.
    build_base = Path("build", f"torch-{torch.__version__}-{sys.implementation.cache_tag}")
    return {
        "ext_modules": [make_extension(environment, build_base)],
        "cmdclass": {"build_ext": Build},
        "options": {"build": {"force": True, "build_base": str(build_base)}},
    }


def main() -> None:
    if not importlib.util.find_spec("torch"):
        disable_build_isolation()
    if importlib.util.find_spec("torch"):
        setup(**get_extension_options())
    elif is_metadata_build():
        # pip queries only once. It resolves the wheels to the CUDA version that torch pins.
        needs_nvcc = shutil.which("nvidia-smi") or os.environ.get("TORCH_CUDA_ARCH_LIST")
        setup(
            setup_requires=[f"torch>={MIN_TORCH_VERSION}", *([NVCC_WHEELS] if needs_nvcc else [])]
        )
    else:
        sys.exit("gpurand: install torch first, or omit --no-build-isolation.")


if __name__ == "__main__":
    main()
