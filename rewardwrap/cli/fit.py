"""`rewardwrap fit`: fits a reward's model, or an action prior, to episodes."""

from pathlib import Path

import tyro

from rewardwrap.cli.arguments import parse_options
from rewardwrap.rewards import fitting


def fit(
    kind: tyro.conf.Positional[str],
    data: tyro.conf.Positional[Path],
    out: Path,
    steps: int | None = None,
    seed: int | None = None,
    preset: str | None = None,
    tokenizer: Path | None = None,
    negatives: Path | None = None,
    device: str | None = None,
    precision: str | None = None,
    options: str = "{}",
) -> None:
    """Fits a model to episodes. If it is stopped, the same command goes on where it was.

    Args:
        kind: viper, diffusion, contrastive, genrl, tokenizer or prior.
        data: A video or recording, or a folder of them.
        out: The folder for the model. One that holds a finished model is refused.
        steps: Updates to make. By default, as many as the kind needs.
        seed: For the weights, the batches and the validation split. By default 0.
        preset: "small", the default, or "published".
        tokenizer: For viper and diffusion, a model whose tokenizer is used instead of a new one.
        negatives: For contrastive, videos of a policy that is no expert, such as a random one.
        device: "auto", "cpu" or such as "cuda:1".
        precision: "auto", "fp32" or "bf16".
        options: Any other settings of this kind, as JSON.
    """
    flags = {"steps": steps, "seed": seed, "preset": preset, "device": device}
    given = parse_options(
        options, **flags, precision=precision, tokenizer=tokenizer, negatives=negatives
    )
    print(f"Saved the model in {fitting.fit(kind, data, out, **given)}.")
