"""S3D, InternVideo2 and CogVideoX, on synthetic checkpoints in the published layouts."""

import json
import re
import shutil

import diffusers
import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers
from dials import Dial
from fakes import Counter, counted, episode
from golden import Golden

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.encoders import internvideo2, s3d
from rewardwrap.evaluation.curves import Candidate
from rewardwrap.evaluation.decoded import DecodedEpisode

S3D, INTERN = Golden("s3d"), Golden("internvideo2")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "robot", "walks"]


def documented(root, heading):
    """The spec that the manual gives, for a test to shrink."""
    page = (root / "docs" / "pretrained.md").read_text()
    return json.loads(re.search(f"### {heading}.*?```json(.*?)```", page, re.DOTALL)[1])


def load(model, weights, **options):
    return encoders.load({"model": model, "weights": weights, **options}, precision="fp32")


@pytest.fixture(scope="module")
def s3d_folder(tmp_path_factory):
    """In torch's old format, as the published file predates the new one."""
    folder = tmp_path_factory.mktemp("s3d")
    torch.save(S3D.weights(), folder / s3d.WEIGHTS, _use_new_zipfile_serialization=False)
    words = [f"w{n}" for n in range(1, 66250)]
    words[:8] = S3D.facts["tokenizer"]["vocabulary"]
    np.save(folder / s3d.WORDS, words)
    return folder


@pytest.fixture(scope="module")
def bert():
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=len(WORDS), num_hidden_layers=21, initializer_range=0.05, **sizes
    )
    return transformers.BertForMaskedLM(config).eval(), torch.nn.Linear(128, 512)


@pytest.fixture(scope="module")
def intern(tmp_path_factory, bert):
    folder, weights = tmp_path_factory.mktemp("internvideo2"), INTERN.weights()
    weights |= bert[0].state_dict(prefix="text_encoder.") | bert[1].state_dict(prefix="text_proj.")
    unused = ["bert.encoder.layer.19.crossattention.self.key.bias", "bert.embeddings.position_ids"]
    for key in ["temp", "itm_head.bias", *(f"text_encoder.{key}" for key in unused)]:
        weights[key] = torch.zeros(1)
    torch.save({"module": weights, "global_steps": 3}, folder / internvideo2.FILE)
    transformers.BertTokenizer({word: n for n, word in enumerate(WORDS)}).save_pretrained(folder)
    return {"model": "internvideo2", "weights": folder, "heads": 4, "tokenizer": str(folder)}


@pytest.fixture(scope="module")
def vae(tmp_path_factory):
    torch.manual_seed(0)
    model = diffusers.AutoencoderKLCogVideoX(
        block_out_channels=(8, 8, 8, 8), layers_per_block=1, norm_num_groups=2
    )
    folder = tmp_path_factory.mktemp("cogvideox")
    model.save_pretrained(folder / "vae")
    return folder, model.eval()


@pytest.mark.parametrize("clip", ["small", "uneven", "full_size"])
def test_s3d_equals_the_authors(s3d_folder, clip):
    S3D.check(f"video_{clip}", load("s3d", s3d_folder).embed(S3D.clip(clip)))


def test_s3d_text_equals_the_authors(s3d_folder):
    reference = S3D.facts["tokenizer"]
    sentences = [reference["sentences"][0], "a door " * 8]
    assert s3d.word_ids(sentences, s3d_folder / s3d.WORDS).tolist() == reference["ids"]
    words, encoder = np.load(s3d_folder / s3d.WORDS), load("s3d", s3d_folder / s3d.WEIGHTS)
    texts = [" ".join(words[n - 1] for n in ids if n) for ids in S3D.facts["inputs"]["word_ids"]]
    for index, embedding in enumerate(encoder.embed_text(texts)):
        S3D.check(f"text_{index}", embedding)
    for text, message in [("zzz qqq", "knows no word"), ("a " * 17, "reads 16 tokens")]:
        with pytest.raises(ValueError, match=message):
            encoder.embed_text([text])


