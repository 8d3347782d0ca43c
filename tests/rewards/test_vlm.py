"""The vlm reward on models of transformers, against plain calls of the same models."""

import pickle

import numpy as np
import pytest
import tiny_vlm
import torch
import transformers
from PIL import Image

import rewardwrap as rw
from rewardwrap.compat.transformers import load_processor
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video
from rewardwrap.rewards.vlm import local

pytestmark = pytest.mark.filterwarnings("ignore:.*the scores may mean little")

FRAMES = np.random.default_rng(0).integers(256, size=(5, 16, 16, 3), dtype=np.uint8)
ASKED = "<s>User:{}{} Answer Yes or No.<end_of_utterance>Assistant:"
STATED = (
    "<s>User:{}The video above shows an agent that completes this task: {}. "
    "Is that statement True or False? The answer is:"
)


class Tiny:
    """A saved model, and the plain way to ask it about one clip."""

    def __init__(self, kind, folder):
        self.kind, self.path = kind, tiny_vlm.save(kind, folder)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(self.path)
        self.processor = load_processor(self.path, self.model.config)
        self.spec = {"type": "vlm", "model": self.path, "precision": "fp32", "device": "cpu"}

    def chances(self, chat, frames, goal, *answers):
        mark = "".join(tiny_vlm.SPECIAL[6:9]) if self.kind == "qwen3_vl" else "<image>"
        whole = {"do_image_splitting": False} if self.kind == "idefics3" else {}
        inputs = self.processor(
            text=[chat.format(mark * len(frames), goal)],
            images=[list(map(Image.fromarray, frames))],
            return_tensors="pt",
            **whole,
        )
        with torch.no_grad():
            chances = self.model(**inputs).logits[0, -1].softmax(-1)
        ids = self.processor.tokenizer.get_vocab()
        spellings = ([a, a.lower(), f"Ġ{a}", f"Ġ{a.lower()}"] for a in answers)
        return [
            sum(chances[ids[token]].item() for token in own if token in ids) for own in spellings
        ]

    def yes(self, frame, question):
        yes, no = self.chances(ASKED, [frame], question, "Yes", "No")
        return yes / (yes + no)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {k: Tiny(k, tmp_path_factory.mktemp(k)) for k in ("idefics3", "qwen3_vl", "llava")}


@pytest.fixture(params=["idefics3", "qwen3_vl", "llava"])
def tiny(request, models):
    return models[request.param]


def test_a_question_scores_yes_against_no_in_all_their_spellings(tiny):
    expected = [tiny.yes(frame, "Up?") for frame in FRAMES[1:]]
    assert np.ptp(expected) > 1e-3
    spec = {**tiny.spec, "question": "Up?", "every": 4, "batch_size": 3}
    assert rw.score(spec, FRAMES, per_step=True) == pytest.approx(expected, abs=1e-5)


def test_a_text_scores_the_episode_so_far_with_the_turn_left_open(tiny):
    spec = {**tiny.spec, "text": "rise.", "frames": 3, "every": 2, "output": "log_probability"}
    first, second = (
        np.log(tiny.chances(STATED, FRAMES[seen], "rise", "True")[0])
        for seen in ([0, 1, 2], [0, 2, 4])
    )
    assert rw.score(spec, FRAMES) == pytest.approx([0, first, 0, second], abs=1e-4)
    assert rw.score(spec, FRAMES[:3]) == pytest.approx([0, first], abs=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_a_score_does_not_depend_on_the_other_prompts_in_its_batch(tiny, count):
    questions = [["Up?", "Is it far to the left?", "On?"], ["Is it down there?", "Off?", "In?"]]
    questions = [own[:count] for own in questions]
    [reward] = rw.rewards.build({**tiny.spec, "question": "unused"})
    prompts = [[f"{question} Answer Yes or No." for question in own] for own in questions]
    chances = np.exp(reward.model.log_probabilities(FRAMES[:2, None], prompts))
    expected = [[tiny.yes(FRAMES[i], q) for q in own] for i, own in enumerate(questions)]
    assert chances[..., 0] / chances.sum(-1) == pytest.approx(np.array(expected), abs=1e-5)


def test_wordings_are_averaged_and_share_one_pass_over_the_frames(tiny):
    [reward] = rw.rewards.build({**tiny.spec, "question": ["Up?", "Is it high?"]})
    model, seen = local.frozen(local._load, reward.model._runtime.placement, tiny.path), []
    with model.register_forward_pre_hook(
        lambda _, __, inputs: seen.append("pixel_values" in inputs), with_kwargs=True
    ):
        paid = rw.score(reward, FRAMES[:2])
    expected = (tiny.yes(FRAMES[1], "Up?") + tiny.yes(FRAMES[1], "Is it high?")) / 2
    assert paid == pytest.approx([expected], abs=1e-5)
    assert sum(seen) == (2 if tiny.kind == "llava" else 1)


def test_bf16_stays_close_and_its_answers_are_not_rounded(models):
    tiny = models["idefics3"]
    [reward] = rw.rewards.build({**tiny.spec, "question": "Up?", "precision": "bf16"})
    expected = [tiny.yes(frame, "Up?") for frame in FRAMES[1:]]
    assert rw.score(reward, FRAMES) == pytest.approx(expected, abs=0.02)
    head = torch.nn.Linear(2, 2, bias=False).bfloat16().requires_grad_(False)
    head.weight[:], hidden = torch.tensor([20, 1 / 32]), torch.ones(1, 2).bfloat16()
    assert local._refined([1], head, (hidden,), head(hidden)).tolist() == [[20, 20 + 1 / 32]]


def test_a_pickle_holds_no_weights_and_scores_the_same(models):
    [reward] = rw.rewards.build({**models["qwen3_vl"].spec, "question": "Up?"})
    paid, stored = rw.score(reward, FRAMES[:2]), pickle.dumps(reward)
    assert len(stored) < 5000
    assert rw.score(pickle.loads(stored), FRAMES[:2]) == paid


def test_a_model_that_does_not_answer_is_pointed_out(models, monkeypatch):
    monkeypatch.setattr(local, "_LEAST_ANSWERED", 0.9)
    with pytest.warns(UserWarning, match="under 90% of its probability"):
        rw.score({**models["llava"].spec, "question": "Up?"}, FRAMES[:2])


def test_a_prompt_that_is_too_long_or_another_kind_of_model_is_refused(models, tmp_path):
    with pytest.raises(ValueError, match="reads 512 tokens"):
        rw.score({**models["llava"].spec, "question": "x" * 600}, FRAMES[:2])
    transformers.SiglipConfig().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="not an image-text-to-text model"):
        rw.rewards.build({"type": "vlm", "model": tmp_path, "question": "Up?"})


@pytest.mark.slow
def test_smolvlm_tells_a_standing_walker_from_a_fallen_one(root):
    """The first frame is only the reset. The demo begins with a fall, and ends upright."""
    demo = read_video(root / "benchmarks/teaching/demos/walker-stand/0.mp4", View())
    spec = {"type": "vlm", "model": "HuggingFaceTB/SmolVLM-256M-Instruct"}
    fallen, upright = rw.score(
        {**spec, "question": "Is the robot standing upright?"}, demo[[0, 10, -1]]
    )
    [stated] = rw.score({**spec, "text": "stand up", "frames": 2, "every": 1}, demo[[10, -1]])
    assert 0 < fallen < upright < 1 and 0 < stated < 1
