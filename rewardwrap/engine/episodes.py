"""The step count of each of N envs, and the reset info of its episode."""

from collections.abc import Mapping

import numpy as np

from rewardwrap import arrays
from rewardwrap.engine.needs import Needs
from rewardwrap.engine.sources import Fields, Start
from rewardwrap.engine.windows import Episode, samples_of


class Episodes:
    """Arrays (N,) that all the terms of an engine read.

    Args:
        needs: The needs of each reward, by name.

    Attributes:
        clock: The number of steps that the batch has taken.
        began: The value of `clock` when each env's episode began.
        reset_info: For each key that a reward needs, its value in each env's episode. A reset that
            gives no value, such as an autoreset, keeps the previous value.
    """

    def __init__(self, num_envs: int, needs: Mapping[str, Needs]) -> None:
        self.clock, self.began = 0, np.zeros(num_envs, int)
        self.running = np.zeros(num_envs, bool)
        self._askers = {key: name for name, each in needs.items() for key in each.reset_info}
        self.reset_info = {key: np.empty(num_envs, object) for key in self._askers}
        self._is_known = {key: np.zeros(num_envs, bool) for key in self._askers}
        self._seeds: dict[int, int] = {}
        self._generators: dict[int, np.random.Generator] = {}

    @property
    def steps(self) -> np.ndarray:
        return self.clock - self.began

    def begin(self, start: Start) -> None:
        for key, (rows, values) in start.reset_info.items():
            self.reset_info[key][rows], self._is_known[key][rows] = values, True
        for key, is_known in self._is_known.items():
            if not is_known[start.rows].all():
                raise KeyError(
                    f"Reward {self._askers[key]!r} needs {key!r} in the reset's options, its info "
                    f"or its observation. To choose it, call reset(options={{{key!r}: ...}})."
                )
        self.began[start.rows], self.running[start.rows] = self.clock, True
        self._seeds |= start.seeds

    def describe(self, rows: np.ndarray, first: Fields, needs: Needs) -> np.ndarray:
        """A new `Episode` for each of `rows`, for a reward that scores windows."""
        info = {key: self.reset_info[key][rows] for key in needs.reset_info}
        frames, observations, readings = map(first.get, ("frames", "observations", "readings"))
        samples = samples_of(self.steps[rows], frames, None, observations, readings, None, info)
        return arrays.objects(list(map(Episode, samples, map(self._next_seed, rows.tolist()))))

    def _next_seed(self, row: int) -> int:
        if row in self._seeds:
            self._generators[row] = np.random.default_rng([self._seeds.pop(row), 1])
        elif row not in self._generators:
            self._generators[row] = np.random.default_rng(row)
        return int(self._generators[row].integers(2**63))
