"""Points a MuJoCo simulator's own renderer at a size, a camera and a quality.

Frames still come from `env.render()`. So they show what other wrappers draw on them, and any
terrain or textures that a task uploads.
"""

import copy
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rewardwrap.checks import Size, check_choice
from rewardwrap.compat import dm_control, gymnasium
from rewardwrap.simulators import gl
from rewardwrap.simulators.calibration import least_detail
from rewardwrap.simulators.meshes import MeshLevels
from rewardwrap.simulators.quality import (
    SETTINGS,
    Parts,
    drop_shadow_stencil,
    fast_settings,
    limited,
    make_framebuffers,
    make_parts,
    settings_of,
    swap,
)
from rewardwrap.simulators.scenes import Stage, over, read_alpha

Camera = int | str | None


class Renderer:
    """The base of gymnasium's and dm_control's renderers. It makes no GL context until `ready`.

    Attributes:
        quality: The env's quality. It is set on the model, so every render shows it by default.
    """

    def __init__(self) -> None:
        self.quality = "exact"
        self._largest = (0, 0)
        self._stock = dict.fromkeys(SETTINGS, 0)  # The model's settings before they were lowered.
        self._aimed_quality: str | None = None
        self._parts: dict[tuple[Size, str, float], Parts] = {}
        self._details: dict[tuple[Size, int], float] = {}  # Of "fast", for each aim.
        self._meshes: MeshLevels | None = None
        self._prepared: Any = None
        self._edit: Callable[[Stage], None] | None = None
        self._backdrop: Any = None

    @property
    def model(self) -> Any:
        """The current `mujoco.MjModel`. Composer tasks compile a new one for each episode."""
        raise NotImplementedError

    def reserve(self, size: Size, camera: Camera, quality: str) -> None:
        """Announces frames that will be asked for, and fails now if they cannot be drawn."""
        if not gl.choose_backend():
            raise RuntimeError(gl.REMEDY)
        if os.environ.get("MUJOCO_GL", "").lower() in ("off", "disable", "disabled", "false", "0"):
            raise RuntimeError("MUJOCO_GL turns rendering off. Unset it, or set it to egl.")
        if camera is not None:
            self.camera_id(camera)
        self.quality = quality
        self._largest = (max(self._largest[0], size[0]), max(self._largest[1], size[1]))
        self._prepared = None

    def camera_id(self, camera: int | str) -> int:
        names = [self.model.camera(index).name for index in range(self.model.ncam)]
        if isinstance(camera, str):
            return names.index(check_choice("camera", camera, names))
        if camera not in range(-1, len(names)):
            raise ValueError(f"camera must be from -1 to {len(names) - 1}, got {camera!r}.")
        return camera

    def is_fixed(self, camera: Camera) -> bool:
        """Whether a camera is fixed in the world. The free one is placed by the first pose."""
        number, model = self.aim[1] if camera is None else self.camera_id(camera), self.model
        if number is None or number < 0:
            return False
        return not model.cam_mode[number] and not model.body_weldid[model.cam_bodyid[number]]

    def is_upside_down(self, camera: Camera) -> bool:
        """Whether a fixed camera's up points more than 20 degrees below the horizon."""
        number = self.aim[1] if camera is None else self.camera_id(camera)
        return self.is_fixed(camera) and bool(self.model.cam_mat0[number, 7] < -0.34)

    def ready(self) -> None:
        """Applies the quality and makes this simulator's GL context the current one."""
        gl.refuse_fork()
        if self._prepared is not self.model:
            gl.choose_backend()
            vis = self.model.vis
            wanted = [
                (vis.global_, "offheight", max(vis.global_.offheight, self._largest[0])),
                (vis.global_, "offwidth", max(vis.global_.offwidth, self._largest[1])),
            ]
            current = settings_of(self.model)
            self._stock = {key: max(self._stock[key], current[key]) for key in SETTINGS}
            for key, value in limited(self._stock, self.quality, max(self._largest)).items():
                wanted.append((vis.quality, key, min(value, current[key])))
            for group, key, value in wanted:
                if getattr(group, key) != value:
                    setattr(group, key, value)
                    self.release()  # MuJoCo reads these settings when it makes a context.
            self._prepared = self.model
        self._select()

    @contextmanager
    def aimed(
        self, size: Size | None, camera: Camera, quality: str | None = None
    ) -> Iterator[None]:
        """Within this block, the env renders at `size` and `quality` from `camera`.

        Each of them may be None, for the env's own.
        """
        self.ready()
        (own_size, own_camera), own_quality = self.aim, self._aimed_quality
        self.aim = (size or own_size, own_camera if camera is None else self.camera_id(camera))
        self._aimed_quality = quality or own_quality
        try:
            yield
        finally:
            self.aim, self._aimed_quality = (own_size, own_camera), own_quality

    @property
    def _current_quality(self) -> str:
        return self._aimed_quality or self.quality

    def _adopt(self, context: Any) -> None:
        """Starts on a new `MjrContext`. What was made in the previous one has gone with it."""
        self._parts, self._meshes = {}, None
        self._on_thread(drop_shadow_stencil, context)

    def _mesh_levels(self) -> MeshLevels:
        self._meshes = self._meshes or MeshLevels(self.model)
        return self._meshes

    def _detail(self, context: Any) -> float:
        """The detail of "fast" frames at the current aim. It is measured on first use."""
        import mujoco

        size, number = aim = self.aim
        if aim not in self._details:
            camera = mujoco.MjvCamera() if number >= 0 else self._free_camera()
            if number >= 0:
                camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, number
            arguments = self.model, self._stock, context, self._mesh_levels(), camera, size
            self._details[aim] = self._on_thread(least_detail, *arguments)
        return self._details[aim]

    def _free_camera(self) -> Any:
        """A new `MjvCamera` like the one that camera -1 stands for."""
        import mujoco

        mujoco.mjv_defaultFreeCamera(self.model, camera := mujoco.MjvCamera())
        return camera

    def _current_parts(self, context: Any) -> Parts:
        """What an `MjrContext` borrows to draw the next frame."""
        size, quality = self.aim[0], self._current_quality
        detail = self._detail(context) if quality == "fast" else 1
        if (key := (size, quality, detail)) not in self._parts:
            # Only "fast" is fitted to each size and camera, because only it promises a small error.
            if quality == "fast":
                settings = fast_settings(self.model, self._stock, size, detail)
                self._parts[key] = self._on_thread(make_parts, self.model, settings, size)
            elif quality == self.quality:
                self._parts[key] = self._on_thread(make_framebuffers, self.model, size)
            else:
                settings = limited(self._stock, quality, max(size))
                self._parts[key] = self._on_thread(make_parts, self.model, settings, size)
        return self._parts[key]

    @contextmanager
    def _borrowing(self, context: Any, scene: Any) -> Iterator[None]:
        """Within this block, an `MjrContext` draws `scene` at the size and quality of `aimed`."""
        parts, effects = self._current_parts(context), _effects()
        own_parts = self._on_thread(swap, context, parts)
        own_flags = scene.flags[effects]
        if "draft" in (self.quality, self._current_quality):
            scene.flags[effects] = self._current_quality != "draft"
        try:
            yield
        finally:
            scene.flags[effects] = own_flags
            self._on_thread(swap, context, own_parts)

    def _on_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function that needs this simulator's GL context."""
        return function(*arguments)

    @contextmanager
    def editing(self, edit: Callable[[Stage], None]) -> Iterator[None]:
        """Within this block, which goes inside `aimed`, each scene is edited before it is drawn."""
        self._edit = edit
        try:
            yield
        finally:
            self._edit = None

    def _stage(self, data: Any, scene: Any, context: Any) -> None:
        """Is called between the layout of a scene and its drawing."""
        import mujoco

        if self._edit is not None:
            self._edit(stage := Stage(self.model, data, scene, *self.aim))
            if stage.backdrop is not None:
                sky = mujoco.mjtRndFlag.mjRND_SKYBOX
                self._backdrop = stage.backdrop, scene.flags, sky, scene.flags[sky]
                scene.flags[sky] = False
        if self._current_quality == "fast":
            height, detail = self.aim[0][0], self._detail(context)
            self._on_thread(self._mesh_levels().apply, data, scene, context, height, detail)

    def _finished(self, frame: Any) -> Any:
        """The frame that was just drawn, over the backdrop if its stage was given one."""
        if self._backdrop is None:
            return frame
        (backdrop, flags, sky, before), self._backdrop = self._backdrop, None
        flags[sky] = before
        return over(frame, self._alpha(), backdrop)

    def _alpha(self) -> Any:
        raise NotImplementedError

    @property
    def aim(self) -> tuple[Size, int]:
        """The size and camera of the environment's next render."""
        raise NotImplementedError

    @aim.setter
    def aim(self, aim: tuple[Size, int]) -> None:
        raise NotImplementedError

    def _select(self) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Frees the GL context. The next render makes a new one."""
        raise NotImplementedError


class GymnasiumRenderer(Renderer):
    """Drives the `mujoco_renderer` of gymnasium's MuJoCo envs, Meta-World and Fetch."""

    def __init__(self, env: Any) -> None:
        super().__init__()
        self._env = env
        self._viewer: weakref.ref[Any] | None = None

    @property
    def model(self) -> Any:
        return self._env.mujoco_renderer.model

    @property
    def aim(self) -> tuple[Size, int]:
        renderer = self._env.mujoco_renderer
        return (renderer.height, renderer.width), renderer.camera_id

    @aim.setter
    def aim(self, aim: tuple[Size, int]) -> None:
        renderer = self._env.mujoco_renderer
        (renderer.height, renderer.width), renderer.camera_id = aim
        renderer.viewer.viewport.height, renderer.viewer.viewport.width = aim[0]

    @contextmanager
    def aimed(
        self, size: Size | None, camera: Camera, quality: str | None = None
    ) -> Iterator[None]:
        with super().aimed(size, camera, quality):
            viewer = self._env.mujoco_renderer.viewer
            stage = functools.partial(self._stage, viewer.data, viewer.scn, viewer.con)
            with (
                self._borrowing(viewer.con, viewer.scn),
                gymnasium.hooked(viewer, stage, self._finished),
            ):
                yield

    def _free_camera(self) -> Any:
        import mujoco

        camera = copy.copy(self._env.mujoco_renderer.viewer.cam)
        camera.type = mujoco.mjtCamera.mjCAMERA_FREE
        return camera

    def _alpha(self) -> Any:
        return read_alpha(self._env.mujoco_renderer.viewer.con, self.aim[0])

    def _select(self) -> None:
        viewer = gymnasium.offscreen_viewer(self._env.mujoco_renderer)
        viewer.make_context_current()  # Gymnasium would draw into the context used last.
        if self._viewer is None or self._viewer() is not viewer:
            self._viewer = weakref.ref(viewer)
            self._adopt(viewer.con)
        if self.quality == "draft":
            viewer.scn.flags[_effects()] = False

    def release(self) -> None:
        renderer = self._env.mujoco_renderer
        if viewer := gymnasium.remove_offscreen_viewer(renderer):
            # The garbage collector would free it while another GL context is current.
            viewer.make_context_current()
            viewer.con.free()
            viewer.free()
            renderer.viewer = None
        self._viewer = None


