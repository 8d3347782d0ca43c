"""Writes weights in the file layout of the Diffusion Reward repository, with a config."""

from pathlib import Path

import torch
import yaml

from rewardwrap.networks.denoiser import VideoDiffusion
from rewardwrap.networks.videogpt import VideoGPT
from rewardwrap.training.loop import seeded


def random_weights(kind: str, sizes: dict) -> dict:
    """What the authors' file would hold. The codes are spread out, so that many are in use."""
    with seeded(torch.device("cpu"), 0):
        network = {"viper": VideoGPT, "diffusion": VideoDiffusion}[kind](**sizes)
        torch.nn.init.normal_(network.vqgan.vectors, std=0.2)
        for name, weight in network.named_parameters():
            if name.startswith("transformer."):
                weight.data += (
                    torch.randn_like(weight) * 0.5 / weight[0].numel() ** 0.5 * (weight.ndim > 1)
                )
    if kind == "viper":
        return network.state_dict()
    ema = {k: v for k, v in network.state_dict().items() if not k.startswith("vqgan.")}
    return {"model": network.vqgan.state_dict(prefix="content_codec.model."), "ema": ema}


def write(folder: Path, kind: str, sizes: dict, weights: dict) -> Path:
    """Returns the checkpoint's path."""
    path = (
        folder
        / {"viper": "results/checkpoints/videogpt.pt", "diffusion": "checkpoint/best.pth"}[kind]
    )
    path.parent.mkdir(parents=True)
    torch.save(weights, path)
    (folder / ".hydra").mkdir()
    (folder / ".hydra" / "config.yaml").write_text(yaml.safe_dump(_config(kind, sizes)))
    return path


def _config(kind: str, sizes: dict) -> dict:
    own = sizes["tokenizer"]
    codec = {"resolution": "${image_size}", "channels": own["channels"]}
    codec |= {"num_codebook_vectors": own["codes"], "latent_dim": own["code_width"]}
    stack = {"n_layer": sizes["layers"], "n_head": sizes["heads"], "n_embd": sizes["width"]}
    both = {"image_size": own["size"], "frame_skip": sizes["skip"]}
    if kind == "viper":
        stack |= {"use_vqemb": "${use_vqemb}", "block_size": sizes["positions"]}
        rest = {"num_frames": sizes["context"], "use_vqemb": sizes["vectors"], "sos_token": 0}
        return {**both, **rest, "codec": codec, "transformer": stack}
    stack |= {"condition_dim": sizes["context_width"], "mlp_hidden_times": sizes["expansion"]}
    stack |= {"mlp_type": "conv_mlp", "block_activate": "GELU2", "timestep_type": "adalayernorm"}
    diffusion = {
        "diffusion_step": sizes["levels"],
        "alpha_init_type": "alpha1",
        "transformer_config": {"target": "never.Imported", "params": stack},
        "condition_emb_config": {"params": {"num_cond_frames": sizes["context"]}},
    }
    model = {
        "frame_skip": "${frame_skip}",
        "content_codec_config": {"params": {"args": codec}},
        "diffusion_config": {"params": diffusion},
    }
    return {**both, "model": {"params": model}}
