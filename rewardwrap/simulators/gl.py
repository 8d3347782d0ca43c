"""Chooses an OpenGL back end for MuJoCo."""

import functools
import os
import subprocess
import sys

from rewardwrap.compat import dm_control

REMEDY = (
    "MuJoCo found no OpenGL library to render with. On Debian or Ubuntu, run: "
    "sudo apt-get install libegl1 libgl1 libgl1-mesa-dri"
)
_PROBE = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
context.free()
"""


def choose_backend() -> bool:
    """Sets MUJOCO_GL to a back end that works, unless it is set. Returns False if none works."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux":
        return True
    backend = _first_working()
    if backend is None:
        return False
    os.environ["MUJOCO_GL"] = backend
    dm_control.use_backend(backend)
    return True


def refuse_fork() -> None:
    """Call before making a context. In a fork of a process that has one, rendering would hang."""
    if _first_renderer() != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had rendered, so it cannot render. Use "
            'rw.make_vec(..., mode="async"), or start the workers with "spawn".'
        )


@functools.cache
def _first_renderer() -> int:
    return os.getpid()


@functools.cache
def _first_working() -> str | None:
    """Tries each back end in a process of its own, because a failed one cannot be unloaded."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    for backend in ("glfw", "egl", "osmesa") if has_display else ("egl", "osmesa"):
        environment = {**os.environ, "MUJOCO_GL": backend}
        try:
            command = [sys.executable, "-c", _PROBE]
            subprocess.run(command, env=environment, capture_output=True, timeout=60, check=True)
        except subprocess.SubprocessError:
            continue
        return backend
    return None
