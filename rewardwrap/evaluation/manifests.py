"""Reads a table of episodes: JSON lines, or CSV as a spreadsheet saves it."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rewardwrap.checks import check_choice
from rewardwrap.demos import find_videos
from rewardwrap.evaluation.episodes import MODES, Episode, check
from rewardwrap.media.files import naming

Rows = Iterator[tuple[str, Any]]
"""Where each row is, such as "line 3", and its cells by column."""

_FIELDS = ("id", "task", "frames", "quality_label", "partial_success", "is_robot")
_EMPTY = ("", "null", "none", "nan", "na", "n/a", "#n/a", "-")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_manifest(path: Path, labels: Sequence[str]) -> tuple[list[Episode], list[str]]:
    """Returns the episodes and notes on them. Videos are found from the manifest's own folder."""
    suffix = check_choice("kind of manifest", path.suffix.lower(), _READERS)
    episodes: list[Episode] = []
    places: dict[tuple[str, str], str] = {}
    spellings: dict[str, str] = {}
    humans = 0
    with naming(path, csv.Error):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"it is not UTF-8 ({error}). Save it as CSV UTF-8.") from error
        for place, row in _READERS[suffix](text):
            try:
                cells = _cells(row)
                if not _FLAGS[
                    check_choice("is_robot", _value(cells, "is_robot") or "true", _FLAGS)
                ]:
                    humans += 1
                    continue
                episode = _episode(cells, path, spellings)
                check(episode, labels)
                if (first := places.setdefault((episode.task, episode.id), place)) != place:
                    raise ValueError(f"the id {episode.id!r} is also used on {first}.")
            except (ValueError, FileNotFoundError) as error:
                raise ValueError(f"{place}: {error}") from error
            episodes.append(episode)
        if not episodes:
            raise ValueError("it lists no episode of a robot.")
    return episodes, [f"Left out, as is_robot is false: {humans}."] if humans else []


def _episode(cells: dict[str, str], manifest: Path, spellings: dict[str, str]) -> Episode:
    name = cells.get("frames", "").replace("\\", "/")
    task = " ".join(cells.get("task", manifest.stem).split())
    if not name or not task:
        raise ValueError(f"{'task' if name else 'frames'} is empty.")
    video, *others = find_videos(manifest.parent / Path(name).expanduser())
    if others:
        raise ValueError(f"{name!r} holds {1 + len(others)} videos. Give each a row.")
    return Episode(
        id=cells.get("id") or name,
        task=spellings.setdefault(task.casefold(), task),
        frames=video,
        quality_label=_value(cells, "quality_label"),
        partial_success=_share(_value(cells, "partial_success")),
    )


def _cells(row: Any) -> dict[str, str]:
    if not isinstance(row, dict):
        raise ValueError(f"expected an object with the keys {', '.join(_FIELDS)}.")
    known = ((_field(key), value) for key, value in row.items() if _field(key) in _FIELDS)
    return {field: "" if value is None else str(value).strip() for field, value in known}


def _field(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def _value(cells: dict[str, str], field: str) -> str | None:
    text = cells.get(field, "").casefold()
    return None if text in _EMPTY else text


def _share(text: str | None) -> float | None:
    """Parses a fraction or a percentage. No value reaches 1,000, so a comma is a decimal comma."""
    if text is None:
        return None
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        raise ValueError(f"partial_success must be a number from 0 to 1, got {text!r}.") from None


def _json_rows(text: str) -> Rows:
    if text.lstrip().startswith("["):
        yield from ((f"entry {number}", row) for number, row in enumerate(json.loads(text), 1))
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield f"line {number}", json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not one JSON object: {error.msg}.") from error


def _csv_rows(text: str) -> Rows:
    lines = io.StringIO(text)
    above, separator, header = _find_header(lines)
    if twice := [field for field in _FIELDS if header.count(field) > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}.")
    # Unless it is strict, a quote that is never closed swallows the rows below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    place = f"line {above + 1}"
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise ValueError(
                    f"{place} has {len(row)} cells under {len(header)} headings. "
                    f"Put quotes round text that holds {separator!r}."
                )
            if any(cell.strip() for cell in row) and list(map(_field, row)) != header:
                yield place, dict(zip(header, row + [""] * len(header), strict=False))
            place = f"line {above + reader.line_num + 1}"
    except csv.Error as error:
        raise ValueError(f"{place} has a quote out of place: {error}.") from error


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Reads up to the first line that names the videos and their outcome, by any separator."""
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = [_field(cell) for cell in cells]
            if "frames" in header and set(MODES) & set(header):
                return number, separator, header
    raise ValueError("no row has the headings frames, and quality_label or partial_success.")


_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _csv_rows),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json_rows),
}
