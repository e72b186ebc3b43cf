"""The build configuration of setup.py, the self-check, and the errors of the library loader."""

import importlib.metadata
import json
import os
import re
import runpy
import shutil
from pathlib import Path

import pytest
import torch
from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python
from torch.utils import cpp_extension

import gpurand

SETUP = runpy.run_path(str(REPOSITORY_ROOT / "setup.py"))
CUDA = {"platform": "CUDA 13.0", "toolkit": "/cuda", "torch_architectures": ["7.5", "9.0"]}
ROCM = {"platform": "ROCm 7.1", "toolkit": "/rocm", "torch_architectures": ["gfx90a", "gfx942"]}


@pytest.fixture(autouse=True)
def _clear_build_variables(monkeypatch):
    for name in "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH", "GPURAND_CPU_ONLY":
        monkeypatch.setenv(name, "")


def make_environment(base, gpus=(), **changes):
    return SETUP["BuildEnvironment"](**{**base, **changes}, gpus=list(gpus))


@pytest.mark.parametrize(
    ("build_environment", "variables", "expected"),
    [
        (make_environment(CUDA, ["8.6", "8.6"]), {}, "8.6+PTX"),
        (make_environment(CUDA, ["8.6"]), {"TORCH_CUDA_ARCH_LIST": "8.0;9.0"}, "8.0;9.0"),
        (make_environment(CUDA, ["8.6"]), {"TORCH_CUDA_ARCH_LIST": "native"}, "8.6+PTX"),
        (make_environment(CUDA), {"PYTORCH_ROCM_ARCH": "gfx90a"}, "7.5;9.0+PTX"),
        (make_environment(ROCM, ["gfx1100"]), {}, "gfx1100"),
        (make_environment(ROCM, ["gfx1100"]), {"PYTORCH_ROCM_ARCH": "gfx942"}, "gfx942"),
        (make_environment(ROCM), {"TORCH_CUDA_ARCH_LIST": "9.0"}, "gfx90a;gfx942"),
        (make_environment(CUDA, platform=None), {}, None),
        (make_environment(CUDA, toolkit=None), {}, None),
        (make_environment(ROCM, toolkit=None), {}, None),
        (make_environment(CUDA, ["9.0"], toolkit=None), {"GPURAND_CPU_ONLY": "1"}, None),
    ],
)
def test_architecture_selection(monkeypatch, build_environment, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert build_environment.select_architectures() == expected


@pytest.mark.parametrize(
    ("base", "instructions"),
    [
        (CUDA, "CUDA 13.0 .* nvcc .* pip install"),
        (CUDA | {"platform": "CUDA 12.6"}, "CUDA 12.6 .* nvcc .* CUDA_HOME, or set"),
        (ROCM, "ROCm 7.1 .* hipcc"),
    ],
)
def test_gpu_without_toolkit_exits_with_instructions(base, instructions):
    with pytest.raises(SystemExit, match=f"no toolkit was found. Install {instructions}"):
        make_environment(base, ["9.0"], toolkit=None).select_architectures()


@pytest.mark.parametrize(
    ("build_environment", "variables", "version"),
    [
        (make_environment(CUDA, ["9.0"], toolkit=None), {}, "13.0"),
        (
            make_environment(CUDA, toolkit=None, platform="CUDA 13.2"),
            {"TORCH_CUDA_ARCH_LIST": "9.0"},
            "13.2",
        ),
        (make_environment(CUDA, ["9.0"]), {}, None),
        (make_environment(CUDA, toolkit=None), {}, None),
        (make_environment(CUDA, ["9.0"], toolkit=None), {"GPURAND_CPU_ONLY": "1"}, None),
        (make_environment(CUDA, ["9.0"], toolkit=None, platform="CUDA 12.8"), {}, None),
        (make_environment(ROCM, ["gfx942"], toolkit=None), {}, None),
    ],
)
def test_missing_nvcc_is_requested_from_wheels(monkeypatch, build_environment, variables, version):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    expected = [f"{SETUP['NVCC_WHEELS']}=={version}.*"] if version else []
    assert build_environment.list_missing_wheels() == expected


def test_toolkit_of_another_major_version_is_ignored(tmp_path):
    for name, text in ("bin/nvcc", "echo release 12.6, V12.6.85"), ("include/cuda_runtime.h", ""):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    assert SETUP["find_system_toolkit"](str(tmp_path), "12.8") == str(tmp_path)
    assert SETUP["find_system_toolkit"](str(tmp_path), "13.0") is None


def test_mtgp32_license_notice_is_installed():
    table = next(REPOSITORY_ROOT.glob("csrc/**/mtgp32_parameters.h")).read_text()
    notice = table[table.index("Copyright") : table.index("*/")].replace("\n *", "\n")
    assert " ".join(notice.split()) in " ".join((REPOSITORY_ROOT / "NOTICE").read_text().split())
    assert importlib.metadata.metadata("gpurand").get_all("License-File") == ["NOTICE"]


def test_rocm_build_hipifies_a_copy_of_the_sources(monkeypatch, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "csrc", tmp_path / "csrc")
    monkeypatch.chdir(tmp_path)
    before = set(Path("csrc").rglob("*"))
    for name, value in (
        ("IS_HIP_EXTENSION", True),
        ("ROCM_HOME", "/rocm"),
        ("HIP_HOME", "/rocm/hip"),
    ):
        monkeypatch.setattr(cpp_extension, name, value)
    extension = SETUP["make_extension"](make_environment(ROCM), Path("build"))

    assert set(Path("csrc").rglob("*")) == before
    assert all(source.startswith("build/csrc/") for source in extension.sources)
    assert "hipDeviceGetAttribute" in Path("build/csrc/gpu/runtime/device.hip").read_text()
    assert "amdhip64" in extension.libraries
    assert os.environ["PYTORCH_ROCM_ARCH"] == "gfx90a;gfx942"
    flags = extension.extra_compile_args["nvcc"]
    assert {"-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero"} <= set(flags)
    assert "--fmad=false" not in flags


@pytest.mark.slow
def test_self_check_passes_inside_the_checkout(monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    result = run_python("-m", "gpurand")
    report = result.stdout
    assert result.stderr == ""
    assert re.search(r"uniform_ .* gpurand +gpurand", report)
    if torch.version.cuda and torch.cuda.is_available():
        assert len(re.findall(r"_\S* +(?:gpurand +){4}", report.partition("cuda:")[2])) == 5
    assert f"torch {torch.__version__}" in report
    for claim in "as torch", "as everywhere":
        assert report.count(f"same numbers {claim}: yes") == 1 + torch.cuda.is_available()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["other torch", "broken library"])
def test_load_failure_reports_the_rebuild_command(monkeypatch, tmp_path, fault):
    package = shutil.copytree(Path(gpurand._C.__file__).parent, tmp_path / "gpurand")
    monkeypatch.chdir(tmp_path)
    if fault == "other torch":
        (package / "_build.json").write_text(json.dumps({"torch": "2.10.0"}))
    else:
        next(package.glob("_C.*.so")).write_bytes(b"")
    imported = run_python("-c", "import gpurand", check=False)
    run = run_python("-m", "gpurand", check=False)
    for result in imported, run:
        assert result.returncode != 0
        assert f"with torch {torch.__version__}" in result.stderr
        assert "pip install --force-reinstall --no-deps --no-cache-dir" in result.stderr
        assert ("built for torch 2.10.0" in result.stderr) == (fault == "other torch")
    assert "ImportError" in imported.stderr
    assert "Traceback" not in run.stderr


@pytest.mark.slow
def test_checkout_rejects_a_library_of_another_revision(monkeypatch, tmp_path):
    package = Path(gpurand._C.__file__).parent
    shutil.copytree(package, tmp_path / "installed" / "gpurand")
    build_outputs = shutil.ignore_patterns("*.so", "_build.json")
    checkout = shutil.copytree(package, tmp_path / "gpurand", ignore=build_outputs)
    (checkout / "_patching.py").write_text("")
    monkeypatch.chdir(tmp_path)
    result = run_python("-c", "import gpurand", check=False, PYTHONPATH=tmp_path / "installed")
    assert f"built from another revision of {checkout / '_patching.py'}" in result.stderr
