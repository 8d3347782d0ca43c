"""The simplified meshes and the measured detail of "fast" frames."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from dm_control import manipulation

import rewardwrap as rw
from benchmarks.speed.rendering import film
from rewardwrap.media.images import View
from rewardwrap.simulators import meshes, quality


def sheet(count):
    """A unit square in the plane z = 0, as 2 * count**2 triangles that face up."""
    cell = np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]])
    starts = np.indices((count, count)).reshape(2, -1).T
    flat = (starts[:, None, None] + cell).reshape(-1, 3, 2) / count
    return np.pad(flat, [(0, 0), (0, 0), (0, 1)])


def test_a_sheet_keeps_one_vertex_for_each_cell():
    # The coordinates 0, 1/3, 2/3 and 1 merge in pairs, so only the middle square is left.
    merged, is_kept = meshes.simplified(sheet(3), 0.6)
    assert np.flatnonzero(is_kept).tolist() == [8, 9]
    np.testing.assert_array_equal(merged[..., 2], 0)
    np.testing.assert_allclose(merged[0, [0, 2], :2], [[4 / 18] * 2, [14 / 18] * 2], atol=0.02)


def test_cells_finer_than_the_mesh_change_nothing():
    corners = np.random.default_rng(0).random((50, 3, 3))
    merged, is_kept = meshes.simplified(corners, 1e-4)
    assert is_kept.all()
    np.testing.assert_allclose(merged, corners, atol=1e-12)


def test_a_merged_vertex_stays_on_a_sharp_edge():
    folded = np.concatenate([sheet(20), sheet(20)[..., [2, 1, 0]]])  # They meet at x = z = 0.
    merged = meshes.simplified(folded, 0.26)[0].reshape(-1, 3)
    at_fold = merged[(merged[:, [0, 2]] < 0.2).all(1)]
    assert len(at_fold)
    assert np.abs(at_fold[:, [0, 2]]).max() < 0.005  # The mean of a cell's vertices is at 0.06.


@pytest.mark.parametrize(("side", "detail", "quads"), [(0.04, 1, 1), (0.06, 1, 4), (0.04, 2, 4)])
def test_only_small_boxes_lose_their_quads(side, detail, quads):
    body = f'<worldbody><geom type="box" size="0.01 0.01 {side}"/></worldbody>'
    model = mujoco.MjModel.from_xml_string(f'<mujoco><statistic extent="1"/>{body}</mujoco>')
    settings = quality.fast_settings(model, quality.settings_of(model), (84, 84), detail)
    assert settings["numquads"] == quads


def errors(env, camera, side=84):
    views = [View((side, side), camera, quality=name) for name in ("fast", "exact")]
    frames = film(env, views)[0].astype(int)
    return np.abs(frames[:, 0] - frames[:, 1]).mean()


def test_an_arm_is_drawn_with_fewer_triangles_and_a_small_error(monkeypatch):
    counts, compile = [], meshes._display_list
    monkeypatch.setattr(
        meshes, "_display_list", lambda c, n: counts.append(len(c)) or compile(c, n)
    )
    with rw.Frames(rw.FromDmEnv(manipulation.load("lift_brick_features"))) as env:
        assert 0 < errors(env, 0, side=48) < 0.5
    assert 0 < np.mean(counts) < 900  # Most of its meshes have 1,000 faces.


@pytest.mark.parametrize(
    ("id", "camera"), [("Ant-v5", "track"), ("rewardwrap/cartpole-swingup-v0", 1)]
)
def test_a_camera_that_shows_coarse_shapes_gets_finer_ones(id, camera):
    """At the least detail, their errors are 0.9 and 0.8."""
    with rw.Frames(rw.make(id)) as env:
        assert 0 < errors(env, camera) < 0.5


def test_a_mesh_that_a_task_reshapes_is_simplified_again(tmp_path):
    points = np.random.default_rng(0).normal(size=(200, 3))
    ball = " ".join(map(str, (0.3 * points / np.linalg.norm(points, axis=1)[:, None]).ravel()))
    (xml := tmp_path / "ball.xml").write_text(f"""
        <mujoco>
          <asset><mesh name="ball" vertex="{ball}"/></asset>
          <worldbody>
            <camera name="level" pos="0 -2 0" xyaxes="1 0 0 0 0 1"/>
            <body><joint name="a" type="slide"/><joint/><geom type="mesh" mesh="ball"/></body>
          </worldbody>
          <actuator><motor joint="a" ctrlrange="-1 1"/></actuator>
        </mujoco>""")
    inner = gym.make("InvertedPendulum-v5", xml_file=str(xml), render_mode="rgb_array")
    with rw.Pixels(inner, 64, camera="level", quality="fast") as env:
        area = env.reset(seed=0)[0].any(0).sum()
        model, viewer = env.unwrapped.model, env.unwrapped.mujoco_renderer.viewer
        model.mesh_vert[:] *= 2
        mujoco.mjr_uploadMesh(model, viewer.con, 0)
        assert env.reset(seed=0)[0].any(0).sum() / area == pytest.approx(4, rel=0.1)
