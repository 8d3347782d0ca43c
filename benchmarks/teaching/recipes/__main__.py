"""Makes the runs that have no result yet, and prints the table.

`python -m benchmarks.teaching.recipes [PATTERN ...]` keeps to the results whose file names match.
"""

import sys

from benchmarks.teaching.recipes.run import run
from benchmarks.teaching.recipes.table import ROWS, TRUE, table

for row in (*TRUE.values(), *ROWS):
    for seed in row.seeds:
        path = row.result_path(seed)
        if not path.exists() and any(map(path.match, sys.argv[1:] or ["*"])):
            print(path.stem, f"{run(row, seed)['return']:.1f}", flush=True)
print(table())
