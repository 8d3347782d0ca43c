"""The two forms of prompt, and the interface of a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

SLOT = "{}"


class Form(NamedTuple):
    """How a goal becomes a prompt, and how the next token becomes a score.

    Attributes:
        prompt: The words after the frames, with `SLOT` for the goal.
        answers: The positive answer and the negative answer.
        is_relative: Whether the probability is normalised over the two answers, not all tokens.
        is_open: Whether the answer continues the user's turn, instead of beginning the reply.
        frames: The default number of frames in a clip.
    """

    prompt: str
    answers: tuple[str, str]
    is_relative: bool
    is_open: bool
    frames: int


QUESTION = Form("{} Answer Yes or No.", ("yes", "no"), is_relative=True, is_open=False, frames=1)
STATEMENT = Form(
    "The video above shows an agent that completes this task: {}. "
    "Is that statement True or False? The answer is:",
    ("true", "false"),
    is_relative=False,
    is_open=True,
    frames=8,
)


class Model(Protocol):
    def log_probabilities(self, clips: np.ndarray, prompts: Sequence[Sequence[str]]) -> np.ndarray:
        """Scores both answers, (B, N, 2), for uint8 clips (B, T, H, W, 3) with N prompts each."""


def word_of(token: str) -> str:
    """A token without its letter case, or the marks that vocabularies use for a space."""
    return token.strip().lstrip("Ġ▁").lower()
