"""Captures on the parent's side, for vector envs whose own envs cannot be wrapped."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.media.images import as_frame
from rewardwrap.wrappers.base import Info
from rewardwrap.wrappers.capture import Moment, Needs
from rewardwrap.wrappers.frames import Frames, FramesFrom, pick
from rewardwrap.wrappers.reporting import MOMENT, Report


def as_numpy(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def row_of(batch: Any, row: int) -> Any:
    """One env's part of batched observations or actions."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, row) for key, part in batch.items()}
    return tuple(row_of(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


class _Echo(gym.Env[Any, Any]):
    """Repeats what one row of a vector env did, so that the usual wrappers can follow it."""

    render_mode = "rgb_array"

    def __init__(self, render: Callable[[], Any]) -> None:
        self._render = render
        self.result: Any = None

    def reset(self, **_: Any) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result

    def render(self) -> Any:
        return as_numpy(self._render())


class StandIns:
    """A stand-in for each row. A shell tells it of each reset and step, and gets the `Moment`.

    Args:
        space: Of one env's observations.
        render: Gives a frame for each row. None if it would not show an episode's last step.
        remedy: The call that works, for refusals.
    """

    def __init__(
        self,
        needs: dict[str, Needs],
        rows: int,
        space: gym.Space[Any],
        frames_from: FramesFrom | None,
        render: Callable[[], Sequence[Any]] | None,
        remedy: str,
    ) -> None:
        for name, each in needs.items():
            if each.probe_ends or (each.view is not None and each.view.camera is not None):
                wish = "ends episodes" if each.probe_ends else "has its own camera"
                raise ValueError(f"Reward {name!r} {wish}, so it must sit in each env. {remedy}")
        self.reads_info = any(
            n.info or n.reset_info or n.probe or n.actions for n in needs.values()
        )
        self.reads_frames = any(each.view is not None for each in needs.values())
        if self.reads_frames and frames_from is None and render is None:
            raise ValueError(
                "This vector env resets an env before its last frame can be rendered. Name an "
                f"image in its observation with frames_from=. {remedy}"
            )
        if frames_from is not None and not callable(frames_from):
            as_frame(pick(copy.deepcopy(space).sample(), frames_from))
        self._render = render
        self._rendered: Sequence[Any] | None = None
        self._echoes = [_Echo(functools.partial(self._frame, row)) for row in range(rows)]
        source = None if frames_from is None else functools.partial(_picked, frames_from)
        self._reports = [Report(Frames(echo, frames_from=source), needs) for echo in self._echoes]

    def watch(self, names: list[str]) -> list[Moment]:
        return [report.watch_rewards(names) for report in self._reports]

    def moved(self) -> None:
        """Call after each reset and step of the vector env."""
        self._rendered = None

    def reset(
        self,
        row: int,
        observation: Any,
        info: Info,
        seed: int | None = None,
        options: Info | None = None,
    ) -> tuple[int, Moment]:
        self._echoes[row].result = (observation, info)
        return row, self._reports[row].reset(seed=seed, options=options)[1][MOMENT]

    def step(
        self, row: int, action: Any, observation: Any, terminated: bool, truncated: bool, info: Info
    ) -> tuple[int, Moment]:
        self._echoes[row].result = (observation, 0.0, terminated, truncated, info)
        return row, self._reports[row].step(action)[4][MOMENT]

    def _frame(self, row: int) -> Any:
        assert self._render is not None
        if self._rendered is None:
            self._rendered = self._render()
            if len(self._rendered) != len(self._echoes) or np.ndim(self._rendered[0]) < 3:
                raise ValueError(
                    f"render() must give a frame for each of {len(self._echoes)} envs. "
                    "Name an image in the observation with frames_from= instead."
                )
        return self._rendered[row]


def _picked(frames_from: FramesFrom, observation: Any) -> Any:
    return as_numpy(pick(observation, frames_from))
