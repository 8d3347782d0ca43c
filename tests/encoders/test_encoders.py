"""Models in transformers, against their own processors and forward passes.

DINOv2 and SigLIP have their published weights. The others are tiny, with random ones.
"""

import json
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from dials import video
from fakes import episode
from PIL import Image

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.encoders import placement
from rewardwrap.evaluation import Episode, evaluate
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import read_video

TINY = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def swing(demo):
    """The demo's first and last frames, made wider than they are high."""
    return read_video(demo, View((300, 400)), limit=2)


def ours(encoder, frames):
    sized = [resize(frame, encoder.size, encoder.crop) for frame in frames]
    return encoder.embed(np.array(sized)[:, None])


def processed(name, frames, **options):
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return processor(list(map(Image.fromarray, frames)), return_tensors="pt", **options)


@pytest.mark.parametrize("name", ["dinov2", "siglip"])
def test_size_crop_and_normalisation_are_the_processors(name, swing):
    encoder = encoders.load(name, precision="fp32")
    tower = getattr(encoder.model, "vision_model", encoder.model)
    embedded = ours(encoder, swing[:1])
    bilinear = tower(**processed(encoder.source, swing[:1], resample=2)).pooler_output
    assert embedded.numpy() == pytest.approx(bilinear.numpy(), abs=1e-3)
    bicubic = tower(**processed(encoder.source, swing[:1])).pooler_output
    assert F.cosine_similarity(embedded, bicubic) > 0.995


def test_siglip_pays_its_own_logit_as_a_cosine(swing):
    encoder, text = encoders.load("siglip", precision="fp32"), "a pendulum pointing up"
    model, frames = encoder.model, np.array([resize(frame, encoder.size) for frame in swing])
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.source)
    tokens = tokenizer([text], padding="max_length", return_tensors="pt")
    logit = model(**tokens, **processed(encoder.source, frames[1:])).logits_per_image
    expected = (logit - model.logit_bias) / model.logit_scale.exp()
    spec = {"type": "similarity", "encoder": encoder, "text": text}
    assert rw.score(spec, frames) == pytest.approx([expected.item()], abs=1e-5)
    with pytest.raises(ValueError, match="reads 64 tokens"):
        encoder.embed_text(["up " * 64])


def test_dinov2_patches_pay_most_at_the_goal(demo):
    encoder = {"model": "dinov2", "tokens": "patches"}
    spec = {"type": "similarity", "encoder": encoder, "image": demo, "size": 84}
    env = rw.make("Pendulum-v1", reward=spec)
    paid = []
    for angle in (np.pi, 1, 0, -1):
        env.reset(seed=0)
        env.unwrapped.state = np.array([angle, 0.0])
        paid.append(env.step(np.zeros(1, np.float32))[1])
    assert np.argmax(paid) == 2


def test_dinov2_tracks_its_own_demo_best(demo):
    frames = read_video(demo, View((84, 84)))[:60:6]
    for align in ("orca", "temporal_ot"):
        reward = rw.rewards.Tracking(frames, align=align, size=84)
        assert rw.score(reward, frames).sum() > rw.score(reward, frames[::-1]).sum()


def test_loading_draws_no_random_numbers_and_happens_once():
    seed = torch.get_rng_state()
    first, second = (encoders.load("dinov2", precision="fp16", batch_size=n).model for n in (1, 2))
    assert first is second
    assert torch.equal(torch.get_rng_state(), seed)


def test_an_explicit_device_and_precision_survive_pickling():
    reward = rw.rewards.Similarity(image=video(0)[0], device="meta", precision="bf16")
    encoder = pickle.loads(pickle.dumps(reward)).encoder
    pixels = encoder.pixels(torch.zeros(1, 1, 14, 14, 3, dtype=torch.uint8))
    assert (encoder.runtime.device.type, pixels.dtype) == ("meta", torch.bfloat16)


def test_bf16_is_the_default_for_dinos_patches_but_not_its_class_token(monkeypatch):
    monkeypatch.setattr(placement, "has_native_bf16", lambda _: True)
    both = [encoders.load({"model": "dinov2", "tokens": name}) for name in ("patches", "class")]
    assert [one.runtime.placement.resolve()[1] for one in both] == [torch.bfloat16, torch.float32]


