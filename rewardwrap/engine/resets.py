"""Divides the options of a vector env's reset among its envs."""

from collections.abc import Iterable
from typing import Any

from rewardwrap.engine.needs import Info, Needs


class ResetOptions:
    """Splits lists of goals among the envs, and keeps each env's options over its autoresets.

    Args:
        num_envs: 0 for an env that is not part of a vector env.
    """

    def __init__(self, needs: Iterable[Needs], num_envs: int) -> None:
        self._goal_keys = {each.goal_key for each in needs} if num_envs else set()
        self._num_envs = num_envs
        self._latest: dict[int, Info] = {}

    def is_split(self, key: str, value: Any) -> bool:
        """Whether an option holds a goal for each env, and not one name or one image for all."""
        is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) in (1, 4)
        if key not in self._goal_keys or not is_list:
            return False
        if len(value) != self._num_envs:
            raise ValueError(
                f"A list of goals needs one for each of {self._num_envs} envs, got {value!r}."
            )
        return True

    def of(self, row: int, options: Info | None) -> Info:
        pairs = (options or {}).items()
        return {key: value[row] if self.is_split(key, value) else value for key, value in pairs}

    def with_info(self, row: int, info: Info, options: Info | None) -> Info:
        """Merges a reset's options over its info, and its info over the previous options."""
        given = self.of(row, options)
        self._latest[row] = given or self._latest.get(row, {})
        return {**self._latest[row], **info, **given}
