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
    """`rw.make_vec` as a `VecEnv`, inside a `VecMonitor` of the reward that it pays.

    Args:
        vec_env_cls: SB3's way to give `mode`: `DummyVecEnv` or `SubprocVecEnv`.
        monitor_dir: Where that monitor writes monitor.csv.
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
