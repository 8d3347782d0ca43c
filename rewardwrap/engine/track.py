"""The books that the engine keeps for one reward in one env's episode."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from rewardwrap.engine.reward import Episode, Window
from rewardwrap.media.videos import spread
from rewardwrap.wrappers.capture import Needs, Sample


class Scores(NamedTuple):
    """A window's unweighted values, with the reward's extra info."""

    values: list[float]
    extras: dict[str, float]


class Claim(NamedTuple):
    """The steps that a window's scores belong to, and a call that waits for those scores."""

    steps: list[int]
    result: Callable[[], Scores]


@dataclass
class Track:
    """A step goes from `samples` to a claim in `open`, to `closed` when due, and is then paid.

    Attributes:
        samples: Captured and not yet sent to the model. Long clips keep theirs for reuse.
        open: Claims on parts of the current window.
        closed: The claims of each whole window that awaits payment, oldest first.
        owed: Scores whose credit has been handed out, but which the env has yet to pay.
    """

    needs: Needs
    episode: Episode
    samples: list[Sample] = field(default_factory=list)
    open: list[Claim] = field(default_factory=list)
    closed: deque[list[Claim]] = field(default_factory=deque)
    owed: list[Scores] = field(default_factory=list)

    def take(self, terminated: bool = False, truncated: bool = False) -> tuple[Window, list[int]]:
        """Makes the next window, and lists the steps that its values belong to."""
        samples, count, span = self.samples, self.needs.frames, self.needs.window
        if span is None:
            self.samples = []
        if count is None:
            steps = [sample.step for sample in samples]
            return Window(self.episode, samples, terminated, truncated), steps

        now = samples[-1].step
        if span == "episode":
            samples = [self.episode.first, *samples]
            picks = spread(len(samples), count)
        else:
            if isinstance(span, int):
                samples = self.samples = [s for s in samples if s.step > now - span]
            picks = [math.ceil(k * len(samples) / count) - 1 for k in range(1, count + 1)]
        return Window(self.episode, [samples[i] for i in picks], terminated, truncated), [now]

    def collect(self, keep: int) -> list[tuple[int, float]]:
        """Waits for all but the newest `keep` closed windows. Returns (step, score) pairs."""
        earned: list[tuple[int, float]] = []
        while len(self.closed) > keep:
            for claim in self.closed.popleft():
                self.owed.append(claim.result())
                earned += zip(claim.steps, self.owed[-1].values, strict=True)
        return earned

    def held_bytes(self) -> int:
        """The size of the frames that scoring now would free."""
        frame = self.samples[-1].frame
        return 0 if self.needs.frames or frame is None else frame.nbytes * len(self.samples)

    def close_window(self) -> None:
        self.closed.append(self.open)
        self.open = []

    def oldest_uncredited(self) -> int | None:
        """The earliest step whose score has yet to be handed out."""
        steps = [claims[0].steps[0] for claims in (*self.closed, self.open) if claims]
        if self.needs.frames is None and self.samples:
            steps.append(self.samples[0].step)
        return min(steps, default=None)
