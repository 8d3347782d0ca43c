"""Rewards a vision-language model's probability that the task is done."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from scipy.special import logsumexp

from rewardwrap.checks import check_choice, check_int
from rewardwrap.engine.reward import Batch
from rewardwrap.rewards.clip_scorer import ClipScorer, ScorerOptions
from rewardwrap.rewards.goals import Goals, Texts, sentences
from rewardwrap.rewards.vlm.forms import QUESTION, SLOT, STATEMENT, Model

DEFAULT_MODEL = "Qwen/Qwen3-VL-8B-Instruct"


class VLM(ClipScorer):
    """Asks a vision-language model about the frames, and rewards the probability of its answer.

    The score comes from the probabilities of the next token. Nothing is sampled.

    Args:
        model: A hub id or a folder. With `url`, the server's name for its model.
        question: Scores each frame by P(Yes) / (P(Yes) + P(No)). A list of wordings is averaged.
        text: A task, in place of `question`. The prompt states that the episode so far completes
            the task, and the score is P(True), as in TOPReward (arXiv 2602.19313).
        goal_key: The entry of the reset's options or info that selects each episode's goal. The
            goal is then a dict of goals, or a template such as "{task}".
        url: An OpenAI-compatible server, such as "http://localhost:8000/v1".
        prompt: The words that follow the frames, with "{}" in the place of the goal.
        output: "probability" or "log_probability".
        frames: The frames in a clip. The default is 1 for a question and 8 for a text.
        every: The steps between model calls. The default is 1 for frames and 16 for clips.
        window: The steps that a clip covers. The default is "episode".
        batch_size: The most clips in one forward pass, or the most concurrent requests.
        device, precision: As for `Similarity`.
        processor: Keyword arguments for the model's processor, such as its image size.
        api_key_env: The environment variable that holds the server's key.
        extra_body: More fields for each request.
        timeout: The seconds to wait for each try of a request.
        retries: How often a failed request is tried again.
        **options: `pay`, `gamma` and the options of `Reward`.

    Example:
        >>> import rewardwrap as rw
        >>> server = {"url": "http://localhost:8000/v1", "model": "Qwen/Qwen3-VL-8B-Instruct"}
        >>> reward = rw.rewards.VLM(question="Is the pendulum upright?", **server)
        >>> env = rw.make("Pendulum-v1", reward=reward)  # No request is sent before the first step.
    """

    kind = "vlm"

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        question: Texts | Mapping[Any, Texts] | None = None,
        text: Texts | Mapping[Any, Texts] | None = None,
        goal_key: str | None = None,
        url: str | None = None,
        prompt: str | None = None,
        output: str = "probability",
        frames: int | None = None,
        every: int | None = None,
        window: int | str | None = None,
        batch_size: int = 8,
        device: str = "auto",
        precision: str = "auto",
        processor: Mapping[str, Any] | None = None,
        api_key_env: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float = 120.0,
        retries: int = 5,
        **options: Unpack[ScorerOptions],
    ) -> None:
        super().__init__(**options)
        if (question is None) == (text is None):
            raise ValueError(
                'vlm needs one goal: question="Is the drawer open?" or text="open the drawer".'
            )
        self._form = form = STATEMENT if question is None else QUESTION
        self._prompt = form.prompt if prompt is None else prompt
        if not isinstance(self._prompt, str) or SLOT not in self._prompt:
            raise ValueError(f"prompt must hold {SLOT} where the goal belongs, got {prompt!r}.")
        self._output = check_choice("output", output, ("probability", "log_probability"))
        frames = form.frames if frames is None else check_int("frames", frames)
        usual = 128 if self.schedule.pay == "end" else 1 if frames == 1 else 16
        span = "episode" if window is None and frames > 1 else window
        self.look_at(frames, usual if every is None else check_int("every", every), span)
        self.declare(view=self.view._replace(upright=True))
        goal = text if question is None else question
        self._goals = Goals(self, goal, goal_key, self._prompts_for, embed=list)
        batch_size = check_int("batch_size", batch_size)
        if url is None:
            from rewardwrap.rewards.vlm.local import LocalModel

            _refuse("needs url=", api_key_env=api_key_env, extra_body=extra_body)
            source = os.path.expanduser(DEFAULT_MODEL if model is None else model)
            self.model: Model = LocalModel(source, form, device, precision, batch_size, processor)
        else:
            from rewardwrap.rewards.vlm.server import ServedModel

            _refuse("does nothing with url=", processor=processor)
            self.model = ServedModel(
                url, model, form, api_key_env, extra_body, batch_size, timeout, retries
            )

    def score_clips(self, clips: np.ndarray, batch: Batch) -> np.ndarray:
        goals, indices = self._goals.embedded_for_batch(batch)
        counts, scores = np.array([len(goal) for goal in goals])[indices], np.zeros(len(clips))
        for count in np.unique(counts):
            items = np.flatnonzero(counts == count)
            logs = self.model.log_probabilities(clips[items], [goals[i] for i in indices[items]])
            agreeing = logs[..., 0] - (logsumexp(logs, axis=-1) if self._form.is_relative else 0)
            scores[items] = logsumexp(agreeing, axis=-1) - np.log(count)
        return np.exp(scores) if self._output == "probability" else scores

    def _prompts_for(self, goal: Any) -> list[str]:
        wordings = (wording.strip().rstrip(".") for wording in sentences(goal))
        return [self._prompt.replace(SLOT, wording).strip() for wording in wordings]


def _refuse(reason: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name}= {reason}.")
