"""The mean and standard deviation of a reward's scores, with the settings that gave them."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from rewardwrap.checks import check_finite, check_positive
from rewardwrap.media.files import PathLike, check_version, existing, naming, replacing

VERSION = 1


@dataclass(frozen=True)
class Statistics:
    """The mean and standard deviation that `standardise=` applies to a reward's scores.

    Attributes:
        count: The number of scores that they were computed from.
        settings: The arguments of that reward, or None if the values came from elsewhere.
    """

    mean: float
    std: float
    count: int | None = None
    settings: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_finite("mean", self.mean)
        check_positive("std", self.std)

    def check(self, settings: dict[str, Any]) -> None:
        """Raises if the reward's settings differ from the saved ones. New settings are ignored."""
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
