"""The per-env half on the parent's side, for vector envs whose own envs cannot be wrapped."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.wrappers.base import Env, Info
from rewardwrap.wrappers.capture import Moment, Needs
from rewardwrap.wrappers.frames import frames_of


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """Calls `function` on each array of an observation or action."""
    if isinstance(tree, Mapping):
        return {key: map_arrays(function, part) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_arrays(function, part) for part in tree)
    return function(tree)


def row_of(batch: Any, row: int) -> Any:
    return map_arrays(lambda array: array[row], batch)


def as_numpy(tree: Any) -> Any:
    return map_arrays(lambda a: a.detach().cpu().numpy() if hasattr(a, "detach") else a, tree)


def like(original: Any, tree: Any) -> Any:
    """`tree` in tensors on the device of `original`, if that holds tensors."""
    arrays: list[Any] = []
    map_arrays(arrays.append, original)
    tensor = next((array for array in arrays if hasattr(array, "detach")), None)
    if tensor is None:
        return tree
    import torch

    return map_arrays(lambda array: torch.as_tensor(array, device=tensor.device), tree)


class _Echo(gym.Env[Any, Any]):
    """Repeats what one row of a vector env did, so that the usual wrappers can follow it."""

    def __init__(self, spaces: Sequence[Any], render_mode: Any, render: Callable[[], Any]) -> None:
        self.observation_space, self.action_space = spaces
        self.render_mode, self._render = render_mode, render
        self.result: Any = None

    def reset(self, **_: Any) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result

    def render(self) -> Any:
        return self._render()


class StandIns:
    """A wrapped stand-in for each row. It is told what the row did, and answers as an env would.

    Args:
        env: The vector env, of either library.
        spaces: Of one env's observations and actions.
        render: Gives a frame for each row. None if it would not show an episode's last step.
        remedy: The call that works, for refusals.

    Attributes:
        envs: The stand-ins, in their wrappers.
        reads_info, reads_frames: What they have to be told.
    """

    def __init__(
        self,
        env: Any,
        spaces: Sequence[Any],
        wrap_row: Callable[[Env], Env],
        needs: dict[str, Needs],
        render: Callable[[], Sequence[Any]] | None,
        remedy: str,
    ) -> None:
        for name, each in needs.items():
            if each.probe_ends or (each.view is not None and each.view.camera is not None):
                wish = "ends episodes" if each.probe_ends else "has its own camera"
                raise ValueError(f"Reward {name!r} {wish}, so it must sit in each env. {remedy}")
        self._render = render
        self._rendered: Sequence[Any] | None = None
        mode = env.render_mode if render else "rgb_array"  # The better refusal follows.
        self._echoes = [
            _Echo(spaces, mode, functools.partial(self._frame, row)) for row in range(env.num_envs)
        ]
        self.envs: list[Any] = [wrap_row(echo) for echo in self._echoes]
        frames = frames_of(self.envs[0])
        if frames and frames.frames_from is None and render is None:
            raise ValueError(
                "This vector env resets an env before its last frame can be rendered. Name an "
                f"image in its observation with frames_from=. {remedy}"
            )
        self.reads_frames = frames is not None
        self.reads_info = any(
            each.info or each.reset_info or each.probe or each.actions for each in needs.values()
        )

    def watch(self, names: list[str]) -> list[Moment]:
        return [env.watch_rewards(names) for env in self.envs]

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
    ) -> tuple[Any, Info]:
        self._echoes[row].result = (observation, info)
        return self.envs[row].reset(seed=seed, options=options)

    def step(
        self, row: int, action: Any, observation: Any, info: Info, terminated: bool, truncated: bool
    ) -> tuple[Any, Info]:
        self._echoes[row].result = (observation, 0.0, terminated, truncated, info)
        observation, *_, info = self.envs[row].step(action)
        return observation, info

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
