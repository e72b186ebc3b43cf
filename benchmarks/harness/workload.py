"""The interface of the benchmarks in workloads/."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

type TableRow = dict[str, str | float]  # values by column heading; the first is the row's label


@dataclass(frozen=True)
class Workload:
    name: str  # matched by --only
    title: str  # of its table in the report
    measure: Callable[[str, int], Iterator[TableRow]]  # accepts the device and the standard size
