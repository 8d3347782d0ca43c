import shlex
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from rewardwrap.extras import require

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS = {
    name: own
    for name, own in PROJECT["optional-dependencies"].items()
    if not own[0].startswith("rewardwrap[")
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_command_needs_no_checkout(extra):
    with pytest.raises(ModuleNotFoundError, match="This feature needs absent_module") as caught:
        require("absent_module", extra)
    packages = shlex.split(str(caught.value).partition("Run: pip install ")[2])
    assert [*map(Requirement, packages)] == [*map(Requirement, EXTRAS[extra])]


def test_a_checkout_that_is_not_installed_is_told_to_install_itself(monkeypatch):
    def requires(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", requires)
    with pytest.raises(ModuleNotFoundError, match=r'folder, run: pip install "\.\[train\]"'):
        require("absent_module", "train")
