"""Where frames come from: the one place that renders, for the policy and for rewards."""

import contextlib
import copy
import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.arrays import to_numpy
from rewardwrap.checks import SizeLike, check_bool, check_choice, frame_size
from rewardwrap.context import ContextLike
from rewardwrap.context.look import Look
from rewardwrap.media.images import View, as_frame, resize
from rewardwrap.simulators.adapters import layers
from rewardwrap.simulators.quality import QUALITIES
from rewardwrap.simulators.renderers import Camera, renderer_of
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper, WrapperRng

FramesFrom = str | int | Sequence[str | int] | Callable[[Any], Any]

_view = functools.cache(View)  # A cached view is faster than a new one on every step.
_BLACK_FRAMES = 3  # This many black frames in a row cause a warning.


def pick(observation: Any, frames_from: FramesFrom) -> Any:
    """Takes the image out of an observation, by key, by path of keys or by function."""
    if callable(frames_from):
        return frames_from(observation)
    for key in [frames_from] if isinstance(frames_from, str | int) else frames_from:
        try:
            observation = observation[key]
        except (KeyError, IndexError, TypeError):
            found = list(observation) if isinstance(observation, Mapping) else "no keys"
            raise ValueError(
                f"frames_from names {key!r}, but the observation has {found}. "
                "If the observation is itself the image, pass frames_from=[]."
            ) from None
    return observation


