"""What `rw.wrap` needs from a library of vector envs: gymnasium, or Stable-Baselines3."""

import abc
from collections.abc import Callable
from typing import Any, NoReturn

from rewardwrap.engine.engine import Engine
from rewardwrap.options import Options
from rewardwrap.priors import Flow
from rewardwrap.wrappers.base import Env

WrapRow = Callable[[Env, int], Env]
"""Puts the per-env wrappers around the env of a given row."""


class VectorLibrary(abc.ABC):
    """Builds and wraps the vector envs of one library.

    Attributes:
        remedy: Advice for error messages. It names the call that supports every option.
        batch_options: The per-env options that it can also apply to a whole batch from outside.
    """

    remedy: str
    batch_options: tuple[str, ...] = ()

    @abc.abstractmethod
    def make(self, makers: list[Callable[[], Env]], **settings: Any) -> Any:
        """Makes a vector env of new envs."""

    @abc.abstractmethod
    def validate(self, env: Any, options: Options, flow: Flow | None) -> None:
        """Raises, before anything is changed, if the vector env cannot have these options."""

    @abc.abstractmethod
    def has_local_envs(self, env: Any) -> bool:
        """Whether the envs are objects in this process, which can be wrapped one by one."""

    @abc.abstractmethod
    def wrap_local_envs(self, env: Any, wrap_row: WrapRow) -> None:
        """Wraps each of the local envs in place."""

    @abc.abstractmethod
    def wrap_batch(self, env: Any, options: Options, engine: Engine | None) -> Any:
        """Applies the options and the reward to the whole batch, as its envs are not local."""

    @abc.abstractmethod
    def add_reward(self, env: Any, engine: Engine | None) -> Any:
        """Adds the reward around envs that each send their own captures."""

    @abc.abstractmethod
    def add_flow_and_seed(self, env: Any, flow: Flow | None, seed: int | None) -> Any:
        """Adds the outermost wrappers."""


def refuse_changed_space(kind: str, wrapper: Any) -> NoReturn:
    raise ValueError(
        f"These options change the {kind} space, but {type(wrapper).__name__} was built for the "
        "old space. Call rw.wrap first, and put that wrapper around the result."
    )
