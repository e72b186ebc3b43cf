"""Running Python code in a new interpreter."""

import os
import subprocess
import sys
import textwrap

from support.paths import TESTS_DIRECTORY


def run_python(*arguments, check=True, **environment):
    """Run a new interpreter that can import `support`. With `check`, assert exit status 0."""
    python_path = os.pathsep.join([str(TESTS_DIRECTORY), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "PYTHONPATH": python_path, **environment}
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_script(source, **environment):
    """Run indented source code in a new interpreter."""
    return run_python("-c", textwrap.dedent(source), **environment)