def side_by_side(view: View) -> list[View]:
    """The part of a view that each of its cameras draws. They share its width."""
    if not isinstance(view.camera, tuple):
        return [view]
    count, (height, width) = len(view.camera), view.size or (0, 0)
    sizes = [view.size and (height, (width + index) // count) for index in range(count)]
    return [view._replace(size=size, camera=view.camera[i]) for i, size in enumerate(sizes)]


def refuse_render_mode(mode: str | None) -> None:
    if mode != "rgb_array":
        raise ValueError(
            f"This env cannot give frames: its render_mode is {mode!r}. Make it with "
            'render_mode="rgb_array", or name an image in its observation with frames_from=.'
        )


def warn_of_black_frames() -> None:
    hint = "Check its camera, and for MuJoCo try another MUJOCO_GL."
    if os.environ.get("SDL_VIDEODRIVER") == "dummy":
        hint = 'SDL_VIDEODRIVER is "dummy", under which some envs draw nothing. Try "offscreen".'
    warnings.warn(
        "The env's frames are entirely black, so rewards and pixels made from them mean nothing. "
        + hint,
        stacklevel=3,
    )


class Frames(Wrapper):
    """Renders frames for the wrappers outside it, each view at most once a step.

    The observation is not changed. Use `Pixels` to make the frame the observation.

    Args:
        env: The env to wrap.
        frames_from: Takes frames from the observation instead of `render()`: a key, a list of
            nested keys (`[]` for the observation itself) or a function.
        camera: A MuJoCo camera's name or number, for views that name none.
        quality: The render quality of views that name none: "exact", "fast" or "draft".
        context: Visual distractions, for `render()` and for the views that see them.

    Raises:
        ValueError: If the env has neither `render_mode="rgb_array"` nor an image at `frames_from`.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.Frames(gym.make("Pendulum-v1", render_mode="rgb_array"), context="colors")
        >>> _ = env.reset(seed=0)
        >>> env.render().shape
        (500, 500, 3)
    """

    changes_observation = True

    def __init__(
        self,
        env: Env,
        *,
        frames_from: FramesFrom | None = None,
        camera: Camera = None,
        quality: str = "exact",
        context: ContextLike | None = None,
    ) -> None:
        super().__init__(
            env, frames_from=frames_from, camera=camera, quality=quality, context=context
        )
        inner = frames_of(env)
        if inner and inner.look:
            raise ValueError(
                "This env has a context already, which could not be taken out of new frames. Give "
                "context= in the same call as pixels=, camera=, quality= or frames_from=."
            )
        self.frames_from, self._camera = frames_from, camera
        self._quality = check_choice("quality", quality, QUALITIES)
        self._renderer = None
        self.inner_observation: Any = None
        self._drawn: dict[View, np.ndarray] = {}
        self._shaped: dict[View, np.ndarray] = {}
        self._rendered: np.ndarray | None = None
        self._black = 0
        if frames_from is None:
            refuse_render_mode(env.render_mode)
            self.metadata = {**env.metadata, "render_modes": ["rgb_array"]}
            self._renderer = renderer_of(env.unwrapped)
        elif not callable(frames_from):
            as_frame(pick(copy.deepcopy(env.observation_space).sample(), frames_from))
        if inner and quality == "exact":
            self._quality = inner._quality
        self._check_camera(camera)
        self.look: Look | None = None if context is None else Look(context, self._renderer)
        self._rng = WrapperRng("context")
        self._shows_context, self._has_begun = True, False
        if self._renderer:
            self._renderer.reserve((0, 0), camera, self._quality)

    def show_context(self, shown: bool = True) -> None:
        """With False, frames have the original look. The hidden context still advances."""
        self._shows_context = check_bool("shown", shown)

    def reserve(self, view: View) -> None:
        """Announces a view that will be asked for, and fails now if it cannot be given."""
        for part in side_by_side(view):
            self._check_camera(part.camera)
            if self._renderer:
                self._renderer.reserve(
                    part.size or self._renderer.aim[0], part.camera, self._quality
                )

    def frame(self, view: View) -> np.ndarray:
        """The current picture, uint8 (H, W, 3). It is shared, so do not write to it."""
        if isinstance(view.camera, tuple):
            return np.hstack([self.frame(part) for part in side_by_side(view)])
        if view.upright:
            frame = self.frame(view._replace(upright=False))
            return frame[::-1, ::-1].copy() if self.is_upside_down(view) else frame
        camera = self._camera if view.camera is None else view.camera
        look = self._shown_look() if view.sees_context else None
        quality = self.quality_of(view)
        shaped = _view(view.size, camera, view.crop, look is not None, False, quality)
        if shaped not in self._shaped:
            # MuJoCo draws at any size. Other envs draw once, and each view shrinks that frame.
            is_staged = bool(look and look.staged)
            size = view.size if self._renderer else None
            source = _view(size, camera, False, is_staged, False, quality)
            if source not in self._drawn:
                self._drawn[source] = self._draw(source)
            picture = resize(self._drawn[source], view.size, view.crop)
            self._shaped[shaped] = look.retouch(picture) if look else picture
        return self._shaped[shaped]

    def quality_of(self, view: View) -> str | None:
        """The quality at which a view is drawn, or None if MuJoCo does not draw it."""
        return None if self._renderer is None else view.quality or self._renderer.quality

    def has_fixed_camera(self, view: View) -> bool:
        """False if MuJoCo places the view's camera by the robot's pose."""
        return self._renderer is None or all(map(self._renderer.is_fixed, self._cameras(view)))

    def is_upside_down(self, view: View) -> bool:
        """Whether the view's camera draws upside down, as Meta-World's corner cameras do."""
        return self._renderer is not None and all(
            map(self._renderer.is_upside_down, self._cameras(view))
        )

    def _cameras(self, view: View) -> list[Any]:
        return [self._camera if own.camera is None else own.camera for own in side_by_side(view)]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.inner_observation, info = self.env.reset(seed=seed, options=options)
        self._drawn, self._shaped, self._rendered, self._has_begun = {}, {}, None, True
        if self.look:
            self.look.reset(self._rng.reset(seed))
        if self._renderer:
            self._renderer.ready()  # Gymnasium places its free camera by the pose it first sees.
        return self.observation(self.inner_observation), info

    def step(self, action: Any) -> Step:
        self.inner_observation, reward, terminated, truncated, info = self.env.step(action)
        self._drawn, self._shaped, self._rendered = {}, {}, None
        if self.look:
            self.look.step()
        return self.observation(self.inner_observation), reward, terminated, truncated, info

    def observation(self, observation: Any) -> Any:
        return observation

    def render(self) -> Any:
        look = self._shown_look()
        image = self._render(View(None, self._camera, sees_context=look is not None))
        if image is None or self.render_mode != "rgb_array":
            return image
        image = copy.copy(image)  # The caller may draw on it.
        return look.retouch(as_frame(image)) if look else image

    def close(self) -> None:
        if self._renderer:
            self._renderer.release()
        self.env.close()

    def _check_camera(self, camera: Camera) -> None:
        if camera is not None and self._renderer is None:
            raise ValueError(
                f"camera={camera!r} needs frames that MuJoCo renders. Leave it out, and choose "
                "the picture with frames_from= or when making the env."
            )

    def _shown_look(self) -> Look | None:
        return self.look if self._shows_context and self._has_begun else None

    def _render(self, view: View) -> Any:
        if self._renderer is None:
            # Drawing advances some envs' random effects, so a recorder must not draw again.
            image = self.env.render() if self._rendered is None else self._rendered
            if isinstance(image, np.ndarray) and image is not self._rendered:
                image = self._rendered = image.copy()  # Renderers may reuse their buffer.
            return image
        look = self.look if view.sees_context else None
        editing = self._renderer.editing(look.stage) if look else contextlib.nullcontext()
        with self._renderer.aimed(view.size, view.camera, view.quality), editing:
            return self.env.render()

    def _draw(self, view: View) -> np.ndarray:
        source = self.frames_from
        image = self._render(view) if source is None else pick(self.inner_observation, source)
        if image is None:
            raise ValueError(
                'render() returned None. Make the env with render_mode="rgb_array", or name an '
                "image in its observation with frames_from=."
            )
        frame = as_frame(to_numpy(image))
        frame = np.ascontiguousarray(frame) if image is self._rendered else frame.copy()
        self._black = 0 if frame[0, 0, 0] or frame.any() else self._black + 1
        if self._black == _BLACK_FRAMES:
            warn_of_black_frames()
        return frame


class Pixels(Frames):
    """Replaces the observation with the rendered frame: uint8 (3, H, W).

    Args:
        env: The env to wrap.
        size: The size of the frame: a side or (height, width).
        **picture: The keyword arguments of `Frames`.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.Pixels(gym.make("Pendulum-v1", render_mode="rgb_array"), (48, 64))
        >>> env.reset(seed=0)[0].shape
        (3, 48, 64)
    """

    def __init__(self, env: Env, size: SizeLike = 84, **picture: Any) -> None:
        shape = frame_size("pixels", size)
        # Gymnasium keeps the first call's arguments for the spec.
        Wrapper.__init__(self, env, size=shape, **picture)
        super().__init__(env, **picture)
        self._view = View(shape)
        self.reserve(self._view)
        self.observation_space = gym.spaces.Box(0, 255, (3, *shape), np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        return self.frame(self._view).transpose(2, 0, 1).copy()


def frames_of(env: Env) -> Frames | None:
    """The outermost `Frames` in `env`, if there is one."""
    return next((layer for layer in layers(env) if isinstance(layer, Frames)), None)
