"""Checks that run on every rank of a process group, each reported as a pytest result.

A test module lists its `RankCheck`s, passes them to `parametrize_checks`, and calls `run_rank`
when it runs as a script. All selected checks of one device and world size share a process group,
which is restarted only after a failure.
"""

import faulthandler
import fcntl
import functools
import json
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from support.subprocesses import run_python

DEVICES_AND_WORLD_SIZES = [("cpu", 1), ("cpu", 2), ("cpu", 4), ("cuda", 1)]
COLLECTIVE_TIMEOUT = timedelta(minutes=2)
CHECK_TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class RankCheck:
    """A function that every rank calls with a device mesh of `mesh_ndim` dimensions."""

    function: Callable[[DeviceMesh], None]
    mesh_ndim: int = 1

    @property
    def name(self):
        return f"{self.function.__name__.removeprefix('check_')}-{self.mesh_ndim}d"


def parametrize_checks(checks):
    """Parametrize a test by `check`, `device` and `world_size`. A 2-D mesh requires 4 ranks."""
    return pytest.mark.parametrize(
        ("check", "device", "world_size"),
        [
            pytest.param(
                check,
                device,
                world_size,
                id=f"{device}-{world_size}-{check.name}",
                marks=[pytest.mark.gpu] if device == "cuda" else [],
            )
            for device, world_size in DEVICES_AND_WORLD_SIZES
            for check in checks
            if check.mesh_ndim == 1 or world_size == 4
        ],
    )


def assert_check_passes(request, check, device, world_size):
    """Report the result of `check`. The first call for a process group runs all of its checks."""
    directory = request.getfixturevalue("tmp_path_factory").getbasetemp()
    if hasattr(request.config, "workerinput"):
        directory = directory.parent  # Shared by the pytest-xdist workers of this run.
    results_path = directory / f"{request.path.stem}-{device}-{world_size}.json"
    with results_path.with_suffix(".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not results_path.exists():
            check_names = _list_selected_checks(request, device, world_size)
            errors = _run_checks(request.path, check_names, device, world_size)
            results_path.write_text(json.dumps(errors))
        error = json.loads(results_path.read_text())[check.name]
    if error is not None:
        pytest.fail(error, pytrace=False)


def _list_selected_checks(request, device, world_size):
    """Return the names of the test's checks that remain after options such as `-k`."""
    parameter_sets = [
        item.callspec.params for item in request.session.items if item.function is request.function
    ]
    return [
        parameters["check"].name
        for parameters in parameter_sets
        if (parameters["device"], parameters["world_size"]) == (device, world_size)
    ]


def _run_checks(script, check_names, device, world_size):
    """Return a dictionary from each of `check_names` to its error report, or None if it passed."""
    errors = {}
    while remaining_names := [name for name in check_names if name not in errors]:
        with tempfile.TemporaryDirectory() as directory:
            error = _spawn_ranks(script, remaining_names, device, world_size, directory)
            started_names = {path.stem for path in Path(directory).glob("*.started")}
            passed_names = {path.stem for path in Path(directory).glob("*.passed")}
        errors |= dict.fromkeys(passed_names)
        if error is not None or passed_names != set(remaining_names):
            # A failure outside any check, such as in the initialization, fails all of them.
            failed_names = (started_names - passed_names) or remaining_names
            errors |= dict.fromkeys(failed_names, error or "The ranks exited prematurely.")
    return errors


def _spawn_ranks(script, check_names, device, world_size, directory):
    """Run `script` in `world_size` processes. Return their error output, or None on success."""

    def spawn_rank(rank):
        arguments = device, rank, world_size, directory, *check_names
        loopback_environment = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        return run_python(
            script, *arguments, check=False, OMP_NUM_THREADS="1", **loopback_environment
        )

    with ThreadPoolExecutor(world_size) as pool:
        results = list(pool.map(spawn_rank, range(world_size)))
    if all(result.returncode == 0 for result in results):
        return None
    return "\n".join(
        f"Rank {rank} exited with status {result.returncode}:\n{result.stderr}"
        for rank, result in enumerate(results)
    )


@functools.cache
def _get_mesh(device, ndim):
    shape = (dist.get_world_size(),) if ndim == 1 else (2, 2)
    return init_device_mesh(device, shape, mesh_dim_names=("dp", "tp")[:ndim])


def run_rank(checks):
    """Join the process group that `sys.argv` describes, and run the `checks` it names, in order."""
    device, rank, world_size, directory, *check_names = sys.argv[1:]
    exit_status = 0
    try:
        dist.init_process_group(
            "gloo" if device == "cpu" else "nccl",
            Path(directory, "store").as_uri(),
            rank=int(rank),
            world_size=int(world_size),
            timeout=COLLECTIVE_TIMEOUT,
        )
        for check in checks:
            if check.name in check_names:
                faulthandler.dump_traceback_later(CHECK_TIMEOUT.total_seconds(), exit=True)
                Path(directory, f"{check.name}.started").touch()
                check.function(_get_mesh(device, check.mesh_ndim))
                dist.barrier()  # Completes only if the check has passed on every rank.
                Path(directory, f"{check.name}.passed").touch()
        dist.destroy_process_group()
    except BaseException:  # The exception of pytest.fail is not an Exception.
        traceback.print_exc()
        exit_status = 1
    # Exiting closes this rank's connections, so a collective that waits for it raises at once.
    # Interpreter shutdown is skipped because Gloo's threads can abort the process during it.
    sys.stderr.flush()
    os._exit(exit_status)
