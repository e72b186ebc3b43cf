"""Measure gpurand and its baselines, write the times as JSON, and print the report."""

import argparse
import contextlib
import json
import re
import warnings
from dataclasses import asdict
from pathlib import Path

import torch
from baselines import BASELINE_MODULES, load_baseline
from harness.cases import generate_cases
from harness.measure import measure_case
from reporting.chart import save_chart
from reporting.tables import print_report
from tqdm import tqdm
from workloads import WORKLOADS

DEFAULT_LOG2_SIZES = {"cuda": (28, 31), "cpu": (20, 22)}  # the standard and the maximum size


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device",
        choices=DEFAULT_LOG2_SIZES,
        default="cuda" if torch.cuda.is_available() else "cpu",
    )
    parser.add_argument("--seed", type=int, default=0, help="seed of the sampled sizes and shapes")
    parser.add_argument(
        "--log2-standard-size", type=int, help="log2 of the element count common to all fills"
    )
    parser.add_argument("--log2-max-size", type=int, help="log2 of the maximum sampled size")
    parser.add_argument("--threads", type=int, default=1, help="CPU thread count (default: 1)")
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help="run the cases and workloads whose names match, such as '^normal_.* float32'. "
        f"Workloads: {', '.join(workload.name for workload in WORKLOADS)}",
    )
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=[*BASELINE_MODULES, "compiled"],
        help="baselines to skip in the fill cases; 'compiled' skips gpurand under torch.compile",
    )
    parser.add_argument("--output", type=Path, default=Path("results.json"), help="JSON path")
    parser.add_argument("--chart", type=Path, help="output path of the speedup chart")
    return parser.parse_args()


def describe_hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    capability = torch.backends.cpu.get_cpu_capability()
    return f"a CPU with {capability}, threads: {torch.get_num_threads()}"


def main() -> None:
    options = parse_options()
    device = options.device
    warnings.simplefilter("ignore", UserWarning)  # baseline warnings would disrupt the progress bar
    torch.set_num_threads(options.threads)
    baseline_modules = {
        name: module
        for name in BASELINE_MODULES
        if name not in options.without and (module := load_baseline(name))
    }
    log2_standard_size, log2_max_size = DEFAULT_LOG2_SIZES[device]
    case_parameters = {
        "seed": options.seed,
        "max_standard_size": 2 ** (options.log2_standard_size or log2_standard_size),
        "max_size": 2 ** (options.log2_max_size or log2_max_size),
    }
    all_cases = list(generate_cases(**case_parameters))
    standard_size = all_cases[0].shape[0]
    cases = [case for case in all_cases if re.search(options.only, str(case))]

    results = []
    include_compiled = "compiled" not in options.without
    with contextlib.suppress(KeyboardInterrupt):  # Ctrl+C skips the remaining cases
        for case in (progress_bar := tqdm(cases, unit="case", mininterval=2)):
            progress_bar.set_postfix_str(str(case), refresh=False)
            results += measure_case(
                case, device, list(baseline_modules.values()), include_compiled=include_compiled
            )
    run = {
        "hardware": describe_hardware(device),
        "torch_version": torch.__version__,
        "case_parameters": case_parameters,
        "skipped_baselines": [name for name in BASELINE_MODULES if name not in baseline_modules],
        "results": list(map(asdict, results)),
        "workloads": {
            workload.title: list(workload.measure(device, standard_size))
            for workload in WORKLOADS
            if re.search(options.only, workload.name)
        },
    }
    options.output.write_text(json.dumps(run))
    print_report(run)
    if options.chart:
        save_chart(run, options.chart)


if __name__ == "__main__":
    main()
