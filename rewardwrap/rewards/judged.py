"""Rewards that judge a frame or a clip, and pay that score, its change or only the last one."""

from typing import Any

import numpy as np

from rewardwrap.checks import choice, fraction
from rewardwrap.engine.calls import as_scores
from rewardwrap.engine.reward import Episode, Reward, Window
from rewardwrap.rewards.functions import clip_span


class Judged(Reward):
    """A subclass calls `look_at` and implements `judge`.

    Args:
        pay: "score"; "change", which is gamma * score - the score before, starting from the reset
            frame's; or "end", which is the score, once, when the episode ends.
    """

    extras = ("raw",)

    def __init__(self, *, pay: str = "score", gamma: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.pay = choice("pay", pay, ("score", "change", "end"))
        self.gamma = fraction("gamma", gamma)
        if self.gamma != 1 and self.pay != "change":
            raise ValueError(f'gamma is only used with pay="change", got {pay=}.')
        self.declare(first_frame=self.pay == "change")

    def look_at(self, frames: int, every: int, window: int | str | None) -> None:
        """Asks for a clip in `every` steps or, where one frame will do, for every step."""
        if frames == 1 and window is not None:
            raise ValueError(f"{window=} needs a clip. Use a video encoder, or set frames above 1.")
        self.declare(every=every)
        if frames > 1 or self.pay == "end":
            span = "episode" if window is None and self.pay == "end" and frames > 1 else window
            self.declare(frames=frames, window=clip_span(span, every))

    def judge(self, clips: np.ndarray, episodes: list[Episode]) -> Any:
        """uint8 (B, T, H, W, 3), and the episode that each is from, to (B,)."""
        raise NotImplementedError

    def score(self, windows: list[Window], learn: bool) -> np.ndarray:
        clips = [self._clips(window) for window in windows]
        episodes = [w.episode for w, own in zip(windows, clips, strict=True) for _ in own]
        flat = [clip for own in clips for clip in own]
        scores = as_scores(self.judge(np.array(flat), episodes)) if flat else np.zeros(0)
        parts = np.split(scores, np.cumsum([len(own) for own in clips])[:-1])
        return np.concatenate([self._paid(*pair) for pair in zip(windows, parts, strict=True)])

    def _clips(self, window: Window) -> list[list[Any]]:
        if self.pay == "end" and not window.is_last:
            return []
        clips = [window.frames] if self.needs.frames else [[frame] for frame in window.frames]
        if self.pay == "change" and "score" not in window.episode.memory:
            clips.insert(0, [window.episode.first.frame] * len(clips[0]))
        return clips

    def _paid(self, window: Window, scores: np.ndarray) -> np.ndarray:
        if not len(scores):
            window.covers = 0
            return np.zeros(1)
        paid = scores
        if self.pay == "change":
            memory = window.episode.memory
            series = np.array([memory["score"], *scores]) if "score" in memory else scores
            memory["score"], scores = series[-1], series[1:]
            paid = self.gamma * scores - series[:-1]
        window.extras["raw"] = scores.sum()
        return paid
