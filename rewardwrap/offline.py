"""Scores videos, by running the reward engine on their frames in place of an env's."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.checks import check_int
from rewardwrap.demos import find_videos
from rewardwrap.demos.editing import as_clip
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.payment import Scores
from rewardwrap.engine.reward import Batch, Reward
from rewardwrap.engine.term import Term
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import View, resize
from rewardwrap.media.recordings import Recording, is_recording
from rewardwrap.media.statistics import Statistics
from rewardwrap.media.videos import Video, Videos, iter_frames
from rewardwrap.rewards import RewardLike, build
from rewardwrap.state import terms
from rewardwrap.wrappers.base import Info, Step
from rewardwrap.wrappers.reward import SingleEnv

OnScored = Callable[[Batch, Scores], None]

_BATCH = 64  # Steps for each model call of a per-step reward.
# Holding the latest rewards keeps their weights loaded for the next call with the same spec.
_latest_built: list[Reward] = []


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
    """Scores a video of one episode as a live env would.

    The reward does not learn from the video. Its `start_step` and `rw.disable` are ignored.

    Args:
        reward: A reward as for `rw.wrap`, or a wrapped env, to use what its reward has learned.
        video: A video file, a folder of images, an array or a recording, with T frames.
        stride: Frames per step, as `action_repeat` would give. The last frame is always scored.
        terminated: Whether the episode ended by termination. By default False, or what the
            recording says.
        actions: The T - 1 actions, for rewards that need them. A recording has its own.
        options: The options that `reset(options=)` would be given, such as a goal.
        per_step: Put each value on the step that earned it, not on the step that pays it. The two
            differ if `every` is above 1.

    Returns:
        One reward for each step, which is T - 1 at a stride of 1. The first frame is the reset.

    Raises:
        ValueError: If `video` is not exactly one episode of at least two frames, or the reward
            needs an input that a video lacks.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> video = np.stack([np.full((8, 8, 3), level, np.uint8) for level in (0, 10, 20)])
        >>> brightness = rw.rewards.PerFrame(lambda frames: frames.mean(axis=(1, 2, 3)))
        >>> rw.score(brightness, video).tolist()
        [10.0, 20.0]
    """
    rewards, total = terms_of(reward), np.zeros(1)
    episode = {"stride": stride, "terminated": terminated, "actions": actions, "options": options}
    for each, earned in zip(rewards, replay(rewards, video, **episode), strict=True):
        total = total + (earned if per_step else _when_paid(earned, each.needs.every))
    return total


def replay(
    rewards: list[Reward],
    video: Video,
    *,
    stride: int = 1,
    terminated: bool | None = None,
    actions: Any = None,
    options: Info | None = None,
    standardise: bool = True,
    on_scored: OnScored | None = None,
) -> list[np.ndarray]:
    """Returns each reward's weighted values, on the steps that earned them. See `score`.

    Args:
        on_scored: Is called with each batch that a model scores, and its unweighted scores.
    """
    video, *others = find_videos(video)
    if others:
        raise ValueError(f"score takes one episode, got {1 + len(others)}. Call it for each.")
    terminated = as_clip(video).terminated if terminated is None else terminated
    video = Recording.load(video) if is_recording(video) else video  # type: ignore[arg-type]
    actions = video.actions if actions is None and isinstance(video, Recording) else actions
    for reward in rewards:
        _refuse_missing_inputs(reward, actions)
    steps = steps_of(video, check_int("stride", stride), actions)
    rewards = [_with_readings(reward, video, stride) for reward in rewards]
    env, runs = _Replayed(next(steps)[0]), []
    env.is_upside_down = any(reward.is_turned for reward in rewards)
    for reward in rewards:
        statistics = reward.schedule.statistics if standardise else None
        term = Term(reward, replace(reward.schedule, mode="on", statistics=statistics), _BATCH)
        term.on_scored = on_scored
        runs.append(SingleEnv(env, Engine([term], training=False), frames=env))
        runs[-1].reset(None, options)
    earned: list[list[float]] = [[] for _ in rewards]
    for picture, action, is_last in steps:
        env.picture = picture
        env.steps += 1
        env.flags = is_last and bool(terminated), is_last and not terminated
        for run, values in zip(runs, earned, strict=True):
            info = run.step(action)[4]
            values.append(0.0)
            if info[run.engine.terms[0].keys[2]]:  # The term was scored.
                credit = info["step_rewards"][-len(values) :]
                values[-len(credit) :] = (values[-len(credit) :] + credit).tolist()
    for run in runs:
        run.engine.close()
    return [np.array(values) for values in earned]


def fit_statistics(
    reward: RewardLike | Any, videos: Videos, path: PathLike | None = None, **options: Any
) -> Statistics:
    """Computes the mean and standard deviation of a reward's scores, for its `standardise=`.

    Args:
        reward: One reward as for `rw.wrap`, or a wrapped env that has one.
        videos: Episodes like those that the reward will score in training.
        path: A JSON file in which to save the statistics, with the reward's settings.
        **options: The keyword arguments of `score`.

    Raises:
        ValueError: If there are several rewards, or the scores do not vary.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> video = np.stack([np.full((8, 8, 3), level, np.uint8) for level in (0, 10, 20)])
        >>> brightness = rw.rewards.PerFrame(lambda frames: frames.mean(axis=(1, 2, 3)))
        >>> statistics = rw.fit_statistics(brightness, [video])
        >>> statistics.mean, statistics.std
        (15.0, 5.0)
    """
    term, *others = terms_of(reward)
    if others:
        raise ValueError(f"fit_statistics takes one term, got {1 + len(others)}. Call it for each.")
    options.pop("per_step", None)
    values: list[float] = []
    for video in find_videos(videos):
        replay(
            [term],
            video,
            standardise=False,
            on_scored=lambda _, scored: values.extend(scored.values),
            **options,
        )
    scores = np.array(values)
    if len(scores) < 2 or scores.std() <= 1e-6 * np.abs(scores).max():
        raise ValueError(
            f"The {len(scores)} scores of {term.name!r} do not vary, so they cannot be "
            "standardised. Give more varied videos."
        )
    fitted = Statistics(float(scores.mean()), float(scores.std()), len(scores), term.settings)
    if path is not None:
        fitted.save(path)
    return fitted


def terms_of(reward: RewardLike | Any) -> list[Reward]:
    """Returns the rewards that score videos. A distilled reward is replaced by its teacher."""
    if hasattr(reward, "step"):
        return [term.for_videos() for term in terms(reward)]
    _latest_built[:] = build(reward)
    return [term.for_videos() for term in _latest_built]


def steps_of(video: Video, stride: int, actions: Any) -> Iterator[tuple[np.ndarray, Any, bool]]:
    """Yields (frame, the action that led to it, is last) for the reset and for each step."""
    pairs = itertools.pairwise(itertools.chain(iter_frames(video), [None]))
    for index, (frame, following) in enumerate(pairs):
        assert frame is not None
        is_last = following is None
        if is_last and index == 0:
            raise ValueError("An episode needs at least two frames: the reset and one step.")
        if actions is not None and (index > len(actions) or (is_last and index < len(actions))):
            raise ValueError(
                "T frames need T - 1 actions, but the video's length does not match the "
                f"{len(actions)} actions that were given."
            )
        if index % stride == 0 or is_last:
            yield frame, None if actions is None else actions[index - 1], is_last


class _Replayed(gym.Env[Any, Any]):
    """An env that returns the frame and the end flags that were last assigned to it."""

    def __init__(self, picture: np.ndarray) -> None:
        self.picture, self.flags, self.steps = picture, (False, False), 0
        self.is_upside_down = False

    def reset(self, **_: Any) -> tuple[Any, Info]:
        return None, {}

    def step(self, action: Any) -> Step:
        return None, 0.0, *self.flags, {}

    def reserve(self, view: View) -> None:
        pass

    def frame(self, view: View) -> np.ndarray:
        frame = resize(self.picture, view.size, view.crop)
        return frame[::-1, ::-1].copy() if view.upright and self.is_upside_down else frame


def _with_readings(reward: Any, video: Video, stride: int) -> Any:
    """Replaces a reward's sensor, in a copy, by the readings that it extracts from `video`."""
    if reward.needs.sensor is None:
        return reward
    readings, twin = reward.read_video(video), copy.copy(reward)
    twin.declare(sensor=lambda env: readings[min(env.steps * stride, len(readings) - 1)])
    return twin


def _refuse_missing_inputs(reward: Reward, actions: Any) -> None:
    needs = reward.needs
    lacks = {
        f"info {list(needs.info) or 'to test'}": needs.info or needs.probe,
        "the env's state": needs.observation
        or (needs.sensor and not hasattr(reward, "read_video")),
    }
    for missing in filter(lacks.get, lacks):
        raise ValueError(
            f"Reward {reward.name!r} needs {missing}, which a video lacks. Score it in a live env."
        )
    if needs.actions and actions is None:
        raise ValueError(
            f"Reward {reward.name!r} needs actions, which a video lacks. "
            "Pass actions= or a recording."
        )


def _when_paid(earned: np.ndarray, every: int) -> np.ndarray:
    starts = np.arange(0, len(earned), every)
    paid = np.zeros_like(earned)
    paid[np.minimum(starts + every, len(earned)) - 1] = np.add.reduceat(earned, starts)
    return paid
