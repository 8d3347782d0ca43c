"""`python -m benchmarks.speed [NAME ...]` runs the named modules of this folder, or all.

`pixels` and `wrappers` need the peers that `make bench` installs in .venv-peers. `robots` needs
.venv-robots, so it runs only when it is named.
"""

import importlib
import pkgutil
import sys

from benchmarks import speed

if __name__ == "__main__":
    found = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    print("| Work | Ours, steps/s | Baseline, steps/s | Ratio | Of the floor | Gap |")
    print("|---|---|---|---|---|---|")
    for name in sys.argv[1:] or [name for name in found if name not in ("__main__", "robots")]:
        module = importlib.import_module(f"{speed.__name__}.{name}")
        for work, ours, baseline, gap, floor in module.rows():
            rates = f"{ours:,.0f} | {baseline:,.0f} | {ours / baseline:.2f}x"
            near = f"{ours / floor:.0%}" if floor else ""
            print(f"| {work} | {rates} | {near} | {gap:.2g} |", flush=True)
