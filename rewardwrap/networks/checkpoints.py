"""Reads third-party checkpoints without running their code, and loads them strictly."""

import pickle
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

_DAMAGE = (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, AttributeError, OSError)


class Checkpoint(dict[str, Tensor]):
    """Tensors by name, whose errors name the file that they came from."""

    def __init__(self, path: Path, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(tensors)
        self.path = path

    @classmethod
    def read(cls, path: Path, entry: str | None = None) -> "Checkpoint":
        """Reads a `torch.save` file's `entry`, or else its "model", its "module" or all of it."""
        try:
            stored = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
            if entry is not None:
                return cls(path, cls(path, stored)[entry])  # type: ignore[arg-type]
            return cls(path, stored.get("model", stored.get("module", stored)))
        except _DAMAGE as error:
            if pickled := re.search(r"GLOBAL (\S+)", str(error)):
                raise ValueError(
                    f"{path} holds a pickled {pickled[1]}, and loading that could run code. If you "
                    "trust the file, read it with torch.load(path, weights_only=False), and write "
                    "only its state dict with torch.save."
                ) from error
            raise ValueError(
                f"{path} is damaged, or is no checkpoint. Download it again."
            ) from error

    def __missing__(self, key: str) -> Tensor:
        raise ValueError(f"{self.path} is not a checkpoint of this model: it has no {key!r}.")

    def part(self, *prefixes: str, without: tuple[str, ...] = (), strip: str = "") -> "Checkpoint":
        """The tensors whose names start with one of `prefixes` and with none of `without`."""
        keys = (key for key in self if key.startswith(prefixes) and not key.startswith(without))
        return Checkpoint(self.path, {key.removeprefix(strip): self[key] for key in keys})

    def into(self, build: Callable[[], Module]) -> Module:
        """Builds a module from exactly these tensors, and skips the random initialisation."""
        with torch.device("meta"):
            module = build()
        try:
            module.load_state_dict(self, strict=True, assign=True)
        except RuntimeError as error:
            raise ValueError(f"{self.path} does not fit this model: {error!s:.600}") from None
        return module.eval()
