"""Writing files so that a crash never leaves half of one, and the format of saved arrays."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rewardwrap.checks import whole

PathLike = str | os.PathLike[str]

_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, LookupError, zipfile.BadZipFile, zlib.error)


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser().absolute()
    if not os.fspath(path) or not found.exists():
        raise FileNotFoundError(f"There is no file or folder {os.fspath(path)!r} (at {found}).")
    return found


@contextmanager
def naming(path: PathLike, *errors: type[Exception]) -> Iterator[None]:
    """Puts the file's name in the errors that a damaged one causes, and in `errors`."""
    try:
        yield
    except FileNotFoundError:
        raise
    except _DAMAGE + errors as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_version(path: PathLike, found: int, supported: int) -> None:
    if whole("format_version", found, minimum=0) > supported:
        raise ValueError(
            f"{path} has format version {found}, but this rewardwrap reads up to {supported}. "
            "Upgrade rewardwrap."
        )


def write_arrays(
    path: PathLike, arrays: dict[str, np.ndarray], header: dict[str, Any], version: int
) -> None:
    """Writes one safetensors file that carries `header` as JSON, so both change together."""
    metadata = {"rewardwrap": json.dumps({"format_version": version, **header})}
    with replacing(path) as draft:
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        draft.write_bytes(safetensors.numpy.save(contiguous, metadata))


def read_arrays(path: PathLike, version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Reads the arrays and header that `write_arrays` wrote at `version` or before."""
    header = read_header(path, version)
    return safetensors.numpy.load_file(Path(path).expanduser()), header


def read_header(path: PathLike, version: int) -> dict[str, Any]:
    try:
        with safetensors.safe_open(Path(path).expanduser(), "numpy") as file:
            header = json.loads((file.metadata() or {})["rewardwrap"])
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"{path} is damaged, or was not saved by rewardwrap: {error}") from error
    check_version(path, header["format_version"], version)
    return header
