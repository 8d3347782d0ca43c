"""Pays for success as the env reports it. Nothing is rendered, and no model is loaded."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from rewardwrap.arrays import to_numpy
from rewardwrap.checks import check_bool, check_choice, check_finite
from rewardwrap.engine.reward import Batch, Reward, RewardOptions
from rewardwrap.wrappers.base import Info

Predicate = Callable[[Info, Info], Any]


class Success(Reward):
    """Pays 1 when a test of the step's info passes. Nothing is rendered.

    Give exactly one of `key`, `predicate` and `oracle`.

    Args:
        key: An entry of each step's info, such as "is_success".
        predicate: A function of (the reset's info, the step's info), or "module:function".
        oracle: CALVIN's task oracle, or "module:object". It needs `task` or `goal_key`.
        task: The name of one of the oracle's tasks.
        goal_key: The entry of the reset's info that names the oracle's task, in place of `task`.
        threshold: The test passes if the entry, or the predicate's result, is at least this.
        pay: "once" in an episode, or on every step "while_true".
        terminate: Whether the episode terminates when the test passes.
        **options: The options of `Reward`.

    Raises:
        ValueError: Unless exactly one of `key`, `predicate` and `oracle` is given.

    Example:
        >>> import rewardwrap as rw
        >>> reward = rw.rewards.Success(predicate=lambda start, now: now["sim_steps"] == 2)
        >>> env = rw.make("Pendulum-v1", action_repeat=2, reward=reward)
        >>> _ = env.reset(seed=0)
        >>> [env.step([0.0])[1] for _ in range(2)]
        [1.0, 0.0]
    """

    kind = "success"
    extras = ("passed",)

    def __init__(
        self,
        key: str | None = None,
        *,
        predicate: Predicate | str | None = None,
        oracle: Any = None,
        task: str | None = None,
        goal_key: str | None = None,
        threshold: float = 0.5,
        pay: str = "once",
        terminate: bool = False,
        **options: Unpack[RewardOptions],
    ) -> None:
        super().__init__(**options)
        forms = {"key": key, "predicate": predicate, "oracle": oracle}
        if len(given := [form for form, value in forms.items() if value is not None]) != 1:
            raise ValueError(f"success needs one of key=, predicate= and oracle=, got {given}.")
        if (task is not None) + (goal_key is not None) != (oracle is not None):
            raise ValueError(
                "oracle= needs exactly one of task= and goal_key=. Without an oracle, give neither."
            )
        test: Any = _imported(predicate)
        if key is not None:
            test = _Entry(key)
        elif oracle is not None:
            test = _Oracle(_imported(oracle), task, goal_key)
        elif not callable(test):
            raise TypeError(f"predicate must be a function of two infos, got {predicate!r}.")
        self._once = check_choice("pay", pay, ("once", "while_true")) == "once"
        probe = _AtLeast(test, check_finite("threshold", threshold), key)
        self.declare(
            view=None, probe=probe, probe_ends=check_bool("terminate", terminate), goal_key=goal_key
        )

    def score_batch(self, batch: Batch, learn: bool) -> np.ndarray:
        has_passed = batch.extras["passed"] = batch.passed > 0
        if len(has_passed) > len(batch.rows):
            batch.extras["passed"] = np.add.reduceat(
                has_passed * 1, batch.counts.cumsum() - batch.counts
            )
        return batch.passed == 1 if self._once else has_passed


@dataclass(frozen=True)
class _AtLeast:
    """The success test. With a `key`, a batched simulator is tested for all its envs at once."""

    test: Predicate
    threshold: float
    key: str | None

    def __call__(self, start: Info, now: Info) -> bool:
        if type(answer := self.test(start, now)) in (bool, int, np.bool_):
            return answer >= self.threshold
        return bool(self.passes(answer, 1)[0])

    def passes(self, answers: Any, count: int) -> np.ndarray:
        values = np.array(np.asarray(to_numpy(answers)).tolist())
        if values.size != count or values.dtype.kind not in "biuf" or np.isnan(values).any():
            raise ValueError(f"Success must be True, False or one number, got {answers!r}.")
        return values.ravel() >= self.threshold


@dataclass(frozen=True)
class _Entry:
    key: str

    def __call__(self, start: Info, now: Info) -> Any:
        if self.key not in now:
            raise KeyError(
                f"success needs {self.key!r} in each step's info, which has {list(now)}. If the "
                f"env gives it only at times, use predicate=lambda _, now: now.get({self.key!r}, 0)"
            )
        return now[self.key]


@dataclass(frozen=True)
class _Oracle:
    oracle: Any
    task: str | None
    goal_key: str | None

    def __post_init__(self) -> None:
        if not hasattr(self.oracle, "get_task_info_for_set"):
            raise TypeError(f"oracle must be a calvin_env.envs.tasks.Tasks, got {self.oracle!r}.")
        if self.task is not None:
            check_choice("task", self.task, self.oracle.tasks)

    def __call__(self, start: Info, now: Info) -> bool:
        if self.goal_key is not None and self.goal_key not in start:
            raise KeyError(f"success needs {self.goal_key!r} in the reset's info: {list(start)}.")
        if "scene_info" not in start:
            raise KeyError(
                f'The oracle needs "scene_info" in the reset\'s info, which has {list(start)}. '
                "CALVIN's own reset gives no info: return env.get_info() from your wrapper's."
            )
        # For an unknown task name, the oracle would silently never report success.
        task = self.task if self.goal_key is None else start[self.goal_key]
        wanted = {check_choice("task", task, self.oracle.tasks)}
        return bool(self.oracle.get_task_info_for_set(start, now, wanted))


def _imported(given: Any) -> Any:
    return pkgutil.resolve_name(given) if isinstance(given, str) else given
