"""The reward engine around a video in place of an env."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardwrap.checks import whole
from rewardwrap.engine.engine import Engine
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import resize
from rewardwrap.media.recordings import Recording, is_recording
from rewardwrap.media.statistics import Statistics
from rewardwrap.media.videos import Video, Videos, find_videos, iter_frames
from rewardwrap.rewards import Reward, RewardLike, build
from rewardwrap.state import terms
from rewardwrap.wrappers.base import Info
from rewardwrap.wrappers.capture import Observer

_BATCH = 64  # Steps for each model call of a per-step reward.


def score(
    reward: RewardLike | Any,
    video: Video,
    *,
    stride: int = 1,
    terminated: bool | None = None,
    actions: Any = None,
    options: Info | None = None,
    per_step: bool = False,
) -> np.ndarray:
    """Scores an episode of T frames: the T - 1 rewards that a live env would pay for it.

    Nothing is learned. A video has no place in a training run, so `start_step` is ignored.

    Args:
        reward: As for `rw.wrap`, or a wrapped env, to use what it has learned.
        video: A video file, a folder of images, an array or a recording.
        stride: Frames per step, as `action_repeat` would give. The last frame is always scored.
        terminated: Whether the task ended there. By default False, or what the recording says.
        actions: The T - 1 actions, for rewards that need them. A recording has its own.
        options: What `reset(options=)` would be given.
        per_step: Put each value on the step that earned it, not on the step that pays it.
    """
    stride = whole("stride", stride)
    video, *others = find_videos(video)
    if others:
        raise ValueError(f"score takes one episode, got {1 + len(others)}. Call it for each.")
    if is_recording(video):
        video = Recording.load(video)  # type: ignore[arg-type]
    if isinstance(video, Recording):
        actions = video.actions if actions is None else actions
        terminated = video.terminated if terminated is None else terminated

    rewards = terms_of(reward)
    for term in rewards:
        if term.needs.info or term.needs.probe:
            raise ValueError(
                f"Reward {term.name!r} needs info {list(term.needs.info) or 'to test'}, which a "
                "video lacks. Score it in a live env."
            )
        if term.needs.actions and actions is None:
            raise ValueError(
                f"Reward {term.name!r} needs actions, which a video lacks. "
                "Pass actions= or a recording."
            )
    earned = _earn(rewards, steps_of(video, stride, actions), bool(terminated), options)
    if not per_step:
        earned = [_when_paid(e, term.needs.every) for e, term in zip(earned, rewards, strict=True)]
    total: np.ndarray = np.sum(earned, axis=0)
    return total


def fit_statistics(
    reward: RewardLike | Any, videos: Videos, path: PathLike | None = None, **options: Any
) -> Statistics:
    """Takes the mean and standard deviation of one term's scores, for its `standardise=`.

    Args:
        videos: Episodes like those that it will score.
        path: Where to save them as JSON, with the term's settings.
        options: As for `score`.
    """
    term, *others = terms_of(reward)
    if others:
        raise ValueError(f"fit_statistics takes one term, got {1 + len(others)}. Call it for each.")
    twin = copy.copy(term)
    twin.statistics = tally = _Tally(0, 1)
    twin.extras, twin.mode = (*term.extras, "raw"), "on"
    for video in find_videos(videos):
        score(twin, video, **options)
    scores = np.array(tally.scores)
    if len(scores) < 2 or scores.std() <= 1e-6 * np.abs(scores).max():
        raise ValueError(
            f"The {len(scores)} scores of {term.name!r} do not vary. Give it more varied videos."
        )
    fitted = Statistics(float(scores.mean()), float(scores.std()), len(scores), term.settings)
    if path is not None:
        fitted.save(path)
    return fitted


@dataclass(frozen=True)
class _Tally(Statistics):
    """Notes the scores that statistics would be applied to."""

    scores: list[float] = field(default_factory=list)

    def apply(self, values: list[float], covers: int | None = None) -> list[float]:
        self.scores.extend(values if covers is None else values[len(values) - covers :])
        return values


def terms_of(reward: RewardLike | Any) -> list[Reward]:
    return terms(reward) if hasattr(reward, "step") else build(reward)


def steps_of(video: Video, stride: int, actions: Any) -> Iterator[tuple[np.ndarray, Any, bool]]:
    """Yields (frame, the action that led to it, is last) for the reset and for each step."""
    pairs = itertools.pairwise(itertools.chain(iter_frames(video), [None]))
    for index, (frame, following) in enumerate(pairs):
        assert frame is not None
        is_last = following is None
        if is_last and index == 0:
            raise ValueError("An episode needs at least two frames: the reset and one step.")
        if actions is not None and (index > len(actions) or (is_last and index < len(actions))):
            raise ValueError(f"T frames need T - 1 actions, but {len(actions)} does not match.")
        if index % stride == 0 or is_last:
            yield frame, None if actions is None else actions[index - 1], is_last


def _earn(
    rewards: list[Reward],
    steps: Iterator[tuple[np.ndarray, Any, bool]],
    terminated: bool,
    options: Info | None,
) -> list[np.ndarray]:
    """Each reward's weighted values, on the steps that earned them."""
    frame = next(steps)[0]
    runs = []
    for reward in rewards:
        reward.wait()
        twin = copy.copy(reward)  # The same model on a schedule that makes larger batches.
        twin.start_step = 0
        if twin.needs.frames is None:
            twin.declare(every=max(twin.needs.every, _BATCH))
        engine = Engine([twin], training=False)
        observer = Observer(engine.needs, lambda view: resize(frame, view.size, view.crop))
        engine.prepare(lambda names: [observer.watch(names)])  # noqa: B023
        engine.begin(0, observer.reset({}, None, options))
        runs.append((engine, observer))

    earned: list[list[float]] = [[] for _ in rewards]
    for picture, action, is_last in steps:
        frame = picture
        for (engine, observer), values in zip(runs, earned, strict=True):
            moment = observer.step(action, is_last and terminated, is_last and not terminated, {})
            credit = engine.step({0: moment}, {0: 0.0})[0][1]["step_rewards"]
            values.append(0.0)
            values[len(values) - len(credit) :] = credit
    return [np.array(values) for values in earned]


def _when_paid(earned: np.ndarray, every: int) -> np.ndarray:
    starts = np.arange(0, len(earned), every)
    paid = np.zeros_like(earned)
    paid[np.minimum(starts + every, len(earned)) - 1] = np.add.reduceat(earned, starts)
    return paid
