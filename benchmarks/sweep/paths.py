"""The sweep's columns: the ways in which a trainer can use the same options."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import rewardwrap as rw
from benchmarks.sweep.slides import Slides, video
from rewardwrap.integrations import drq, sb3

SMALL, LARGE = 84, 480
SECONDS = 0.15  # Whole episodes are run until this much time has passed.

Play = Callable[[int], object]


class Path(NamedTuple):
    """One use, with a number of envs, the side of their frames, and the steps in an episode."""

    use: str
    envs: int = 1
    side: int = SMALL
    length: int = 32

    def __str__(self) -> str:
        notes = {
            str(self.envs): self.use not in ("single", "DrQ", "offline"),
            "large": self.side == LARGE,
            "long": self.length > 32,
        }
        return " ".join([self.use, *filter(notes.get, notes)])

    def takes(self, options: dict) -> bool:
        if self.use == "offline":  # A video has no infos, and nothing to lag behind.
            reward = options.get("reward")
            return set(options) == {"reward"} and not (isinstance(reward, dict) and "key" in reward)
        return "embed" not in options or self.use in ("single", "sync", "async")

    def microseconds(self, options: dict) -> float:
        """For each agent step of each env, with its share of the resets."""
        with self._opened(**options) as play:
            play(2)
            start, steps = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < SECONDS:
                play(self.length)
                steps += self.length * self.envs
        return 1e6 * spent / steps

    @contextlib.contextmanager
    def _opened(self, embed=None, **options) -> Iterator[Play]:
        if self.use == "offline":
            yield self._scorer(rw.rewards.build(options["reward"]))
            return
        make = functools.partial(Slides, self.side, self.length)
        if self.use == "single":
            env = rw.wrap(make(), **options)
        elif self.use == "DrQ":
            env = drq.wrap(
                make(), **{"frame_stack": 1, "action_repeat": 1, "pixels": None} | options
            )
        elif self.use.startswith("SB3"):
            env = sb3.make_vec_env(make, self.envs, mode=self.use.split()[1], **options)
        else:
            env = rw.make_vec(make, self.envs, mode=self.use, autoreset_mode="same_step", **options)
        if embed:
            env = (rw.Embedded if self.use == "single" else rw.VectorEmbedded)(env, embed)
        with contextlib.closing(env):
            yield self._player(env)

    def _player(self, env) -> Play:
        shape = env.action_spec().shape if self.use == "DrQ" else env.action_space.shape
        action = np.zeros((self.envs, *shape) if self.use.startswith("SB3") else shape, np.float32)
        env.reset()

        def play(steps: int) -> None:
            for _ in range(steps):
                step = env.step(action)
                if self.use == "single" and step[3]:  # The others reset themselves.
                    env.reset()

        return play

    def _scorer(self, terms: list) -> Play:
        frames = video(self.side).take(range(self.length + 1), 0, mode="wrap")
        actions = np.zeros((self.length, 6), np.float32)
        return lambda steps: rw.score(terms, frames[: steps + 1], actions=actions[:steps])


EVERY_CASE = [
    Path("single"),
    Path("single", side=LARGE),
    Path("single", length=512),
    *(Path("sync", envs) for envs in (1, 8, 64)),
    Path("async", 8),
    Path("SB3 sync", 8),
    Path("DrQ"),
    Path("offline"),
]
FEW_CASES = [
    Path("sync", 8, LARGE),
    Path("async", 1),
    Path("async", 8, LARGE),
    Path("SB3 sync", 1),
    Path("SB3 sync", 64),
    Path("SB3 async", 2),
    Path("DrQ", side=LARGE),
    Path("offline", side=LARGE),
    Path("offline", length=512),
]
FEW = ("no options", "pixels, stack", "per frame", "progress")