class ControlRenderer(Renderer):
    """Renders a dm_control environment as `physics.render` does, but keeps its cameras."""

    def __init__(self, env: Any) -> None:
        super().__init__()
        self._env = env
        self._aim = ((240, 320), 0 if self.model.ncam else -1)
        self._cameras: dict[tuple[Size, int], Any] = {}
        self._contexts: Any = None

    @property
    def model(self) -> Any:
        return self._env.physics.model.ptr

    @property
    def aim(self) -> tuple[Size, int]:
        return self._aim

    @aim.setter
    def aim(self, aim: tuple[Size, int]) -> None:
        self._aim = aim

    def render(self) -> Any:
        from dm_control.mujoco import Camera

        self.ready()
        size, camera_id = self._aim
        camera = self._cameras.get(self._aim) or Camera(
            self._env.physics, *size, camera_id, scene_callback=_staging(self)
        )
        if camera_id != -1:  # The free camera is placed when it is made.
            self._cameras[self._aim] = camera
        with self._borrowing(self._contexts.mujoco.ptr, camera.scene.ptr):
            return self._finished(camera.render().copy())

    def _on_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._contexts.gl.make_current() as thread:
            return thread.call(function, *arguments)

    def _alpha(self) -> Any:
        return self._on_thread(read_alpha, self._contexts.mujoco.ptr, self._aim[0])

    def _select(self) -> None:
        contexts = self._env.physics.contexts
        dm_control.make_current(contexts)
        if contexts is not self._contexts:
            self._contexts, self._cameras = contexts, {}
            self._adopt(contexts.mujoco.ptr)

    def release(self) -> None:
        if dm_control.has_contexts(self._env.physics):
            self._select()
            dm_control.free_contexts(self._env.physics)
        self._contexts, self._cameras = None, {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_contexts": None, "_cameras": {}, "_prepared": None, "_meshes": None}


def _effects() -> list[int]:
    """The indices of the scene flags that "draft" turns off."""
    import mujoco

    return [int(mujoco.mjtRndFlag.mjRND_SHADOW), int(mujoco.mjtRndFlag.mjRND_REFLECTION)]


def _staging(renderer: Renderer) -> Callable[[Any, Any], None]:
    """A camera's scene callback. Its reference is weak, so that the GL context is freed on time."""
    proxy = weakref.proxy(renderer)
    return lambda physics, scene: proxy._stage(
        physics.data.ptr, scene.ptr, physics.contexts.mujoco.ptr
    )


def renderer_of(env: Any) -> Renderer | None:
    """The renderer for an unwrapped gymnasium env, or None if it is not drawn by MuJoCo."""
    if not hasattr(env, "view_renderer") and hasattr(env, "mujoco_renderer"):
        env.view_renderer = GymnasiumRenderer(env)
    renderer = getattr(env, "view_renderer", None)
    return renderer if isinstance(renderer, Renderer) else None
