"""Good demos that must be read as they are, and labels that must survive an edit."""

import runpy
import warnings

import h5py
import numpy as np
import pytest
from datasets_on_disk import slide

import rewardwrap as rw
from rewardwrap.demos import find_demos
from rewardwrap.demos.matching import Still
from rewardwrap.integrations.rollouts import record_episode
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_frames, write_video
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.progress.termination import termination_shown


def recording(success=None, terminated=True, rewards=0.0):
    frames, zeros = slide(12), np.zeros(12)
    return rw.Recording(
        frames, zeros, zeros[1:], zeros[1:] + rewards, terminated, False, 30, success=success
    )


@pytest.mark.parametrize("seed", [3, 15])
def test_one_swing_up_is_not_split(seed, root):
    policy = runpy.run_path(str(root / "docs" / "examples" / "pendulum_policy.py"))["swing_up"]
    frames = record_episode(rw.make("Pendulum-v1"), policy, seed, (84, 84)).frames
    assert len(find_demos(frames)) == 1


def test_dropped_frames_are_no_reset(demo):
    assert len(find_demos(np.delete(read_frames(demo, View((84, 84))), [18, 19, 20], 0))) == 1


@pytest.mark.parametrize("other", [(0, 0, 220), (0, 220, 0)])
def test_the_demo_of_another_goal_is_neither_recoloured_nor_refused(other):
    def block(colour):
        frames = np.full((12, 48, 48, 3), 128, np.uint8)
        for t, frame in enumerate(frames):
            frame[16:32, 2 * t : 2 * t + 16] = colour
        return frames

    demos = {"red": block((220, 0, 0)), "other": block(other)}
    reward = rw.rewards.PerFrame(len, size=48)
    goals = Goals(reward, demos, "task", lambda v: read_frames(v[0], View()), find=find_demos)
    with warnings.catch_warnings(action="ignore"):
        goals.match(reward, Still(demos["red"][0]).run, strict=True)
    assert np.array_equal(goals.by_name["other"], demos["other"])


def test_a_recorded_success_and_an_edited_recording_say_what_termination_means(tmp_path):
    assert termination_shown(recording(success=True, rewards=0.1), slide(12)) == "success"
    assert termination_shown(recording(rewards=0.1), slide(12)) == "failure"
    recording().save(tmp_path / "a.npz")
    (unchecked,) = find_demos({"path": tmp_path / "a.npz", "check": False})
    assert termination_shown(unchecked, slide(12)) == "success"


@pytest.mark.parametrize("pattern", ["*", "**/*.mp4"])
def test_a_pattern_follows_the_rules_of_a_folder(pattern, tmp_path):
    for name, success in (("0", True), ("1", False)):
        recording(success).save(tmp_path / f"{name}.npz")
        write_video(tmp_path / f"{name}.mp4", slide(12))
    write_video(tmp_path / "failed" / "2.mp4", slide(12))
    write_video(tmp_path / "3.mp4", slide(12))
    (tmp_path / "link.mp4").symlink_to(tmp_path / "3.mp4")
    with pytest.warns(UserWarning, match="2 of 4 episodes are failures"):
        assert [path.name for path in find_demos(f"{tmp_path}/{pattern}")] == ["0.npz", "3.mp4"]


def test_states_beside_a_folder_of_videos_are_passed_over(tmp_path):
    write_video(tmp_path / "videos" / "0.mp4", slide(12))
    with h5py.File(tmp_path / "states.h5", "w") as file:
        file["qpos"] = np.zeros(3)
    assert find_demos(tmp_path) == [tmp_path / "videos" / "0.mp4"]
