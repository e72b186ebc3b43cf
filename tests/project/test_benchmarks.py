"""The benchmark commands and the performance target. No assertion depends on a measured speed."""

import json
import math
import re
import runpy
from xml.etree import ElementTree

import pytest
from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python

BENCHMARKS_DIRECTORY = REPOSITORY_ROOT / "benchmarks"
Result = runpy.run_path(str(BENCHMARKS_DIRECTORY / "harness" / "result.py"))["Result"]


def run_command(script_name, *arguments):
    return run_python(BENCHMARKS_DIRECTORY / script_name, *arguments).stdout


def parse_table(report, title):
    """Return the rows of the Markdown table under `title`, as dictionaries by column heading."""
    paragraphs = report.strip().split("\n\n")
    headings, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in paragraphs[paragraphs.index(title) + 1].splitlines()
    )
    return [dict(zip(headings, row, strict=True)) for row in rows]


def read_chart_texts(path):
    """Matplotlib writes text to SVG as glyph outlines, each preceded by the text in a comment."""
    assert ElementTree.parse(path).getroot().tag == "{http://www.w3.org/2000/svg}svg"
    return re.findall(r"<!-- (.*?) -->", path.read_text())


def make_result(element_count, gpurand_times, baseline_eager_times, baseline_graph_times):
    return Result(
        case_index=0,
        fill="uniform_()",
        dtype="float32",
        engine="portable",
        layout="contiguous",
        shape=[element_count],
        is_standard_size=False,
        gpurand_times=gpurand_times,
        baseline_eager_times=baseline_eager_times,
        baseline_graph_times=baseline_graph_times,
    )


@pytest.mark.slow
def test_report_and_chart_match_json_results(device, tmp_path):
    json_path, chart_path = tmp_path / "results.json", tmp_path / "chart.svg"
    report = run_command(
        "run.py",
        *("--device", device, "--log2-standard-size", 10, "--log2-max-size", 10),
        *("--without", "Inductor", "JAX", "compiled", "--only", r"^normal_\(\) float32"),
        *("--output", json_path, "--chart", chart_path),
    )

    run = json.loads(json_path.read_text())
    results = [Result(**fields) for fields in run["results"]]
    assert {"Inductor", "JAX"} <= set(run["skipped_baselines"])
    assert len({result.layout for result in results}) == 8
    assert {result.engine for result in results} == {"torch", "portable", "torch_cuda:132:2048"}
    for result in results:
        times = result.gpurand_times | result.baseline_eager_times
        assert {"wrapper", "torch.ops", "torch", "bandwidth_baseline"} <= times.keys()
        assert all(0 < time < math.inf for time in times.values())

    speedups = {
        result.engine: result.compute_speedup("torch")
        for result in results
        if result.is_standard_size and result.engine in ("torch", "portable")
    }
    rows = parse_table(report, "Fills at the standard size")
    assert {row["Engine"]: row["Speedup over torch"] for row in rows} == {
        engine: f"{speedup:,.2f}" for engine, speedup in speedups.items()
    }
    lowest_ratios = sorted(result.target_ratio for result in results)[:20]
    rows = parse_table(report, "Lowest target ratios")
    assert [row["Target ratio"] for row in rows] == [f"{ratio:,.2f}" for ratio in lowest_ratios]

    chart_texts = read_chart_texts(chart_path)
    assert chart_texts.count("normal_ float32") == 2
    bar_texts = [text.split()[0] for text in chart_texts if "bandwidth baseline" in text]
    assert bar_texts == [f"{speedups[engine]:.1f}x" for engine in ("portable", "torch")]

    assert run_command("report.py", json_path) == report


@pytest.mark.parametrize(
    ("element_count", "baseline_times", "expected"),
    [
        pytest.param(2**20, {"bandwidth_baseline": 95, "torch": 120}, 1, id="bandwidth_bound"),
        pytest.param(
            2**20, {"bandwidth_baseline": 10, "torch": 900, "NumPy": 150}, 0.75, id="fastest_numpy"
        ),
        pytest.param(2**20, {"bandwidth_baseline": 100, "torch": 80}, 0.8, id="slower_than_torch"),
        pytest.param(100, {"bandwidth_baseline": 10, "torch": 110, "NumPy": 50}, 1.1, id="small"),
    ],
)
def test_target_ratio_uses_binding_requirement(element_count, baseline_times, expected):
    result = make_result(element_count, {"wrapper": 100}, baseline_times, {})
    assert result.target_ratio == pytest.approx(expected)


def test_speedup_compares_times_from_same_timer():
    result = make_result(100, {"wrapper": 10, "graph": 2}, {"torch": 20, "JAX": 30}, {"torch": 8})
    assert result.compute_speedup("torch") == 4
    assert result.compute_speedup("JAX") == 3
    assert result.compute_speedup("NumPy") is None


@pytest.mark.slow
def test_only_option_selects_single_workload(device, tmp_path):
    json_path = tmp_path / "results.json"
    report = run_command(
        "run.py",
        *("--device", device, "--log2-standard-size", 14, "--only", "^fused_op_sizes"),
        *("--without", "JAX", "--output", json_path),
    )

    run = json.loads(json_path.read_text())
    assert run["results"] == []
    [(title, rows)] = run["workloads"].items()
    assert parse_table(report, title) == rows
    op_names = {row["Op"].split()[0] for row in rows}
    assert op_names == {"add_noise_", "copy_stochastic_", "add_stochastic_", "dropout"}
    assert all(re.fullmatch(r"\d+\.\d, \d+\.\d", row["10,007"]) for row in rows)
