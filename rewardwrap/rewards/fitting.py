"""The kinds of model that can be fitted."""

import importlib
from pathlib import Path
from typing import Any

from rewardwrap.checks import check_choice
from rewardwrap.media.files import PathLike

KINDS = {
    "tokenizer": "rewardwrap.rewards.tokens.tokenizer",
    "viper": "rewardwrap.rewards.viper.fitting",
    "diffusion": "rewardwrap.rewards.diffusion.fitting",
    "contrastive": "rewardwrap.rewards.contrastive.fitting",
    "genrl": "rewardwrap.rewards.genrl.fitting",
    "prior": "rewardwrap.priors",
}
"""Each of these modules has `fit(data, out, **settings)`."""


def fit(kind: str, data: Any, out: PathLike, **settings: Any) -> Path:
    """Fits a model to `data` and saves it in the folder `out`, which it returns.

    A fit that was stopped goes on when it is run again. A finished model is never overwritten.
    """
    importlib.import_module(KINDS[check_choice("kind of model", kind, KINDS)]).fit(
        data, out, **settings
    )
    return Path(out).expanduser()
