"""VIPER and Diffusion Reward at their published sizes, on random weights, against `dense`.

Both sides score the same 16 steps in one batch. Rates are for CPU time on one thread. The gap is
the largest relative difference in a score, which for diffusion is taken with the noise off.

`python -m benchmarks.speed.predictors` measures the memory of diffusion instead, on Linux.
"""

import functools
import multiprocessing
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import rewardwrap as rw
from benchmarks import dense, floors, layouts
from benchmarks.speed import Row
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video
from rewardwrap.networks.vqgan import PUBLISHED
from rewardwrap.rewards.diffusion.fitting import PRESETS as DIFFUSION
from rewardwrap.rewards.viper.fitting import PRESETS as VIPER

STEPS, ROUNDS = 16, 3
TOLERANCES = {"bf16": 5e-2, "fp32": 1e-4}
SIZES = {
    "viper": {**VIPER["published"].network, "tokenizer": PUBLISHED, "positions": 5120},
    "diffusion": {**DIFFUSION["published"].network, "tokenizer": PUBLISHED},
}


def cpu_seconds(run) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def compared(kind: str, folder: Path, frames: np.ndarray) -> Iterator[Row]:
    weights = layouts.random_weights(kind, SIZES[kind])
    model = layouts.write(folder, kind, SIZES[kind], weights)
    baseline = functools.partial(getattr(dense, kind), weights, frames, SIZES[kind]["heads"])
    theirs, ours = ({"draw": dense.greedy}, {"noise": False}) if kind == "diffusion" else ({}, {})
    expected, runs, gaps = baseline(**theirs), [], []
    for precision in floors.precisions("cpu"):
        spec = {"type": kind, "model": model, "standardise": False, "device": "cpu"}
        spec["precision"] = precision
        gaps.append(np.abs(rw.score(spec | ours, frames) / expected - 1).max())
        assert gaps[-1] < TOLERANCES[precision], f"{kind} in {precision} differs by {gaps[-1]}"
        runs.append(functools.partial(rw.score, rw.rewards.build(spec), frames))
    seconds = [[cpu_seconds(run) for run in (baseline, *runs)] for _ in range(ROUNDS)]
    usual, *rates = STEPS / np.min(seconds, axis=0)
    for name, rate, gap in zip(floors.precisions("cpu"), rates, gaps, strict=True):
        yield Row(f"{kind} at the published size, {name}", rate, usual, gap)


def rows() -> Iterator[Row]:
    frames = read_video("docs/examples/pendulum.mp4", View((64, 64)), STEPS + 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for kind in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            yield from compared(kind, Path(folder), frames)
    torch.set_num_threads(threads)


def peak_megabytes(model: Path, skip_step: int, steps: int) -> float:
    """Of a whole new process, with Python, torch and the weights, that scores `steps` at once."""
    frames = np.random.default_rng(0).integers(256, size=(steps + 1, 64, 64, 3), dtype=np.uint8)
    options = {"skip_step": skip_step, "every": 256, "standardise": False, "device": "cpu"}
    rw.score(rw.rewards.Diffusion(model, **options), frames)
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sizes = SIZES["diffusion"]
        path = layouts.write(
            Path(folder), "diffusion", sizes, layouts.random_weights("diffusion", sizes)
        )
        for skip_step, steps in ((9, 256), (0, 32)):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                peak = pool.apply(peak_megabytes, (path, skip_step, steps))
            print(f"{skip_step=}, {steps} steps: {peak:.0f} MB", flush=True)
