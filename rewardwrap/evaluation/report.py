"""Writes report.html, one file with its videos embedded."""

import base64
import contextlib
import itertools
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

import imageio.v3 as iio
import numpy as np

from rewardwrap.evaluation.curves import Curve
from rewardwrap.evaluation.decoded import DecodedEpisode
from rewardwrap.evaluation.pages import FILES, FPS, data_element, embedded_video, write_page
from rewardwrap.media.files import PathLike

MAX_BYTES = 64 * 2**20
"""Once the page is this large, further episodes are measured but not shown."""

_EXTREMES = 6  # How many of the best-paid frames are shown for each reward, and of the worst.


class Report(contextlib.AbstractContextManager["Report"]):
    """Keeps episodes on disk until `write`. An unwritable folder fails before any work is done."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self._count = 0
        self._extremes: dict[int, list[tuple[float, int, int, np.ndarray]]] = defaultdict(list)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._episodes = tempfile.TemporaryFile(dir=self.folder)
        return self

    def __exit__(self, *error: object) -> None:
        self._episodes.close()

    @property
    def has_room(self) -> bool:
        return self._episodes.tell() < MAX_BYTES

    def add(self, decoded: DecodedEpisode, curves: list[Curve]) -> None:
        """Adds an episode. Episodes and curves must come in the same order as in the results."""
        episode = {
            "video": embedded_video(decoded.preview),
            "fps": FPS,
            "true": None if decoded.true_rewards is None else _rounded(decoded.true_rewards),
            "curves": [_curve(curve) for curve in curves],
        }
        self._episodes.write(data_element("episode", episode))
        for number, curve in enumerate(curves):
            # The best and worst frame of each third are candidates, so the extremes vary.
            thirds = [
                third for third in np.array_split(np.arange(len(curve.steps)), 3) if len(third)
            ]
            picks = {
                third[pick(curve.levels[third])]
                for third in thirds
                for pick in (np.argmin, np.argmax)
            }
            kept = self._extremes[number]
            for level, step in ((float(curve.levels[i]), int(curve.steps[i])) for i in picks):
                kept.append((level, self._count, step, decoded.preview[step]))
            kept.sort(key=lambda entry: entry[:3])
            del kept[_EXTREMES:-_EXTREMES]
        self._count += 1

    def write(self, results: dict[str, Any]) -> None:
        # JavaScript would put a name such as "2" first among an object's keys, so they are listed.
        rewards = [{"name": name, **result} for name, result in results["rewards"].items()]
        summary = [
            data_element("results", {**results, "rewards": rewards}),
            data_element("extremes", list(map(_best_and_worst, self._extremes.values()))),
        ]
        self._episodes.seek(0)
        data, scripts = itertools.chain(summary, self._episodes), ("summary.js", "player.js")
        write_page(
            self.folder / "report.html", FILES / "page.html", data, map(FILES.joinpath, scripts)
        )


def _best_and_worst(kept: list[tuple[float, int, int, np.ndarray]]) -> dict[str, Any]:
    frames = [
        {"level": level, "episode": episode, "step": step, "image": _png(frame)}
        for level, episode, step, frame in kept
    ]
    half = len(frames) // 2
    return {"Best paid": frames[half:][::-1], "Worst paid": frames[:half]}


def _curve(curve: Curve) -> dict[str, Any]:
    seen = [
        {"term": term, "steps": [step for step, _ in pairs], "images": [_png(f) for _, f in pairs]}
        for term, pairs in curve.seen.items()
        if pairs
    ]
    return {"steps": curve.steps.tolist(), "levels": _rounded(curve.levels), "seen": seen}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def _png(frame: np.ndarray) -> str:
    return base64.b64encode(iio.imwrite("<bytes>", frame, extension=".png")).decode()
