"""Write the float32 inverse-CDF tables in csrc/core/tables, as docs/portable.md defines them.

The tables are part of the portable stream: a released one must never change.
"""

import itertools
from collections.abc import Callable
from pathlib import Path

import mpmath
import numpy as np

Quantile = Callable[[mpmath.mpf], mpmath.mpf]

TABLES = Path(__file__).parent.parent / "csrc" / "core" / "tables"
BINADES = 31
UPPER_TAIL = 132
# The quantile as a function of the lower tail's probability, and of the upper's unless symmetric.
QUANTILES: dict[str, list[Quantile]] = {
    "logistic": [lambda tail: mpmath.log(tail / (1 - tail))],
    "normal": [lambda tail: mpmath.sqrt(2) * mpmath.erfinv(2 * tail - 1)],
    "cauchy": [lambda tail: -mpmath.cospi(tail) / mpmath.sinpi(tail)],
    "exponential": [lambda tail: -mpmath.log(1 - tail), lambda tail: -mpmath.log(tail)],
    "gumbel": [
        lambda tail: -mpmath.log(-mpmath.log(tail)),
        lambda tail: -mpmath.log(-mpmath.log(1 - tail)),
    ],
}
HEADER = """\
// Written by tools/quantile_tables.py.
#pragma once

#include "core/math/arithmetic.h"
#include "core/math/quantile.h"

namespace gpurand {{

// clang-format off
{body}
// clang-format on

}}  // namespace gpurand
"""
TABLE = """\
GPURAND_FN const Cubic* {name}_table() {{
  static constexpr Cubic kTable[] = {{
{rows}
  }};
  return kTable;
}}"""
POLYNOMIAL = """\
GPURAND_FN double {name}(double x) {{
  constexpr double kTerms[] = {{
{terms}
  }};
  return polynomial(kTerms, x);
}}"""


def fit(function: Quantile, start: float, stop: float, terms: int) -> list[float]:
    """The polynomial through the Chebyshev nodes of an interval, lowest power first."""
    half = mpmath.mpf(stop - start) / 2
    nodes = [start + half * (1 + mpmath.cospi((k + mpmath.mpf(0.5)) / terms)) for k in range(terms)]
    powers = mpmath.matrix([[x**k for k in range(terms)] for x in nodes])
    return [float(c) for c in mpmath.lu_solve(powers, [function(x) for x in nodes])]


def cubics(quantile: Quantile) -> list[list[float]]:
    edges = [2**binade * (1 + quarter / 4) for binade in range(BINADES) for quarter in range(4)]
    intervals = itertools.pairwise([*edges, 2**BINADES])
    fitted = [fit(lambda numerator: quantile(numerator / 2**32), *ends, 4) for ends in intervals]
    return [
        *fitted,
        [float(quantile(mpmath.mpf(0.5))), 0, 0, 0],
    ]  # for numerators that round to 2^31


def table(name: str, lower: Quantile, upper: Quantile | None = None) -> str:
    fitted = cubics(lower)
    if upper:
        fitted += [[]] * (UPPER_TAIL - len(fitted)) + cubics(upper)
    rows = (", ".join(f"{np.float32(c)!s}f" for c in cubic) for cubic in fitted)
    return TABLE.format(name=name, rows="\n".join(f"    {{{row}}}," for row in rows))


def polynomial(name: str, function: Quantile, radius: float, terms: int) -> str:
    lines = (f"    {c}," for c in reversed(fit(function, -radius, radius, terms)))
    return POLYNOMIAL.format(name=name, terms="\n".join(lines))


def normal_polynomials() -> list[str]:
    def slope(w: mpmath.mpf) -> mpmath.mpf:
        x = mpmath.sqrt(1 - mpmath.exp(-w))
        return mpmath.sqrt(2) * mpmath.erfinv(x) / x

    return [
        polynomial("normal_centre", lambda x: slope(x + 3.125), 3.125, 24),
        polynomial("normal_tail", lambda x: slope((x + 4.5625) ** 2), 2.0625, 34),
    ]


def main() -> None:
    mpmath.mp.dps = 100
    for name, tails in QUANTILES.items():
        parts = [table(name, *tails), *(normal_polynomials() if name == "normal" else [])]
        (TABLES / f"{name}.h").write_text(HEADER.format(body="\n\n".join(parts)))


if __name__ == "__main__":
    main()
