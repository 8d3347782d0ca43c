"""Switching, freezing, saving and syncing the rewards of an env, under any other wrappers."""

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
        own = getattr(layer, "__dict__", {})
        if isinstance(own.get("engine"), Engine):
            return [own["engine"]]
        if isinstance(own.get("envs"), list):
            return [engine for inner in own["envs"] for engine in engines(inner)]
    return []


def terms(holder: Any, name: str | None = None) -> list[Reward]:
    """The distinct reward objects of an env, or just those called `name`.

    Here and in the functions below, a reward object or a list of them can stand for the env.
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
    """Pays the named term, or all, from the next step on, whatever its `start_step`."""
    for reward in terms(env, name):
        reward.schedule.mode = "on"


def disable(env: Any, name: str | None = None) -> None:
    """Stops rendering for, scoring and paying the named term, or all. Unpaid steps are dropped."""
    for reward in terms(env, name):
        reward.schedule.mode = "off"


def freeze(env: Any, name: str | None = None, *, frozen: bool = True) -> None:
    """Stops the named term, or all, from learning. It goes on paying."""
    for reward in terms(env, name):
        reward.schedule.frozen = frozen


def sync(source: Any, target: Any) -> None:
    """Copies weights, step counts and switches from a training env to an evaluation env."""
    shared = terms(source)  # A reward that both envs hold is in step already.
    rewards = [reward for reward in terms(target) if reward not in shared]
    _restore(rewards, *_snapshot(source, weights_only=True), origin="The source env")


def save(env: Any, path: PathLike) -> None:
    """Saves all that the rewards have learned, with step counts and switches, in a folder.

    Raises:
        FileExistsError: If an env with `training=False` would replace the state of a training env.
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
    """Restores what `save` wrote. Each of the env's terms must be in it, with its name and type.

    Args:
        path: The folder that was given to `save`, the file in it, or a folder that holds "reward".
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
                f"These envs each have their own {reward.name!r}, so there is no one state. Pass "
                "one of them, or let them share: use rw.make_vec, rw.register or one reward object."
            )
        schedule = reward.schedule
        schedule.wait()
        states[reward.name] = reward.state(weights_only)
        headers[reward.name] = {"type": reward.kind, "steps": schedule.steps, "mode": schedule.mode}
        if not weights_only:
            headers[reward.name]["frozen"] = schedule.frozen
    return states, headers


def _restore(
    rewards: list[Reward], states: dict[str, State], headers: dict[str, Any], origin: str
) -> None:
    theirs = {name: header["type"] for name, header in headers.items()}
    ours = {reward.name: reward.kind for reward in rewards}
    if not ours.items() <= theirs.items():
        raise ValueError(f"{origin} has the rewards {theirs}, but this env has {ours}.")
    changed: list[tuple[Reward, State]] = []
    try:
        for reward in rewards:
            reward.schedule.wait()
            # If a later term refuses its state, the earlier ones go back to theirs.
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


def _copy(state: State) -> State:
    return {key: array.copy() for key, array in state.items()}
