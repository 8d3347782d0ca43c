"""Labelled episodes, and the order that says which of two is better."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rewardwrap.checks import check_choice, check_fraction
from rewardwrap.media.videos import Video

LABELS = ("failure", "suboptimal", "successful")
MODES = ("quality_label", "partial_success")


@dataclass(frozen=True, eq=False)
class Episode:
    """One labelled episode, with Robometer's field names. Making one reads no frames.

    Attributes:
        id: A name that is unique within the task.
        task: The instruction. Only episodes of one task are compared.
        frames: The video, in any form that a demo may have.
        quality_label: One of the dataset's labels, such as "successful".
        partial_success: A graded outcome, from 0 to 1.
        origin: For a failure that `evaluate` generated: "random", "replayed" or "cut short".
    """

    id: str
    task: str
    frames: Video
    quality_label: str | None = None
    partial_success: float | None = None
    origin: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.quality_label, str):  # A dataset's labels ignore case too.
            object.__setattr__(self, "quality_label", self.quality_label.casefold())


class Dataset:
    """Labelled episodes, sorted by task and id so that the order of a file's rows never matters.

    Args:
        episodes: The episodes.
        labels: The quality labels, from worst to best.
        by: The field that ranks episodes. Episodes without it are left out. By default it is
            "partial_success" if every episode has that, and "quality_label" if none has.
        notes: Remarks about the data, which are shown with the results.
    """

    def __init__(
        self,
        episodes: Iterable[Episode],
        labels: Sequence[str] = LABELS,
        by: str | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.labels, self.notes = ordered_labels(labels), list(notes)
        given = sorted(episodes, key=lambda episode: (episode.task, episode.id))
        for episode in given:
            check(episode, self.labels)
        self.by = _mode(given) if by is None else check_choice("by", by, MODES)
        self.episodes = [episode for episode in given if getattr(episode, self.by) is not None]
        if not self.episodes:
            raise ValueError(f"There is no episode with a {self.by}.")
        if left_out := len(given) - len(self.episodes):
            self.notes.append(f"Left out, as they have no {self.by}: {left_out} of {len(given)}.")

    def level(self, episode: Episode) -> int:
        """Returns the index of the episode's label or, if graded, of its equal-width bin."""
        if self.by == "quality_label":
            return self.labels.index(str(episode.quality_label))
        return min(int((episode.partial_success or 0) * len(self.labels)), len(self.labels) - 1)

    def outcome(self, episode: Episode) -> float:
        """Higher is better. Episodes with equal outcomes are not compared."""
        graded = self.by == "partial_success"
        return round(episode.partial_success or 0, 2) if graded else self.level(episode)

    def label(self, episode: Episode) -> str:
        return episode.quality_label or self.labels[self.level(episode)]


def ordered_labels(labels: Sequence[str]) -> tuple[str, ...]:
    folded = tuple(label.casefold() for label in labels)
    if isinstance(labels, str) or len(set(folded)) < max(2, len(folded)):
        raise ValueError(f"labels must be two or more different names, worst first, got {labels}.")
    return folded


def check(episode: Episode, labels: Sequence[str]) -> None:
    if episode.quality_label is not None:
        check_choice("quality_label", episode.quality_label, labels)
    if episode.partial_success is not None:
        check_fraction("partial_success", episode.partial_success)
    elif episode.quality_label is None:
        raise ValueError(f"{episode.id!r} has neither a quality_label nor a partial_success.")


def _mode(episodes: list[Episode]) -> str:
    ungraded = [episode for episode in episodes if episode.partial_success is None]
    if 0 < len(ungraded) < len(episodes):
        raise ValueError(
            f"Some episodes have a partial_success, but {ungraded[0].id!r} has none. Fill it in, "
            f"or choose the field to rank by: by={MODES[0]!r} or by={MODES[1]!r} (--by)."
        )
    return MODES[0] if ungraded else MODES[1]
