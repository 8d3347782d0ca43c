"""The base class of rewards that score each frame or clip independently."""

from typing import Any, Unpack

from rewardwrap.arrays import Array
from rewardwrap.checks import check_choice, check_fraction
from rewardwrap.engine.reward import Batch, ClipOptions, Reward
from rewardwrap.engine.schedule import Pay
from rewardwrap.rewards.functions import clip_span


class ScorerOptions(ClipOptions, total=False):
    """The options of `ClipScorer`."""

    pay: Pay
    gamma: float


class ClipScorer(Reward):
    """A subclass calls `look_at` and implements `score_clips`.

    Args:
        pay: "score" pays each score. "change" pays gamma * score - the previous score, starting
            from the reset frame's. "end" pays one score when the episode ends.
        gamma: The discount for `pay="change"`.
    """

    extras = ("raw",)

    def __init__(
        self, *, pay: Pay = "score", gamma: float = 1.0, **options: Unpack[ClipOptions]
    ) -> None:
        super().__init__(**options)
        check_choice("pay", pay, ("score", "change", "end"))
        if check_fraction("gamma", gamma) != 1 and pay != "change":
            raise ValueError(f'gamma is only used with pay="change", got {pay=}.')
        self.schedule.pay, self.schedule.gamma = pay, float(gamma)
        self.declare(first_frame=pay == "change")

    def look_at(self, frames: int, every: int, window: int | str | None) -> None:
        """Declares one clip every `every` steps or, if `frames` is 1, a frame on every step."""
        if frames == 1 and window is not None:
            raise ValueError(f"{window=} needs a clip. Use a video encoder, or set frames above 1.")
        self.declare(every=every)
        pays_at_end = self.schedule.pay == "end"
        if frames > 1 or pays_at_end:
            whole_span = "episode" if frames > 1 else every
            span = whole_span if window is None and pays_at_end else window
            self.declare(frames=frames, window=clip_span(span, every))

    def score_clips(self, clips: Array, batch: Batch) -> Any:
        """Maps the frames of `batch`, as uint8 clips (B, T, H, W, 3), to scores (B,)."""
        raise NotImplementedError

    def score_batch(self, batch: Batch, learn: bool) -> Any:
        return self.score_clips(batch.frames if self.needs.frames else batch.frames[:, None], batch)
