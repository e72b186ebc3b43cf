"""The dependency rules of docs/architecture.md, each with a planted violation as its control."""

import ast
import re
import shutil
from graphlib import CycleError, TopologicalSorter

import pytest
from support.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.quick_module

ALLOWED_DEPENDENCIES = {
    "include": {"include"},
    "common": {"include", "common"},
    "cpu": {"include", "common", "cpu"},
    "gpu": {"include", "common", "gpu"},
    "extension": {"include", "common", "cpu", "gpu", "extension"},
}
TORCH_HEADER = re.compile(r"#\s*include <(ATen|c10|torch|pybind11)/")
HOST_ONLY_CODE = re.compile(r"#\s*include <(iostream|sstream|stdexcept)>|\bthrow\b")


def list_native_sources(root):
    return [
        path
        for layer in ALLOWED_DEPENDENCIES
        for path in sorted((root / "csrc" / layer).rglob("*.*"))
    ]


def read_includes(path):
    """Return the project headers that `path` includes, relative to csrc."""
    names = re.findall(r'#\s*include [<"](.*)[>"]', path.read_text())
    names = [f"include/{name}" if name.startswith("gpurand/") else name for name in names]
    return [name for name in names if name.partition("/")[0] in ALLOWED_DEPENDENCIES]


def check_native_layers(root):
    """A header and the source file with the same stem are one node of the graph."""
    graph = {}
    for path in list_native_sources(root):
        source = path.relative_to(root / "csrc")
        layer, node = source.parts[0], str(source.with_suffix(""))
        headers = read_includes(path)
        for header in headers:
            assert header.partition("/")[0] in ALLOWED_DEPENDENCIES[layer], f"{source}: {header}"
        graph.setdefault(node, set()).update({h.rpartition(".")[0] for h in headers} - {node})
        if layer not in ("cpu", "extension"):
            assert not TORCH_HEADER.search(path.read_text()), f"{source}: includes torch"
        if layer == "include":
            assert not HOST_ONLY_CODE.search(path.read_text()), f"{source}: host-only code"
    TopologicalSorter(graph).prepare()


def read_imports(path):
    """Return the names that the module imports at any depth, as `module` and `module.member`."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names


def check_python_imports(root):
    """The root package is not a node: it re-exports every module, and contains `_C`."""
    modules = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (root / "gpurand").rglob("*.py")
    }
    del modules["gpurand"]
    graph = {name: read_imports(path) & modules.keys() for name, path in modules.items()}
    TopologicalSorter(graph).prepare()


def test_native_layers_have_no_upward_dependency_or_cycle():
    check_native_layers(REPOSITORY_ROOT)


def test_python_package_has_no_import_cycle():
    check_python_imports(REPOSITORY_ROOT)


@pytest.mark.parametrize(
    ("path", "line", "error", "message"),
    [
        ("include/gpurand/key.h", '#include "common/dtype.h"', AssertionError, "dtype.h"),
        ("gpu/runtime/device.cu", "#include <cpu/simd/any.h>", AssertionError, "any.h"),
        ("common/dtype.h", "#include <ATen/ATen.h>", AssertionError, "includes torch"),
        ("include/gpurand/key.h", "void fail() { throw 1; }", AssertionError, "host-only"),
        ("include/gpurand/config.h", "#include <gpurand/sample.h>", CycleError, "cycle"),
    ],
)
def test_planted_native_violation_is_detected(tmp_path, path, line, error, message):
    source = shutil.copytree(REPOSITORY_ROOT / "csrc", tmp_path / "csrc") / path
    source.write_text(f"{source.read_text()}{line}\n")
    with pytest.raises(error, match=message):
        check_native_layers(tmp_path)


def test_planted_import_cycle_is_detected(tmp_path):
    binaries = shutil.ignore_patterns("*.so", "*.pyc")
    package = shutil.copytree(REPOSITORY_ROOT / "gpurand", tmp_path / "gpurand", ignore=binaries)
    module = package / "_torch_internals" / "dispatcher.py"
    module.write_text(f"{module.read_text()}from gpurand._ops import keys\n")
    with pytest.raises(CycleError):
        check_python_imports(tmp_path)
