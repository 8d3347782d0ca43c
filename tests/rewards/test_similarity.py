"""With the published X-CLIP weights, against transformers' own processor and forward pass."""

import numpy as np
import pytest
import transformers
from fakes import episode
from PIL import Image

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.integrations.rollouts import random_policy, record_episode

XCLIP = "microsoft/xclip-base-patch32"


def spec(**options):
    return {"type": "similarity", "encoder": "xclip", "every": 16, "precision": "fp32", **options}


@pytest.fixture(scope="module")
def frames():
    """Not square, so that the crop matters."""
    env = rw.make("rewardwrap/walker-walk-v0", episode_length=16, quality="draft")
    return record_episode(env, random_policy(env, 0), seed=0).frames


@pytest.mark.parametrize("text", ["a robot walking", "a cat asleep on a sofa in the afternoon sun"])
def test_text_scores_equal_the_models_own(frames, text):
    model = encoders.load("xclip", precision="fp32").model
    processor = transformers.AutoProcessor.from_pretrained(XCLIP)
    clip = [Image.fromarray(frame) for frame in frames[2::2]]
    pixels = processor.image_processor([clip], return_tensors="pt")
    output = model(**pixels, **processor.tokenizer([text], return_tensors="pt"))
    expected = (output.logits_per_video / model.logit_scale.exp()).item()
    assert rw.score(spec(text=text), frames).tolist() == [0] * 15 + [
        pytest.approx(expected, abs=1e-4)
    ]
    assert rw.score(spec(text=text, precision="bf16"), frames)[-1] == pytest.approx(
        expected, abs=0.01
    )


def test_a_goal_video_scores_itself_highest(frames, demo):
    assert rw.score(spec(video=frames[2::2]), frames)[-1] == pytest.approx(1, abs=1e-5)
    assert rw.score(spec(video=demo), frames)[-1] < 0.9


def test_live_equals_offline_with_one_model_and_one_pass_of_the_text_tower():
    model = encoders.load("xclip", precision="fp32").model
    passes = []
    with model.text_model.register_forward_hook(lambda *_: passes.append(1)):
        env = rw.make("Pendulum-v1", episode_length=20, reward=spec(text="a pendulum"))
        assert passes == []
        live = episode(env, seed=0)[0]
    assert passes == [1]
    assert np.flatnonzero(live).tolist() == [15, 19]
    plain = rw.make("Pendulum-v1", episode_length=20)
    recording = record_episode(plain, random_policy(plain, 0), seed=0)
    assert rw.score(env, recording) == pytest.approx(live, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs one goal"),
        ({"text": " "}, "must be a sentence"),
        ({"text": "a", "encoder": "x-clip"}, "Did you mean 'xclip'"),
        ({"text": "a", "precision": "half"}, "Unknown precision"),
        ({"text": "a", "device": "gpu"}, "device must be"),
        ({"text": "a", "device": "cuda:99"}, "GPUs"),
    ],
)
def test_bad_specs_fail_when_wrapping(options, message):
    with pytest.raises(ValueError, match=message):
        rw.make("Pendulum-v1", reward=spec(**options))
