"""Wrappers that hold an action for several agent steps. The agent observes each of them."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.checks import check_bool, check_choice, check_finite, check_fraction, check_int
from rewardwrap.simulators.specs import fit_space
from rewardwrap.wrappers.actions import is_bounded, no_action
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper, WrapperRng
from rewardwrap.wrappers.observations import appended, appended_space

_DRAWS = 1000  # If the masks forbid this many random actions in a row, the agent's own is held.


class _Holding(Wrapper):
    """Holds the action from `_choose` for the number of steps that it gives, or until a reset.

    If the env has `action_masks`, a held action is released as soon as the masks forbid it.
    """

    changes_observation = True

    def __init__(self, env: Env, longest: int, observe: bool) -> None:
        super().__init__(env)
        self._longest, self._observe = longest, check_bool("observe", observe)
        self._held: Any = None
        self._left = 0
        self._is_masked = env.has_wrapper_attr("action_masks")
        if observe:
            flat: Any = gym.spaces.flatten_space(env.action_space)
            self._idle = np.zeros(flat.shape[0] + 1)
            low, high = (
                np.append(np.minimum(flat.low, 0), 0),
                np.append(np.maximum(flat.high, 0), 1),
            )
            self._bounds = low, high
            self.observation_space = appended_space(env.observation_space, low, high)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._left = 0
        observation, info = self.env.reset(seed=seed, options=options)
        nothing = no_action(self.action_space)
        return self._observation(observation), {**info, "executed_action": nothing}

    def step(self, action: Any) -> Step:
        if not self._left:
            action, self._left = self._choose(action)
            self._held = fit_space(self.action_space, action)
        self._left -= 1
        observation, reward, terminated, truncated, info = self.env.step(copy.deepcopy(self._held))
        if self._left and not self._allows(self._held):
            self._left = 0
        info = {**info, "executed_action": copy.deepcopy(self._held)}
        return self._observation(observation), reward, terminated, truncated, info

    def _choose(self, action: Any) -> tuple[Any, int]:
        raise NotImplementedError

    def _allows(self, action: Any) -> bool:
        """Masks have sb3-contrib's layout: a flag for each choice of each part of the action."""
        if not self._is_masked:
            return True
        space, masks = self.action_space, np.ravel(self.env.get_wrapper_attr("action_masks")())
        if isinstance(space, gym.spaces.MultiBinary):
            space = gym.spaces.MultiDiscrete(np.full(space.shape, 2))
        return bool(masks[np.flatnonzero(gym.spaces.flatten(space, action))].all())  # type: ignore[arg-type]

    def _observation(self, observation: Any) -> Any:
        self.inner_observation = observation
        if not self._observe:
            return observation
        state = self._idle
        if self._left:
            held: Any = gym.spaces.flatten(self.action_space, self._held)
            state = np.append(held, self._left / self._longest).clip(*self._bounds)
        return appended(self.env.observation_space, observation, state)


class ActionHold(_Holding):
    """Dense action repeat: holds each action for `steps` steps, and the agent sees every step.

    The actions of steps 0, `steps`, 2 * `steps`, ... are executed, and those between are ignored.
    `info["executed_action"]` is the action that ran.

    Args:
        env: The env to wrap.
        steps: The number of steps for which an action is held.
        observe: Append the held action, and the fraction of `steps` that is left, to the
            observation.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.ActionHold(gym.make("CartPole-v1"), steps=2)
        >>> _ = env.reset(seed=0)
        >>> [int(env.step(action)[4]["executed_action"]) for action in (1, 0, 0, 1)]
        [1, 1, 0, 0]
    """

    def __init__(self, env: Env, *, steps: int = 2, observe: bool = False) -> None:
        Wrapper.__init__(self, env, steps=steps, observe=observe)
        super().__init__(env, check_int("steps", steps), observe)

    def _choose(self, action: Any) -> tuple[Any, int]:
        return action, self._longest


class EzGreedy(_Holding):
    """Temporally extended epsilon-greedy exploration (arXiv 2006.01782).

    On a step where no action is being held, the wrapper starts to hold one with probability
    `epsilon`. `info["off_policy"]` is true if the agent's action was replaced and its observation
    did not show that. A replay buffer should then store `info["executed_action"]`.

    Args:
        env: The env to wrap.
        epsilon: The probability of starting a hold.
        mu: A hold lasts n steps with a probability proportional to n ** -mu.
        longest: The longest hold, in steps. Longer ones are cut to this.
        action: Which action is held: a "random" one, or the agent's "own".
        observe: Append the held action, and the fraction of `longest` that is left, to the
            observation.
        training: If False, no action is ever held. The spaces stay the same.

    Raises:
        ValueError: If `mu` is not above 1, or a random action is asked of an unbounded space.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.EzGreedy(gym.make("MountainCar-v0"), epsilon=1.0)
        >>> _ = env.reset(seed=0)
        >>> bool(env.step(0)[4]["off_policy"])
        True
    """

    def __init__(
        self,
        env: Env,
        *,
        epsilon: float = 0.3,
        mu: float = 2.0,
        longest: int = 100,
        action: str = "random",
        observe: bool = False,
        training: bool = True,
    ) -> None:
        chances = {"epsilon": epsilon, "mu": mu, "longest": longest, "training": training}
        Wrapper.__init__(self, env, **chances, action=action, observe=observe)
        super().__init__(env, check_int("longest", longest), observe)
        self._epsilon = check_fraction("epsilon", epsilon) * check_bool("training", training)
        if check_finite("mu", mu) <= 1:
            raise ValueError(f"mu must be above 1, got {mu!r}. The published value is 2.")
        self._mu, self._rng = mu, WrapperRng("ez_greedy")
        self._is_random = check_choice("action", action, ("random", "own")) == "random"
        self.explored_space = copy.deepcopy(env.action_space)
        self.explored_space.seed()
        if self._is_random and not is_bounded(self.explored_space):
            raise ValueError(
                f'A random action needs finite bounds, got {env.action_space}. Use "action": "own".'
            )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.explored_space.seed(int(self._rng.reset(seed).integers(2**63)))
        observation, info = super().reset(seed=seed, options=options)
        return observation, {**info, "off_policy": np.False_}

    def step(self, action: Any) -> Step:
        self._replaced = self._left > 0
        observation, reward, terminated, truncated, info = super().step(action)
        info["off_policy"] = np.bool_(self._replaced and not self._observe)
        return observation, reward, terminated, truncated, info

    def _choose(self, action: Any) -> tuple[Any, int]:
        if self._rng.random.random() >= self._epsilon:
            return action, 1
        steps = min(int(self._rng.random.zipf(self._mu)), self._longest)
        for _ in range(_DRAWS if self._is_random else 0):
            if self._allows(drawn := self.explored_space.sample()):
                self._replaced = True
                return drawn, steps
        return action, steps
