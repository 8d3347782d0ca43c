"""The results as text for a terminal."""

import textwrap
from collections import Counter
from typing import Any

from rewardwrap.evaluation.results import AGGREGATES


def table(results: dict[str, Any]) -> str:
    """Formats the results of `evaluate` as text, with a column and a verdict for each reward."""
    rewards = results["rewards"]
    columns = [_column(reward, results["labels"]) for reward in rewards.values()]
    rows = [["", *rewards], *([name, *(cells[name] for cells in columns)] for name in columns[0])]
    rows = [row for row in rows if set(row[1:]) != {"-"}]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    counts = Counter(episode["label"] for episode in results["episodes"])
    tasks = len({episode["task"] for episode in results["episodes"]})
    labels = ", ".join(f"{counts[label]} {label}" for label in reversed(results["labels"]))
    lines = [
        f"Episodes: {labels}. Tasks: {tasks}. Brackets are 95% intervals.",
        *results["notes"],
        "",
    ]
    lines += ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for name, reward in rewards.items():
        lines += ["", textwrap.fill(f"{name}: {reward['verdict']['text']}", 100)]
    return "\n".join(lines)


def _column(reward: dict[str, Any], labels: list[str]) -> dict[str, str]:
    cells = {
        f"Alignment, {name.title()}": _estimate(reward["alignment"].get(name))
        for name in ("pearson", "spearman")
    }
    figures = {
        "Kendall tau-a": "kendall",
        "Ranking accuracy": "accuracy",
        "Gap, best to worst label": f"gap/{labels[-1]}-{labels[0]}",
    }
    for title, name in figures.items():
        cells |= {f"{title} ({by})": _estimate(reward["ranking"][by][name]) for by in AGGREGATES}
    margin = (reward["confusion"] or {}).get("margin")
    cells["Instruction margin"] = "-" if margin is None else f"{margin:.3g}"
    return cells | {
        f"Check: {name}": _check(name, check) for name, check in reward["checks"].items()
    }


def _estimate(estimate: dict[str, Any] | None) -> str:
    if estimate is None or estimate["value"] is None:
        return "-"
    form = ".2f" if abs(estimate["value"]) >= 0.1 or not estimate["value"] else ".2g"
    return "{value:{0}} [{low:{0}}, {high:{0}}]".format(form, **estimate)


def _check(name: str, check: dict[str, Any]) -> str:
    if check["status"] == "skipped":
        return "skipped"
    word, link = "FAIL" if check["status"] == "fail" else "ok", "to" if name == "constant" else "vs"
    return f"{word:4} {check['exploit']:.4g} {link} {check['demo']:.4g}"
