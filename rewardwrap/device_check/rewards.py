"""Checks the wrappers and the distillation student on a batched simulator."""

from typing import Any

import numpy as np
import torch

import rewardwrap as rw
from rewardwrap import arrays
from rewardwrap.device_check.results import Result, largest_error, relative_error, seconds
from rewardwrap.device_check.simulator import MovingSquares, column_of
from rewardwrap.engine.reward import Reward
from rewardwrap.rewards import Distilled, PerClip, PerFrame

_CHECKED_ENVS, _STEPS = 16, 40  # Each env ends at least two episodes in this many steps.


def check_array_path(device: torch.device, num_envs: int) -> Result:
    """Compares the wrappers on the device's tensors with the same wrappers on NumPy arrays."""

    def rewards() -> list[Reward]:
        clip = PerClip(lambda clips: column_of(clips).mean(1), 8, 4, window=12, tensors=True)
        return [PerFrame(column_of, 3, tensors=True), clip]

    def outputs(on: torch.device | None) -> dict[str, np.ndarray]:
        options = {"pixels": 20, "frame_stack": 3, "env_weight": 0.1, "lag": 1}
        return _rollout(on, rewards(), **options)

    found, expected = outputs(device), outputs(None)
    limits = {"rewards": 1e-4, "step_rewards": 1e-4, "observations": 1}  # Resizing may round.
    errors = {key: (largest_error(found[key], expected[key]), limits[key]) for key in limits}
    return Result(errors, _speed(device, num_envs, rewards()))


def check_student(device: torch.device, num_envs: int) -> Result:
    """Trains a student on the device, and compares it with its teacher and with its CPU copy.

    Two trainings are not compared, because rounding changes which steps they label.
    """

    def teacher() -> Reward:
        return PerFrame(column_of, tensors=True)

    student, copy = Distilled(teacher(), 0.25), Distilled(teacher(), 0.25)
    _rollout(device, student)
    rw.sync(student, copy)
    rw.freeze([student, copy])
    found, on_cpu, true = (
        _rollout(on, reward)["rewards"].ravel()
        for on, reward in ((device, student), (None, copy), (None, teacher()))
    )
    errors = {
        "rewards": (relative_error(found, on_cpu), 0.02),
        "against the teacher": (relative_error(found, true), 0.25),
    }
    frozen, learning = (_speed(device, num_envs, r) for r in (student, Distilled(teacher(), 0.1)))
    return Result(errors, f"Frozen: {frozen}\nLearning from 10% of the steps: {learning}")


def _wrapped(simulator: MovingSquares, reward: Any, **options: Any) -> Any:
    return rw.wrap(simulator, frames_from="rgb", action_scale=True, reward=reward, **options)


def _rollout(device: torch.device | None, reward: Any, **options: Any) -> dict[str, np.ndarray]:
    simulator, steps = MovingSquares(_CHECKED_ENVS, device), []
    envs = _wrapped(simulator, reward, **options)
    envs.reset(seed=0)
    for actions in simulator.random_actions(_STEPS):
        observations, rewards, _, _, infos = envs.step(actions)
        if device is not None and rewards.device != actions.device:
            raise ValueError(f"The rewards are on {rewards.device}, not on {actions.device}.")
        step = {"rewards": rewards, "step_rewards": infos["step_rewards"]}
        steps.append(arrays.copy(step | {"observations": observations}))
    envs.close()
    return arrays.to_numpy(arrays.stack(steps))


def _speed(device: torch.device, num_envs: int, reward: Any) -> str:
    def step_seconds(reward: Any) -> float:
        simulator = MovingSquares(num_envs, device)
        envs, actions = _wrapped(simulator, reward), simulator.random_actions(_STEPS)
        envs.reset(seed=0)
        total = seconds(lambda: [envs.step(each)[1] for each in actions], device)
        envs.close()
        return total / _STEPS

    wrapped, bare = step_seconds(reward), step_seconds(None)
    return f"{1e3 * wrapped:.2f} ms a step of {num_envs:,} envs, {1e3 * bare:.2f} ms with no reward"
