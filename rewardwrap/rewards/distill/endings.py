"""Pays the success bonus of `progress`, which is too rare and too large for the regression."""

import numpy as np
import torch
from torch import Tensor

from rewardwrap import arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.reward import State
from rewardwrap.rewards.distill.student import Metric
from rewardwrap.rewards.progress import Progress

_KEPT = 500  # The most successes that are stored, and the most failures.


class Endings:
    """Classifies terminations: by the teacher if rendered, and otherwise by nearest neighbour."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._kept: State = {}

    def added(self, batch: Batch, inputs: Tensor, values: np.ndarray, metric: Metric) -> np.ndarray:
        """Returns the amount to add to each env's value, (R,)."""
        added, ends = np.zeros(len(values)), batch.has_frame.sum(1).cumsum()
        for row in np.flatnonzero(batch.terminated):
            if self._progress.on_termination != "auto":
                succeeded = self._progress.on_termination == "success"
            elif batch.has_frame[row, -1]:
                # If only the last frame was rendered, it is judged as showing no motion.
                pair = ends[row] - np.array([batch.has_frame[row].sum(), 1])
                succeeded = self._judged(arrays.take(batch.frames, pair), inputs[row])
            else:
                succeeded = self._recalled(inputs[row], metric)
            added[row] = self._progress.ending("", succeeded, float(values[row]))
        return added

    def note_truncations(self, batch: Batch) -> None:
        """Records the longest episode. A step pays at most 1, so its length bounds a return."""
        if len(lengths := batch.steps[batch.truncated & ~batch.terminated, -1]):
            best = self._progress.best_returns
            best[""] = max(best[""], float(lengths.max()))

    def state(self) -> State:
        return self._kept

    def load_state(self, state: State) -> None:
        self._kept = state

    def _judged(self, frames: Tensor, state: Tensor) -> bool:
        pixels = self._progress.pixels
        features = pixels.features_of(arrays.to_numpy(frames)[None])[0]
        succeeded = pixels.learners[""].is_success(features, learn=True)
        key, row = "successes" if succeeded else "failures", arrays.to_numpy(state)[None]
        self._kept[key] = np.concatenate([self._kept.get(key, row[:0]), row])[-_KEPT:]
        return succeeded

    def _recalled(self, state: Tensor, metric: Metric) -> bool:
        def distance(key: str) -> float:
            points = metric(torch.as_tensor(self._kept[key], device=state.device))
            return float((points - metric(state[None])).norm(dim=1).min())

        return min(sorted(self._kept), key=distance, default="failures") == "successes"
