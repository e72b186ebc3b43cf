"""Loads the compiled extension, or raises an error that explains how to rebuild it."""

import importlib
import importlib.metadata
import importlib.util
import json
import platform
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote

import torch

_PACKAGE_DIRECTORY = Path(__file__).parent


def _find_library_directory() -> Path:
    spec = importlib.util.find_spec("gpurand._C")
    return Path(spec.origin).parent if spec and spec.origin else _PACKAGE_DIRECTORY


def read_build_record() -> dict[str, str | None]:
    """Return the torch version and GPU architectures of the build, or {} if there is none."""
    path = _find_library_directory() / "_build.json"
    return dict(json.loads(path.read_text())) if path.exists() else {}


def _find_changed_source(library_directory: Path) -> Path | None:
    """Return a Python file of this package whose copy in `library_directory` differs.

    Files that exist only there are ignored, since setuptools installs stale files from `build/`.
    """
    if library_directory.samefile(_PACKAGE_DIRECTORY):
        return None
    for source in filter(Path.is_file, sorted(_PACKAGE_DIRECTORY.rglob("*.py"))):
        installed = library_directory / source.relative_to(_PACKAGE_DIRECTORY)
        if not installed.is_file() or installed.read_bytes() != source.read_bytes():
            return source
    return None


def _get_install_arguments() -> list[str]:
    """Return the arguments of `pip install` that name the source of the installed package."""
    # The metadata in a checkout is found first, and has no direct_url.json.
    records = (
        distribution.read_text("direct_url.json")
        for distribution in importlib.metadata.distributions(name="gpurand")
    )
    origin = json.loads(next(filter(None, records), "{}"))
    source = unquote(origin.get("url", ""))
    if vcs := origin.get("vcs_info"):
        source = f"{vcs['vcs']}+{source}@{vcs['commit_id']}"
    elif not source or source.endswith(".whl"):
        source = "path/to/gpurand/source"
    return ["--editable", source] if origin.get("dir_info", {}).get("editable") else [source]


def load_extension() -> None:
    library_directory = _find_library_directory()
    build_torch_version = read_build_record().get("torch")
    changed_source = _find_changed_source(library_directory)
    try:
        if build_torch_version is None:
            raise ImportError("it has not been built")
        # A library built for another torch version may load, and then call the wrong functions.
        if build_torch_version != str(torch.__version__):
            raise ImportError(f"it was built for torch {build_torch_version}")
        if changed_source:
            raise ImportError(f"it was built from another revision of {changed_source}")
        importlib.import_module("gpurand._C")
    except ImportError as error:
        source = [str(_PACKAGE_DIRECTORY.parent)] if changed_source else _get_install_arguments()
        flags = ["--force-reinstall", "--no-deps", "--no-cache-dir"]
        command = shlex.join([sys.executable, "-m", "pip", "install", *flags, *source])
        message = (
            f"gpurand cannot load its library in {library_directory}: {error}.\n"
            f"This is Python {platform.python_version()} with torch {torch.__version__}. "
            f"To rebuild the library, run:\n    {command}"
        )
        # `python -m gpurand` imports the package before `__main__` could catch the error.
        if sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == "gpurand":
            sys.exit(message)
        raise ImportError(message) from None
