import gymnasium as gym
import numpy as np
import pytest
import torch
from fake_simulators import (
    EXACT,
    LAST_SEEN,
    BaseEnv,
    IsaacLab,
    ManiSkillVectorEnv,
    Mjlab,
    paid,
    shown,
)

import rewardwrap as rw
from rewardwrap.rewards import PerClip, PerFrame
from rewardwrap.vector.frames import as_frames


def started(env, **options):
    envs = rw.wrap(env, **{"frames_from": "camera", "reward": shown(), **options})
    envs.reset()
    return envs


def own_buffer(rgb):
    return rgb


SIMULATORS = {
    "ManiSkill": (lambda lengths: ManiSkillVectorEnv(BaseEnv(lengths)), EXACT),
    "Isaac Lab, finals": (lambda lengths: IsaacLab(lengths, compute_final_obs=True), EXACT),
    "Isaac Lab": (IsaacLab, LAST_SEEN),
    "Isaac Lab from gym.make": (lambda n: gym.wrappers.OrderEnforcing(IsaacLab(n)), LAST_SEEN),
    "Isaac Lab, one buffer": (lambda lengths: IsaacLab(lengths, camera=own_buffer), LAST_SEEN),
    "Isaac Lab, finals in one buffer": (
        lambda lengths: IsaacLab(lengths, camera=own_buffer, compute_final_obs=True),
        LAST_SEEN,
    ),
    "mjlab": (Mjlab, LAST_SEEN),
}
every_simulator = pytest.mark.parametrize(("make", "expected"), SIMULATORS.values(), ids=SIMULATORS)


@every_simulator
def test_an_ending_step_is_never_scored_on_the_next_episode(make, expected):
    assert paid(started(make([2, 3])), 6) == expected


@every_simulator
def test_the_same_holds_for_late_rewards_in_inference_mode(make, expected):
    envs = started(make([2, 3]), reward=shown(every=3), pixels=4, frame_stack=2)
    with torch.inference_mode():
        rewards = paid(envs, 4)
    short, long = np.hstack([rewards, paid(envs, 2)])
    assert short[1::2].tolist() == np.reshape(expected[0], (3, 2)).sum(1).tolist()
    assert long[2::3].tolist() == np.reshape(expected[1], (2, 3)).sum(1).tolist()


@every_simulator
def test_stacks_start_afresh_with_each_episode(make, expected):
    envs = started(make([2, 3]), pixels=4, frame_stack=2)
    steps = [envs.step(torch.zeros(2, 1)) for _ in range(3)]
    seen = [step[0][:, ::3, 0, 0].tolist() for step in steps]
    assert seen == [[[0, 1], [0, 1]], [[10, 10], [1, 2]], [[10, 11], [10, 10]]]
    if finals := [steps[1][4][k] for k in ("final_obs", "final_observation") if k in steps[1][4]]:
        assert finals[0][0, ::3, 0, 0].tolist() == expected[0][:2]


def test_an_episode_of_one_step_is_scored_on_its_own_first_frame():
    assert paid(started(Mjlab([1, 2])), 4) == [[0, 10, 20, 30], [1, 1, 11, 11]]


def test_what_the_trainer_does_to_an_observation_changes_no_score():
    envs = started(IsaacLab([2]))
    envs.step(torch.zeros(1, 1))[0]["camera"].fill_(99)
    assert paid(envs, 1) == [[1]]


def test_a_final_observation_of_an_earlier_step_is_not_used_again():
    envs = started(IsaacLab([3], compute_final_obs=True))
    assert paid(envs, 3) == [[1, 2, 3]]
    assert "final_obs" not in envs.step(torch.zeros(1, 1))[4]
    envs.unwrapped.user_resets = True
    assert paid(envs, 2) == [[11, 21]]


@pytest.mark.parametrize("option", ["env_ids", "env_idx", "reset_mask"])
def test_mjlab_without_auto_reset_is_scored_to_its_last_frame(option):
    envs = started(Mjlab([2, 3], auto_reset=False))

    def reset(rows):
        chosen = np.isin([0, 1], rows) if option == "reset_mask" else rows
        envs.reset(**{option: chosen} if option == "env_ids" else {"options": {option: chosen}})

    assert paid(envs, 6, reset) == EXACT


@pytest.mark.parametrize("frames_from", ["camera", None])
def test_maniskill_without_auto_reset_can_be_rendered(frames_from):
    envs = started(ManiSkillVectorEnv(BaseEnv([2, 3]), auto_reset=False), frames_from=frames_from)
    assert paid(envs, 6, lambda rows: envs.reset(options={"env_idx": rows})) == EXACT


@pytest.mark.parametrize(
    "options",
    [{"env_idx": torch.tensor([0])}, {"env_idx": [0]}, {"reset_mask": np.array([True, False])}],
)
def test_a_partial_reset_of_maniskill_leaves_the_other_env_and_its_reward_alone(options):
    envs = started(ManiSkillVectorEnv(BaseEnv([9, 9])), reward=shown(every=3))
    paid(envs, 1)
    envs.reset(options=options)
    assert paid(envs, 3) == [[0, 0, 11 + 12 + 13], [0, 1 + 2 + 3, 0]]


