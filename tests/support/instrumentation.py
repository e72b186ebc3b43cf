"""Checks of synchronization, kernel launches and memory use."""

import contextlib
import itertools

import torch


@contextlib.contextmanager
def forbid_synchronization():
    """Make every implicit CUDA synchronization in the block raise an error."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def count_kernel_launches(function):
    """Return the number of GPU kernels that `function()` launches."""
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function()
        torch.cuda.synchronize()
    return sum("LaunchKernel" in event.name for event in profile.events())


def measure_peak_bytes(function, device):
    """Return the result of `function()` and its peak allocation on `device` in bytes."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        return function(), torch.cuda.max_memory_allocated() - initial_bytes
    with torch.profiler.profile(profile_memory=True) as profile:
        result = function()
    events = [
        event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"
    ]
    return result, max(
        itertools.accumulate(
            event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())
        )
    )
