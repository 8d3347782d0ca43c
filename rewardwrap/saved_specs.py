"""Reads an env's spec from JSON, whichever release wrote it."""

import json
import sys
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

_MOVED = {"rewardwrap.wrappers.conditions": "rewardwrap.priors.conditions"}
"""The new names of modules that 0.1.0 wrote into specs, for wrappers with no public name."""


def load_spec(text: str) -> EnvSpec:
    """Reads an env's spec from JSON, even if an earlier release of rewardwrap wrote it.

    Args:
        text: What `env.spec.to_json()` returned.

    Returns:
        A spec for `gym.make`.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> text = rw.make("Pendulum-v1", action_repeat=4).spec.to_json()
        >>> gym.make(rw.load_spec(text)).spec.max_episode_steps
        50
    """
    fields = json.loads(text)
    wrappers = fields["additional_wrappers"]
    named = [each for each in wrappers if each["entry_point"].startswith("rewardwrap.")]
    for wrapper in named:
        module, name = wrapper["entry_point"].split(":")
        is_public = hasattr(sys.modules["rewardwrap"], name)
        wrapper["entry_point"] = (
            f"{'rewardwrap' if is_public else _MOVED.get(module, module)}:{name}"
        )
    spec = EnvSpec.from_json(json.dumps(fields))
    if named and str(spec.entry_point).startswith("rewardwrap."):
        # Gymnasium refuses a spec unless it lists the entry point's wrappers as they are now.
        create: Any = load_env_creator(str(spec.entry_point))
        with create(**spec.kwargs) as env:
            env.unwrapped.spec = EnvSpec(spec.id, spec.entry_point)
            made = env.spec.additional_wrappers
        spec.additional_wrappers = (*made, *spec.additional_wrappers[len(made) :])
    return spec
