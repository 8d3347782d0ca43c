"""`rewardwrap fit`: fits a reward's model, or an action prior, to episodes."""

from pathlib import Path

import tyro

from rewardwrap.cli.arguments import parse_options, parse_spec
from rewardwrap.rewards import fitting


def fit(
    kind: tyro.conf.Positional[str],
    data: tyro.conf.Positional[str],
    out: Path,
    steps: int | None = None,
    seed: int | None = None,
    preset: str | None = None,
    tokenizer: Path | None = None,
    negatives: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    options: str = "{}",
) -> None:
    """Fits a model to episodes. If the fit is interrupted, the same command resumes it.

    Args:
        kind: viper, diffusion, contrastive, genrl, tokenizer or prior.
        data: A video or recording, a folder of them, or a dataset, with any selection as JSON.
        out: The folder for the model. A folder that holds a finished model is refused.
        steps: The number of gradient updates. By default, the preset's.
        seed: The seed for the weights, the batches and the validation split. By default 0.
        preset: "small", the default, or "published".
        tokenizer: For viper and diffusion, a model whose tokenizer is used instead of a new one.
        negatives: For contrastive, videos of a non-expert policy, such as a random one.
        device: "auto", "cpu" or a GPU such as "cuda:1".
        precision: "auto", "fp32" or "bf16".
        options: Any other settings for this kind of model, as JSON.
    """
    flags = {"steps": steps, "seed": seed, "preset": preset, "device": device}
    given = parse_options(
        options,
        **flags,
        precision=precision,
        tokenizer=tokenizer,
        negatives=None if negatives is None else parse_spec(negatives),
    )
    print(f"Saved the model in {fitting.fit(kind, parse_spec(data), out, **given)}.")
