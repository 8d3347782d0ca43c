"""Reads a reward's goals, picks one for each episode, and caches their embeddings."""

import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from rewardwrap import arrays
from rewardwrap.checks import check_choice
from rewardwrap.demos.editing import changed
from rewardwrap.demos.matching import match_env
from rewardwrap.demos.transforms import TRANSFORMS
from rewardwrap.engine.reward import Batch, Episode, Reward, Run
from rewardwrap.media.videos import Video

Goal = TypeVar("Goal")
Texts = str | Sequence[str]

_MAX_KEPT = 2**14  # The most cached embeddings. Beyond this, the oldest are dropped.


class Goals(Generic[Goal]):
    """One fixed goal, or one goal for each episode.

    With a `goal_key`, that entry of an episode's reset picks a goal from a dict, or fills in a
    template such as "a robot that can {task}". The template "{task}" alone also takes an image.

    Args:
        reward: The reward, which is made to declare `goal_key` as an input.
        read: Checks and prepares one goal. The goals of a dict are all read at once.
        embed: Embeds a list of read goals, on first use. Templates are supported only with this.
        find: For goals that are videos or images, lists a goal's videos. `read` is given that list.
    """

    def __init__(
        self,
        reward: Reward,
        given: Any,
        goal_key: str | None,
        read: Callable[[Any], Goal],
        embed: Callable[[list[Goal]], Sequence[Any]] | None = None,
        find: Callable[[Any], list[Video]] | None = None,
    ) -> None:
        self._find, self._is_turned = find, False
        self._key, self._embed, self._slot = goal_key, embed, f"{{{goal_key}}}"
        is_template = bool(goal_key and embed and isinstance(given, str) and self._slot in given)
        if goal_key is not None and not is_template and not (isinstance(given, Mapping) and given):
            template = f", or a template that holds {self._slot}" if embed else ""
            raise ValueError(
                f"With {goal_key=}, the goal must be a dict of goals{template}. goal_key names the "
                "entry of the reset's options, info or observation that picks each episode's goal."
            )
        self._template: str = given if is_template else ""
        self._read = read if is_template or find else None
        named = {} if is_template else {"": given} if goal_key is None else given
        self._videos = {str(name): find(goal) for name, goal in named.items()} if find else {}
        self.by_name = {str(name): read(goal) for name, goal in (self._videos or named).items()}
        self._embedded: dict[int | str, Any] = {}
        if goal_key is not None:
            reward.declare(reset_info=(goal_key,), goal_key=goal_key)

    @property
    def videos(self) -> list[Video]:
        return [video for videos in self._videos.values() for video in videos]

    def match(self, reward: Reward, run: Run, strict: bool = False) -> None:
        """Reads a goal again if it is rotated or BGR compared with the env. See `match_env`."""
        self._is_turned, is_one_task = reward.is_turned, len(self._videos) == 1
        for name, videos in self._videos.items():
            matched = match_env(videos, reward.view, run, strict=strict, is_same_task=is_one_task)
            if self._read and any(map(operator.is_not, matched, videos)):
                self.by_name[name], self._embedded = self._read(matched), {}

    def name(self, episode: Episode) -> str:
        """Returns the key in `by_name` of the episode's goal."""
        return self._checked(self._value(episode))

    def of(self, episode: Episode) -> Goal:
        return self.by_name[self.name(episode)]

    def embedded(self, episode: Episode) -> Any:
        return self.embedded_for([self._value(episode)])[0][0]

    def embedded_for_batch(self, batch: Batch) -> tuple[list[Any], np.ndarray]:
        """Returns a batch's distinct goal embeddings, and each item's index into them, (B,)."""
        if self._key is None:
            return self.embedded_for([""])[0], np.zeros(len(batch.steps), int)
        goals, indices = self.embedded_for(batch.reset_info[self._key])
        return goals, indices.repeat(batch.counts)

    def embedded_for(self, values: Any) -> tuple[list[Any], np.ndarray]:
        """Returns the distinct goal embeddings for values of `goal_key`, and each value's index."""
        keys = [id(value) if getattr(value, "ndim", 0) > 1 else str(value) for value in values]
        distinct = dict(zip(keys, values, strict=True))
        if new := {key: value for key, value in distinct.items() if key not in self._embedded}:
            assert self._embed is not None
            self._embedded.update(zip(new, self._embed(self._read_all(new)), strict=True))
            # An image's embedding is dropped when the image is freed.
            for key in (key for key in new if isinstance(key, int)):
                weakref.finalize(new[key], self._embedded.pop, key, None)
        goals, places = (
            [self._embedded[key] for key in distinct],
            {k: i for i, k in enumerate(distinct)},
        )
        if new and len(self._embedded) > _MAX_KEPT + len(distinct):
            for old in list(self._embedded)[: _MAX_KEPT // 2]:
                self._embedded.pop(old, None)
        return goals, np.fromiter(map(places.get, keys), int, len(keys))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_embedded": {}}

    def _value(self, episode: Episode) -> Any:
        return "" if self._key is None else episode.first.info[self._key]

    def _checked(self, value: Any) -> str:
        return check_choice(
            f"goal in {self._key!r}:" if self._key else "goal", str(value), self.by_name
        )

    def _read_all(self, values: dict[int | str, Any]) -> list[Goal]:
        if self._read is None or not self._template:
            return [self.by_name[self._checked(value)] for value in values.values()]
        images = [value for key, value in values.items() if isinstance(key, int)]
        if images and self._template != self._slot:
            raise ValueError(
                f"An image cannot fill in {self._template!r}. Use {self._slot!r} alone."
            )
        is_on_device = bool(images) and arrays.is_tensor(images[0])
        hosted = iter(arrays.to_numpy(arrays.stack(images)) if is_on_device else images)
        filled = (
            self._template.replace(self._slot, k) if isinstance(k, str) else next(hosted)
            for k in values
        )
        return [self._read(self._found(goal) if self._find else goal) for goal in filled]

    def _found(self, goal: Any) -> list[Video]:
        """A goal image from the env is rotated upright whenever the env's frames are."""
        assert self._find is not None
        if self._is_turned and not isinstance(goal, str):
            return [changed(video, TRANSFORMS["rotate_180"]) for video in self._find(goal)]
        return self._find(goal)


def sentences(text: Any) -> list[str]:
    texts = list(text) if isinstance(text, Sequence) and not isinstance(text, str) else [text]
    if not texts or not all(isinstance(part, str) and part.strip() for part in texts):
        hint = " A dict of goals needs goal_key=." if isinstance(text, Mapping) else ""
        raise ValueError(f"text must be a sentence or a list of sentences, got {text!r}.{hint}")
    return texts
