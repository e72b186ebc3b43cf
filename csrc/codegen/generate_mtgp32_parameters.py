"""Write csrc/core/tables/mtgp32.h from the parameter sets in cuRAND's and rocRAND's headers.

Usage: python tools/mtgp32_tables.py curand_mtgp32dc_p_11213.h rocrand_mtgp32_11213.h
"""

import re
import sys
from pathlib import Path

TABLE = Path(__file__).parent.parent / "csrc" / "core" / "tables" / "mtgp32.h"
HEADER = """\
// Written by tools/mtgp32_tables.py. The parameter sets come with this notice:
{notice}
#pragma once

#include "core/engines/mtgp32.h"

namespace gpurand {{

// clang-format off
{tables}
// clang-format on

}}  // namespace gpurand
"""
SETS = """\
GPURAND_FN const Mtgp32::Set* {library}_mtgp32_sets() {{
  static constexpr Mtgp32::Set kSets[] = {{
{rows}
  }};
  return kSets;
}}"""


def rows(header: str) -> str:
    lines = []
    for entry in re.split(r"/\* No\.\d+ .*?\*/", header)[1:]:
        numbers = re.findall(r"\b(?:0x[0-9a-f]+|\d+)\b", entry)
        # Both tables are linear under xor, so entries 1, 2, 4 and 8 determine them.
        tables = (", ".join(numbers[start + i] for i in (1, 2, 4, 8)) for start in (4, 20))
        lines.append("    {{{}, {}, {}, {{{}}}, {{{}}}}},".format(*numbers[1:4], *tables))
    return "\n".join(lines)


def main(curand: str, rocrand: str) -> None:
    headers = {"curand": Path(curand).read_text(), "rocrand": Path(rocrand).read_text()}
    (notice,) = re.findall(r"/\*\n \* Copyright \(c\) 2009.*?\*/", headers["rocrand"], re.DOTALL)
    tables = (SETS.format(library=name, rows=rows(text)) for name, text in headers.items())
    TABLE.write_text(HEADER.format(notice=notice, tables="\n\n".join(tables)))


if __name__ == "__main__":
    main(*sys.argv[1:])
