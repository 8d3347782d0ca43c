"""DrQ-v2's protocol on walker-walk, against dm_control's own wrappers, Shimmy and EnvPool.

EnvPool has its own build of MuJoCo, and its ground has light and dark squares swapped. Its frames
are compared above the horizon, on its first episode. The timed ones start from other poses.
"""

import ctypes.util
import functools
from collections.abc import Callable, Iterator

import numpy as np
from gymnasium import wrappers

from benchmarks.speed import Row, rates
from rewardwrap.integrations import drq
from rewardwrap.simulators import suite
from rewardwrap.simulators.quality import limited, set_settings, settings_of

REPEAT, STACK, SIDE, STEPS = 2, 3, 84, 50
SKY = 36  # Rows of a frame that stay above the horizon when the walker falls.
PICTURE = {"height": SIDE, "width": SIDE, "camera_id": 0}
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, 6)).astype(np.float32)


class _Repeated:
    """dm_control has no repeat. Like DrQ-v2's, this one takes float32 actions."""

    def __init__(self, env) -> None:
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)

    def action_spec(self):
        return self._env.action_spec().replace(dtype=np.float32)

    def step(self, action):
        steps = [self._env.step(action.astype(float)) for _ in range(REPEAT)]
        return steps[-1]._replace(reward=sum(step.reward for step in steps))


def usual_episode(env, actions, camera: int = 0) -> tuple[list[np.ndarray], list[float]]:
    """The stacked observations and the rewards, from the reset on."""
    from dm_control.suite.wrappers import action_scale, pixels  # After a back end is chosen.

    env = action_scale.Wrapper(_Repeated(env), minimum=-1.0, maximum=1.0)
    env = pixels.Wrapper(env, render_kwargs={**PICTURE, "camera_id": camera})
    steps = [env.reset(), *map(env.step, actions)]
    frames = [step.observation["pixels"].transpose(2, 0, 1) for step in steps]
    frames = frames[:1] * (STACK - 1) + frames
    stacks = [np.concatenate(frames[t : t + STACK]) for t in range(len(steps))]
    return stacks, [step.reward or 0.0 for step in steps]


def shimmy_episode(env) -> list[np.ndarray]:
    import shimmy

    env = shimmy.DmControlCompatibilityV0(env, "rgb_array", PICTURE)
    env = wrappers.AddRenderObservation(wrappers.RepeatAction(env, REPEAT))
    env = wrappers.FrameStackObservation(env, STACK)  # The walker's actions need no scaling.
    steps = [env.reset(), *map(env.step, ACTIONS)]
    return [step[0].transpose(0, 3, 1, 2).reshape(-1, SIDE, SIDE) for step in steps]


def pool(**options):
    """EnvPool's walker, as one env on one thread. Its `frame_skip` counts physics steps."""
    for name in ("GL", "EGL"):  # It renders only if these are loaded, and does not load them.
        if path := ctypes.util.find_library(name):
            ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    import envpool

    return envpool.make("WalkerWalk-v1", "gymnasium", seed=0, frame_skip=10 * REPEAT, **options)


def pool_episode(env) -> list[np.ndarray]:
    return [step[0][0] for step in (env.reset(), *map(env.step, ACTIONS[:, None].astype(float)))]


def posed(env):
    """Makes a walker always start as EnvPool's first does, which no seed could."""
    cosines, sines = pool().reset()[0]["orientations"].reshape(-1, 2).T
    angles = np.arctan2(sines, cosines)  # Of the torso, and each leg's thigh, shin and foot.
    pose = [0, 0, angles[0], *(angles[[0, 1, 2, 0, 4, 5]] - angles[1:])]
    env.task.initialize_episode = lambda physics: np.copyto(physics.data.qpos, pose)
    return env


def wrapped_episode(env) -> list[np.ndarray]:
    return [step.observation for step in (env.reset(), *map(env.step, ACTIONS))]


def bare(env, quality: str, actions, repeat: int, look=len) -> Callable[[], None]:
    """The floor: the physics, one kept camera with a buffer of its size, and `look` at a frame."""
    from dm_control.mujoco import Camera

    physics, vis = env.physics, env.physics.model.vis
    vis.global_.offheight = vis.global_.offwidth = SIDE
    set_settings(physics.model, limited(settings_of(physics.model), quality, SIDE))
    camera = Camera(physics, **PICTURE)
    steps = repeat * round(env.control_timestep() / physics.timestep())

    def run() -> None:
        env.task.random.seed(0)
        env.reset()
        camera.render()
        for action in actions:
            physics.set_control(action)
            physics.step(steps)
            look(camera.render()[None])

    return run


def rows() -> Iterator[Row]:
    twin = posed(suite.load("walker", "walk"))
    pixels = pool(from_pixels=True, frame_stack=STACK, render_camera_id=0)
    peers = {
        "dm_control": lambda: usual_episode(twin, ACTIONS)[0],
        "Shimmy": functools.partial(shimmy_episode, twin),
        "EnvPool": functools.partial(pool_episode, pixels),
    }
    expected = {peer: np.array(run(), np.int16) for peer, run in peers.items()}
    runs, gaps = {}, {}
    for quality, tolerance in {"exact": 0, "fast": 0.5}.items():
        env = posed(drq.make("walker_walk", STACK, REPEAT, quality=quality))
        runs[quality] = functools.partial(wrapped_episode, env)
        runs[quality, "floor"] = bare(posed(suite.load("walker", "walk")), quality, ACTIONS, REPEAT)
        found = runs[quality]()
        for peer, frames in expected.items():
            shown = slice(SKY if peer == "EnvPool" else SIDE)
            errors = np.abs(found - frames)[:, :, shown].mean(axis=(1, 2, 3))  # Of 255, by step.
            assert errors.mean() <= tolerance, f"{quality} and {peer} differ by {errors.mean()}"
            gaps[quality, peer] = errors.max()
    runs |= peers
    speeds = dict(zip(runs, rates(STEPS, *runs.values(), rounds=4), strict=True))
    for (quality, peer), gap in gaps.items():
        work = f'DrQ-v2 pixels, "{quality}", against {peer}'
        yield Row(work, speeds[quality], speeds[peer], gap, speeds[quality, "floor"])
