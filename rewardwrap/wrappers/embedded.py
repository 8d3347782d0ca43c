"""A contrastive model's frame embeddings as the observation, for a single or a vector env."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rewardwrap.arrays import like, to_numpy
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import resize, unstack
from rewardwrap.wrappers.base import Env, Info, Step, VectorEnv, VectorWrapper, Wrapper


class _Embedder:
    """Embeds each row's frame stack, and reuses the embeddings of that row's previous stack.

    Frames are identified by their pixels, so resets need no special handling.
    """

    def __init__(self, space: Any, model: PathLike, device: str, precision: str) -> None:
        from rewardwrap.rewards.contrastive.embedding import FrameEncoder

        if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 3:
            raise ValueError(
                f"Embeddings need a uint8 image or stack as the observation, got {space}. "
                "Add pixels=64, and leave out lab."
            )
        self._encode = FrameEncoder(model, device, precision)
        width = len(unstack(space.low)) * self._encode.width
        self.space = spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self._known: dict[int, dict[bytes, np.ndarray]] = {}

    def __call__(self, observations: dict[int, Any]) -> np.ndarray:
        """The embeddings of these rows, in their order, from one call of the model."""
        stacks = {row: unstack(np.asarray(image)) for row, image in observations.items()}
        keys = {row: [frame.tobytes() for frame in stack] for row, stack in stacks.items()}
        known = {key: value for row in keys for key, value in self._known.get(row, {}).items()}
        pairs = (pair for row in keys for pair in zip(keys[row], stacks[row], strict=True))
        if new := {
            key: resize(frame, self._encode.size) for key, frame in pairs if key not in known
        }:
            known.update(zip(new, self._encode(list(new.values())), strict=True))
        self._known |= {
            row: {key: known[key] for key in row_keys} for row, row_keys in keys.items()
        }
        return np.array(
            [np.concatenate([known[key] for key in row_keys]) for row_keys in keys.values()]
        )


class Embedded(Wrapper):
    """Replaces an image observation with its embedding under a fitted contrastive model.

    A stack of k frames becomes k embeddings, oldest first, in one float32 vector. Only frames that
    are new to the stack are encoded. The wrapper never trains the encoder.

    Args:
        env: An env whose observation is a uint8 image or frame stack.
        model: A folder from `rewardwrap fit contrastive`.
        device: A torch device, or "auto" for CUDA if it is available.
        precision: "fp32", "bf16", "fp16" or "auto".

    Raises:
        ValueError: If the observation is not a uint8 image or frame stack.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> good, bad = np.random.randint(256, size=(2, 2, 8, 64, 64, 3), dtype=np.uint8)
        >>> model = rw.rewards.fit("contrastive", good, "runs/model", negatives=bad, steps=1)
        >>> env = rw.Embedded(rw.make("Pendulum-v1", pixels=64, frame_stack=3), model)
        >>> env.reset(seed=0)[0].shape
        (192,)
    """

    def __init__(
        self, env: Env, model: PathLike, *, device: str = "auto", precision: str = "fp32"
    ) -> None:
        super().__init__(env, model=model, device=device, precision=precision)
        self._embed = _Embedder(env.observation_space, model, device, precision)
        self.observation_space = self._embed.space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._embed({0: observation})[0], info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._embed({0: observation})[0], reward, terminated, truncated, info


class VectorEmbedded(VectorWrapper):
    """`Embedded` for a gymnasium vector env, with one model call for all its envs.

    Args:
        env: A vector env whose observations are uint8 images or frame stacks.
        model: A folder from `rewardwrap fit contrastive`.
        device: A torch device, or "auto" for CUDA if it is available.
        precision: "fp32", "bf16", "fp16" or "auto".

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> good, bad = np.random.randint(256, size=(2, 2, 8, 64, 64, 3), dtype=np.uint8)
        >>> model = rw.rewards.fit("contrastive", good, "runs/model", negatives=bad, steps=1)
        >>> envs = rw.VectorEmbedded(rw.make_vec("Pendulum-v1", 2, pixels=64), model)
        >>> envs.reset(seed=0)[0].shape
        (2, 64)
    """

    def __init__(
        self, env: VectorEnv, model: PathLike, *, device: str = "auto", precision: str = "fp32"
    ) -> None:
        super().__init__(env)
        self._embed = _Embedder(env.single_observation_space, model, device, precision)
        self.single_observation_space = self._embed.space
        self.observation_space = batch_space(self._embed.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._all(observations), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        if len(ended := np.flatnonzero(infos.get("_final_obs", ()))):
            finals = np.full(self.num_envs, None)
            embedded = self._embed(
                {row: to_numpy(infos["final_obs"][row]) for row in ended.tolist()}
            )
            finals[ended] = np.fromiter(embedded, object)
            infos = {**infos, "final_obs": finals}
        return self._all(observations), rewards, terminated, truncated, infos

    def _all(self, observations: Any) -> Any:
        return like(observations, self._embed(dict(enumerate(to_numpy(observations)))))
