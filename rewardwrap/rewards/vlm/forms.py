"""The two ways to ask a model, and what a model must offer."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

SLOT = "{}"


class Form(NamedTuple):
    """How a goal becomes a prompt, and the next token a score.

    Attributes:
        prompt: The words after the frames, with `SLOT` for the goal.
        answers: The word that agrees, and the word that does not.
        is_relative: Whether the first answer is weighed against the second, or against all tokens.
        is_open: Whether the answer continues the user's turn, instead of beginning the reply.
        frames: How many the model sees by default.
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
        """For uint8 clips (B, T, H, W, 3) with N prompts each, those of the answers, (B, N, 2)."""


def word_of(token: str) -> str:
    """A token without its letter case, or the marks that vocabularies use for a space."""
    return token.strip().lstrip("Ġ▁").lower()
