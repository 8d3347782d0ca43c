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
    """Fits a reward model or an action prior to data, and saves it.

    An interrupted fit resumes when it is run again. A finished model is never overwritten.

    Args:
        kind: "tokenizer", "viper", "diffusion", "contrastive", "genrl" or "prior".
        data: Videos, in any form that demos may have. For a prior, episodes with actions.
        out: The folder in which to save the model.
        **settings: The settings of that kind of model, such as `preset`, `steps` and `device`.

    Returns:
        The folder, for the reward's `model=`.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> good, bad = np.random.randint(256, size=(2, 2, 8, 64, 64, 3), dtype=np.uint8)
        >>> rw.rewards.fit("contrastive", good, "runs/model", negatives=bad, steps=1).name
        'model'
    """
    importlib.import_module(KINDS[check_choice("kind of model", kind, KINDS)]).fit(
        data, out, **settings
    )
    return Path(out).expanduser()
