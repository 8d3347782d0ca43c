"""`python -m benchmarks.speed [NAME ...]` runs the named modules of this folder, or all."""

import importlib
import pkgutil
import sys

from benchmarks import speed

if __name__ == "__main__":
    found = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    print("| Work | Ours, steps/s | Baseline, steps/s | Ratio | Largest gap |")
    print("|---|---|---|---|---|")
    for name in sys.argv[1:] or [name for name in found if name != "__main__"]:
        for work, ours, baseline, gap in importlib.import_module(f"{speed.__name__}.{name}").rows():
            ratio = ours / baseline
            print(
                f"| {work} | {ours:,.0f} | {baseline:,.0f} | {ratio:.1f}x | {gap:.1g} |", flush=True
            )
