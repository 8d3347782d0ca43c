"""Adapts each kind of reward to the role of teacher, which labels the rendered steps."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rewardwrap import arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.calls import checked_scores
from rewardwrap.engine.reward import Reward
from rewardwrap.rewards.fitted import Fitted
from rewardwrap.rewards.progress import ALIVE, Progress


class Teacher:
    """Labels with a reward that scores each frame or clip independently.

    Attributes:
        needs: The inputs of one label.
    """

    def __init__(self, reward: Reward) -> None:
        self.reward, needs = reward, reward.needs
        self.needs = needs if needs.frames else replace(needs, every=1)
        self._learns = type(reward).state is not Reward.state

    def label(self, batch: Batch, counts: np.ndarray, like: Tensor) -> tuple[Tensor, Any]:
        """Scores a batch, and lets the reward learn from it.

        Args:
            counts: The number of steps of the run that each item represents.
            like: A tensor on the device that the scores should go to.

        Returns:
            The scores and, if the reward learns, the data that `relabel` needs for each item.
        """
        frames = np.array(arrays.to_numpy(batch.frames)) if self._learns else None
        return self._scores(batch, self._learns, like), frames

    def relabel(self, kept: np.ndarray, like: Tensor) -> Tensor:
        rows, running = np.arange(len(kept)), np.zeros(len(kept), bool)
        steps = np.ones(kept.shape[:-3], int)
        return self._scores(
            Batch(rows, np.ones_like(rows), running, running, steps, kept), False, like
        )

    def _scores(self, batch: Batch, learn: bool, like: Tensor) -> Tensor:
        for name in () if self.needs.tensors else ("frames", "actions", "observations"):
            setattr(batch, name, arrays.to_numpy(getattr(batch, name)))
        return checked_scores(self.reward, batch, learn, like)


class FittedTeacher(Teacher):
    """Labels with a fitted reward that has a short memory. A label takes `span` frames."""

    reward: Fitted

    def __init__(self, reward: Fitted) -> None:
        super().__init__(reward)
        self.needs = replace(self.needs, frames=reward.span, window=reward.span, first_frame=False)

    def label(self, batch: Batch, counts: np.ndarray, like: Tensor) -> tuple[Tensor, Any]:
        return arrays.floats(like, self.reward.score_last(batch.frames, batch.steps[:, -1])), None


class ProgressTeacher(Teacher):
    """Labels with `progress` on pixels. A label takes two frames, and keeps only their features."""

    reward: Progress

    def __init__(self, reward: Progress) -> None:
        super().__init__(reward)
        judges = reward.on_termination == "auto"
        self.needs = replace(
            self.needs, frames=2, window=2, first_frame=False, draws_terminations=judges
        )

    def label(self, batch: Batch, counts: np.ndarray, like: Tensor) -> tuple[Tensor, Any]:
        features = self.reward.pixels.features_of(arrays.to_numpy(batch.frames))
        scores = self.relabel(features, like)
        # Repeating each label corrects the sampling bias, so the negatives represent the whole run.
        self.reward.pixels.see(features.repeat(counts, 0))
        return scores, features

    def relabel(self, kept: np.ndarray, like: Tensor) -> Tensor:
        values = ALIVE + (1 - ALIVE) * self.reward.pixels.values_of(kept)
        return torch.as_tensor(values, dtype=torch.float32, device=like.device)


def teacher_of(reward: Reward) -> Teacher:
    """Returns the teacher for `reward`.

    Raises:
        ValueError: If no student could learn the reward from the last few states.
    """
    if isinstance(reward, Progress):
        reward.keep_to_pixels()
        teacher: Teacher = ProgressTeacher(reward)
    elif isinstance(reward, Fitted) and reward.span:
        teacher = FittedTeacher(reward)
    else:
        teacher = Teacher(reward)
    needs = reward.needs
    reads_more = needs.actions or needs.observation
    remembers = reward.scores_windows and type(teacher) is Teacher
    causes = {
        "it needs no frames, so there is nothing to save": needs.view is None,
        "it is distilled already": needs.on_request,
        'its clips span the whole episode. Give it a number of steps as "window"': (
            needs.window == "episode"
        ),
        "it remembers earlier steps of the episode": remembers,
        "its goal changes with each episode, and the student sees only the state": needs.reset_info,
        "it reads the info or the simulator": needs.info or needs.probe or needs.sensor,
        "it learns from more than frames": reads_more and type(reward).state is not Reward.state,
    }
    for cause in filter(causes.get, causes):
        raise ValueError(f"Reward {reward.name!r} cannot be distilled, because {cause}.")
    return teacher
