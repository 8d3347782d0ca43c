"""Makes a `VecEnv` whose rewards are scored together."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Unpack

from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecMonitor

from rewardwrap.integrations.sb3.vec_env import StableBaselines3
from rewardwrap.media.files import PathLike
from rewardwrap.options import UnseededOptions, lists_options
from rewardwrap.registry import make_vector_env
from rewardwrap.vector.workers import TIMEOUT


@lists_options
def make_vec_env(
    env_id: str | Callable[[], Any],
    n_envs: int = 1,
    seed: int | None = None,
    *,
    mode: Literal["sync", "async"] = "sync",
    vec_env_cls: type | None = None,
    timeout: float = TIMEOUT,
    monitor_dir: PathLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    **options: Unpack[UnseededOptions],
) -> VecEnv:
    """Makes a Stable-Baselines3 `VecEnv` whose envs share one reward model.

    The result is inside a `VecMonitor`, which logs the reward that the agent receives.

    Args:
        env_id: A gymnasium id, or a function that returns a new env.
        n_envs: The number of envs.
        seed: Env i is first reset with seed + i.
        mode: "sync" steps the envs in this process. "async" gives each env a worker process.
        vec_env_cls: `DummyVecEnv` or `SubprocVecEnv`, which is SB3's way to give `mode`.
        timeout: Seconds to wait for a worker before raising an error.
        monitor_dir: The folder in which the monitor writes monitor.csv.
        env_kwargs: Arguments for each env's own constructor.
        **options: The fields of `Options`, such as `reward=` and `pixels=`.

    Example:
        >>> from rewardwrap.integrations.sb3 import make_vec_env
        >>> make_vec_env("Pendulum-v1", 2, seed=0, pixels=64).reset().shape
        (2, 3, 64, 64)
    """
    modes = {None: mode, DummyVecEnv: "sync", SubprocVecEnv: "async"}
    if vec_env_cls not in modes:
        raise ValueError(f"Make the {vec_env_cls} yourself, and pass it to rw.wrap.")
    chosen = options if seed is None else {**options, "seed": seed}
    settings = {"mode": modes[vec_env_cls], "timeout": timeout}
    env = make_vector_env(StableBaselines3(), env_id, n_envs, env_kwargs, chosen, settings)
    log = None if monitor_dir is None else str(Path(monitor_dir).expanduser() / "monitor.csv")
    return _Monitor(env, log)


class _Monitor(VecMonitor):
    def __repr__(self) -> str:
        return f"<VecMonitor, {self.venv!r}>"
