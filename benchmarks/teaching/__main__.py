"""Makes the runs that have no result yet, then the table and the plot.

`python -m benchmarks.teaching [PATTERN ...]` keeps to the results whose file names match.
"""

import sys

from benchmarks.teaching import summary
from benchmarks.teaching.run import result_path, run
from benchmarks.teaching.tasks import runs

for job in runs():
    path = result_path(*job)
    if not path.exists() and any(map(path.match, sys.argv[1:] or ["*"])):
        print(path.stem, f"{run(*job)['return']:.1f}", flush=True)
print(summary.table())
summary.plot()
