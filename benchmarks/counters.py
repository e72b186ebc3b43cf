"""Profile the large GPU cases with the lowest target ratio, using Nsight Compute."""

import argparse
import json
import sys
from pathlib import Path

from reporting.hardware_counters import launch_cases, print_counters, select_worst_results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="JSON file that run.py wrote")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="profile the cases whose labels match"
    )
    parser.add_argument(
        "--worst", type=int, default=10, metavar="COUNT", help="profile at most COUNT cases"
    )
    parser.add_argument("--under-profiler", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    run = json.loads(options.results.read_text())
    results = select_worst_results(run, options.only, options.worst)
    if options.under_profiler:
        launch_cases(run, results)
    else:
        print_counters(results, [sys.executable, *sys.argv, "--under-profiler"])


if __name__ == "__main__":
    main()
