"""The README's bar chart of speedups over torch, for workloads and for fills."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.result import BANDWIDTH_BASELINE, Result
from matplotlib.figure import Figure

# Maps the label of a bar to a regular expression for the label of a row in a workload's table.
WORKLOAD_ROW_PATTERNS = {
    "Sample 256 tokens from 128,256 logits each": "256 x 128,256, peaked",
    "Shuffle 10 million indices": "randperm, 10,000,000",
    "Perturb 448 LoRA tensors": "Perturbing 448.*",
    "Perturb a 1B-parameter model": r"Perturbing \S+B .*",
    "Round float32 to bfloat16 stochastically": "copy_stochastic_ bfloat16 from float32",
    "Dropout in bfloat16, forward and backward": r"Dropout, .*\d{3},\d{3},\d{3} bfloat16",
}
CHARTED_FILLS = [  # fill, dtype, engine
    ("trunc_normal_()", "float32", "portable"),
    ("bernoulli_(0.3)", "bool", "portable"),
    ("uniform_()", "bfloat16", "portable"),
    ("normal_()", "float32", "portable"),
    ("bernoulli_(0.3)", "bool", "torch"),
    ("normal_()", "float32", "torch"),
    ("uniform_()", "float32", "torch"),
]
SERIES_STYLES = {  # legend label, color
    "workload": ("Workloads", "#1f6feb"),
    "portable": ("Fills, portable engine", "#54aeff"),
    "torch": ("Fills, torch engine", "#8c959f"),
}


class Bar(NamedTuple):
    series: str  # a key of SERIES_STYLES
    label: str
    speedup: float
    annotation: str = ""


def build_bars(run: dict[str, Any]) -> Iterator[Bar]:
    rows = [row for table in run["workloads"].values() for row in table]
    for label, pattern in WORKLOAD_ROW_PATTERNS.items():
        for row in rows:
            row_label = next(iter(row.values()))
            if re.fullmatch(pattern, row_label) and isinstance(row.get("torch"), float):
                yield Bar("workload", label, row["torch"] / row["gpurand"])
    results = (Result(**fields) for fields in run["results"])
    standard_size_results = {
        (result.fill, result.dtype, result.engine): result
        for result in results
        if result.is_standard_size
    }
    for result in filter(None, map(standard_size_results.get, CHARTED_FILLS)):
        if speedup := result.compute_speedup("torch"):
            label = f"{result.fill.removesuffix('()')} {result.dtype}"
            bandwidth_fraction = result.compute_speedup(BANDWIDTH_BASELINE)
            annotation = f"  ({bandwidth_fraction:.0%} of the bandwidth baseline)"
            yield Bar(result.engine, label, speedup, annotation)


def save_chart(run: dict[str, Any], path: Path) -> None:
    """Plot `run`, the content of the JSON file that run.py writes, to the image file `path`."""
    bars = list(build_bars(run))
    if not bars:
        raise SystemExit(f"cannot save {path}: the results contain no charted fill or workload")
    figure = Figure((8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for series, (legend_label, color) in SERIES_STYLES.items():
        indices = [index for index, bar in enumerate(bars) if bar.series == series]
        speedups = [bars[index].speedup for index in indices]
        texts = [f"{bars[index].speedup:.1f}x{bars[index].annotation}" for index in indices]
        container = axes.barh(indices, speedups, 0.7, color=color, label=legend_label)
        axes.bar_label(container, texts, padding=3, fontsize=8)
    axes.set_yticks(range(len(bars)), [bar.label for bar in bars], fontsize=9)
    axes.axvline(1, color="#57606a", linewidth=1, linestyle=":")
    axes.set(xlabel=f"Speedup over torch on {run['hardware']}")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)
