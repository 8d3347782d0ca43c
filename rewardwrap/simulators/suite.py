"""dm_control's tasks by name. The names are listed here so that importing it can wait."""

from typing import Any

from rewardwrap.checks import require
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
    """As in DrQ-v2. Quadruped's first camera looks down from far above."""
    return 2 if domain == "quadruped" else 0


def load(domain: str, task: str, **task_kwargs: Any) -> Any:
    gl.choose_backend()
    suite = require("dm_control.suite", "dm-control")
    if domain == "lqr" and "random" not in task_kwargs:
        # LQR draws its springs while loading, and one id has to mean one model.
        env = suite.load(domain, task, task_kwargs={**task_kwargs, "random": 0})
        env.task.random.seed()
        return env
    return suite.load(domain, task, task_kwargs=task_kwargs)
