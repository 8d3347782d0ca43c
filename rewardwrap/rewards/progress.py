"""The default reward: how far along its demos the picture has come."""

from typing import Any

import numpy as np
import scipy.linalg

from rewardwrap.checks import choice, finite, whole
from rewardwrap.media.videos import Videos, find_videos, read_video
from rewardwrap.scoring.reward import Reward, State, Window

_DEMO_FRAMES, _AGENT_FRAMES, _REFIT = 400, 1000, 250


class Progress(Reward):
    """Regresses each demo frame on its place in the demo, and the agent's own frames on 0."""

    kind = "progress"
    extras = ("ending",)

    def __init__(
        self,
        demo: Videos,
        *,
        gamma: float = 0.99,
        on_termination: str = "auto",
        seed: int = 0,
        size: Any = 28,
        **options: Any,
    ) -> None:
        super().__init__(size=size, **options)
        if not 0 <= finite("gamma", gamma) < 1:
            raise ValueError(f"gamma must be from 0 up to but not including 1, got {gamma}.")
        self.gamma, self._seed = gamma, whole("seed", seed, minimum=0)
        self.on_termination = choice(
            "on_termination", on_termination, ("auto", "success", "failure")
        )
        videos = find_videos(demo)
        demos = [read_video(v, self.view, max(2, _DEMO_FRAMES // len(videos))) for v in videos]
        self._demo = _features(np.concatenate(demos))
        self._labels = np.concatenate([np.linspace(0, 1, len(frames)) for frames in demos])
        self._past = np.zeros((_AGENT_FRAMES, self._demo.shape[1]), np.float32)
        self._seen = 0
        self._fit()

    def score(self, windows: list[Window], learn: bool) -> np.ndarray:
        values = []
        for window in windows:
            for features in _features(np.stack(window.frames)):
                values.append(np.clip(features @ self._weights[1:] + self._weights[0], 0, 1))
                if learn:
                    self._remember(features)
            if window.terminated and self.on_termination != "failure":
                window.extras["ending"] = values[-1] * self.gamma / (1 - self.gamma)
                values[-1] += window.extras["ending"]
        return np.array(values)

    def state(self, weights_only: bool = False) -> State:
        return {"weights": self._weights, "past": self._past, "seen": np.array(self._seen)}

    def load_state(self, state: State) -> None:
        self._weights, self._past, self._seen = state["weights"], state["past"], int(state["seen"])

    def _remember(self, features: np.ndarray) -> None:
        slot = self._seen
        if slot >= _AGENT_FRAMES:
            slot = int(np.random.default_rng([self._seed, slot]).integers(slot + 1))
        if slot < _AGENT_FRAMES:
            self._past[slot] = features
        self._seen += 1
        if self._seen % _REFIT == 0:
            self._fit()

    def _fit(self) -> None:
        x = np.concatenate([self._demo, self._past[: self._seen]])
        y = np.pad(self._labels, (0, len(x) - len(self._labels)))
        mean = x.mean(0)
        gram = ((x - mean) @ (x - mean).T).astype(float)
        gram[np.diag_indices_from(gram)] += 1e-4 * np.trace(gram) + 1e-9
        weights = scipy.linalg.solve(gram, y - y.mean(), assume_a="pos") @ (x - mean)
        self._weights = np.array([y.mean() - mean @ weights, *weights])


def _features(frames: np.ndarray) -> np.ndarray:
    return frames.reshape(len(frames), -1).astype(np.float32) / 255