def test_s3d_with_roboclips_range_and_crop(s3d_folder):
    bits = S3D.clip("uneven") // 128
    ours = load("s3d", s3d_folder, pixel_range="0-255", centre=32).embed(bits)
    expected = load("s3d", s3d_folder).embed(255 * bits[:, :, 20:52, 34:66])
    assert ours.numpy() == pytest.approx(expected.numpy(), abs=1e-4)


def test_the_report_shows_only_the_centre_that_s3d_sees(s3d_folder):
    frames = np.random.default_rng(0).integers(256, size=(3, 48, 64, 3), dtype=np.uint8)
    encoder = {"model": "s3d", "weights": s3d_folder, "centre": 32}
    spec = {"type": "similarity", "encoder": encoder, "video": frames, "size": (48, 64)}
    candidate = Candidate(spec, ["task"])
    film = DecodedEpisode.read(frames, [candidate.terms[0].view], 1, preview=False)
    _, shown = candidate.curve(film, "task").seen["similarity"][-1]
    np.testing.assert_array_equal(shown, frames[-1, 8:40, 16:48])


def test_roboclips_spec_pays_one_dot_product_at_the_end(root, s3d_folder):
    spec = documented(root, "RoboCLIP") | {"size": (48, 64), "precision": "fp32"}
    spec["encoder"] |= {"weights": s3d_folder, "centre": 32}
    env = rw.wrap(Counter(500), episode_length=128, reward=spec)
    plain = load("s3d", s3d_folder, pixel_range="0-255")
    clip = np.broadcast_to(counted(128)[4::4, :1, :1], (1, 32, 32, 32, 3))
    expected = (plain.embed(clip) * plain.embed_text([spec["text"]])).sum().item()
    for _ in range(2):
        assert episode(env)[0] == [0] * 127 + [pytest.approx(expected, rel=1e-4)]
    assert env.unwrapped.rendered[-32:] == list(range(4, 129, 4))


@pytest.mark.parametrize("clip", ["clip", "other_clip", "image", "clip_8_frames"])
def test_internvideo2_equals_the_authors(intern, clip):
    INTERN.check(clip, encoders.load(intern, precision="fp32").embed(INTERN.clip(clip)))


def test_internvideo2_text_is_berts_19th_layer_without_a_separator(intern, bert):
    ids, mask = torch.tensor([[2, 5, 6, 7], [2, 6, 0, 0]]), torch.tensor([[1] * 4, [1, 1, 0, 0]])
    with torch.no_grad():
        states = bert[0](ids, mask, output_hidden_states=True).hidden_states[19]
        expected = F.normalize(bert[1](states[:, 0]))
    ours = encoders.load(intern, precision="fp32").embed_text(["A robot walks", "robot"])
    assert ours.numpy() == pytest.approx(expected.numpy(), abs=1e-5)
    assert (expected[0] - expected[1]).abs().max() > 1e-3


def test_cogvideox_is_the_posterior_mean_with_no_decoder(vae):
    folder, model = vae
    clips = np.random.default_rng(0).integers(256, size=(2, 16, 16, 24, 3), dtype=np.uint8)
    with torch.no_grad():
        mean = model.encode(torch.tensor(clips).movedim(-1, 1) / 127.5 - 1).latent_dist.mean
    flat, pooled = load("cogvideox", folder), load("cogvideox", folder / "vae", pool=True)
    assert flat.embed(clips).numpy() == pytest.approx(mean.flatten(1).numpy(), abs=1e-4)
    assert pooled.embed(clips).numpy() == pytest.approx(mean.mean((2, 3, 4)).numpy(), abs=1e-4)
    assert {key.split(".")[0] for key in flat.model.state_dict()} == {"encoder"}


