"""Switches, freezes, saves and syncs the rewards of an env, under any other wrappers."""

from pathlib import Path
from typing import Any

from rewardwrap.checks import check_choice
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.reward import Reward, State
from rewardwrap.media.files import PathLike, read_arrays, read_header, write_arrays
from rewardwrap.simulators.adapters import layers

VERSION = 1
FILE = "reward.safetensors"


def engines(env: Any) -> list[Engine]:
    """The engine of `env`, or those of its sub-environments if they were wrapped one by one."""
    for layer in layers(env):
        attributes = getattr(layer, "__dict__", {})
        if isinstance(attributes.get("engine"), Engine):
            return [attributes["engine"]]
        if isinstance(attributes.get("envs"), list):
            return [engine for inner in attributes["envs"] for engine in engines(inner)]
    return []


def terms(holder: Any, name: str | None = None) -> list[Reward]:
    """Returns the reward objects of an env, under any other wrappers. Each is listed once.

    Args:
        holder: A wrapped env of any kind, a reward object or a list of reward objects.
        name: Return only the rewards with this name.

    Raises:
        ValueError: If the env has no learned reward in this process, or none with this name.

    Example:
        >>> import rewardwrap as rw
        >>> env = rw.make("Pendulum-v1", reward={"type": "success", "key": "is_success"})
        >>> rw.terms(env)[0].weight = 0.5
        >>> rw.terms(env)
        [Success(weight=0.5)]
    """
    if isinstance(holder, Reward | list):
        found = [holder] if isinstance(holder, Reward) else holder
    else:
        found = [reward for engine in engines(holder) for reward in engine.rewards]
    if not found or not all(isinstance(reward, Reward) for reward in found):
        raise ValueError(f"{holder} has no learned reward in this process. Wrap it with reward=.")
    if name is not None:
        check_choice("reward name", name, dict.fromkeys(reward.name for reward in found))
    return [reward for reward in dict.fromkeys(found) if name in (None, reward.name)]


def enable(env: Any, name: str | None = None) -> None:
    """Switches a reward on from the next step, even before its `start_step`.

    Args:
        env: A wrapped env, a reward object or a list of reward objects.
        name: The reward to switch on. By default, all of them.

    Example:
        >>> import rewardwrap as rw
        >>> late = rw.rewards.PerFrame(lambda frames: [1.0] * len(frames), start_step=10_000)
        >>> env = rw.make("Pendulum-v1", reward=late)
        >>> _ = env.reset(seed=0)
        >>> rw.enable(env)
        >>> env.step([0.0])[1]
        1.0
    """
    for reward in terms(env, name):
        reward.schedule.mode = "on"


def disable(env: Any, name: str | None = None) -> None:
    """Switches a reward off: nothing is rendered, scored or paid for it.

    Steps that it has not yet paid for are dropped.

    Args:
        env: A wrapped env, a reward object or a list of reward objects.
        name: The reward to switch off. By default, all of them.

    Example:
        >>> import rewardwrap as rw
        >>> one = rw.rewards.PerFrame(lambda frames: [1.0] * len(frames), name="one")
        >>> env = rw.make("Pendulum-v1", reward=one)
        >>> _ = env.reset(seed=0)
        >>> rw.disable(env, "one")
        >>> env.step([0.0])[1]
        0.0
    """
    for reward in terms(env, name):
        reward.schedule.mode = "off"


def freeze(env: Any, name: str | None = None, *, frozen: bool = True) -> None:
    """Stops a reward's online learning. The reward is still scored and paid.

    Args:
        env: A wrapped env, a reward object or a list of reward objects.
        name: The reward to freeze. By default, all of them.
        frozen: False lets the reward learn again.

    Example:
        >>> import rewardwrap as rw
        >>> env = rw.make("Pendulum-v1", reward={"type": "novelty"})
        >>> rw.freeze(env, "novelty")
        >>> rw.freeze(env, frozen=False)
    """
    for reward in terms(env, name):
        reward.schedule.frozen = frozen


def sync(source: Any, target: Any) -> None:
    """Copies the rewards' weights, step counts and on/off switches from one env to another.

    Args:
        source: The training env.
        target: The evaluation env.

    Raises:
        ValueError: If `source` lacks one of the rewards of `target`, by name and type.

    Example:
        >>> import rewardwrap as rw
        >>> env = rw.make("Pendulum-v1", reward={"type": "novelty"})
        >>> evaluation = rw.make("Pendulum-v1", reward={"type": "novelty"}, training=False)
        >>> rw.sync(env, evaluation)
    """
    shared = terms(source)  # A reward that both envs share needs no copy.
    rewards = [reward for reward in terms(target) if reward not in shared]
    _restore(rewards, *_snapshot(source, weights_only=True), origin="The source env")


