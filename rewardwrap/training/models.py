"""A fitted model's folder: one safetensors file, whose JSON header says how to build it."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from rewardwrap.media.files import (
    PathLike,
    claiming,
    existing,
    read_arrays,
    read_header,
    write_arrays,
)
from rewardwrap.networks.checkpoints import Checkpoint
from rewardwrap.training.tensors import as_arrays, with_prefix

VERSION = 1
MODEL = "model.safetensors"
UNFINISHED = "unfinished-fit"


@contextmanager
def workspace(out: PathLike) -> Iterator[Path]:
    """Yields a folder for a fit's snapshots, and deletes it when the block succeeds."""
    folder = Path(out).expanduser()
    work = folder / UNFINISHED
    with claiming(folder / MODEL) as is_ours:
        if not is_ours:
            raise FileExistsError(f"Another fit is writing to {folder}. Choose another folder.")
        if (folder / MODEL).exists():
            raise FileExistsError(
                f"{folder} holds a model already. Delete it or choose another folder."
            )
        work.mkdir(exist_ok=True)
        try:
            yield work
            shutil.rmtree(work)
        finally:
            with suppress(OSError):
                # After an error, it is removed only if it is empty, as after bad input.
                work.rmdir()


def save_model(
    out: PathLike, kind: str, weights: Mapping[str, Tensor], header: Mapping[str, Any]
) -> Path:
    """Writes `weights` with the JSON values in `header`, atomically. Returns the folder."""
    folder = Path(out).expanduser()
    write_arrays(folder / MODEL, as_arrays(weights), {"kind": kind, **header}, VERSION)
    return folder


def describe_model(folder: PathLike, *kinds: str) -> tuple[Path, dict[str, Any]]:
    """The file and header of a model of one of `kinds`. It reads no weights."""
    path = existing(folder)
    path = path / MODEL if path.is_dir() else path
    if not path.exists():
        begun = path.with_name(UNFINISHED).exists()
        fix = "Run its fit again to finish it" if begun else f"Run `rewardwrap fit {kinds[0]}`"
        raise FileNotFoundError(f"{path.parent} holds no fitted model. {fix}.")
    header = read_header(path, VERSION)
    if header.get("kind") not in kinds:
        raise ValueError(f"{path} is a {header.get('kind')!r} model, but this needs {kinds[0]!r}.")
    return path, header


def read_weights(path: Path) -> Checkpoint:
    return Checkpoint(path, with_prefix(read_arrays(path, VERSION)[0]))
