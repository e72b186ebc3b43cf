"""The package's type annotations, as mypy applies them to a user's program."""

import pytest
from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python

# Lines 6 to 8 contain one type error each.
PROGRAM = """\
import torch
import gpurand

t: torch.Tensor = gpurand.randn(2, 3, dtype=torch.half, key=gpurand.fold_in(gpurand.key(1), "a"))
version: str = gpurand.__version__
gpurand.rand(3, seed=1)
gpurand.randn_like(t, dtype="half")
gpurand.randint(5, [3], keys=t)
"""


@pytest.mark.slow
def test_mypy_reports_only_invalid_keyword_arguments(tmp_path):
    (program_path := tmp_path / "program.py").write_text(PROGRAM)
    options = "--cache-dir", tmp_path, "--follow-imports", "silent", "--config-file", ""
    search_path = str(REPOSITORY_ROOT)
    result = run_python("-m", "mypy", *options, program_path, check=False, MYPYPATH=search_path)
    error_line_numbers = [
        line.split(":")[1] for line in result.stdout.splitlines() if ": error:" in line
    ]
    assert error_line_numbers == ["6", "7", "8"], result.stdout + result.stderr
