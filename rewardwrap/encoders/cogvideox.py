"""The encoder half of CogVideoX's VAE (arXiv 2408.06072), as GenReward uses it."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors
from torch import Tensor

from rewardwrap.checks import check_bool
from rewardwrap.encoders import hub
from rewardwrap.encoders.base import Frozen, Runtime
from rewardwrap.encoders.loading import frozen
from rewardwrap.extras import require
from rewardwrap.media.files import PathLike
from rewardwrap.networks.checkpoints import Checkpoint


class CogVideoX(Frozen):
    """Embeds a clip as its posterior mean, so equal clips always score alike.

    Args:
        weights: A hub id, a pipeline's folder, or the `vae` folder in it.
        pool: Average over time and space, leaving 16 numbers. Otherwise the latent is flattened.
    """

    size, frames, patch = (480, 480), 16, 8
    mean, std = (0.5,), (0.5,)

    def __init__(
        self,
        runtime: Runtime,
        *,
        weights: PathLike = "THUDM/CogVideoX-2b",
        pool: bool = False,
        crop: bool = False,
    ) -> None:
        super().__init__(runtime)
        self._pool, self.crop = check_bool("pool", pool), check_bool("crop", crop)
        self._source = os.path.expanduser(weights)
        self._folder = "" if Path(self._source, "config.json").exists() else "vae/"
        self._config = hub.file(self._source, f"{self._folder}config.json")

    @property
    def model(self) -> Any:
        return frozen(_vae, self.runtime.placement, self._config, self._source, self._folder)

    def forward(self, pixels: Tensor) -> Tensor:
        latent = self.model.encode(pixels.transpose(1, 2)).latent_dist.mode().float()
        return latent.mean((2, 3, 4)) if self._pool else latent


def _vae(config: Path, source: str, folder: str) -> Any:
    def build() -> Any:
        vae = diffusers.AutoencoderKLCogVideoX.from_config(json.loads(config.read_bytes()))
        vae.decoder = vae.post_quant_conv = None
        vae.enable_slicing()  # One clip at a time: each takes gigabytes at the usual size.
        return vae

    diffusers = require("diffusers", "models")
    path = hub.file(source, f"{folder}diffusion_pytorch_model.safetensors")
    with safetensors.safe_open(path, "pt") as file:
        keys = [k for k in file.keys() if not k.startswith(("decoder.", "post_quant_conv."))]  # noqa: SIM118
        return Checkpoint(path, {key: file.get_tensor(key) for key in keys}).into(build)
