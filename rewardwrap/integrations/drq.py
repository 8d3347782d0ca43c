"""DrQ-v2's environments. In its train.py: `from rewardwrap.integrations import drq as dmc`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dm_env
import gymnasium as gym
import numpy as np

from rewardwrap.checks import check_choice
from rewardwrap.extras import require
from rewardwrap.integrations.credit import StepRewards
from rewardwrap.media.files import PathLike
from rewardwrap.options import Options
from rewardwrap.simulators import gl, suite
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv
from rewardwrap.stack import as_gymnasium, seeded_like, wrap_env
from rewardwrap.state import engines, terms
from rewardwrap.wrappers.actions import ActionDtype
from rewardwrap.wrappers.base import Env, Info


class ExtendedTimeStep(NamedTuple):
    """A time step with the action that led to it. Its fields can also be indexed by name."""

    step_type: dm_env.StepType
    reward: float
    discount: float
    observation: Any
    action: np.ndarray

    def first(self) -> bool:
        return self.step_type.first()

    def mid(self) -> bool:
        return self.step_type.mid()

    def last(self) -> bool:
        return self.step_type.last()

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple.__getitem__(self, key)


class _DelayedTimeStep(ExtendedTimeStep):
    """A time step whose reward may be delayed. It raises if replay storage reads that reward."""

    def __getitem__(self, key: Any) -> Any:
        if key == "reward":
            raise ValueError(
                "This env pays for several steps at once, so the replay buffer would hold zeros "
                "and then a sum. After the storage is made, add: self.replay_storage = "
                "dmc.Relabelled(self.replay_storage, self.train_env). Or use every=1 and lag=0."
            )
        return super().__getitem__(key)


class Extended(ToDmEnv):
    """A dm_env that returns `ExtendedTimeStep`s. FIRST has action 0, reward 0 and discount 1."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._pays_late = any(engine.pays_late for engine in engines(env))
        self._steps = StepRewards()

    @property
    def earned(self) -> list[float]:
        """The reward that each step of the current episode has earned. It is final at LAST."""
        return list(self._steps.earned)

    def reset(self, options: Info | None = None) -> ExtendedTimeStep:
        step, spec = super().reset(options), self.action_spec()
        self._steps = StepRewards()
        nothing = np.zeros(spec.shape, spec.dtype)
        return ExtendedTimeStep(step.step_type, 0.0, 1.0, step.observation, nothing)

    def step(self, action: Any) -> ExtendedTimeStep:
        if self._ended:
            return self.reset()
        spec = self.action_spec()
        action = np.array(action, spec.dtype).reshape(spec.shape)
        step = super().step(action)
        if self.info.get("off_policy"):
            action = self.info["executed_action"]
        reward, discount = step.reward.item(), step.discount.item()
        if self._pays_late:
            self._steps.record(reward, self.info)
        else:
            self._steps.earned.append(reward)
        kind = _DelayedTimeStep if self._pays_late else ExtendedTimeStep
        return kind(step.step_type, reward, discount, step.observation, action)


def make(
    name: str,
    frame_stack: int = 3,
    action_repeat: int = 2,
    seed: int | None = None,
    *,
    xml: PathLike | None = None,
    **options: Any,
) -> Extended:
    """Makes a task as DrQ-v2's `dmc.make` does, with the options of `rw.wrap` as well.

    Args:
        name: "<domain>_<task>" of dm_control's suite, or a manipulation task such as "reach_duplo".
        frame_stack: The number of frames in an observation.
        action_repeat: Simulator steps per agent step.
        seed: The seed of the task.
        xml: A MuJoCo model to use in place of the suite task's own.
        **options: The fields of `Options`, and `discount` as for `wrap`.

    Raises:
        ValueError: If the task is unknown, or `xml` is given for a manipulation task.

    Example:
        >>> from rewardwrap.integrations import drq
        >>> drq.make("cartpole_swingup", seed=0).reset().observation.shape
        (9, 84, 84)
    """
    tasks = {f"{d}_{task}": (d, task) for d, names in suite.TASKS.items() for task in names}
    tasks["cup_catch"] = tasks["ball_in_cup_catch"]
    if name in tasks:
        env = suite.load(*tasks[name], xml=xml, random=seed)
        picture: dict[str, Any] = {"camera": suite.default_camera(tasks[name][0])}
    else:
        gl.choose_backend()
        manipulation = require("dm_control.manipulation", "dm-control")
        seeing = [
            task.removesuffix("_vision") for task in manipulation.get_environments_by_tag("vision")
        ]
        check_choice("task", name, [*tasks, *seeing])
        if xml is not None:
            raise ValueError(
                f"xml= is for suite tasks. {name} builds a new model for each episode."
            )
        env = manipulation.load(f"{name}_vision", seed=seed)
        # The task renders its own image, which camera= and context= cannot change.
        is_own = "camera" not in options and options.get("context") is None
        picture = {"frames_from" if is_own else "camera": "front_close"}
    return wrap(env, frame_stack, action_repeat, seed, **{**picture, **options})


