"""Print the report, and optionally save the speedup chart, for a JSON file that run.py wrote."""

import argparse
import json
from pathlib import Path

from reporting.chart import save_chart
from reporting.tables import DEFAULT_WORST_CASE_COUNT, print_report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="JSON file that run.py wrote")
    parser.add_argument("--chart", type=Path, help="output path of the speedup chart")
    parser.add_argument(
        "--worst",
        type=int,
        default=DEFAULT_WORST_CASE_COUNT,
        metavar="COUNT",
        help="list the COUNT cases with the lowest target ratio",
    )
    options = parser.parse_args()
    run = json.loads(options.results.read_text())
    print_report(run, options.worst)
    if options.chart:
        save_chart(run, options.chart)


if __name__ == "__main__":
    main()
