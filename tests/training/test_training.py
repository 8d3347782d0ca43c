"""The fitting loop, on a model that learns one number."""

import shutil

import numpy as np
import pytest
import torch
from scenes import FIXTURES

from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import Settings, Task, split, train
from rewardwrap.training.models import describe_model, read_weights, save_model, workspace

SETTINGS = Settings(steps=40, learning_rate=0.3, device="cpu", precision="fp32")


class Mean(Task):
    """Pulled towards the value of each episode that it is shown."""

    def __init__(self, values, stop_at=None):
        super().__init__()
        self.value = torch.nn.Parameter(torch.randn(()) / 100)
        self.values, self.stop_at = np.array(values), stop_at
        self.seen, self.steps = {True: set(), False: set()}, []

    def loss(self, episodes, random):
        self.seen[self.training] |= set(episodes.tolist())
        return (self.value + torch.randn(()) / 100 - self.values[random.choice(episodes)]) ** 2

    def stepped(self, step):
        self.steps.append(step)
        if step == self.stop_at:
            raise KeyboardInterrupt


def fitted(path, values=(2,) * 10, stop_at=None, data=None, **settings):
    return train(lambda: Mean(values, stop_at), len(values), SETTINGS.changed(settings), path, data)


def test_it_learns_and_never_fits_an_episode_that_it_validates_on(tmp_path):
    task = fitted(tmp_path / "mean", validation=0.3)
    assert task.value.item() == pytest.approx(2, abs=0.1)
    assert len(task.seen[False]) == 3 and task.seen[True] == set(range(10)) - task.seen[False]


@pytest.mark.parametrize(("count", "share", "held"), [(1, 0.1, 0), (2, 0.9, 1), (30, 0.1, 3)])
def test_the_split_leaves_something_to_fit(count, share, held):
    assert [len(part) for part in split(count, share, 0)] == [count - held, held]


def test_the_weights_that_validate_best_are_kept(tmp_path):
    values = np.full(2, 3.0)
    values[split(2, 0.1, 0)[1]] = 1  # The model passes this on its way to 3.
    assert fitted(tmp_path / "best", values).value.item() == pytest.approx(1, abs=0.3)
    assert fitted(tmp_path / "last", values[values > 2]).value.item() == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("validation", [0, 0.2])
def test_a_stopped_fit_goes_on_to_the_same_weights(tmp_path, validation):
    settings = {"values": range(10), "validation": validation}
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "stopped", stop_at=7, **settings)
    resumed = fitted(tmp_path / "stopped", **settings)
    assert resumed.steps == list(range(7, 41))
    assert resumed.value == fitted(tmp_path / "whole", **settings).value
    assert resumed.value != fitted(tmp_path / "other", seed=1, **settings).value


@pytest.mark.parametrize("change", [{"seed": 1}, {"data": "other"}, {"steps": 50}])
def test_it_will_not_go_on_with_other_data_or_settings(tmp_path, change):
    fitted(tmp_path / "mean")
    with pytest.raises(ValueError, match=f"unfinished fit with {next(iter(change))}="):
        fitted(tmp_path / "mean", **change)


def test_the_callers_random_stream_and_grad_mode_are_left_alone(tmp_path):
    before = torch.get_rng_state()
    with torch.inference_mode():
        assert fitted(tmp_path / "mean").value.item() == pytest.approx(2, abs=0.1)
    assert torch.equal(before, torch.get_rng_state())


def test_a_loss_that_is_not_finite_stops_the_fit(tmp_path):
    with pytest.raises(ValueError, match="is nan after 0 steps"):
        fitted(tmp_path / "mean", [np.nan])


@pytest.mark.parametrize(
    "bad", [{"step": 1}, {"steps": 0}, {"validation": 1}, {"precision": "fp16"}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SETTINGS.changed(bad)


def test_a_model_is_saved_once_and_read_by_its_kind(tmp_path):
    with pytest.raises(KeyboardInterrupt), workspace(tmp_path) as work:
        fitted(work / "mean", stop_at=7)
    with pytest.raises(FileNotFoundError, match="Run its fit again"):
        describe_model(tmp_path, "mean")
    with workspace(tmp_path) as work:
        task = fitted(work / "mean")
        save_model(tmp_path, "mean", task.state_dict(), {"width": 1})
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    path, header = describe_model(tmp_path, "mean")
    assert header["width"] == 1 and read_weights(path)["value"] == task.value
    with pytest.raises(ValueError, match="'mean' model, but this needs 'viper'"):
        describe_model(tmp_path, "viper")
    with pytest.raises(FileExistsError, match="holds a model already"), workspace(tmp_path):
        pass


def test_runs_of_rows_stay_inside_their_episodes(tmp_path):
    episodes = Episodes([np.arange(3), np.arange(10, 15), np.arange(20, 29)], tmp_path)
    chosen, starts = episodes.draw(np.array([0, 1]), 100, np.random.default_rng(0), span=3)
    runs = episodes.at(chosen, starts[:, None] + np.arange(3))
    assert set(map(tuple, runs)) == {(0, 1, 2), (10, 11, 12), (11, 12, 13), (12, 13, 14)}
    assert isinstance(episodes.rows, np.memmap) and not list(tmp_path.iterdir())


def test_an_unfinished_fit_of_version_1_goes_on(tmp_path):
    shutil.copy(FIXTURES / "unfinished-fit-v1.safetensors", tmp_path / "old")
    resumed = fitted(tmp_path / "old")
    assert resumed.steps[0] == 7 and resumed.value.item() == pytest.approx(2, abs=0.1)
