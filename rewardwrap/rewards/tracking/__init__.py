"""Rewards following a demo, frame by frame."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

import numpy as np

from rewardwrap import encoders
from rewardwrap.arrays import stack
from rewardwrap.checks import check_choice, check_fraction, check_int, check_positive
from rewardwrap.demos import find_demos
from rewardwrap.demos import find_images as find_images
from rewardwrap.encoders.custom import Pixels
from rewardwrap.encoders.transfer import download
from rewardwrap.engine.reward import NEVER, Reward, RewardOptions, Run, Window
from rewardwrap.engine.settings import describe
from rewardwrap.engine.windows import encode_frames
from rewardwrap.media.videos import Video, Videos
from rewardwrap.media.videos import last_frames as last_frames
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.scores import PERFECT, SCORES
from rewardwrap.rewards.tracking.alignment import Orca, best_start, smoothed
from rewardwrap.rewards.tracking.demos import MAX_FRAMES, Demos, steps_of
from rewardwrap.rewards.tracking.transport import transport_costs

_TRANSPORT = {"epsilon": 0.01, "iterations": 100, "scale": None}
SETTINGS: dict[str, dict[str, Any]] = {
    "time": {},
    "initial": {"start_discount": 1.0},
    "sequence": {"start_discount": 1.0},
    "orca": {"temperature": None, "smoothing": 1},
    "ot": {**_TRANSPORT, "smoothing": 1},
    "temporal_ot": {**_TRANSPORT, "smoothing": 3, "band": 10},
}
"""Each alignment's own arguments and their defaults. None is a value that the demos set."""

_CAUSAL = ("time", "orca")
_STILL_RETURN, _STILL_LOG_COVERAGE, _NO_MOTION = -10.0, -3.0, 1e-5


class _Defaults(NamedTuple):
    version: int
    encoder: encoders.EncoderLike
    orca_frames: int
    settings: dict[str, dict[str, Any]]


_DEFAULTS = _Defaults(2, {"model": "dinov2", "tokens": "patches"}, 5, SETTINGS)
_FIRST_DEFAULTS = _Defaults(
    1, "dinov2", 20, SETTINGS | {"orca": {"temperature": 1, "smoothing": 3}}
)
"""Statistics that 0.1.0 fitted are valid only with its defaults."""


