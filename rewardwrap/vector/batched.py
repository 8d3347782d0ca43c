"""Applies the options to a vector env whose own envs cannot be wrapped, such as a GPU simulator."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.utils import batch_space

from rewardwrap import arrays
from rewardwrap.engine.needs import Needs
from rewardwrap.engine.sources import Start, Step
from rewardwrap.options import Options
from rewardwrap.priors.conditions import CONDITION, ConditionBuilder, Layout
from rewardwrap.vector import simulators
from rewardwrap.vector.capture import BatchCapture
from rewardwrap.vector.frames import BatchFrames
from rewardwrap.vector.observations import BatchObservations
from rewardwrap.vector.snapshots import FINAL_OBSERVATION, Snapshot, whole_batch
from rewardwrap.wrappers.actions import Scale
from rewardwrap.wrappers.base import Info, VectorEnv, VectorWrapper, reset_needed
from rewardwrap.wrappers.capture import refuse_stateless


class BatchedEnv(VectorWrapper):
    """Applies each option to the arrays of a whole batch, and captures the rewards' inputs.

    The autoreset mode tells it which envs stepped and which were reset.

    Args:
        options: Their `action_prior` is None, or a flow's per-env spec.
        needs: The needs of the rewards, by name.

    Attributes:
        source: The engine's `Source`.
        stepped, started: The step and the resets that the latest call captured.
    """

    def __init__(
        self, env: VectorEnv, options: Options, needs: dict[str, Needs], remedy: str
    ) -> None:
        super().__init__(env)
        self._mode, count = simulators.autoreset_mode(env), env.num_envs
        self._has_whole_finals = simulators.has_whole_finals(env)
        self._scale = Scale(env.single_action_space) if options.action_scale else None
        if self._scale:
            self.single_action_space = self._scale.space
            self.action_space = batch_space(self._scale.space, count)
        flow: Any = options.action_prior
        layout, space = flow and Layout(**flow["layout"]), env.single_observation_space
        views = [options.pixels, layout and layout.view, *(each.view for each in needs.values())]
        self._frames = None
        if any(views) or options.picture:
            mode = simulators.render_mode(env)
            self._frames = BatchFrames(count, space, mode, remedy, **options.picture)
        for name in (name for name, each in needs.items() if each.first_view):
            simulators.refuse_stale_first_frames(env, name)
        refuse_stateless(needs, space)
        self.source = BatchCapture(needs, count, self._frames, remedy)
        self._observations = self._conditions = None
        if layout:
            layout.check_env(self.single_action_space, space)
        if options.pixels is not None or options.lab or options.frame_stack > 1:
            self._observations = BatchObservations(space, options, self._frames)
            space = self._observations.space
        if layout:
            spaces = self.single_action_space, space
            self._conditions = ConditionBuilder(layout, *spaces, count, flow["observe"])
            space = self._conditions.observation_space
        self._changes_observations = space is not env.single_observation_space
        if self._changes_observations:
            self.single_observation_space, self.observation_space = space, batch_space(space, count)
        reads_states = any(each.observation for each in needs.values())
        self._needs_finals = bool(self._frames or self._changes_observations or reads_states)
        may_lack_finals = self._mode is AutoresetMode.SAME_STEP and env.metadata.get(
            simulators.OPTIONAL_FINALS
        )
        self._keeps_seen, self._seen = bool(self._needs_finals and may_lack_finals), None
        self._resets_next = np.zeros(count, bool)
        base = env.unwrapped  # Without shared memory, a reset does not cancel a pending autoreset.
        self._reset_cancels = not isinstance(base, AsyncVectorEnv) or base.shared_memory
        self.started: Start | None = None
        self.stepped: Step | None = None

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        rows = simulators.rows_to_reset(self.env, options)
        given = simulators.reset_options(self.env, options)
        observations, infos = self.env.reset(seed=seed, options=given)
        self._remember(observations)
        if self._reset_cancels:
            self._resets_next[rows] = False
        now = Snapshot(self.num_envs, observations, infos, self.env.render)
        self._begin(now, rows, _seeds(seed, rows, self.num_envs), simulators.without_rows(options))
        return self._observed(observations), self._with_conditions(now, infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if not (self.source.running | self._resets_next).all():
            raise reset_needed()
        is_kept = self.source.reads_actions or self._conditions
        chosen = arrays.map_arrays(_kept_action, actions) if is_kept else None
        step = self.env.step(self._scale(actions) if self._scale else actions)
        observations, rewards, terminated, truncated, infos = step
        flags = arrays.to_numpy(arrays.stack([terminated, truncated])).astype(bool)
        ended, stepped = flags[0] | flags[1], ~self._resets_next
        last = now = Snapshot(self.num_envs, observations, infos, self.env.render)
        was_reset, key = self._resets_next, None
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            was_reset, key = ended, next((key for key in FINAL_OBSERVATION if key in infos), None)
            last = self._before_reset(now, key, ended)
        self._resets_next = ended & (self._mode is AutoresetMode.NEXT_STEP)
        self._advance(last, np.flatnonzero(stepped), chosen)
        self.stepped, self.started = self.source.step(last, stepped, flags, rewards, chosen), None
        if key and self._changes_observations:
            infos = {**infos, key: self._finals(last, infos[key], ended)}
        if was_reset.any():
            self._begin(now, np.flatnonzero(was_reset), {}, None)
        self._remember(observations)
        if self._conditions:
            infos = {**infos, "executed_action": chosen, "_executed_action": stepped}
        infos = self._with_conditions(now, infos)
        return self._observed(observations), rewards, terminated, truncated, infos

    def _begin(
        self, now: Snapshot, rows: np.ndarray, seeds: dict[int, int], options: Info | None
    ) -> None:
        if self._frames:
            self._frames.reset(rows, seeds)
        if self._observations:
            self._observations.update(now, rows, is_reset=True)
        for row in rows.tolist() if self._conditions else ():
            self._conditions.reset(row, seeds.get(row))  # type: ignore[union-attr]
        self.started = self.source.reset(now, rows, seeds, options)

    def _advance(self, last: Snapshot, rows: np.ndarray, actions: Any) -> None:
        if self._frames:
            self._frames.step(rows)
        if self._observations and len(rows):
            self._observations.update(last, rows, is_reset=False)
        if self._conditions:
            self._conditions.push(rows, arrays.to_numpy(actions)[rows])

    def _remember(self, observations: Any) -> None:
        if self._keeps_seen:  # The simulator may write its next step into the same tensors.
            self._seen = arrays.copy(observations)

    def _before_reset(self, now: Snapshot, key: str | None, ended: np.ndarray) -> Snapshot:
        """Returns the step's own results, for a vector env that has already reset ended envs."""
        infos: Any = now.infos
        if self._keeps_seen:
            finals = self._seen
            if key is not None:
                finals = arrays.map_arrays(
                    _unless_overwritten, infos[key], now.observations, finals
                )
        elif not self._needs_finals:
            finals = now.observations
        elif key is not None:
            finals = whole_batch(infos[key]) if _is_list(infos[key]) else infos[key]
        else:
            raise ValueError(
                'This vector env resets within the ending step and gives no infos["final_obs"], so '
                "an episode's last frame is lost. Add that entry, or turn its autoreset off."
            )
        final = Snapshot(self.num_envs, finals, infos.get("final_info", infos))
        if self._has_whole_finals:
            return final
        return Snapshot(self.num_envs, now.observations, infos, final=final, ended=ended)

    def _observed(self, inner: Any) -> Any:
        observations = self._observations.output() if self._observations else inner
        return self._conditions.observed(observations) if self._conditions else observations

    def _finals(self, last: Snapshot, given: Any, ended: np.ndarray) -> Any:
        """The last observations in the simulator's own layout: one batch, or an object for each."""
        batch = self._observed((last.final or last).observations)
        if not _is_list(given):
            return batch
        rows = range(self.num_envs)
        return arrays.objects([arrays.take(batch, np.array(r)) if ended[r] else None for r in rows])

    def _with_conditions(self, now: Snapshot, infos: Info) -> Info:
        if not self._conditions:
            return infos
        rows, view = np.arange(self.num_envs), self._conditions.layout.view
        frames = view and self._frames and self._frames.draw(now, view, rows)
        conditions = self._conditions.conditions(now.observations, frames)
        return {**infos, CONDITION: conditions, f"_{CONDITION}": rows >= 0}


def _kept_action(action: Any) -> Any:
    """Copies an action, as the env may edit it. A half-precision tensor becomes float32."""
    is_half = arrays.is_tensor(action) and action.is_floating_point() and action.itemsize < 4
    return action.detach().float() if is_half else arrays.copy(action)


def _unless_overwritten(final: Any, latest: Any, seen: Any) -> Any:
    """Returns `seen` if `final` is the camera's own buffer, which the reset has overwritten."""
    return seen if final.data_ptr() == latest.data_ptr() else final


def _is_list(finals: Any) -> bool:
    return isinstance(finals, list) or (isinstance(finals, np.ndarray) and finals.dtype == object)


def _seeds(seed: Any, rows: np.ndarray, num_envs: int) -> dict[int, int]:
    """One number seeds env i with seed + i. A list has a seed for each env, or each of `rows`."""
    if seed is None:
        return {}
    seeds = np.asarray(arrays.to_numpy(seed))
    seeds = seeds + rows if seeds.ndim == 0 else seeds[rows] if len(seeds) == num_envs else seeds
    pairs = zip(rows.tolist(), seeds.tolist(), strict=False)
    return {row: row_seed for row, row_seed in pairs if row_seed is not None}
