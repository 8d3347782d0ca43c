"""How often demos are wrongly refused or split, how often faults are found, and opening time.

python -m benchmarks.demos [opening] [teaching] [tuned] [held-out]
.venv-robots/bin/python -m benchmarks.demos robots
"""

import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import rewardwrap as rw
from benchmarks.teaching.tasks import FOLDER
from rewardwrap.demos import find_demos, find_videos
from rewardwrap.demos.matching import match_shot, other_cameras, sample_frames, shot_of
from rewardwrap.demos.splitting import episode_spans, thumbnail
from rewardwrap.demos.transforms import transform
from rewardwrap.integrations.rollouts import random_policy, record_episode
from rewardwrap.media.images import View
from rewardwrap.media.videos import count_frames, iter_frames, read_frames, write_video

STARTS = {"draft": 3, "exact": 1}  # First frames at each render quality.
FAULTS = ["flip", "mirror", "rotate_180", "rotate_right", "bgr"]

# The thresholds were chosen on the teaching tasks and on these, whose demos are filmed here.
TUNED = ["Ant-v5", "HalfCheetah-v5", "Humanoid-v5", "Swimmer-v5", "Taxi-v4", "reacher-easy"]
TUNED += ["quadruped-walk", "swimmer-swimmer6", "Hopper-v5", "HumanoidStandup-v5", "Walker2d-v5"]
HELD_OUT = ["Reacher-v5", "Pusher-v5", "InvertedDoublePendulum-v5", "acrobot-swingup"]
HELD_OUT += ["cheetah-run", "manipulator-bring_ball", "fish-swim", "humanoid-stand", "hopper-hop"]
HELD_OUT += ["pendulum-swingup", "finger-turn_hard", "FrozenLake-v1", "CliffWalking-v1"]
HELD_OUT += ["ale_py:ALE/Pong-v5", "ale_py:ALE/Breakout-v5"]
ROBOTS = {"window-open-v3": "corner3", "push-v3": "corner", "pick-place-v3": "corner2"}
ROBOTS |= {"drawer-close-v3": "corner4", "faucet-open-v3": "topview", "assembly-v3": "corner3"}


def make(name, seed, **options):
    if name in ROBOTS:
        options |= {"camera": ROBOTS[name], "env_kwargs": {"env_name": name, "seed": seed}}
        return rw.make("metaworld:Meta-World/MT1", action_repeat=3, **options)
    return rw.make(f"rewardwrap/{name}-v0" if name.islower() else name, **options)


def filmed(name, folder):
    """Three H.264 episodes, with other placements and shading than the env's frames."""
    with make(name, 0, quality="fast", episode_length=30) as env:
        for seed in range(3):
            policy = random_policy(env, seed)
            if name in ROBOTS:
                from metaworld.policies import ENV_POLICY_MAP

                policy = ENV_POLICY_MAP[name]().get_action
            frames = record_episode(env, policy, seed, (128, 128)).frames
            write_video(folder / f"{seed}.mp4", frames)
    return find_videos(folder)


def first_frames(name, shape):
    size, frames = (84, round(84 * shape[1] / shape[0])), []
    for quality, count in STARTS.items():
        with make(name, 1, quality=quality, pixels=size) as env:
            for seed in range(count):
                env.reset(seed=100 + len(frames) + seed)
                cameras = other_cameras(View(size), env)
                frames.append((shot_of(View(size), env), cameras))
    return frames


def outcome(demo, frame, cameras, right=None):
    """`right` is what a corrected demo must equal."""
    try:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            (matched,) = match_shot([demo], frame, lambda: cameras)
    except ValueError:
        return "refused"
    if matched is demo:
        return "warned" if said else "passed"
    return "corrected" if np.array_equal(read_frames(matched, View()), right) else "MISCORRECTED"


def measure(name, videos):
    demos, counts = [sample_frames(video) for video in videos], Counter()
    frames = first_frames(name, demos[0].shape[1:3])
    for demo in demos:
        darker = ((demo / 255) ** 1.3 * 230).astype(np.uint8)
        counts.update(f"clean {outcome(own, *frame)}" for own in (demo, darker) for frame in frames)
    for fault in FAULTS:
        for demo, frame in zip(demos[:2], (frames[0], frames[-1]), strict=True):
            wrong = np.array([transform([fault], each) for each in demo])
            counts[f"faulty {outcome(wrong, *frame, demo)}"] += 1
    frame, cameras = frames[0]
    others = [own for own in (cameras or {}).values() if not np.array_equal(own.frame, frame.frame)]
    counts.update(f"another camera {outcome(demos[0], own, cameras)}" for own in others)
    episodes = [np.array([thumbnail(frame) for frame in iter_frames(video)]) for video in videos]
    cuts = {first for first, _ in episode_spans(np.concatenate(episodes))[1:]}
    resets = np.cumsum(list(map(len, episodes)))[:-1]
    counts["resets"], counts["videos"] = len(resets), len(videos)
    counts["resets found"] = sum(bool({reset, reset + 1} & cuts) for reset in resets)
    counts["other cuts"] = len(cuts) - counts["resets found"]
    counts["videos wrongly split"] = sum(len(episode_spans(own)) > 1 for own in episodes)
    print(name, dict(counts), flush=True)
    return counts, demos[0], frames[0]


def group(title, sources):
    results = [measure(name, videos) for name, videos in sources]
    total = sum((counts for counts, _, _ in results), Counter())
    pairs = [(a[1], b[2]) for a in results for b in results if a is not b]
    total.update(f"another task {outcome(demo, *frame)}" for demo, frame in pairs)
    print(f"\n{title}: {dict(sorted(total.items()))}\n")


def opening(folder):
    from tests.datasets_on_disk import lerobot, slide

    episodes = [{"front": slide(100), "wrist": slide(100)}] * 1000
    lerobot(folder, episodes, successes=[True] * 1000, per_file=1000)
    start = time.process_time()
    demos = find_demos({"path": folder, "camera": "front", "episodes": [3, 250, 500, 750, 999]})
    opened = time.process_time()
    frames = sum(len(list(iter_frames(demo))) for demo in demos)
    assert frames == sum(map(count_frames, demos)) == 500
    print(
        f"5 of 1,000: {opened - start:.3f} s to open, {time.process_time() - opened:.3f} to decode"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        tempfile.tempdir = temporary  # Each refusal leaves a picture.
        for part in sys.argv[1:] or ["opening", "teaching", "tuned", "held-out"]:
            if part == "opening":
                opening(Path(temporary, "lerobot"))
            elif part == "teaching":
                tasks = [
                    own for own in sorted((FOLDER / "demos").iterdir()) if own.name[-2:] != "v3"
                ]
                group(part, ((own.name, find_videos(own)) for own in tasks))
            else:
                names = {"tuned": TUNED, "held-out": HELD_OUT, "robots": ROBOTS}[part]
                group(part, ((name, filmed(name, Path(temporary, name))) for name in names))