def test_dinov3_leaves_its_registers_out_of_the_patches(tmp_path, swing):
    config = transformers.DINOv3ViTConfig(**TINY, num_hidden_layers=1, num_register_tokens=4)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(tmp_path)
    settings = {
        "size": {"height": 32, "width": 32},
        "image_mean": [0.1, 0.2, 0.3],
        "image_std": [2],
    }
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    pixels = (resize(swing[0], (32, 32)) / 255 - [0.1, 0.2, 0.3]) / 2
    tokens = model(torch.tensor(pixels).float().movedim(-1, 0)[None]).last_hidden_state.detach()
    for name, expected in [("class", tokens[:, 0]), ("patches", tokens[:, -4:].flatten(1))]:
        encoder = encoders.load({"model": tmp_path, "tokens": name}, precision="fp32")
        assert ours(encoder, swing[:1]).numpy() == pytest.approx(expected.numpy(), abs=1e-5)


def test_clip_equals_its_own_logits(tmp_path, swing):
    tower = {**TINY, "num_hidden_layers": 1}
    config = transformers.CLIPConfig(text_config=tower, vision_config=tower)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(tmp_path)
    processor = transformers.CLIPProcessor(
        transformers.CLIPImageProcessorPil(resample=2),
        transformers.AutoTokenizer.from_pretrained(encoders.SHORT_NAMES["xclip"]),
    )
    processor.save_pretrained(tmp_path)
    texts = {"short": "up", "long": "a pendulum that hangs down"}
    for name, text in texts.items():
        inputs = processor(text=[text], images=Image.fromarray(swing[1]), return_tensors="pt")
        expected = (model(**inputs).logits_per_image / model.logit_scale.exp()).item()
        reward = rw.rewards.Similarity(tmp_path, text=texts, goal_key="goal", precision="fp32")
        assert rw.score(reward, swing, options={"goal": name}) == pytest.approx(
            [expected], abs=1e-5
        )


def test_videoprism_equals_its_own_embeddings(tmp_path, swing):
    layers = {"num_spatial_layers": 1, "num_temporal_layers": 1, "num_auxiliary_layers": 1}
    config = transformers.VideoPrismConfig(
        text_config={**TINY, "num_hidden_layers": 1},
        vision_config={**TINY, **layers, "image_size": 36, "num_frames": 2},
    )
    model = transformers.AutoModel.from_config(config).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    model.save_pretrained(tmp_path)
    pieces = ["<pad>", "</s>", "<unk>", "▁up", "▁down", "."]
    tokenizer = transformers.VideoPrismTokenizer([(piece, 0.0) for piece in pieces], extra_ids=0)
    tokenizer.save_pretrained(tmp_path)
    pixels = torch.tensor(np.array([resize(frame, (36, 36)) for frame in swing])) / 255
    tokens = tokenizer(["up down."], padding="max_length", max_length=64, return_tensors="pt")
    output = model(pixels.movedim(-1, 1)[None], **tokens)
    expected = F.cosine_similarity(output.video_embeds, output.text_embeds).item()
    reward = rw.rewards.Similarity(tmp_path, text="Up,down!", every=2, precision="fp32")
    assert rw.score(reward, swing[[0, 0, 1]]) == pytest.approx([0, expected], abs=1e-5)
    results = evaluate([Episode("e", "t", swing[[0, 0, 1]], "suboptimal")], reward)
    assert results["rewards"]["similarity"]["scores"]["last"] == pytest.approx([expected], abs=1e-5)


def test_videoprism_is_read_at_the_revision_that_has_its_files(monkeypatch):
    def refuse(source, revision):
        raise LookupError(revision)

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", refuse)
    with pytest.raises(LookupError, match="fb6de9f0"):
        encoders.load("videoprism")


def test_a_folder_that_lacks_weights_is_refused(tmp_path):
    config = transformers.Dinov2Config(hidden_size=8, num_attention_heads=1, num_hidden_layers=1)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    saved = json.loads(path.read_text())
    saved = {key: saved[key] for key in ("model_type", "hidden_size", "num_attention_heads")}
    path.write_text(json.dumps(saved))
    (tmp_path / "preprocessor_config.json").write_text('{"size": 28, "do_normalize": false}')
    with pytest.raises(ValueError, match=r"lacks \d+ of its weights"):
        ours(encoders.load(tmp_path), video(0))


def test_a_module_is_copied_and_a_function_is_checked():
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3, 1), torch.nn.Dropout())
    torch.nn.init.ones_(module[1].weight), torch.nn.init.zeros_(module[1].bias)
    encoder = encoders.load({"model": module, "size": 1, "mean": [0.2], "std": [0.1]})
    torch.nn.init.zeros_(module[1].weight)
    assert ours(encoder, video(51, 102)).flatten().tolist() == pytest.approx([0, 6], abs=1e-5)
    assert module.training
    spec = {"type": "similarity", "encoder": torch.mean, "image": video(0)[0]}
    with pytest.raises(ValueError, match="an embedding for each input"):
        episode(rw.make("Pendulum-v1", reward=spec))
