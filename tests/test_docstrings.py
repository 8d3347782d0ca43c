"""Runs every example in the package's docstrings, as a user who pastes it would."""

import ast
import doctest
import os
from pathlib import Path

import gymnasium as gym
import pytest

import rewardwrap as rw

ROOT = Path(__file__).parents[1]


def find_examples():
    """Reads the source, so that a module whose optional dependency is missing is not imported."""
    for path in sorted((ROOT / "rewardwrap").rglob("*.py")):
        if ">>> " not in (source := path.read_text()):
            continue
        for node in ast.walk(ast.parse(source)):
            is_documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if is_documented and ">>> " in (text := ast.get_docstring(node) or ""):
                name = f"{path.relative_to(ROOT / 'rewardwrap')}:{getattr(node, 'name', '')}"
                line = node.body[0].lineno - 1
                yield doctest.DocTestParser().get_doctest(text, {}, name, str(path), line)


@pytest.mark.parametrize("example", list(find_examples()), ids=lambda example: example.name)
def test_the_example_runs(example, tmp_path, monkeypatch):
    if "rsl_rl" in example.name:
        pytest.importorskip("rsl_rl")
    os.symlink(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    example.globs, ids, report = {"__name__": "__main__"}, set(gym.registry), []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        example, out=report.append
    )
    for id in set(gym.registry) - ids:
        if str(gym.registry[id].entry_point).startswith("rewardwrap."):
            del gym.registry[id]
    assert not result.failed, "".join(report)


@pytest.mark.parametrize("name", rw.__all__)
def test_each_public_name_has_an_example(name):
    assert ">>> " in getattr(rw, name).__doc__