def test_genrewards_mix(root, vae):
    latent, frame_level = (spec | {"video": counted(6)} for spec in documented(root, "GenReward"))
    latent |= {"encoder": {"model": latent["encoder"], "weights": vae[0]}, "size": 16}
    frame_level |= {"encoder": Dial(), "text_encoder": Dial(), "text": "3", "warmup": 20}
    frame_level["training"] = {"batch": 8, "hidden": 8, "z_dim": 4}
    env = rw.wrap(Counter(256), reward=[latent, frame_level], env_weight=1)
    rewards, infos = episode(env)
    clips, frames = (
        np.array([info[f"reward/{name}/score"] for info in infos])
        for name in ("similarity", "forward_backward")
    )
    assert np.flatnonzero(clips).tolist() == [127, 255]
    # The 8th whole step is known at step 9, so the 20th update comes at step 28.
    assert np.flatnonzero(frames).tolist() == list(range(28, 256))
    assert rewards == pytest.approx(1 + 0.01 * clips + 1e-5 * frames, abs=1e-12)


def test_bf16_stays_close_and_loading_leaves_the_seed_alone(s3d_folder, intern, vae):
    cases = [
        ({"model": "s3d", "weights": s3d_folder}, S3D.clip("small")),
        (intern, INTERN.clip("image")),
        ({"model": "cogvideox", "weights": vae[0]}, S3D.clip("small")[:, :, :16, :16]),
    ]
    seed = torch.get_rng_state()
    for spec, clip in cases:
        both = [encoders.load(spec, precision=precision) for precision in ("fp32", "bf16")]
        assert 0.99 < F.cosine_similarity(*(encoder.embed(clip) for encoder in both)) < 1
        if both[0].reads_text:
            assert F.cosine_similarity(*(encoder.embed_text(["a"]) for encoder in both)) > 0.99
    assert torch.equal(torch.get_rng_state(), seed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {k: v for k, v in w.items() if "1.ls2" not in k}, "Missing.*ls2.gamma"),
        (lambda w: {**w, "vision_encoder.norm.weight": w["vision_proj.bias"]}, "Unexpected.*norm"),
        (lambda w: {"model": {"fc.bias": w["vision_proj.bias"]}}, "not a checkpoint of this"),
        (lambda w: {**w, "code": Golden}, "holds a pickled golden.Golden"),
        (lambda w: list(w.values()), "damaged"),
    ],
)
def test_a_checkpoint_loads_whole_or_not_at_all(tmp_path, change, message):
    torch.save(change(INTERN.weights()), tmp_path / "odd.pt")
    with pytest.raises(ValueError, match=f"(?s)odd.pt.*{message}"):
        load("internvideo2", tmp_path / "odd.pt", heads=4).embed(INTERN.clip("image"))


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04"])
def test_a_failed_download_is_named(tmp_path, content):
    (tmp_path / s3d.WEIGHTS).write_bytes(content)
    with pytest.raises(ValueError, match=f"{s3d.WEIGHTS} is damaged"):
        load("s3d", tmp_path).embed(S3D.clip("small"))


def test_a_vae_that_lacks_a_weight_is_refused(vae, tmp_path):
    path = shutil.copytree(vae[0] / "vae", tmp_path / "vae") / "diffusion_pytorch_model.safetensors"
    weights = {k: v for k, v in vae[1].state_dict().items() if k != "encoder.norm_out.bias"}
    safetensors.torch.save_file(weights, path)
    with pytest.raises(ValueError, match=r"norm_out\.bias"):
        load("cogvideox", tmp_path).embed(S3D.clip("small"))


def test_bad_arguments_are_refused_before_any_weights_are_read(s3d_folder, intern, tmp_path):
    folder = {"model": "s3d", "weights": s3d_folder}
    for encoder, options, message in [
        ("s3d", {}, "not on the hub"),
        ({"model": "s3d", "weights": tmp_path}, {}, s3d.WEIGHTS),
        (s3d_folder, {}, '"weights": path'),
        (folder, {"frames": 15}, "even number"),
        (folder, {"size": 63}, "multiple of 2"),
        ({**folder, "centre": 250}, {}, "does not fit"),
        ({**folder, "range": 255}, {}, "Unknown S3D option"),
        (intern, {"size": 112}, "only"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            rw.rewards.Similarity(encoder, text="a", **options)
