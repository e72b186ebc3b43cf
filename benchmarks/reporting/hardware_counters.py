"""Utilization of the GPU's hardware units, from Nsight Compute (ncu)."""

import csv
import re
import subprocess
from typing import Any

import torch
from harness.cases import generate_cases
from harness.measure import make_gpurand_calls
from harness.result import Result
from tabulate import tabulate

PERCENT_OF_PEAK = "avg.pct_of_peak_sustained_elapsed"
METRICS = {
    "DRAM": f"gpu__dram_throughput.{PERCENT_OF_PEAK}",
    "L2": f"lts__throughput.{PERCENT_OF_PEAK}",
    "L1": f"l1tex__throughput.{PERCENT_OF_PEAK}",
    "Issue slots": f"sm__issue_active.{PERCENT_OF_PEAK}",
    "FMA heavy": f"sm__pipe_fmaheavy_cycles_active.{PERCENT_OF_PEAK}",
    "ALU": f"sm__pipe_alu_cycles_active.{PERCENT_OF_PEAK}",
    "FP64": f"sm__pipe_fp64_cycles_active.{PERCENT_OF_PEAK}",
    "XU": f"sm__inst_executed_pipe_xu.{PERCENT_OF_PEAK}",
    "Occupancy": f"sm__warps_active.{PERCENT_OF_PEAK}",
}
NCU_COMMAND = "ncu --csv --page raw --nvtx --profile-from-start off --clock-control none"


def format_label(result: Result) -> str:
    layout = "standard" if result.is_standard_size else result.layout
    return f"{result.fill} {result.dtype} {layout} {result.engine}"


def select_worst_results(run: dict[str, Any], label_pattern: str, max_count: int) -> list[Result]:
    """Return the large results that match `label_pattern`, by increasing target ratio."""
    results = (Result(**fields) for fields in run["results"])
    matching_results = [
        result
        for result in results
        if result.is_large and re.search(label_pattern, format_label(result))
    ]
    return sorted(matching_results, key=lambda result: result.target_ratio)[:max_count]


def launch_cases(run: dict[str, Any], results: list[Result]) -> None:
    """Run the case of `results[index]` once, in the NVTX range "case<index>"."""
    cases = list(generate_cases(**run["case_parameters"]))
    for index, result in enumerate(results):
        case = cases[result.case_index]
        output = case.allocate_output("cuda")
        args = case.fill.make_args(output)
        calls = make_gpurand_calls(case, result.engine, output, args, include_compiled=False)
        with torch.cuda.profiler.profile(), torch.cuda.nvtx.range(f"case{index}"):
            calls["wrapper"]()


def print_counters(results: list[Result], launch_command: list[str]) -> None:
    """Profile `launch_command`, which must call launch_cases on `results`, and print METRICS."""
    command = [*NCU_COMMAND.split(), "--metrics", ",".join(METRICS.values()), *launch_command]
    lines = subprocess.check_output(command, text=True).splitlines()
    first_launches: dict[int, dict[str, str]] = {}  # a case may launch several kernels
    for launch in csv.DictReader(line for line in lines if line.startswith('"')):
        if match := re.search(r"case(\d+)", str(launch)):
            first_launches.setdefault(int(match[1]), launch)
    rows = [
        {"Case": format_label(results[index]), "Target ratio": results[index].target_ratio}
        | {heading: round(float(launch[metric])) for heading, metric in METRICS.items()}
        for index, launch in first_launches.items()
    ]
    print(f"Utilization, % of peak\n\n{tabulate(rows, 'keys', 'github', floatfmt='.2f')}")
