"""Atomic file writes, file locks, and the format of saved arrays."""

import errno
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rewardwrap.checks import check_int

PathLike = str | os.PathLike[str]

_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, LookupError, zipfile.BadZipFile, zlib.error)
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EPERM, errno.EROFS)
_DRAFT = ".rewardwrap-draft-"


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser().absolute()
    if not os.fspath(path) or not found.exists():
        raise FileNotFoundError(f"There is no file or folder {os.fspath(path)!r} (at {found}).")
    return found


@contextmanager
def naming(path: PathLike, *errors: type[Exception]) -> Iterator[None]:
    """Re-raises the errors of a damaged file, and any of `errors`, with the file's name."""
    try:
        yield
    except FileNotFoundError:
        raise
    except _DAMAGE + errors as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Makes the error for a full disk or a read-only folder name `path`, not a temporary file."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        raise OSError(error.errno, f"Cannot write {path}: {os.strerror(error.errno)}") from error


@contextmanager
def claiming(path: Path) -> Iterator[bool]:
    """Tries to lock `path`, and yields whether that worked. A dead process's locks are freed."""
    from filelock import FileLock, Timeout

    marker = path.with_name(f".{path.name.lstrip('.')}.lock")
    lock = FileLock(marker, timeout=0)
    with writing(path), suppress(Timeout):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        if lock.is_locked:
            with suppress(OSError):  # Windows refuses here, and removes it on release.
                marker.unlink()
            lock.release()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path to write to, which replaces `path` only if the block succeeds."""
    path = Path(path).expanduser()
    draft = path.with_name(f"{_DRAFT}{uuid.uuid4().hex}{path.suffix}")
    with writing(path), claiming(draft):
        _clear_abandoned_drafts(path.parent)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _clear_abandoned_drafts(folder: Path) -> None:
    names = {name.removesuffix(".lock") for name in os.listdir(folder) if name.startswith(_DRAFT)}
    for name in names:
        # Another user's draft in a shared folder may not be deletable.
        with suppress(OSError), claiming(folder / name) as is_abandoned:
            if is_abandoned:
                (folder / name).unlink()


def check_version(path: PathLike, found: int, supported: int) -> None:
    if check_int("format_version", found, minimum=0) > supported:
        raise ValueError(
            f"{path} has format version {found}, but this rewardwrap reads up to {supported}. "
            "Upgrade rewardwrap."
        )


def write_arrays(
    path: PathLike, arrays: dict[str, np.ndarray], header: dict[str, Any], version: int
) -> None:
    """Writes one safetensors file that carries `header` as JSON, so both change together."""
    contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    header = {"format_version": version, **header, "crc32": _checksum(contiguous)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(contiguous, {"rewardwrap": json.dumps(header)}))


def read_arrays(path: PathLike, version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Reads the arrays and header that `write_arrays` wrote at `version` or before."""
    with _opened(path, version) as (file, header):
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if "crc32" in header and header.pop("crc32") != _checksum(arrays):
        raise ValueError(f"{path} is damaged: its checksum does not match. Copy it again.")
    return arrays, header


def read_header(path: PathLike, version: int) -> dict[str, Any]:
    with _opened(path, version) as (_, header):
        return header


@contextmanager
def _opened(path: PathLike, version: int) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safetensors.safe_open(existing(path), "numpy") as file:
            header = json.loads((file.metadata() or {})["rewardwrap"])
            check_version(path, header["format_version"], version)
            yield file, header
    except (safetensors.SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged, or was not saved by rewardwrap: {error}") from error


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for key in sorted(arrays):
        checksum = zlib.crc32(arrays[key].reshape(-1).data, checksum)
    return checksum
