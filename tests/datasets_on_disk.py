"""Writes episodes in the layouts of LeRobot, robomimic, LIBERO and ManiSkill.

An episode is a dict of cameras, each uint8 (T, H, W, 3).
"""

import json

import av
import h5py
import imageio.v3 as iio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FPS = 30


def lossless(path, frames, keyframes=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264rgb", FPS, options={"qp": "0", "g": str(keyframes)})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], "rgb24"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def _table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=16)


def lerobot(root, episodes, version=3, dtype="video", tasks=None, successes=None, per_file=2):
    cameras = {name: f"observation.images.{name}" for name in episodes[0]}
    features = {key: {"dtype": dtype} for key in cameras.values()} | {
        "action": {"dtype": "float32"}
    }
    features |= {"next.success": {"dtype": "bool"}} if successes else {}
    name = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    paths = {"data_path": f"data/{name}.parquet", "video_path": f"videos/{{video_key}}/{name}.mp4"}
    if version == 2:
        chunk, name = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
        paths = {
            "data_path": f"data/{chunk}/{name}.parquet",
            "video_path": f"videos/{chunk}/{{video_key}}/{name}.mp4",
        }
    rows, steps, videos = [], {}, {}
    for number, episode in enumerate(episodes):
        length = len(next(iter(episode.values())))
        place = {"chunk_index": 0, "file_index": number // per_file}
        fields = {"episode_index": number, "episode_chunk": number // 2, **place}
        row = {
            "episode_index": number,
            "length": length,
            "tasks": [(tasks or {}).get(number, "Go")],
        }
        own = [{"episode_index": number} for _ in range(length)]
        for t, step in enumerate(own if successes else []):
            step["next.success"] = successes[number] and t == length - 1
        for camera, key in cameras.items():
            if dtype == "image":
                for step, frame in zip(own, episode[camera], strict=True):
                    step[key] = {
                        "bytes": iio.imwrite("<bytes>", frame, extension=".png"),
                        "path": "",
                    }
                continue
            frames = videos.setdefault(paths["video_path"].format(video_key=key, **fields), [])
            if version == 3:
                times = {"from_timestamp": len(frames) / FPS}
                times["to_timestamp"] = (len(frames) + length) / FPS
                row |= {f"videos/{key}/{k}": v for k, v in (place | times).items()}
            frames.extend(episode[camera])
        steps.setdefault(paths["data_path"].format(**fields), []).extend(own)
        rows.append(row | ({f"data/{k}": v for k, v in place.items()} if version == 3 else {}))
    for path, frames in videos.items():
        lossless(root / path, frames)
    for path, own in steps.items():
        _table(root / path, own)
    (root / "meta").mkdir()
    if version == 3:
        _table(root / "meta/episodes/chunk-000/file-000.parquet", rows)
    else:
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    info = {"codebase_version": {2: "v2.1", 3: "v3.0"}[version], "fps": FPS, "chunks_size": 2}
    (root / "meta/info.json").write_text(json.dumps(info | paths | {"features": features}))
    return root


def robomimic(path, episodes, successes=None):
    with h5py.File(path, "w") as file:
        env = {"env_name": "Lift", "env_kwargs": {"control_freq": FPS}}
        file.create_group("data").attrs["env_args"] = json.dumps(env)
        for number, episode in enumerate(episodes):
            demo = file.create_group(f"data/demo_{number}")
            demo["obs/object"] = np.zeros((3, 10))
            for camera, frames in episode.items():
                demo[f"obs/{camera}_image"], demo[f"next_obs/{camera}_image"] = (
                    frames[:-1],
                    frames[1:],
                )
            demo["rewards"] = [0.0, float(successes is None or successes[number])]
    return path


def libero(path, episodes, task="open the drawer"):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(
            env_args=json.dumps({"env_name": "Libero", "env_kwargs": {"control_freq": FPS}}),
            problem_info=json.dumps({"language_instruction": task}),
            macros_image_convention="opengl",
        )
        for number, episode in enumerate(episodes):
            (frames,) = episode.values()
            file[f"data/demo_{number}/obs/agentview_rgb"] = frames[:, ::-1]
            file[f"data/demo_{number}/rewards"] = np.uint8([0, 1])
    return path


def maniskill(path, episodes, successes=None):
    with h5py.File(path, "w") as file:
        for number, episode in enumerate(episodes):
            group = file.create_group(f"traj_{number}")
            for camera, frames in episode.items():
                sensor = group.create_group(f"obs/sensor_data/{camera}")
                sensor.create_dataset("rgb", data=frames, compression="gzip")
                sensor["depth"] = frames[..., :1].astype(np.int16)
            group["success"] = [False, successes is None or successes[number]]
            group["terminated"] = [False, False]
    path.with_suffix(".json").write_text(json.dumps({"env_info": {"env_id": "PushCube-v1"}}))
    return path


def minari_dataset(folder, episodes, successes=None, jpeg=False):
    """Written by Minari itself, as the dataset "tests/slide-v0" under `folder`."""
    import warnings
    from unittest import mock

    import gymnasium as gym
    import minari
    from minari.data_collector import EpisodeBuffer

    buffers = []
    for number, episode in enumerate(episodes):
        steps = len(next(iter(episode.values()))) - 1
        success = [False] * steps + [successes is None or successes[number]]
        ends = {"terminations": [False] * steps, "truncations": [False] * (steps - 1) + [True]}
        data = {"observations": episode, "actions": [0] * steps, "rewards": [0.0] * steps}
        buffers.append(EpisodeBuffer(**data, **ends, infos={"success": success}))
    boxes = {k: gym.spaces.Box(0, 255, v.shape[1:], np.uint8) for k, v in episodes[0].items()}
    spaces = {"observation_space": gym.spaces.Dict(boxes), "action_space": gym.spaces.Discrete(2)}
    with mock.patch.dict("os.environ", MINARI_DATASETS_PATH=str(folder)), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It asks for an author and more.
        minari.create_dataset_from_buffers("tests/slide-v0", buffers, jpeg_encoding=jpeg, **spaces)
    return folder / "tests/slide-v0"


def slide(length, row=4, shade=60):
    """A square that crosses a scene with no symmetry, from left to right."""
    frames = np.full((length, 32, 48, 3), shade, np.uint8)
    frames[:, 26:, :20] = (20, 140, 200)
    for frame, x in zip(frames, np.linspace(0, 40, length).round().astype(int), strict=True):
        frame[row : row + 8, x : x + 8] = (250, 200, 20)
    return frames


def scene(seed, hue=(1, 0.7, 0.4)):
    tiles = np.random.default_rng(seed).uniform(40, 220, (8, 8, 1)) * hue
    return tiles.repeat(8, 0).repeat(8, 1).astype(np.uint8)


def episode(background, row=10, length=8):
    frames = np.array([background] * length)
    for t, frame in enumerate(frames):
        frame[row : row + 8, 6 * t : 6 * t + 8] = (230, 40, 30)
    return frames
