"""Optional dependencies: importing them, and the command that installs them."""

import importlib
import re
from importlib import metadata
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature needs {module}, from rewardwrap's '{extra}' extra. "
            f"{how_to_install(extra)}",
            name=error.name,
        ) from error


def how_to_install(extra: str) -> str:
    """Returns a pip command for the extra's packages, as rewardwrap itself is not on PyPI."""
    if packages := requirements("rewardwrap", extra):
        return "Run: pip install " + " ".join(f'"{package}"' for package in packages)
    return f'In rewardwrap\'s folder, run: pip install ".[{extra}]"'


def requirements(package: str, extra: str) -> list[str]:
    """Lists an installed package's requirements for an extra, but not platform-specific ones."""
    try:
        lines = metadata.requires(package) or []
    except metadata.PackageNotFoundError:
        return []
    return [
        requirement.strip()
        for requirement, _, marker in (line.partition(";") for line in lines)
        if re.search(rf"extra == ['\"]{re.escape(extra)}['\"]", marker) and "platform" not in marker
    ]
