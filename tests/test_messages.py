"""A mistake gets a message that names its cause."""

import numpy as np
import pytest
import torch
from fakes import Counter, episode

import rewardwrap as rw
from rewardwrap import encoders


def test_a_render_that_gives_nothing():
    (inner := Counter()).render = lambda: None
    with pytest.raises(ValueError, match=r"render\(\) returned None"):
        episode(rw.wrap(inner, pixels=8))


def test_an_extra_that_was_not_declared():
    class Chatty(rw.rewards.Reward):
        def score(self, windows, learn):
            windows[0].extras["mood"] = 1
            return [0]

    with pytest.raises(ValueError, match=r"\['mood'\].*`extras`"):
        episode(rw.wrap(Counter(), reward=Chatty()))


def test_weights_that_do_not_fit_are_not_taken_for_a_large_batch():
    class Huge(torch.nn.Identity):
        def to(self, *_):
            raise torch.OutOfMemoryError

    encoder = encoders.load(Huge(), batch_size=16)
    with pytest.raises(MemoryError, match="weights do not fit"):
        encoder.embed(np.zeros((16, 1, 8, 8, 3), np.uint8))
    assert encoder.runtime.batch_size == 16
