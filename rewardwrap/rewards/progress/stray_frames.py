"""Finds the frames of a demo that do not show the task.

Each finder takes float thumbnails (T, H, W, 3), and returns a mask (T,) of the frames to leave out.
"""

import numpy as np
from scipy import ndimage

NOISE = 2  # A change of up to this many grey levels is noise.
CLEARLY = 10  # A change of more than this many grey levels is clear.

_PLAIN = 0.7  # At least this fraction of a title frame is plain background.
_SAME_EDGES = 0.75  # The correlation of edges at which two frames show one scene.
_LONGEST_GLITCH = 3  # The most frames in a glitch.
_LONGEST_SPILL = 5  # The most frames of the next episode that are looked for.
_JUMP = 1.5  # A cut changes the frame this many times as much as the task's own steps.
_UNDONE = 0.3  # A reset undoes at least this fraction of the demo's change.


def titles_and_fades(thumbnails: np.ndarray) -> np.ndarray:
    """Finds plain frames whose colour differs from the scene's, and the fades to them.

    The scene's colour is measured on frames with motion, as a title may last longer than the task.
    """
    cells = thumbnails.reshape(len(thumbnails), -1, 3)
    steps, colours = np.diff(cells, axis=0), np.median(cells, axis=1)
    # A cut or a fade changes most cells one way, and a camera that pans does not.
    wholesale = np.abs(np.median(steps, axis=1)).max(1) > 0
    motion = np.abs(steps).mean((1, 2)) * ~wholesale
    if not motion.any():
        return np.zeros(len(cells), bool)

    off = np.abs(colours - [_quantile(c, 0.5, motion) for c in colours[1:].T]).max(1)
    off -= _quantile(off[1:], 0.9, motion)
    plain = (np.abs(cells - colours[:, None]).max(2) < CLEARLY).mean(1) > _PLAIN
    changing = np.convolve(wholesale, [True, True])
    runs = ndimage.binary_propagation(plain & (off > CLEARLY), mask=off > NOISE)
    stray: np.ndarray = ndimage.binary_propagation(runs & changing, mask=runs)
    for (run,) in ndimage.find_objects(ndimage.label(stray)[0]):
        stray[run] = not _is_lighting(thumbnails, run, changing, wholesale)
    return stray


def glitches(thumbnails: np.ndarray) -> np.ndarray:
    """Finds a few frames that differ from both neighbours far more than the task ever moves."""
    points = thumbnails.reshape(len(thumbnails), -1)
    stray, steps = np.zeros(len(points), bool), _steps(points)
    least = max(_JUMP * _usual_step(steps), CLEARLY / 2 * points.shape[1] ** 0.5)
    for first in (np.flatnonzero(steps > least) + 1).tolist():
        for after in range(first + 1, min(first + _LONGEST_GLITCH + 1, len(points))):
            across = np.linalg.norm(points[after] - points[first - 1])
            if not stray[first - 1] and min(steps[first - 1], steps[after - 1]) > 2 * across:
                stray[first:after] = True
                break
    return stray


def next_episode(thumbnails: np.ndarray) -> np.ndarray:
    """Finds the frames after an autoreset, which is the largest step and undoes the demo.

    A goal that only adds something to the frame, such as a light, undoes nothing.
    """
    # After blurring, the distance still grows when a small object moves beyond its own width.
    points = ndimage.gaussian_filter(thumbnails, (0, 2, 2, 0)).reshape(len(thumbnails), -1)
    stray, steps = np.zeros(len(points), bool), _steps(points)
    cut = int(steps.argmax()) if len(steps) else 0
    if 0 < len(steps) - cut <= min(_LONGEST_SPILL, cut / 3):
        done, jump = points[cut] - points[0], points[cut] - points[cut + 1]
        is_undone = done @ jump > _UNDONE * max(done @ done, jump @ jump)
        stray[cut + 1 :] = is_undone and NOISE < steps[:cut].max() < steps[cut] / _JUMP
    return stray


def same_edges(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two pictures (H, W, 3) have their edges in the same places, however they are lit."""
    edges = [np.hypot(*np.gradient(1.0 * x, axis=(0, 1))).max(-1).ravel() for x in (a, b)]
    return bool(np.ptp(edges, axis=1).min() > NOISE and np.corrcoef(edges)[0, 1] > _SAME_EDGES)


def _is_lighting(
    thumbnails: np.ndarray, run: slice, changing: np.ndarray, wholesale: np.ndarray
) -> bool:
    """Whether a run of frames shows the scene in another light, as when the goal is a switch."""
    fades_in = run.start == 0 and wholesale[:2].all()
    fades_out = run.stop == len(thumbnails) and wholesale[-2:].all()
    scene = thumbnails[run.start - 1 if run.start else run.stop]
    changed = thumbnails[run][changing[run]]
    return not (fades_in or fades_out) and all(same_edges(scene, frame) for frame in changed)


def _steps(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def _usual_step(steps: np.ndarray) -> float:
    """The longest step, leaving out as many as a few glitches would make."""
    return float(np.sort(steps)[-min(7, 1 + len(steps) // 2)]) if len(steps) else 0.0


def _quantile(values: np.ndarray, part: float, weights: np.ndarray) -> float:
    order = np.argsort(values)
    covered = weights[order].cumsum(dtype=np.float64)
    return float(values[order][np.searchsorted(covered, part * covered[-1])])
