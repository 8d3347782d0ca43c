"""The checkpoints, Hydra configs and statistics of the Diffusion Reward repository.

Only values are read from a config. The classes that it names are never imported.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from rewardwrap.checks import check_choice
from rewardwrap.extras import require
from rewardwrap.media.files import PathLike, existing, naming
from rewardwrap.media.statistics import Statistics
from rewardwrap.networks.checkpoints import Checkpoint
from rewardwrap.networks.vqgan import PUBLISHED, Tokenizer
from rewardwrap.rewards.fitted import Model

_UNUSED = re.compile(r"\.proj_out\.|\.mask$|^log_|^Lt_")
_VARIANT = {"mlp_type": "conv_mlp", "block_activate": "GELU2", "timestep_type": "adalayernorm"}
_SAMPLING = {"noise": True, "noise_scale": 1.0, "num_sample": 1}
_MISSPELT = {"assembly-2": "assembly-v2"}


def find(model: PathLike) -> Path | None:
    """Returns the authors' checkpoint file at or under a path, or None if there is none."""
    path = existing(model)
    places = (path, path / "checkpoint" / "best.pth")
    return next((p for p in places if p.suffix in (".pt", ".pth") and p.is_file()), None)


def open_model(
    path: Path, config: PathLike | None, kind: str, build: Callable[..., nn.Module]
) -> Model:
    sizes_in, read = {"viper": (_gpt_sizes, _gpt), "diffusion": (_denoiser_sizes, _denoiser)}[kind]
    config = _config_of(path) if config is None else config
    tree = _yaml(config)
    with naming(f"{config} as the config of a {kind} model", TypeError):
        sizes = sizes_in(_resolved(tree, tree))
    return Model(build, path, {"network": sizes}, path.stat().st_mtime_ns, read)


def tokenizer(path: Path) -> tuple[Checkpoint, dict[str, Any]]:
    """The weights and sizes of the tokenizer in a `vqgan.pt`, `videogpt.pt` or `best.pth`."""
    stored = Checkpoint.read(path)
    parts = (_tokenizer(stored, prefix) for prefix in ("", "vqgan.", "content_codec.model."))
    return max(parts, key=len), PUBLISHED


def statistics(path: PathLike, task: str, scoring: Mapping[str, Any]) -> Statistics:
    """Reads one of the authors' `METHOD/SCORE/DOMAIN.yaml` files. The folder names the score."""
    folder, score = existing(path).parent.name, scoring["score"]
    if score == "joint" or folder in {"entropy", "likelihood"} - {score}:
        raise ValueError(f"{path} does not hold statistics for {score=}. Use rw.fit_statistics.")
    tasks = {_MISSPELT.get(name, name): entry for name, entry in _yaml(path).items()}
    entry = tasks[check_choice(f"task in {path}:", task, tasks)]
    settings = dict(scoring)
    if isinstance(entry, Mapping) != ("skip_step" in scoring):
        raise ValueError(f"{path} holds the statistics of the other method, VIPER or diffusion.")
    if isinstance(entry, Mapping):
        if (skip := scoring["skip_step"]) not in entry:
            raise ValueError(f"{path} has skip_step {list(entry)} for {task}, but not {skip}.")
        entry, settings = entry[skip], settings | _SAMPLING
    with naming(path, TypeError):
        mean, std = entry
        return Statistics(mean, std, settings=settings)


def _config_of(path: Path) -> Path:
    for folder in path.parents[:3]:
        if (config := folder / ".hydra" / "config.yaml").exists():
            return config
    raise FileNotFoundError(f"There is no .hydra/config.yaml above {path}. Name it with config=.")


def _yaml(path: PathLike) -> dict[Any, Any]:
    yaml = require("yaml", "models")
    with naming(path, yaml.YAMLError, TypeError):
        return dict(yaml.safe_load(existing(path).read_bytes()))


def _resolved(value: Any, root: dict[str, Any]) -> Any:
    """Follows each `${a.b}` that names an entry of the same file."""
    if isinstance(value, dict):
        return {key: _resolved(part, root) for key, part in value.items()}
    if isinstance(value, str) and (reference := re.fullmatch(r"\$\{([\w.]+)\}", value)):
        target: Any = root
        for key in reference[1].split("."):
            target = target.get(key) if isinstance(target, dict) else None
        return _resolved(target, root)
    return value


def _tokenizer_sizes(codec: dict[str, Any]) -> dict[str, Any]:
    return PUBLISHED | {
        "size": codec["resolution"],
        "channels": codec["channels"],
        "codes": codec["num_codebook_vectors"],
        "code_width": codec["latent_dim"],
    }


def _stack_sizes(transformer: dict[str, Any]) -> dict[str, Any]:
    names = {"layers": "n_layer", "heads": "n_head", "width": "n_embd"}
    return {ours: transformer[theirs] for ours, theirs in names.items()}


def _gpt_sizes(config: dict[str, Any]) -> dict[str, Any]:
    return _stack_sizes(config["transformer"]) | {
        "tokenizer": _tokenizer_sizes(config["codec"]),
        "context": config["num_frames"],
        "skip": config["frame_skip"],
        "vectors": config["transformer"]["use_vqemb"],
        "start": config["sos_token"],
        "positions": config["transformer"]["block_size"],
    }


def _denoiser_sizes(config: dict[str, Any]) -> dict[str, Any]:
    model = config["model"]["params"]
    diffusion = model["diffusion_config"]["params"]
    transformer = diffusion["transformer_config"]["params"]
    check_choice("alpha_init_type", diffusion["alpha_init_type"], ["alpha1"])
    for key, supported in _VARIANT.items():
        check_choice(key, transformer[key], [supported])
    return _stack_sizes(transformer) | {
        "tokenizer": _tokenizer_sizes(model["content_codec_config"]["params"]["args"]),
        "context": diffusion["condition_emb_config"]["params"]["num_cond_frames"],
        "skip": model["frame_skip"],
        "levels": diffusion["diffusion_step"],
        "context_width": transformer["condition_dim"],
        "expansion": transformer["mlp_hidden_times"],
    }


def _used(stored: Checkpoint) -> Checkpoint:
    return Checkpoint(stored.path, {k: v for k, v in stored.items() if not _UNUSED.search(k)})


def _tokenizer(stored: Checkpoint, prefix: str) -> Checkpoint:
    return _used(stored.part(*(prefix + name for name in Tokenizer.PARTS), strip=prefix))


def _joined(tokenizer: Checkpoint, rest: Checkpoint) -> Checkpoint:
    return Checkpoint(rest.path, {f"vqgan.{k}": v for k, v in tokenizer.items()} | _used(rest))


def _gpt(path: Path) -> Checkpoint:
    stored = Checkpoint.read(path)
    return _joined(_tokenizer(stored, "vqgan."), stored.part("transformer."))


def _denoiser(path: Path) -> Checkpoint:
    tokenizer = _tokenizer(Checkpoint.read(path), "content_codec.model.")
    return _joined(tokenizer, Checkpoint.read(path, "ema"))
