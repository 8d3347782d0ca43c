"""Speed against baselines, as ratios in one run. Outputs are compared before times."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """Steps per second of ours and of a baseline, and the gap between their outputs.

    `gap` is the largest difference, unless the module says otherwise.
    `floor` is the steps per second of the physics, the rendering and the model alone.
    """

    work: str
    ours: float
    baseline: float
    gap: float
    floor: float | None = None


def rates(steps: int, *runs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Steps per second for each run: its best of several rounds, in which the runs take turns."""
    best = [0.0] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            start = time.perf_counter()
            run()
            best[index] = max(best[index], steps / (time.perf_counter() - start))
    return best
