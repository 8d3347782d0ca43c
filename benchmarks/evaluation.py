"""`python -m benchmarks.evaluation`: how `evaluate` scales with the number of episodes.

Each size runs in a fresh process, and writes its report. Time is CPU time, so that a busy machine
changes little, and leaves out imports. Memory is the process's peak. The reward costs almost
nothing, so that a model hides none of the cost.
The episodes are the cartpole-swingup demos, in tasks of ten, under labels that are dealt in turn.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import rewardwrap as rw
from rewardwrap.evaluation import Episode, evaluate
from rewardwrap.evaluation.episodes import LABELS

DEMOS = sorted((Path(__file__).parent / "teaching" / "demos" / "cartpole-swingup").glob("*.mp4"))
SIZES = (20, 200)


def measure(count: int) -> tuple[float, float, float]:
    """CPU seconds, and the peak memory and the report's size in MB."""
    reward = rw.rewards.PerFrame(lambda frames: frames.std(axis=(1, 2, 3)), size=84)
    episodes = [
        Episode(str(n), f"task {n // 10}", DEMOS[n % len(DEMOS)], LABELS[n % 10 % len(LABELS)])
        for n in range(count)
    ]
    with tempfile.TemporaryDirectory() as out:
        evaluate(episodes[:1], reward, out=out, stride=2)
        start = time.process_time()
        evaluate(episodes, reward, out=out, stride=2)
        seconds, size = time.process_time() - start, (Path(out) / "report.html").stat().st_size
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10, size / 2**20


if __name__ == "__main__":
    print("| Episodes | CPU time, s | Peak memory, MB | Report, MB |\n|---|---|---|---|")
    for count in SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, memory, size = pool.submit(measure, count).result()
        print(f"| {count} | {seconds:.1f} | {memory:.0f} | {size:.1f} |", flush=True)
