"""The report's Markdown tables."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harness.result import BANDWIDTH_BASELINE, Result
from tabulate import tabulate

type Row = dict[str, Any]
DEFAULT_WORST_CASE_COUNT = 20
MAIN_DTYPES = "float32", "float64", "bfloat16", "bool", "int32", "int64"
MAIN_ENGINE_GROUPS = "torch", "portable", "Sobol"
SIZE_RANGES = {2**8: "10 to 2^8", 2**16: "to 2^16", 2**24: "to 2^24", 2**32: "larger"}


def group_results(
    results: Iterable[Result], get_group_name: Callable[[Result], str]
) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[get_group_name(result)].append(result)
    return groups


def get_engine_group(result: Result) -> str:
    if result.fill == "sobol_()":
        return "Sobol"
    if result.engine.startswith("torch_"):
        return "torch_cuda, torch_rocm"
    return result.engine if result.engine in ("torch", "portable") else "vendor engines"


def get_size_range(result: Result) -> str:
    return next(name for max_size, name in SIZE_RANGES.items() if result.element_count <= max_size)


def format_fill(result: Result) -> str:
    return f"{result.fill} {result.dtype}"


def format_median_and_min(values: Iterable[float | None]) -> str | None:
    measured_values = [value for value in values if value is not None]
    if not measured_values:
        return None
    return f"{statistics.median(measured_values):.2f} ({min(measured_values):.2f})"


def build_comparison_columns(result: Result) -> Row:
    bandwidth_fraction = result.compute_speedup(BANDWIDTH_BASELINE)
    return {
        "gpurand, us": result.kernel_time,
        "% of bandwidth baseline": bandwidth_fraction and round(100 * bandwidth_fraction),
        "Speedup over torch": result.compute_speedup("torch"),
        "Fastest baseline": result.fastest_baseline,
        "Speedup over fastest": result.compute_speedup(result.fastest_baseline),
    }


def build_target_table(results: list[Result]) -> Iterator[Row]:
    for engine_group, group in group_results(results, get_engine_group).items():
        large_results = [result for result in group if result.is_large]
        speedups = [speedup for result in group if (speedup := result.compute_speedup("torch"))]
        yield {
            "Engine": engine_group,
            "Large cases": len(large_results),
            "Meeting the target": sum(result.target_ratio >= 1 for result in large_results),
            "Cases with a torch baseline": len(speedups),
            "Slower than torch": sum(speedup < 1 for speedup in speedups),
            "Slower by over 3%": sum(speedup < 0.97 for speedup in speedups),
        }


def build_standard_size_table(results: list[Result]) -> Iterator[Row]:
    for result in results:
        dtypes = ("bool",) if result.fill.startswith("bernoulli_") else MAIN_DTYPES
        is_main_engine = get_engine_group(result) in MAIN_ENGINE_GROUPS
        if result.is_standard_size and is_main_engine and result.dtype in dtypes:
            labels = {"Fill": format_fill(result), "Engine": result.engine}
            yield labels | build_comparison_columns(result)


def build_engine_table(results: list[Result]) -> Iterator[Row]:
    fills = [f"uniform_() {dtype}" for dtype in ("float32", "float64", "bfloat16")]
    fills += ["bernoulli_(0.3) bool", "logistic_() float32"]
    selected_results = (
        result
        for result in results
        if result.is_standard_size and get_engine_group(result) not in MAIN_ENGINE_GROUPS
    )
    for engine, group in group_results(selected_results, lambda result: result.engine).items():
        row: Row = {"Engine": engine}
        algorithm = engine.partition("_")[2]
        for result in group:
            if format_fill(result) in fills:
                row[format_fill(result)] = result.kernel_time
                if curand_time := result.baseline_eager_times.get(f"cuRAND {algorithm}"):
                    row[f"cuRAND {result.dtype}"] = curand_time
        yield row


def build_layout_table(results: list[Result]) -> Iterator[Row]:
    def get_heading(result: Result) -> str:
        return f"{result.engine}, {'large' if result.is_large else 'small'}"

    selected_results = (
        result
        for result in results
        if not result.is_standard_size and get_engine_group(result) in ("torch", "portable")
    )
    for layout, group in group_results(selected_results, lambda result: result.layout).items():
        row: Row = {"Layout": layout}
        for heading, subgroup in sorted(group_results(group, get_heading).items()):
            speedups = (result.compute_speedup("torch") for result in subgroup)
            row[heading] = format_median_and_min(speedups)
        yield row


def build_call_path_table(results: list[Result]) -> Iterator[Row]:
    torch_engine_results = [result for result in results if result.engine == "torch"]
    torch_engine_results.sort(key=lambda result: result.element_count)
    for size_range, group in group_results(torch_engine_results, get_size_range).items():
        row: Row = {"Elements": size_range}
        for call_path in "wrapper", "torch.ops", "accelerate()":
            row[call_path] = format_median_and_min(
                result.baseline_eager_times["torch"] / result.gpurand_times[call_path]
                for result in group
            )
        yield row


def build_compiled_table(results: list[Result]) -> Iterator[Row]:
    for result in results:
        inductor_time = result.baseline_eager_times.get("Inductor")
        gpurand_time = result.gpurand_times.get("compiled")
        if inductor_time and gpurand_time and result.dtype in ("float32", "int32"):
            yield {"Fill": format_fill(result), "Inductor": inductor_time, "gpurand": gpurand_time}


def build_worst_case_table(results: list[Result], row_count: int) -> Iterator[Row]:
    for result in sorted(results, key=lambda result: result.target_ratio)[:row_count]:
        shape = " x ".join(f"{size:,}" for size in result.shape)
        yield {
            "Case": f"{format_fill(result)} {result.layout}, {shape}",
            "Engine": result.engine,
            **build_comparison_columns(result),
            "Target ratio": result.target_ratio,
        }


TABLE_BUILDERS = {
    "Performance target": build_target_table,
    "Fills at the standard size": build_standard_size_table,
    "Other engines and cuRAND at the standard size, us": build_engine_table,
    "Speedup over torch by layout: median (minimum)": build_layout_table,
    "Eager speedup of the torch engine by call path: median (minimum)": build_call_path_table,
    "Filling a new tensor of the standard size under torch.compile, us": build_compiled_table,
}


def print_report(run: dict[str, Any], worst_case_count: int = DEFAULT_WORST_CASE_COUNT) -> None:
    """Print the non-empty tables of `run`, the content of the JSON file that run.py writes."""
    results = [Result(**fields) for fields in run["results"]]
    seed = run["case_parameters"]["seed"]
    print(f"{run['hardware']}, torch {run['torch_version']}, seed {seed}.")
    print(f"Skipped baselines: {', '.join(run['skipped_baselines']) or 'none'}.")
    tables = {title: list(build_table(results)) for title, build_table in TABLE_BUILDERS.items()}
    tables |= run["workloads"]
    tables["Lowest target ratios"] = list(build_worst_case_table(results, worst_case_count))
    for title, rows in tables.items():
        if rows:
            print(f"\n{title}\n\n{tabulate(rows, 'keys', 'github', floatfmt=',.2f', intfmt=',')}")
