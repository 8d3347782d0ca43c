"""The default encoder for a sentence, with dials in place of its two models."""

import pytest
from dials import Dial, video

import rewardwrap as rw
from rewardwrap.encoders import blend
from rewardwrap.media.statistics import Statistics

SPEC = {"type": "similarity", "text": "3", "every": 2}


class FirstFrame(Dial):
    def embed(self, clips):
        return 5 * super().embed(clips[:, :1])


@pytest.fixture(autouse=True)
def dials(monkeypatch):
    models, usual = {"xclip": FirstFrame(frames=2), "siglip": Dial()}, rw.encoders.load

    def load(name, **options):
        return models[name] if isinstance(name, str) else usual(name, **options)

    monkeypatch.setattr(blend, "load", load)
    monkeypatch.setattr(rw.encoders, "load", load)


def test_a_quarter_of_the_clips_cosine_and_three_quarters_of_the_last_frames():
    """The first clip's frames are 60 and 0 degrees from the text, and the second's 0 and 90."""
    assert rw.score(SPEC, video(0, 1, 3, 3, 0)) == pytest.approx([0, 0.875, 0, 0.25], abs=1e-6)


def test_statistics_keep_the_encoder_that_they_were_fitted_with(tmp_path):
    settings = rw.rewards.build(SPEC)[0].settings
    for encoder, paid in [(settings["encoder"], 0.875), (None, 0.5)]:
        Statistics(0, 1, 9, {**settings, "encoder": encoder}).save(path := tmp_path / "fitted.json")
        assert rw.score({**SPEC, "standardise": path}, video(0, 1, 3)) == pytest.approx([0, paid])
