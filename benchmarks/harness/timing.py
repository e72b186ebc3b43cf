"""Time and memory measurements. Times are in microseconds per call."""

import gc
import statistics
import time
from collections.abc import Callable

import torch

type Call = Callable[[], object]
ROUND_COUNT = 5
MIN_ROUND_SECONDS = 1e-3


def measure_graph_time(call: Call, eager_microseconds: float) -> float:
    """Return the median kernel time of `call` over replays of a CUDA graph of repeated calls.

    `eager_microseconds` determines how many calls the graph contains.
    """
    call_count = max(2, min(100, round(1000 / eager_microseconds)))
    graph = torch.cuda.CUDAGraph()
    # torch.cuda.graph() would run the garbage collector and empty the cache for every case.
    with torch.cuda.stream(capture_stream := torch.cuda.Stream()):
        capture_stream.wait_stream(torch.cuda.default_stream())
        gc.disable()  # freeing a baseline's compiled code would invalidate the capture
        graph.capture_begin(capture_error_mode="thread_local")
        for _ in range(call_count):
            call()
        graph.capture_end()
        gc.enable()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(ROUND_COUNT + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    replay_milliseconds = map(torch.cuda.Event.elapsed_time, events, events[1:])
    return statistics.median(replay_milliseconds) * 1e3 / call_count


def measure_eager_times(calls: dict[str, Call], device: str) -> dict[str, float]:
    """Return the median wall time of each of `calls`, including host overhead.

    The calls run round-robin, so that system noise affects them equally. torch.utils.benchmark
    does not interleave statements, and its Timer.timeit adds warm-up calls to every sample.
    """
    synchronize = torch.get_device_module(device).synchronize

    def measure_seconds(call: Call, repeat_count: int) -> float:
        synchronize()
        start = time.perf_counter()
        for _ in range(repeat_count):
            call()
        synchronize()
        return (time.perf_counter() - start) / repeat_count

    for call in calls.values():  # warm-up
        call()
    repeat_counts = [
        1 + int(MIN_ROUND_SECONDS / measure_seconds(call, 1)) for call in calls.values()
    ]
    rounds = [list(map(measure_seconds, calls.values(), repeat_counts)) for _ in range(ROUND_COUNT)]
    medians = (statistics.median(seconds) * 1e6 for seconds in zip(*rounds, strict=True))
    return dict(zip(calls, medians, strict=True))


def measure_eager_time(call: Call, device: str) -> float:
    return measure_eager_times({"call": call}, device)["call"]


def measure_kernel_times(calls: dict[str, Call], device: str) -> dict[str, float]:
    """Return CUDA graph times on a GPU, and eager times on the CPU."""
    eager_times = measure_eager_times(calls, device)
    if device == "cpu":
        return eager_times
    return {name: measure_graph_time(call, eager_times[name]) for name, call in calls.items()}


def measure_peak_gpu_bytes(call: Call) -> int:
    """Return the peak GPU memory that `call` allocates in addition to the current allocations."""
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - initial_bytes