def save(env: Any, path: PathLike) -> None:
    """Saves all that an env's rewards have learned, with their step counts and switches.

    Args:
        env: A wrapped env, a reward object or a list of reward objects.
        path: The folder in which to write reward.safetensors.

    Raises:
        FileExistsError: If an env with `training=False` would replace the state of a training env.

    Example:
        >>> import os
        >>> import rewardwrap as rw
        >>> rw.save(rw.make("Pendulum-v1", reward={"type": "novelty"}), "runs/example")
        >>> os.listdir("runs/example")
        ['reward.safetensors']
    """
    file = Path(path).expanduser() / FILE
    states, headers = _snapshot(env, weights_only=False)
    is_evaluation = bool(engines(env)) and not any(engine.training for engine in engines(env))
    if is_evaluation and file.exists() and not read_header(file, VERSION).get("evaluation"):
        raise FileExistsError(
            f"{file} holds a training env's state, which this env with training=False does not "
            "have in full. Save the training env, or choose another folder."
        )
    arrays = {f"{name}/{key}": a for name, state in states.items() for key, a in state.items()}
    write_arrays(file, arrays, {"rewards": headers, "evaluation": is_evaluation}, VERSION)


def load(env: Any, path: PathLike) -> None:
    """Restores the state that `save` wrote. If that fails, no reward is changed.

    A reward's frames are then drawn at the quality that its state was learned at.

    Args:
        env: A wrapped env, a reward object or a list of reward objects.
        path: The folder that was given to `save`, the file in it, or a checkpoint folder that has a
            subfolder "reward".

    Raises:
        FileNotFoundError: If there is no saved state at `path`.
        ValueError: If the saved state lacks one of the env's rewards, by name and type.

    Example:
        >>> import rewardwrap as rw
        >>> rw.save(rw.make("Pendulum-v1", reward={"type": "novelty"}), "runs/example")
        >>> resumed = rw.make("Pendulum-v1", reward={"type": "novelty"})
        >>> rw.load(resumed, "runs/example")
    """
    given = Path(path).expanduser()
    places = (given, given / FILE, given / "reward" / FILE)
    arrays, header = read_arrays(next(filter(Path.is_file, places), given / FILE), VERSION)
    states: dict[str, State] = {name: {} for name in header["rewards"]}
    for full_key, array in arrays.items():
        name, key = full_key.split("/", 1)
        states[name][key] = array
    _restore(terms(env), states, header["rewards"], origin=str(path))


def _snapshot(env: Any, weights_only: bool) -> tuple[dict[str, State], dict[str, Any]]:
    states, headers = {}, {}
    for reward in terms(env):
        if reward.name in states:
            raise ValueError(
                f"Each of these envs has its own reward {reward.name!r}, so there is no single "
                "state. Pass one of the envs, or make them share the reward with rw.make_vec, "
                "rw.register or one reward object."
            )
        schedule = reward.schedule
        schedule.wait()
        states[reward.name] = reward.state(weights_only)
        headers[reward.name] = {"type": reward.kind, "steps": schedule.steps, "mode": schedule.mode}
        if states[reward.name]:
            headers[reward.name]["quality"] = _quality(reward)
        if not weights_only:
            headers[reward.name]["frozen"] = schedule.frozen
    return states, headers


def _restore(
    rewards: list[Reward], states: dict[str, State], headers: dict[str, Any], origin: str
) -> None:
    saved = {name: header["type"] for name, header in headers.items()}
    present = {reward.name: reward.kind for reward in rewards}
    if not present.items() <= saved.items():
        raise ValueError(f"{origin} has the rewards {saved}, but this env has {present}.")
    for reward in rewards:
        learned_at, given = headers[reward.name].get("quality"), reward.given_quality
        if learned_at and given and learned_at != given:
            raise ValueError(
                f"{origin} learned {reward.name!r} from frames of quality {learned_at!r}, but this "
                f"reward has quality={given!r}. Leave that option out."
            )
    changed: list[tuple[Reward, State]] = []
    try:
        for reward in rewards:
            reward.schedule.wait()
            # If a later reward rejects its state, the earlier rewards are rolled back.
            before = _copy(reward.state()) if reward is not rewards[-1] else {}
            reward.load_state(_copy(states[reward.name]))
            changed.append((reward, before))
    except Exception as error:
        error.add_note(f"{origin} does not fit the reward {reward.name!r}. Nothing was changed.")
        for reward, before in changed:
            reward.load_state(before)
        raise
    for reward in rewards:
        header, schedule = headers[reward.name], reward.schedule
        schedule.steps = schedule.loaded_steps = header["steps"]
        schedule.mode = header["mode"]
        schedule.frozen = header.get("frozen", schedule.frozen)
        # A state that names no quality was learned at the env's.
        quality = header.get("quality") or reward.given_quality
        if states[reward.name] and quality not in (_quality(reward), reward.view.quality):
            reward.draw_at(quality)
            reward.drawn_quality = quality


def _quality(reward: Reward) -> str | None:
    return reward.drawn_quality if reward.is_set_up else reward.view.quality


def _copy(state: State) -> State:
    return {key: array.copy() for key, array in state.items()}
