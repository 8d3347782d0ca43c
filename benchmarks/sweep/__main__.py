"""`python -m benchmarks.sweep [PATTERN]` times the cells whose "row/column" matches, or all."""

import gc
import re
import sys

from benchmarks.sweep.cases import cases
from benchmarks.sweep.paths import EVERY_CASE, FEW, FEW_CASES, Path


def table(rows: dict[str, dict], paths: list[Path], pattern: str) -> None:
    cells = [
        (name, path)
        for name, options in rows.items()
        for path in paths
        if path.takes(options) and re.search(pattern, f"{name}/{path}")
    ]
    if not cells:
        return
    paths = [path for path in paths if any(path == used for _, used in cells)]
    print("\n| µs for each step of each env |", " | ".join(map(str, paths)), "|")
    print("|---" * (1 + len(paths)) + "|")
    for name in dict(cells):
        times = (f"{p.microseconds(rows[name]):,.0f}" if (name, p) in cells else "" for p in paths)
        print(f"| {name} |", " | ".join(times), "|", flush=True)


if __name__ == "__main__":
    pattern = "|".join(sys.argv[1:])
    with cases() as rows:
        gc.freeze()  # One collection of all that torch imports would outlast a cell.
        table(rows, EVERY_CASE, pattern)
        table({name: rows[name] for name in FEW}, FEW_CASES, pattern)
