"""A flow prior around one gymnasium env or a vector env. One call decodes for all their envs."""

from typing import Any

import numpy as np

from rewardwrap import priors
from rewardwrap.arrays import like, to_numpy, without_autocast
from rewardwrap.priors import Flow, PriorLike
from rewardwrap.priors.conditions import CONDITION, Conditions, prepared
from rewardwrap.simulators.adapters import layers, reset_needed
from rewardwrap.wrappers.base import Env, Info, Step, VectorEnv, VectorWrapper, Wrapper


class Decoder:
    """Keeps each env's latest condition, and decodes latents into actions of `space` with it."""

    def __init__(self, flow: Flow, space: Any, rows: int) -> None:
        self._flow, self._space = flow, space
        self._conditions = np.zeros((rows, flow.layout.width), np.float32)
        self._decode: Any = None
        self._has_conditions = False

    def set_conditions(self, rows: Any, conditions: np.ndarray) -> None:
        self._conditions[rows], self._has_conditions = conditions, True

    def __call__(self, latents: Any) -> np.ndarray:
        if not self._has_conditions:
            raise reset_needed()
        with without_autocast():
            if self._decode is None:
                self._decode = self._flow.decoder(self._space, len(self._conditions))
            return self._decode(latents, self._conditions)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_decode": None}


class FlowPrior(Wrapper):
    """Lets the agent act in the latent space of a normalizing flow.

    `info["executed_action"]` is the decoded action that ran. The wrappers that collect the flow's
    conditions are added if the env does not have them yet.

    Args:
        env: The env to wrap. Its action space must be that of the flow's training data.
        prior: A flow's folder, a spec or an `rw.priors.Flow`.

    Raises:
        ValueError: If `prior` is not a flow, or its actions or state do not fit the env.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> episodes = [{"actions": np.sin(np.arange(50) / 5 + phase)} for phase in range(4)]
        >>> folder = rw.priors.fit(episodes, "priors/waves", chunk=2, steps=2)
        >>> rw.FlowPrior(rw.make("Pendulum-v1", action_scale=True), folder).action_space
        Box(-1.0, 1.0, (2,), float32)
    """

    def __init__(self, env: Env, prior: PriorLike) -> None:
        if not isinstance(flow := priors.build(prior), Flow):
            raise ValueError(f"FlowPrior takes a flow. Give {prior!r} to rw.wrap as action_prior=.")
        nearest = next((e for e in layers(env) if isinstance(e, Conditions | FlowPrior)), None)
        if not isinstance(nearest, Conditions):
            env = Conditions(prepared(env, flow.layout), **flow.per_env)
        super().__init__(env, prior=flow.spec)
        self.prior = flow
        self.action_space = flow.latents.space(flow.size)
        self._decoder = Decoder(flow, env.action_space, 1)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._decoder.set_conditions(0, info.pop(CONDITION))
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(self._decoder(action)[0])
        self._decoder.set_conditions(0, info.pop(CONDITION))
        return observation, reward, terminated, truncated, info


class VectorFlowPrior(VectorWrapper):
    """`FlowPrior` for a vector env.

    In every autoreset mode, an env's latest info holds the condition of its next real step.
    """

    def __init__(self, env: VectorEnv, flow: Flow) -> None:
        super().__init__(env)
        self.prior = flow
        self.single_action_space = flow.latents.space(flow.size)
        self.action_space = flow.latents.space(self.num_envs, flow.size)
        self._decoder = Decoder(flow, env.single_action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations, self._take_conditions(infos)

    def step(self, actions: Any) -> Any:
        *step, infos = self.env.step(like(actions, self._decoder(to_numpy(actions))))
        return *step, self._take_conditions(infos)

    def _take_conditions(self, infos: Info) -> Info:
        rows = infos.pop(f"_{CONDITION}")
        self._decoder.set_conditions(rows, infos.pop(CONDITION)[rows])
        if isinstance(final := infos.get("final_info"), dict):
            for key in (CONDITION, f"_{CONDITION}"):
                final.pop(key, None)
        return infos
