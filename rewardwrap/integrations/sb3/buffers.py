"""Relabels Stable-Baselines3's buffers, as if no reward had been delayed."""

import copy
import math
import operator
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from rewardwrap.compat.sb3 import update_return_statistics
from rewardwrap.engine.engine import Engine
from rewardwrap.integrations.credit import StepRewards
from rewardwrap.wrappers.base import Info


class BufferRelabeler:
    """Tracks the reward that each step of each env has earned. A subclass writes the buffer."""

    def __init__(self, model: Any, engines: list[Engine]) -> None:
        self._model, self._engines = model, engines
        self._normaliser = model.get_vec_normalize_env()
        self._rows = [(engine, row) for engine in engines for row in range(engine.num_envs)]
        self._steps = [StepRewards() for _ in self._rows]
        if len(self._rows) != model.n_envs or not all(engine.training for engine in engines):
            raise ValueError(
                "Only some of these envs pay a learned reward. Wrap them all with the same options."
            )

    def start_rollout(self) -> None:
        pass

    def step(self, rewards: np.ndarray, dones: np.ndarray, infos: list[Info]) -> None:
        raw = self._normaliser.get_original_reward() if self._normaliser else rewards
        for (engine, _), steps, seen, info in zip(self._rows, self._steps, raw, infos, strict=True):
            paid = info["learned_reward"] + engine.env_weight * info["env_reward"]
            if not math.isclose(seen, paid, rel_tol=1e-5, abs_tol=1e-6):
                raise ValueError(
                    f"A wrapper turned the learned reward {paid:g} into {seen:g}, so delayed "
                    "rewards cannot be moved back to their steps. Use weight=, standardise= or "
                    "VecNormalize instead of that wrapper, or remove the delay with every=1 and "
                    "lag=0."
                )
            steps.record(paid, info)

    def end_rollout(self) -> None:
        pass

    def end_training(self) -> None:
        self._flush()

    def _flush(self) -> None:
        credits = (values for engine in self._engines for values in engine.flush())
        for steps, values in zip(self._steps, credits, strict=True):
            if steps.earned:
                steps.credit(values)

    def _take(self) -> np.ndarray:
        """Removes and returns the rewards of the oldest step."""
        return np.array([steps.earned.popleft() for steps in self._steps], np.float32)


class RolloutRelabeler(BufferRelabeler):
    """On-policy: corrects the rewards and advantages of a rollout when it ends."""

    def start_rollout(self) -> None:
        self._stored: list[tuple[np.ndarray, np.ndarray]] = []
        if self._normaliser:
            self._before = copy.deepcopy((self._normaliser.ret_rms, self._normaliser.returns))

    def step(self, rewards: np.ndarray, dones: np.ndarray, infos: list[Info]) -> None:
        super().step(rewards, dones, infos)
        self._stored.append((rewards.copy(), dones.copy()))

    def end_rollout(self) -> None:
        self._flush()
        buffer = self._model.rollout_buffer
        if self._normaliser:
            self._normaliser.ret_rms, self._normaliser.returns = self._before
        changes = [self._normalised(self._take(), dones) - paid for paid, dones in self._stored]
        buffer.rewards += changes  # Adding keeps the value that was bootstrapped at a timeout.
        # Advantages are linear in the rewards, so the values of the last states are not needed.
        carried = np.zeros(buffer.n_envs)
        for index, (_, dones) in reversed(list(enumerate(self._stored))):
            carried = changes[index] + buffer.gamma * buffer.gae_lambda * ~dones * carried
            buffer.advantages[index] += carried
        buffer.returns = buffer.advantages + buffer.values

    def _normalised(self, rewards: np.ndarray, dones: np.ndarray) -> np.ndarray:
        """Repeats a step of `VecNormalize`, so that its statistics see the relabelled rewards."""
        if not (normaliser := self._normaliser):
            return rewards
        if normaliser.training:
            update_return_statistics(normaliser, rewards)
        normaliser.returns[dones] = 0
        return normaliser.normalize_reward(rewards)


class ReplayRelabeler(BufferRelabeler):
    """Off-policy: a transition reaches the replay buffer only once its reward is known."""

    def __init__(self, model: Any, engines: list[Engine]) -> None:
        super().__init__(model, engines)
        self._buffer = model.replay_buffer
        if isinstance(self._buffer, _BufferProxy):  # An earlier `learn` was interrupted.
            self._buffer = self._buffer.buffer
        self._held: deque[tuple[Any, ...]] = deque()
        model.replay_buffer = _BufferProxy(self._buffer, self._add)

    def end_rollout(self) -> None:
        if self._buffer.size() == 0 and self._model.num_timesteps > self._model.learning_starts:
            self._flush()  # The first update needs something to sample.
            self._release()

    def end_training(self) -> None:
        self._flush()
        self._release()
        self._model.replay_buffer = self._buffer

    def _add(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any
    ) -> None:
        # `learn` is running without the callback.
        if len(self._held) == len(self._steps[0].earned):
            self._buffer.add(obs, next_obs, action, reward, done, infos)
            return
        self._held.append((*copy.deepcopy((obs, next_obs, action, done)), infos))
        self._release()

    def _release(self) -> None:
        waiting = max(engine.uncredited().max() for engine in self._engines)
        while len(self._held) > waiting:
            *transition, done, infos = self._held.popleft()
            self._buffer.add(*transition, self._take(), done, infos)


class _BufferProxy:
    """A proxy for a replay buffer that intercepts `add`. It is pickled as that buffer."""

    def __init__(self, buffer: Any, add: Callable[..., None]) -> None:
        self.buffer, self.add = buffer, add

    def __getattr__(self, name: str) -> Any:
        return getattr(self.buffer, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.itemgetter(0), ([self.buffer],)