def test_the_wrapped_env_keeps_the_simulators_interface():
    simulator = Mjlab([5, 5], auto_reset=False)
    envs = rw.wrap(rw.wrap(simulator, frame_stack=2), frames_from="camera")
    assert envs.unwrapped is simulator
    assert (envs.cfg, envs.device, envs.max_episode_length) == (simulator.cfg, "cpu", 5)
    assert envs.single_observation_space["policy"] == gym.spaces.Box(-np.inf, np.inf, (2, 1))
    assert envs.action_space.shape == (2, 1)
    assert not hasattr(envs, "get_observations")
    envs.reset()
    envs.episode_length_buf = torch.tensor([0, 4])
    assert envs.step(envs.action_space.sample())[3].tolist() == [False, True]
    envs.reset(env_ids=[1])
    assert simulator.episode_length_buf.tolist() == [1, 0]
    envs.close()
    assert simulator.closed


def test_a_lab_env_takes_a_seed_and_says_what_it_is():
    envs = started(IsaacLab([2, 3]), seed=3)
    assert envs.observation_space["camera"].shape == (2, 6, 8, 3)
    assert "per_frame" in repr(envs).lower().replace("perframe", "per_frame")
    assert "IsaacLab(num_envs=2)" in repr(envs)


@pytest.mark.parametrize("tensors", [False, True])
def test_actions_in_bfloat16_reach_the_simulator_so_and_the_reward_as_float32(tensors):
    seen = []
    reward = PerFrame(lambda a: seen.append(a) or a[:, 0], 2, inputs="actions", tensors=tensors)
    envs = started(IsaacLab([4]), reward=reward)
    envs.step(torch.tensor([[0.25]]))
    rewards = envs.step(torch.tensor([[0.5]], dtype=torch.bfloat16))[1]
    assert (rewards.tolist(), rewards.dtype) == ([0.75], torch.float32)
    assert envs.unwrapped.actions.dtype == torch.bfloat16
    assert str(seen[0].dtype).endswith("float32")


@pytest.mark.parametrize("convert", [torch.Tensor.float, torch.Tensor.half, torch.Tensor.numpy])
def test_floats_from_0_to_1_become_the_bytes_that_they_were(convert):
    original = torch.arange(256, dtype=torch.uint8).reshape(2, 8, 16, 1).repeat(1, 1, 1, 3)
    frames = as_frames(convert(original.permute(0, 3, 1, 2) / 255))
    assert str(frames.dtype).endswith("uint8")
    assert torch.is_tensor(frames) == (convert is not torch.Tensor.numpy)
    assert frames.tolist() == original.tolist()


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        (lambda rgb: rgb / 255 - 0.5, r'from -0\.49.*"normalize": False'),
        (lambda rgb: rgb * 100.0, "from 100 to 100.*divide by 255"),
        (lambda rgb: rgb * torch.nan, "from nan"),
    ],
)
def test_other_floats_are_refused_with_their_range(camera, message):
    with pytest.raises(ValueError, match=message):
        paid(started(IsaacLab([3], camera=camera)), 1)


class TrainersWrapper:
    def __init__(self, env):
        self.env, self.unwrapped, self.num_actions = env, env, 1


FROM_THE_START = PerClip(lambda clips: clips[:, 0, 0, 0, 0], 2, 2, window="episode")


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (BaseEnv([2]), {}, r"bare ManiSkill.*ManiSkillVectorEnv\(env\).*CPUGymWrapper"),
        (gym.Wrapper(BaseEnv([2, 2])), {}, "bare ManiSkill"),
        (ManiSkillVectorEnv(BaseEnv([2])), {"frames_from": None}, "frames_from.*auto_reset=False"),
        (Mjlab([2], auto_reset=False), {"frames_from": None}, "frames_from="),
        (Mjlab([2]), {"frames_from": "rgb"}, r"names 'rgb'.*\['policy', 'camera'\]"),
        (Mjlab([2]), {"action_repeat": 2}, "action_repeat must.*decimation"),
        (Mjlab([2]), {"action_scale": True}, "finite bounds"),
        (TrainersWrapper(Mjlab([2])), {}, "rw.wrap on the simulator first"),
        (IsaacLab([2], num_rerenders_on_reset=0), {"reward": FROM_THE_START}, "num_rerenders"),
    ],
)
def test_what_cannot_work_is_refused_when_wrapping(env, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rw.wrap(env, **{"frames_from": "camera", "reward": shown(), **options})


def test_a_batch_cannot_be_one_env_of_a_vector_env():
    with pytest.raises(TypeError, match="IsaacLab is a batch of envs already"):
        rw.make_vec(lambda: IsaacLab([2]), 2)


def test_a_partial_reset_that_isaac_lab_cannot_do_is_refused():
    envs = started(IsaacLab([5, 5], num_rerenders_on_reset=0))
    paid(envs, 1)
    with pytest.raises(ValueError, match="can only reset all envs"):
        envs.reset(env_ids=[0])
    assert paid(envs, 1) == [[2], [2]]
