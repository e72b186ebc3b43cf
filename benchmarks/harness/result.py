"""The measurements of one engine in one case, and their comparison with the performance target."""

import math
from dataclasses import dataclass

type Times = dict[str, float]  # microseconds by name
# The baseline that accesses the same memory as a case without generating random values.
BANDWIDTH_BASELINE = "bandwidth_baseline"
TARGET_BANDWIDTH_FRACTION = 0.95
TARGET_SPEEDUP = 2


@dataclass
class Result:
    case_index: int  # in the sequence that generate_cases yields
    fill: str
    dtype: str
    engine: str
    layout: str
    shape: list[int]
    is_standard_size: bool
    gpurand_times: Times  # by call path: wrapper, torch.ops, compiled, accelerate() or graph
    baseline_eager_times: Times
    baseline_graph_times: Times
    peak_gpu_bytes: int | None = None  # in addition to the output tensor

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_large(self) -> bool:
        is_on_gpu = "graph" in self.gpurand_times
        return self.is_standard_size or self.element_count >= (2**24 if is_on_gpu else 2**18)

    @property
    def kernel_time(self) -> float:
        """gpurand's CUDA graph time on a GPU, and its eager time on the CPU."""
        return self.gpurand_times.get("graph", self.gpurand_times["wrapper"])

    @property
    def fastest_baseline(self) -> str | None:
        """The name of the fastest baseline that generates random values."""
        times = self.baseline_eager_times | self.baseline_graph_times
        names = [name for name in self.baseline_eager_times if name != BANDWIDTH_BASELINE]
        return min(names, key=times.__getitem__, default=None)

    def compute_speedup(self, baseline: str | None) -> float | None:
        """Return the time of `baseline` divided by gpurand's, or None if it was not measured.

        The ratio is of CUDA graph times if `baseline` has one, and otherwise of eager times.
        """
        if baseline in self.baseline_graph_times:
            return self.baseline_graph_times[baseline] / self.gpurand_times["graph"]
        if baseline in self.baseline_eager_times:
            return self.baseline_eager_times[baseline] / self.gpurand_times["wrapper"]
        return None

    @property
    def target_ratio(self) -> float:
        """gpurand's throughput divided by the target throughput; 1 or more meets the target.

        Every case must be as fast as torch. A large case must also reach either TARGET_SPEEDUP over
        the fastest baseline or TARGET_BANDWIDTH_FRACTION of the bandwidth baseline's throughput.
        """
        torch_ratio = self.compute_speedup("torch") or math.inf
        if not self.is_large:
            return torch_ratio
        bandwidth_fraction = self.compute_speedup(BANDWIDTH_BASELINE) or 0
        speedup = self.compute_speedup(self.fastest_baseline) or math.inf
        large_ratio = max(bandwidth_fraction / TARGET_BANDWIDTH_FRACTION, speedup / TARGET_SPEEDUP)
        return min(torch_ratio, large_ratio)
