"""The mean and spread of a reward's scores, stored with the settings that gave them."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from rewardwrap.checks import check_finite, check_positive
from rewardwrap.media.files import PathLike, check_version, existing, naming, replacing

VERSION = 1


@dataclass(frozen=True)
class Statistics:
    """What `standardise=` takes out of a reward's scores.

    Attributes:
        count: How many scores they were taken over.
        settings: The arguments of that reward, or None for figures from elsewhere.
    """

    mean: float
    std: float
    count: int | None = None
    settings: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_finite("mean", self.mean)
        check_positive("std", self.std)

    def check(self, settings: dict[str, Any]) -> None:
        """Raises if they were fitted with other settings. Those added since then are let be."""
        for key, fitted in (self.settings or {}).items():
            if settings.get(key) != fitted:
                raise ValueError(
                    f"These statistics were fitted with {key}={fitted!r}, but the reward has "
                    f"{settings.get(key)!r}. Fit them again with rw.fit_statistics."
                )

    def save(self, path: PathLike) -> None:
        with replacing(path) as draft:
            draft.write_text(
                json.dumps({"format_version": VERSION, **asdict(self)}, indent=2) + "\n"
            )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with naming(path, TypeError, AttributeError):
            fields = json.loads(existing(path).read_bytes())
            check_version(path, fields.pop("format_version"), VERSION)
            return cls(**fields)
