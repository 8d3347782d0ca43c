"""dm_control's tasks by name. The names are listed here, so dm_control is imported late."""

from pathlib import Path
from typing import Any

from rewardwrap.compat.dm_control import replace_model
from rewardwrap.extras import require
from rewardwrap.media.files import PathLike
from rewardwrap.simulators import gl

TASKS = {
    "acrobot": ("swingup", "swingup_sparse"),
    "ball_in_cup": ("catch",),
    "cartpole": (
        "balance",
        "balance_sparse",
        "swingup",
        "swingup_sparse",
        "two_poles",
        "three_poles",
    ),
    "cheetah": ("run",),
    "dog": ("stand", "walk", "trot", "run", "fetch"),
    "finger": ("spin", "turn_easy", "turn_hard"),
    "fish": ("upright", "swim"),
    "hopper": ("stand", "hop"),
    "humanoid": ("stand", "walk", "run", "run_pure_state"),
    "humanoid_CMU": ("stand", "walk", "run"),
    "lqr": ("lqr_2_1", "lqr_6_2"),
    "manipulator": ("bring_ball", "bring_peg", "insert_ball", "insert_peg"),
    "pendulum": ("swingup",),
    "point_mass": ("easy", "hard"),
    "quadruped": ("walk", "run", "escape", "fetch"),
    "reacher": ("easy", "hard"),
    "stacker": ("stack_2", "stack_4"),
    "swimmer": ("swimmer6", "swimmer15"),
    "walker": ("stand", "walk", "run"),
}


def default_camera(domain: str) -> int:
    """The camera that DrQ-v2 uses. Quadruped's first camera looks down from far above."""
    return 2 if domain == "quadruped" else 0


def load(domain: str, task: str, xml: PathLike | None = None, **task_kwargs: Any) -> Any:
    """Loads a task. `xml` is a MuJoCo model to use in place of its own."""
    gl.choose_backend()
    suite = require("dm_control.suite", "dm-control")
    # LQR draws its springs while loading, and one id has to mean one model.
    fixed = {"random": 0} if domain == "lqr" and task_kwargs.get("random") is None else {}
    env = suite.load(domain, task, task_kwargs={**task_kwargs, **fixed})
    if fixed:
        env.task.random.seed()
    if xml is not None:
        _replace_model(env, Path(xml))
    return env


def _replace_model(env: Any, xml: Path) -> None:
    """Keeps the task and the length of a control step. The model may include "./common/" files."""
    import mujoco
    from dm_control.suite.common import ASSETS

    if not xml.is_file():
        raise FileNotFoundError(f"xml must be a MuJoCo model's file, but there is no {str(xml)!r}.")
    missing = {name: data for name, data in ASSETS.items() if not (xml.parent / name).exists()}
    replace_model(env, mujoco.MjModel.from_xml_path(str(xml), missing))
