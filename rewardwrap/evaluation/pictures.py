"""One episode's step values, as a plot or drawn under its video."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from PIL import Image, ImageDraw

from rewardwrap.extras import require
from rewardwrap.media.files import PathLike, replacing
from rewardwrap.media.images import resize

Curves = Mapping[str, np.ndarray]
"""The values of steps 1 to T, by name."""

_WIDTH, _PANEL, _PAD = 384, 80, 8
_INK, _LINE, _FAINT = "#1c2430", "#2563eb", "#cbd5e1"


def write_plot(path: PathLike, curves: Curves) -> None:
    figures = require("matplotlib.figure", "report")
    figure = figures.Figure(figsize=(7, 0.6 + 2 * len(curves)), layout="constrained")
    panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
    for axes, (name, values) in zip(panels, curves.items(), strict=True):
        axes.plot(np.arange(1, len(values) + 1), values, ".-", color=_LINE, markersize=3)
        axes.set_title(name, loc="left", parse_math=False)
    panels[-1].set_xlabel("step")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120)


def annotated(frames: Iterable[np.ndarray], curves: Curves) -> Iterator[np.ndarray]:
    """Adds a panel for each curve under frames 0 to T, highlighted up to the frame's step."""
    size = None
    for step, frame in enumerate(frames):
        size = size or (max(2, 2 * round(_WIDTH * frame.shape[0] / frame.shape[1] / 2)), _WIDTH)
        panels = [_panel(name, values, step) for name, values in curves.items()]
        yield np.concatenate([resize(frame, size), *panels])


def _panel(name: str, values: np.ndarray, step: int) -> np.ndarray:
    top, bottom = 3 * _PAD, _PANEL - _PAD
    x = np.linspace(_PAD, _WIDTH - _PAD, len(values) + 1)[1:]
    y = bottom - (bottom - top) * (values - values.min()) / (np.ptp(values) or 1)
    points = np.column_stack([x, y])
    image = Image.new("RGB", (_WIDTH, _PANEL), "white")
    draw = ImageDraw.Draw(image)
    draw.line(points.ravel().tolist(), _FAINT, 2)
    if step:
        draw.line(points[:step].ravel().tolist(), _LINE, 2)
        draw.ellipse([*(points[step - 1] - 3), *(points[step - 1] + 3)], _LINE)
    value = f"{values[step - 1]:.4g}" if step else "not paid"
    draw.text((_PAD, _PAD / 2), f"{name}, step {step}: {value}", _INK, font_size=13)
    return np.asarray(image)
