"""Decides when rewards are called and what each step is paid, for a batch of envs."""

import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from rewardwrap.checks import finite, flag, whole
from rewardwrap.engine.calls import Caller
from rewardwrap.engine.reward import Episode, Reward
from rewardwrap.engine.track import Claim, Track
from rewardwrap.wrappers.base import Info
from rewardwrap.wrappers.capture import Moment, Needs

FRAME_BUDGET = 256 * 2**20
"""Bytes of frames that a per-step reward may hold. More are scored early, but paid on time."""

_SHARERS: weakref.WeakKeyDictionary[Reward, int] = weakref.WeakKeyDictionary()
"""How many open envs split each reward's budget, however many engines they have."""


@dataclass
class _Row:
    """One env's current episode."""

    step: int = 0
    running: bool = False
    env_return: float = 0.0
    learned_return: float = 0.0
    tracks: dict[str, Track] = field(default_factory=dict)


class Engine:
    """Turns the moments of `rows` envs into payments. A single env is a batch of one.

    A shell calls `begin` after each reset, and `prepare` and `step` around each step.

    Args:
        env_weight: How much of the env's own reward is added.
        lag: Score in the background, and pay this many windows late.
        training: If False, pay the env's own reward, learn nothing, and only report the scores.
    """

    def __init__(
        self,
        rewards: list[Reward],
        rows: int = 1,
        *,
        env_weight: float = 0.0,
        lag: int = 0,
        training: bool = True,
    ) -> None:
        self.rewards = {reward.name: reward for reward in rewards}
        self.env_weight = finite("env_weight", env_weight)
        self.lag = whole("lag", lag, minimum=0)
        self.training = flag("training", training)
        self.rows = rows
        self._rows = [_Row() for _ in range(rows)]
        self._generators = [np.random.default_rng(row) for row in range(rows)]
        self._active: list[str] = []
        self._caller = Caller()
        self._unpaid_resets = 0
        self._closed = False
        self._share_budget(rows)
        self._blank = {"env_reward": 0.0, "learned_reward": 0.0}
        for name, reward in self.rewards.items():
            keys = [f"reward/{name}/{key}" for key in ("score", "scored", *reward.extras)]
            self._blank |= dict.fromkeys([f"reward/{name}", *keys], 0.0)

    @property
    def needs(self) -> dict[str, Needs]:
        return {name: reward.needs for name, reward in self.rewards.items()}

    @property
    def pays_late(self) -> bool:
        """Whether a step's reward can be paid on a later step."""
        sums = any(needs.frames is None and needs.every > 1 for needs in self.needs.values())
        return self.training and (sums or self.lag > 0)

    def blank_info(self) -> Info:
        """The keys that every step has, with nothing paid."""
        return {**self._blank, "step_rewards": []}

    def prepare(self, watch: Callable[[list[str]], Iterable[Moment]]) -> None:
        """Call before each reset and step, so that observers capture for the active rewards only.

        Args:
            watch: Calls every row's `Observer.watch`. It is used only when something has changed.
        """
        ahead = max(1, sum(row.running for row in self._rows)) if self.training else 1
        active = [name for name, r in self.rewards.items() if r.is_active(r.steps + ahead)]
        if active != self._active:
            self._active = active
            for index, moment in enumerate(watch(active)):
                row = self._rows[index]
                row.tracks = {name: t for name, t in row.tracks.items() if name in active}
                self._open_tracks(index, moment)

    def begin(self, index: int, moment: Moment) -> None:
        """Starts an episode in one row."""
        self._notice_unpaid(index)
        if moment.seed is not None:
            self._generators[index] = np.random.default_rng([moment.seed, 1])
        self._rows[index] = _Row(running=True)
        self._open_tracks(index, moment)

    def step(
        self, moments: Mapping[int, Moment], env_rewards: Mapping[int, float]
    ) -> dict[int, tuple[float, Info]]:
        """Takes one step in the given rows. Returns each one's reward and its info entries."""
        for index, moment in moments.items():
            self._rows[index].step = moment.step
            self._rows[index].running = not (moment.terminated or moment.truncated)
        if self.training:
            for reward in self.rewards.values():
                reward.steps += len(moments)
        due = {name: self._advance(self.rewards[name], moments) for name in self._active}
        return {
            index: self._pay(index, float(env_rewards[index]), [n for n in due if index in due[n]])
            for index in moments
        }

    def flush(self) -> list[list[float]]:
        """Scores all that can be scored now. Returns each row's `step_rewards` for it.

        That credit is not handed out again, but the env still pays the sum on its next due step,
        so returns stay whole. A clip that is still being filmed is left alone.
        """
        for name in self._active:
            reward = self.rewards[name]
            if reward.needs.frames is None:
                tracks = [row.tracks[name] for row in self._rows if row.running]
                self._call(reward, [(track, False, False) for track in tracks if track.samples])
        flushed = []
        for row in self._rows:
            credit: dict[int, float] = defaultdict(float)
            for name, track in row.tracks.items():
                track.close_window()
                self._collect(name, track, 0, credit)
            flushed.append(_trailing(credit, row.step))
        return flushed

    def uncredited(self, index: int) -> int:
        """How many of a row's latest steps may still be given credit."""
        row = self._rows[index]
        oldest = filter(None, (track.oldest_uncredited() for track in row.tracks.values()))
        return row.step + 1 - min(oldest, default=row.step + 1)

    def close(self) -> None:
        self._caller.close()
        self._share_budget(0 if self._closed else -self.rows)
        self._closed = True

    def _share_budget(self, rows: int) -> None:
        for reward in self.rewards.values():
            _SHARERS[reward] = _SHARERS.get(reward, 0) + rows

    def _open_tracks(self, index: int, moment: Moment) -> None:
        for name, first in moment.samples.items():
            episode = Episode(first, int(self._generators[index].integers(2**63)))
            self._rows[index].tracks[name] = Track(self.rewards[name].needs, episode)

    def _advance(self, reward: Reward, moments: Mapping[int, Moment]) -> set[int]:
        """Files the new samples, and calls the model for the rows that are due. Returns those."""
        due, full = {}, []
        budget = FRAME_BUDGET / max(self.rows, _SHARERS.get(reward, 0))
        for index, moment in moments.items():
            row = self._rows[index]
            track = row.tracks[reward.name]
            if (sample := moment.samples.get(reward.name)) is None:
                continue
            track.samples.append(sample)
            if moment.step % reward.needs.every == 0 or not row.running:
                due[index] = (track, moment.terminated, moment.truncated)
            elif track.held_bytes() >= budget:
                full.append((track, False, False))
        self._call(reward, full)
        self._call(reward, list(due.values()), background=self.lag > 0)
        for track, *_ in due.values():
            track.close_window()
        return set(due)

    def _call(
        self, reward: Reward, tracks: list[tuple[Track, bool, bool]], background: bool = False
    ) -> None:
        if not tracks:
            return
        windows, steps = zip(*(track.take(*flags) for track, *flags in tracks), strict=True)
        learn = self.training and not reward.frozen
        results = self._caller.call(reward, list(windows), learn, background)
        for (track, *_), claim in zip(tracks, map(Claim, steps, results), strict=True):
            track.open.append(claim)

    def _collect(self, name: str, track: Track, keep: int, credit: dict[int, float]) -> None:
        for step, value in track.collect(keep):
            credit[step] += self.rewards[name].weight * value

    def _pay(self, index: int, env_reward: float, due: list[str]) -> tuple[float, Info]:
        row, info = self._rows[index], self.blank_info()
        credit: dict[int, float] = defaultdict(float)
        learned = 0.0
        for name in due:
            track, key = row.tracks[name], f"reward/{name}"
            self._collect(name, track, self.lag if row.running else 0, credit)
            for values, extras in track.owed:
                info[f"{key}/scored"] = 1.0
                info[f"{key}/score"] += sum(values)
                for extra, value in extras.items():
                    info[f"{key}/{extra}"] += float(value)
            track.owed.clear()
            info[key] = self.rewards[name].weight * info[f"{key}/score"]
            learned += info[key]
        row.env_return += env_reward
        row.learned_return += learned
        info.update(env_reward=env_reward, learned_reward=learned)
        info["step_rewards"] = _trailing(credit, row.step)
        if not row.running:
            info.update(env_return=row.env_return, learned_return=row.learned_return)
            row.tracks, self._unpaid_resets = {}, 0
        if not self.training:
            return env_reward, info
        return learned + (self.env_weight * env_reward if self.env_weight else 0.0), info

    def _notice_unpaid(self, index: int) -> None:
        """Warns when episodes keep being cut from outside, before what they earned is paid."""
        tracks = self._rows[index].tracks.values()
        if self.uncredited(index) or any(self._rows[index].step % t.needs.every for t in tracks):
            self._unpaid_resets += 1
            if self._unpaid_resets == 3 * len(self._rows):
                warnings.warn(
                    "Episodes keep being reset before they end, so their last steps are never paid."
                    " If a time limit sits outside the reward, use episode_length= instead.",
                    stacklevel=3,
                )


def _trailing(credit: dict[int, float], now: int) -> list[float]:
    """Lists credit by step, from the earliest that has any up to `now`."""
    return [credit[step] for step in range(min(credit, default=now + 1), now + 1)]
