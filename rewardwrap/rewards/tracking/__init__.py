"""Pays for following a demo, frame by frame."""

import functools
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from rewardwrap import encoders
from rewardwrap.arrays import stack
from rewardwrap.checks import check_choice, check_fraction, check_int, check_positive
from rewardwrap.demos import find_demos
from rewardwrap.demos import find_images as find_images
from rewardwrap.encoders.custom import Pixels
from rewardwrap.encoders.transfer import download
from rewardwrap.engine.reward import NEVER, Reward, RewardOptions, Run, Window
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
    "orca": {"temperature": 1.0, "smoothing": 3},
    "ot": {**_TRANSPORT, "smoothing": 1},
    "temporal_ot": {**_TRANSPORT, "smoothing": 3, "band": 10},
}
"""Each alignment's own arguments, with the published defaults."""

_CAUSAL = ("time", "orca")
_ORCA_FRAMES, _STILL_RETURN = 20, -10.0


class Tracking(Reward):
    """Aligns the episode's frames with a demo's, and pays for how alike they are.

    With several demos, an episode's return is that of the demo which gives the highest.

    Args:
        demo: One or several videos. With `goal_key`, a dict of such.
        encoder: A model of images; see `encoders.load`.
        align: "time" and "orca" pay as they go. The others need the whole episode, and pay at its
            end: the best start by "initial" frame or opening "sequence", "ot" and "temporal_ot".
        score: How frames are compared; one of `SCORES`.
        stride: Demo frames for each step.
        demo_frames: Or else, how many to keep of each demo. For "orca", 20 by default.
        start_discount: Below 1, it favours early starts.
        temperature: ORCA's. A frame matches with probability exp(-cost / temperature).
        smoothing: Costs are averaged over this many consecutive pairs of frames.
        epsilon, iterations: Sinkhorn's.
        band: How far from the diagonal "temporal_ot" may match, in steps.
        scale: Multiplies transport costs. By default, an episode that never leaves the demo's
            first frame returns -10.
    """

    kind = "tracking"

    def __init__(
        self,
        demo: Videos | Mapping[Any, Videos],
        encoder: encoders.EncoderLike = "dinov2",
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
        self._settings = _settings(
            align,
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
        sampling = _sampling(align, check_int("stride", stride), demo_frames)
        read = functools.partial(Demos, encoder=self.encoder, view=view, score=score, **sampling)
        self._demos = Goals(self, demo, goal_key, read, embed=list, find=find_demos)

    @property
    def demos(self) -> list[Video]:
        return self._demos.videos

    def setup(self, run: Run) -> None:
        self._demos.match(self, run, strict=isinstance(self.encoder, Pixels))

    @property
    def accrues(self) -> bool:
        """Whether its return grows with time. Transport moves one unit of mass in any episode."""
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
                memory["orcas"] = [Orca(**self._settings) for _ in tables]
        if self.align == "time":
            values = [t[np.arange(len(t)), np.minimum(steps, t.shape[1] - 1)] for t in tables]
        else:
            pairs = zip(memory["orcas"], tables, strict=True)
            values = [orca.advance(PERFECT[self._score] - t)[-len(steps) :] for orca, t in pairs]
        # Paying the growth of the best return so far picks the best demo without seeing ahead.
        paid = []
        for column in np.transpose(values):
            totals = memory["behind"] + column[:, None]
            paid.append(totals.max())
            memory["behind"] = totals - paid[-1]
        return np.array(paid)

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
        cost = PERFECT[self._score] - demos.score_of_standing_still
        if cost < 1e-5:
            raise ValueError("Nothing moves in the demo, so it sets no scale. Give scale=.")
        return -_STILL_RETURN / cost


def _settings(align: str, **given: tuple[Any, Any]) -> dict[str, Any]:
    """Checks each (check, value) that was given, and fills in the alignment's defaults."""
    chosen = {name: check(name, v) for name, (check, v) in given.items() if v is not None}
    if unused := [name for name in chosen if name not in SETTINGS[align]]:
        users = [other for other in SETTINGS if unused[0] in SETTINGS[other]]
        raise ValueError(f"{unused[0]} does nothing with {align=}. It belongs to {users}.")
    return SETTINGS[align] | chosen


def _sampling(align: str, stride: int, demo_frames: int | None) -> dict[str, Any]:
    if align == "orca" and stride > 1:
        raise ValueError('"orca" ignores pace, so it takes no stride. Use demo_frames to thin it.')
    if demo_frames is None:
        return {"stride": stride, "limit": _ORCA_FRAMES if align == "orca" else None}
    if stride > 1 or check_int("demo_frames", demo_frames) > MAX_FRAMES:
        raise ValueError(f"demo_frames may be up to {MAX_FRAMES}, and takes the place of stride.")
    return {"stride": stride, "limit": int(demo_frames)}
