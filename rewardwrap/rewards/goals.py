"""Goals as a reward is given them: checked, read, and chosen for each episode."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from rewardwrap.checks import choice
from rewardwrap.engine.reward import Episode, Reward

Goal = TypeVar("Goal")
Texts = str | Sequence[str]


class Goals(Generic[Goal]):
    """One goal, or a dict of them from which the reset's `goal_key` entry picks one by name.

    Args:
        reward: Is made to ask for that entry.
        read: Checks and prepares one goal. It is called for all of them at once.
    """

    def __init__(
        self, reward: Reward, given: Any, goal_key: str | None, read: Callable[[Any], Goal]
    ) -> None:
        if isinstance(given, Mapping) != (goal_key is not None) or (goal_key and not given):
            raise ValueError(
                "goal_key and a dict of goals go together: goal_key names the entry of the reset's "
                f"options or info that picks a goal from the dict. Got {goal_key=}."
            )
        self._key = goal_key
        named = {"": given} if goal_key is None else given
        self.by_name = {str(name): read(goal) for name, goal in named.items()}
        if goal_key is not None:
            reward.declare(reset_info=(goal_key,))

    def name(self, episode: Episode) -> str:
        if self._key is None:
            return ""
        return choice(f"goal in {self._key!r}:", str(episode.first.info[self._key]), self.by_name)

    def of(self, episode: Episode) -> Goal:
        return self.by_name[self.name(episode)]


def sentences(text: Any) -> list[str]:
    texts = list(text) if isinstance(text, Sequence) and not isinstance(text, str) else [text]
    if not texts or not all(isinstance(part, str) and part.strip() for part in texts):
        raise ValueError(f"text must be a sentence or a list of sentences, got {text!r}.")
    return texts