class Tracking(Reward):
    """Aligns the episode's frames with a demo's frames, and rewards their similarity.

    With several demos, an episode's return is the highest of its returns under each demo. The
    reward depends on the episode's past, so the policy should observe the step number.

    Args:
        demo: One or more videos.
        encoder: An image encoder; see `encoders.load`. The default is DINOv2's patch tokens.
        align: "orca" and "time" pay at each step. "initial", "sequence", "ot" and "temporal_ot"
            need the whole episode, so they pay when it ends.
        score: How two frames are compared; one of `SCORES`.
        goal_key: The entry of the reset's options or info that selects from a dict of demos.
        stride: The demo frames for each agent step.
        demo_frames: In place of `stride`, the frames to keep of each demo. For "orca", the default
            is 5. Each further frame makes it matter less that the agent stays at the goal.
        start_discount: For "initial" and "sequence". A value below 1 favours early starts.
        temperature: In ORCA, two frames match with probability exp(-cost / temperature). The
            default is set from the demos: staying at a demo's first frame earns about exp(-3).
        smoothing: Costs are averaged over this many consecutive pairs of frames. It assumes the
            demo's speed, so the default is 3 for "temporal_ot" and otherwise 1.
        epsilon, iterations: The entropic regularisation and the iterations of Sinkhorn's algorithm.
        band: How far from the diagonal "temporal_ot" may match frames, in steps.
        scale: Multiplies the transport costs. The default is set from the demos: an episode that
            stays at a demo's first frame returns -10.
        device, precision, batch_size: How the encoder runs, as for `Similarity`.
        **options: The options of `Reward`.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> reward = rw.rewards.Tracking(demo, "pixels", align="orca")
        >>> round(float(rw.score(reward, demo)[-1]), 1)  # The demo covers all of its own frames.
        1.0
    """

    kind = "tracking"

    def __init__(
        self,
        demo: Videos | Mapping[Any, Videos],
        encoder: encoders.EncoderLike | None = None,
        *,
        align: str = "orca",
        score: str = "cosine",
        goal_key: str | None = None,
        stride: int = 1,
        demo_frames: int | None = None,
        start_discount: float | None = None,
        temperature: float | None = None,
        smoothing: int | None = None,
        epsilon: float | None = None,
        iterations: int | None = None,
        band: int | None = None,
        scale: float | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Unpack[RewardOptions],
    ) -> None:
        super().__init__(**options)
        self.align, self._score = (
            check_choice("align", align, SETTINGS),
            check_choice("score", score, SCORES),
        )
        fitted = self.schedule.statistics and self.schedule.statistics.settings
        self._defaults = _FIRST_DEFAULTS if fitted and fitted.get("version", 1) == 1 else _DEFAULTS
        if encoder is None:
            encoder = self._defaults.encoder
        self._encoder_setting = describe(encoder)
        self._settings = _settings(
            align,
            self._defaults,
            start_discount=(check_fraction, start_discount),
            temperature=(check_positive, temperature),
            smoothing=(check_int, smoothing),
            epsilon=(check_positive, epsilon),
            iterations=(check_int, iterations),
            band=(check_int, band),
            scale=(check_positive, scale),
        )
        if score not in PERFECT and "smoothing" in self._settings:
            raise ValueError(f'{align=} needs a cost, which {score=} cannot give. Use "cosine".')
        if align not in _CAUSAL:
            if "every" in options:
                raise ValueError(f"{align=} scores a whole episode at its end. Leave out every=.")
            self.declare(every=NEVER)
        self.encoder = encoders.of_images(
            encoder, device=device, precision=precision, batch_size=batch_size
        )
        view = self.encoder.view(self.view)
        opens = align in ("orca", "initial", "sequence")
        self.declare(view=view, first_frame=opens, tensors=self.encoder.takes_tensors)
        sampling = _sampling(align, check_int("stride", stride), demo_frames, self._defaults)
        read = functools.partial(Demos, encoder=self.encoder, view=view, score=score, **sampling)
        self._demos = Goals(self, demo, goal_key, read, embed=list, find=find_demos)

    @property
    def settings(self) -> dict[str, Any]:
        resolved = {"encoder": self._encoder_setting, "version": self._defaults.version}
        return super().settings | resolved

    @property
    def demos(self) -> list[Video]:
        return self._demos.videos

    def setup(self, run: Run) -> None:
        self._demos.match(self, run, strict=isinstance(self.encoder, Pixels))

    @property
    def accrues(self) -> bool:
        """Whether the return grows with time. Transport moves a mass of 1 in every episode."""
        return "scale" not in self._settings

    def score(self, windows: list[Window], learn: bool) -> np.ndarray:
        seen = encode_frames(windows, lambda frames: self.encoder.embed(stack(frames)[:, None]))
        pay = self._as_it_goes if self.align in _CAUSAL else self._at_the_end
        demos = [self._demos.embedded(window.episode) for window in windows]
        parts = zip(demos, seen, strict=True)
        scores = download([own.scores(part) for own, part in parts])
        rows = zip(windows, demos, scores, strict=True)
        return np.concatenate([pay(window, own.split(table)) for window, own, table in rows])

    def _as_it_goes(self, window: Window, tables: list[np.ndarray]) -> np.ndarray:
        memory, steps = window.episode.memory, np.array([s.step for s in window.samples])
        if not memory:
            memory["behind"] = np.zeros((len(tables), 1))
            if self.align == "orca":
                memory["orcas"] = [self._orca(window, table.shape[1]) for table in tables]
        if self.align == "time":
            values = [t[np.arange(len(t)), np.minimum(steps, t.shape[1] - 1)] for t in tables]
        else:
            pairs = zip(memory["orcas"], tables, strict=True)
            values = [orca.advance(PERFECT[self._score] - t)[-len(steps) :] for orca, t in pairs]
        # Each step is paid the increase in the best return so far, which needs no future frames.
        paid = []
        for column in np.transpose(values):
            totals = memory["behind"] + column[:, None]
            paid.append(totals.max())
            memory["behind"] = totals - paid[-1]
        return np.array(paid)

    def _orca(self, window: Window, frames: int) -> Orca:
        if (temperature := self._settings["temperature"]) is None:
            cost = self._cost_of_standing_still(self._demos.embedded(window.episode))
            # A demo in which nothing moves sets no scale, so it gets the paper's temperature.
            temperature = 1.0 if cost < _NO_MOTION else frames * cost / -_STILL_LOG_COVERAGE
        return Orca(temperature, self._settings["smoothing"])

    def _at_the_end(self, window: Window, tables: list[np.ndarray]) -> np.ndarray:
        held = window.episode.memory.setdefault("tables", [])
        held.append(tables)
        if not window.is_last:
            return window.pay_latest(np.zeros(0))
        demos = self._demos.embedded(window.episode)
        values = (self._aligned(np.concatenate(t), demos) for t in zip(*held, strict=True))
        return window.pay_latest(max(values, key=np.sum))

    def _aligned(self, table: np.ndarray, demos: Demos) -> np.ndarray:
        settings = dict(self._settings)
        if "start_discount" in settings:
            span = 8 if self.align == "sequence" else 1
            return best_start(table, span, settings["start_discount"])[1:]
        cost = smoothed(PERFECT[self._score] - steps_of(table), settings.pop("smoothing"))
        scale = settings.pop("scale") or self._usual_scale(demos)
        return -scale * transport_costs(cost, **settings)

    def _usual_scale(self, demos: Demos) -> float:
        if (cost := self._cost_of_standing_still(demos)) < _NO_MOTION:
            raise ValueError("Nothing moves in the demo, so it sets no scale. Give scale=.")
        return -_STILL_RETURN / cost

    def _cost_of_standing_still(self, demos: Demos) -> float:
        return PERFECT[self._score] - demos.score_of_standing_still


def _settings(align: str, defaults: _Defaults, **given: tuple[Any, Any]) -> dict[str, Any]:
    """Checks each (check, value) that was given, and fills in the alignment's defaults."""
    chosen = {name: check(name, v) for name, (check, v) in given.items() if v is not None}
    if unused := [name for name in chosen if name not in SETTINGS[align]]:
        users = [other for other in SETTINGS if unused[0] in SETTINGS[other]]
        raise ValueError(f"{unused[0]} does nothing with {align=}. It belongs to {users}.")
    return defaults.settings[align] | chosen


def _sampling(
    align: str, stride: int, demo_frames: int | None, defaults: _Defaults
) -> dict[str, Any]:
    if align == "orca" and stride > 1:
        raise ValueError('"orca" ignores speed, so it takes no stride. Use demo_frames= instead.')
    if demo_frames is None:
        return {"stride": stride, "limit": defaults.orca_frames if align == "orca" else None}
    if stride > 1 or check_int("demo_frames", demo_frames) > MAX_FRAMES:
        raise ValueError(f"demo_frames may be up to {MAX_FRAMES}, and takes the place of stride.")
    return {"stride": stride, "limit": int(demo_frames)}
