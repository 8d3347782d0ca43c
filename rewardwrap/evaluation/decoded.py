"""One episode, decoded once and kept only at the sizes that the rewards use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rewardwrap.demos.editing import as_clip
from rewardwrap.evaluation.pages import preview_size
from rewardwrap.media.files import existing, naming
from rewardwrap.media.images import View, resize
from rewardwrap.media.recordings import Recording, is_recording
from rewardwrap.media.videos import Video
from rewardwrap.offline import steps_of

Frames = list[np.ndarray]

MAX_BYTES = 4 * 2**30


class Steps(NamedTuple):
    """What a recording holds beside its frames."""

    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    action_bounds: np.ndarray | None
    seed: int | None
    is_random: bool | None

    @property
    def looks_random(self) -> bool:
        """Whether the actions are random: as recorded, or else if they are uniform white noise."""
        if self.is_random is not None or self.action_bounds is None or self.actions.size < 50:
            return bool(self.is_random)
        low, high = self.action_bounds
        noise = (self.actions - (low + high) / 2) / (high - low) * 12**0.5  # Its variance is 1.
        errors = [noise.mean(), (noise**2).mean() - 1, (noise[1:] * noise[:-1]).mean()]
        return bool(np.abs(errors).max() < 4 / noise.size**0.5)


def recorded(video: Any) -> Steps | None:
    """Returns a recording's steps without loading its frames, or None for a plain video."""
    if isinstance(video, Recording):
        return Steps(*(getattr(video, key) for key in Steps._fields))
    if not is_recording(video):
        return None
    with naming(video), np.load(existing(video)) as file:
        labels = (file[key].item() if key in file else None for key in ("seed", "is_random"))
        ending = bool(file["terminated"])
        return Steps(file["actions"], file["rewards"], ending, file.get("action_bounds"), *labels)


@dataclass(frozen=True)
class DecodedEpisode:
    """An episode of T steps.

    Attributes:
        views: The T + 1 frames in each view.
        preview: Small frames for the report. It is empty unless it was asked for.
        actions, true_rewards: T of each, if it was a recording.
        source, length: The video that it was read from, and its number of frames.
        is_random: Whether its actions are known to be random.
    """

    views: dict[View, Frames]
    preview: Frames
    actions: list[Any] | None
    true_rewards: np.ndarray | None
    terminated: bool
    source: Video
    length: int
    is_random: bool = False

    @classmethod
    def read(cls, video: Video, views: Iterable[View], stride: int, preview: bool) -> Self:
        steps = recorded(video)
        held: dict[View, Frames] = {view: [] for view in views}
        small: Frames = []
        actions, size = [], 0
        every = steps_of(video, 1, steps.actions if steps else None)
        for length, (frame, action, is_last) in enumerate(every, 1):
            if (length - 1) % stride and not is_last:
                continue
            actions.append(action)
            for view, frames in held.items():
                frames.append(resize(frame, view.size, view.crop))
                size += frames[-1].nbytes
            if preview:
                small.append(resize(frame, small[0].shape[:2] if small else preview_size(frame)))
                size += small[-1].nbytes
            if size > MAX_BYTES:
                raise ValueError(
                    f"The episode's frames take over {MAX_BYTES / 2**30:g} GB. Give a stride, or "
                    "give each reward a size."
                )
        if steps is None:
            return cls(held, small, None, None, bool(as_clip(video).terminated), video, length)
        rewards = np.add.reduceat(steps.rewards, np.arange(0, len(steps.rewards), stride))
        return cls(
            held, small, actions[1:], rewards, steps.terminated, video, length, steps.looks_random
        )

    def thumbnails(self, count: int) -> np.ndarray:
        """Returns evenly spaced frames as small vectors, which compression hardly changes."""
        frames = self.views[min(self.views, key=str)]
        picks = np.linspace(0, len(frames) - 1, count).astype(int)
        return np.array([resize(frames[index], (24, 24)).ravel() for index in picks], np.float32)

    def edited(self, edit: Callable[[Frames], Frames]) -> Self:
        """Returns a copy with edited frames. The copy keeps the actions, and does not terminate."""
        views = {view: edit(frames) for view, frames in self.views.items()}
        return replace(self, views=views, terminated=False)