def wrap(
    env: Any,
    frame_stack: int = 3,
    action_repeat: int = 2,
    seed: int | None = None,
    *,
    discount: float | None = None,
    **options: Any,
) -> Extended:
    """Gives any dm_env or gymnasium env DrQ-v2's interface: 84 px frames and actions in [-1, 1].

    Args:
        env: The env to wrap.
        frame_stack: The number of frames in an observation.
        action_repeat: Simulator steps per agent step.
        seed: The seed of the first reset.
        discount: The agent's discount factor, for rewards whose success bonus depends on it.
        **options: The fields of `Options`.

    Example:
        >>> import rewardwrap as rw
        >>> from rewardwrap.integrations import drq
        >>> step = drq.wrap(rw.make("Pendulum-v1"), seed=0).reset()
        >>> step.first(), step.reward, step.observation.shape
        (True, 0.0, (9, 84, 84))
    """
    given = {"frame_stack": frame_stack, "action_repeat": action_repeat, "seed": seed, **options}
    chosen = Options.of({"pixels": 84, "action_scale": True, **given})
    inner = as_gymnasium(env)
    if chosen.pixels is None and chosen.frames_from is None and isinstance(inner, FromDmEnv):
        inner = FromDmEnv(inner.env, flatten=True)  # The replay buffer stores single arrays.
    if not chosen.action_scale and isinstance(inner.action_space, gym.spaces.Box):
        inner = ActionDtype(inner)
    wrapped = wrap_env(inner, seeded_like(env, chosen))
    if discount is not None and engines(wrapped):
        for reward in terms(wrapped):
            reward.set_discount(discount)
    return Extended(wrapped)


def relabel(episode: Sequence[ExtendedTimeStep], env: Extended) -> list[ExtendedTimeStep]:
    """Moves the delayed rewards of a finished episode to the steps that earned them.

    Args:
        episode: All the time steps of the episode, from FIRST to LAST.
        env: The env that has just ended this episode, before its next reset.

    Raises:
        ValueError: If `episode` is not the whole of the env's latest episode.

    Example:
        >>> import rewardwrap as rw
        >>> from rewardwrap.integrations import drq
        >>> one = rw.rewards.PerFrame(lambda frames: [1.0] * len(frames), every=2)
        >>> env = drq.wrap(rw.make("Pendulum-v1"), reward=one, episode_length=2)
        >>> episode = [env.reset(), env.step([0.0]), env.step([0.0])]
        >>> [step.reward for step in episode], [step.reward for step in drq.relabel(episode, env)]
        ([0.0, 0.0, 2.0], [0.0, 1.0, 1.0])
    """
    earned = [0.0, *env.earned]
    if len(episode) != len(earned) or not episode[-1].last():
        raise ValueError(
            f"relabel takes a whole episode, before the next reset. It got {len(episode)} time "
            f"steps, and the env's current episode has {len(earned)}."
        )
    pairs = zip(episode, earned, strict=True)
    return [ExtendedTimeStep(*step)._replace(reward=reward) for step, reward in pairs]


class Relabelled:
    """Wraps DrQ-v2's replay storage, and applies `relabel` to each episode before storing it.

    Args:
        storage: DrQ-v2's `ReplayBufferStorage`.
        env: The training env.
    """

    def __init__(self, storage: Any, env: Extended) -> None:
        self._storage, self._env = storage, env
        self._episode: list[ExtendedTimeStep] = []

    def add(self, step: ExtendedTimeStep) -> None:
        if step.first():
            self._episode = []
        self._episode.append(step)
        if step.last():
            for relabelled in relabel(self._episode, self._env):
                self._storage.add(relabelled)

    def __len__(self) -> int:
        return len(self._storage)
