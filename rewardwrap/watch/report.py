"""Reads what `watch=` wrote, and makes a self-contained HTML page of it."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from rewardwrap.evaluation.pages import data_element, embedded_video, preview_size, write_page
from rewardwrap.media.files import PathLike, existing
from rewardwrap.media.folders import entries_of
from rewardwrap.media.images import resize
from rewardwrap.media.videos import iter_frames
from rewardwrap.watch import analysis, recordings
from rewardwrap.watch.logs import COLUMNS, Table, read_log

_POINTS = 200  # The number of points in a curve.
_WINDOW = (10, 500)  # The least and most episodes in a running mean or correlation.


def report(folder: PathLike, out: PathLike | None = None) -> dict[str, str]:
    """Writes the page, by default to FOLDER/watch.html. Returns its "status", "text" and "page"."""
    folder = existing(folder)
    page = folder / "watch.html" if out is None else Path(out).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a page, so its name must end in .html, got {page}.")
    logs, notes = _latest_run(folder)
    run = _merged(logs)
    if not (is_finite := np.isfinite(run["true_return"] + run["learned_return"])).all():
        notes.append(f"Left out, as their returns are not finite: {(~is_finite).sum()} episodes.")
        run = {name: column[is_finite] for name, column in run.items()}
    if not len(run["step"]):
        raise ValueError(f"No episode in {folder} has a finite return.")
    if np.isfinite(run["success"]).any():  # Some envs give the key only when they succeed.
        run["success"] = np.nan_to_num(run["success"])
    if len(logs) > 1:
        notes.append(f"These logs are shown as one run: {', '.join(log.name for log in logs)}.")
    results = {
        "name": folder.name,
        "episodes": len(run["step"]),
        "notes": notes,
        "verdict": (verdict := _verdict(run, list(logs))),
        **_curves(run),
        "videos": _videos(list(logs), run),
    }
    files = resources.files(__package__) / "page"
    write_page(page, files / "watch.html", [data_element("results", results)], [files / "watch.js"])
    return {**verdict, "page": str(page)}


def _verdict(run: Table, logs: list[Path]) -> dict[str, str]:
    """Judges each log too, so that a healthy run in the same folder cannot hide a hacked one."""
    whole = analysis.verdict(run)
    for index, log in enumerate(logs if whole["status"] != "fail" and logs[1:] else ()):
        single = analysis.verdict(
            {name: column[run["log"] == index] for name, column in run.items()}
        )
        if single["status"] == "fail":
            return {**single, "text": f"In {log.name}: {single['text']}"}
    return whole


def _latest_run(folder: Path) -> tuple[dict[Path, Table], list[str]]:
    """Returns the latest run's logs: those that overlap in time, or continue each other's steps."""
    entries = entries_of(folder) if folder.is_dir() else []
    tables = {path: read_log(path) for path in entries if path.match("episodes*.csv")}
    tables = {path: table for path, table in tables.items() if len(table["step"])}
    if not tables:
        raise ValueError(f"{folder} has no episodes yet. Train with watch={str(folder)!r} first.")
    notes, training = [], {path: other for path, other in tables.items() if other["training"][0]}
    if training and len(training) < len(tables):
        notes.append("Envs with training=False are left out.")
    run: dict[Path, Table] = {}
    for path, table in sorted((training or tables).items(), key=lambda pair: pair[1]["time"][0]):
        is_later = all(table["time"][0] > other["time"][-1] for other in run.values())
        if run and is_later and table["step"][0] < max(other["step"][-1] for other in run.values()):
            notes.append(f"An earlier run is left out: {', '.join(other.name for other in run)}.")
            run = {}
        run[path] = table
    return run, notes


def _merged(logs: dict[Path, Table]) -> Table:
    """Returns all episodes in the order in which they ended. The column "log" indexes `logs`."""
    tables = [
        {**columns, "log": 0 * columns["step"] + index}
        for index, columns in enumerate(logs.values())
    ]
    names = [name for name in tables[0] if all(name in table for table in tables)]
    order = np.argsort(np.concatenate([table["time"] for table in tables]), kind="stable")
    return {name: np.concatenate([table[name] for table in tables])[order] for name in names}


def _curves(run: Table) -> dict[str, Any]:
    count = len(run["step"])
    window = int(np.clip(count // 10, *_WINDOW))
    ends = np.unique(np.linspace(1, count, _POINTS).round().astype(int))
    terms = [name for name in run if name not in (*COLUMNS, "log")]
    titles = {"learned_return": "Learned return", "true_return": "True return"}
    titles |= {"success": "Success"} if np.isfinite(run["success"]).all() else {}
    titles |= {name: f"Return of {name.removeprefix('reward/')}" for name in terms if terms[1:]}
    curves = [
        {
            "title": title,
            "values": [run[name][max(0, end - window) : end].mean() for end in ends],
            "dots": run[name][ends - 1].tolist(),
            "bounds": [0, 1] if name == "success" else [],
        }
        for name, title in titles.items()
    ]
    correlation = analysis.running_correlation(run, ends, window)
    title = "Correlation of learned and true return"
    curves.insert(2, {"title": title, "values": correlation, "dots": [], "bounds": [-1, 1]})
    return {"steps": run["step"][ends - 1].tolist(), "window": window, "curves": curves}


def _videos(logs: list[Path], run: Table) -> dict[str, list[dict[str, Any]]]:
    true = run["true_return"]
    by_outcome: dict[bool, list[tuple[int, Path]]] = {False: [], True: []}
    for index, path in sorted(
        _recorded(logs, run), key=lambda pair: run["learned_return"][pair[0]]
    ):
        mark = None if np.isnan(run["success"][index]) else run["success"][index]
        by_outcome[recordings.is_success(mark, true[index], true.min(), true.max())] += [
            (index, path)
        ]
    titles = ["Best-paid failures", "Worst-paid successes"]
    if np.isnan(run["success"]).any():
        titles = [
            "Best paid, of those with a low true return",
            "Worst paid, of those with a high one",
        ]
    chosen = [by_outcome[False][::-1], by_outcome[True]]
    return {
        title: [video for pair in pairs[: recordings.KEPT] if (video := _video(run, *pair))]
        for title, pairs in zip(titles, chosen, strict=True)
    }


def _recorded(logs: list[Path], run: Table) -> Iterator[tuple[int, Path]]:
    for place, log in enumerate(logs):
        pattern = recordings.path_of(log, "[0-9]*")
        for path in pattern.parent.glob(pattern.name):
            number = path.stem.rpartition("_")[2]
            is_own = (run["log"] == place) & (
                run["episode"] == (int(number) if number.isdecimal() else -1)
            )
            yield from ((index, path) for index in np.flatnonzero(is_own).tolist())


def _video(run: Table, index: int, path: Path) -> dict[str, Any] | None:
    try:
        frames = list(iter_frames(path))
    except FileNotFoundError:  # A run that is still training has just replaced it.
        return None
    size = preview_size(frames[0], enlarge=True)
    facts = {name: float(run[name][index]) for name in ("step", "learned_return", "true_return")}
    return {**facts, "video": embedded_video([resize(frame, size) for frame in frames])}
