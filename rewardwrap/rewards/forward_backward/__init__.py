"""GenReward's frame-level reward (arXiv 2512.00961): how likely an action leads to a goal frame."""

import itertools
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from rewardwrap import encoders
from rewardwrap.arrays import without_autocast
from rewardwrap.checks import check_bool, check_int, check_positive, replaced
from rewardwrap.demos import find_demos, find_images
from rewardwrap.demos import find_videos as find_videos
from rewardwrap.encoders.placement import Placement
from rewardwrap.engine.reward import Episode, Reward, RewardOptions, Run, State, Window
from rewardwrap.engine.windows import encode_frames
from rewardwrap.media.images import as_frame, resize
from rewardwrap.media.videos import Video, Videos, last_frames
from rewardwrap.rewards.forward_backward.frames import best_match, numbered_frame
from rewardwrap.rewards.forward_backward.learner import Learner, Training
from rewardwrap.rewards.goals import Goals, Texts, sentences
from rewardwrap.training.tensors import with_gradients


class ForwardBackward(Reward):
    """Learns a successor measure during the run, and rewards actions that lead to a goal frame.

    The reward has no actor, so it estimates the successor measure of the policy that collected the
    transitions. It pays 0 during its warm-up, so the agent needs another reward as well.

    Args:
        video: A video that contains the goal frame. With several videos, any of their goals counts.
        image: The goal frame itself, in place of `video`.
        frame: The index of the goal frame in `video`. The default is the last frame.
        text: In place of `frame`, selects the frame that best matches these sentences.
        goal_key: The entry of the reset's options or info that selects from a dict of goals.
        encoder: The image encoder that gives the features; see `encoders.load`.
        text_encoder: The image-text model that matches `text` to the frames.
        warmup: The number of updates before the reward starts to pay.
        keep_learning: Whether training continues after the warm-up.
        updates_per_step: The updates for each env step. With 0, only `train` makes updates.
        num_actions: The size of a `Discrete` action space.
        training: Any fields of `Training`.
        device, precision, batch_size: How the model runs, as for `Similarity`.
        **options: The options of `Reward`.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> reward = rw.rewards.ForwardBackward(demo, encoder="pixels")
        >>> env = rw.make("Pendulum-v1", reward=reward, env_weight=1)
        >>> _ = env.reset(seed=0)
        >>> float(env.step([0.0])[-1]["reward/forward_backward/ready"])  # It is still warming up.
        0.0
    """

    kind = "forward_backward"
    extras = ("ready",)

    def __init__(
        self,
        video: Videos | Mapping[Any, Videos] | None = None,
        *,
        image: Videos | Mapping[Any, Videos] | None = None,
        frame: int | None = None,
        text: Texts | Mapping[Any, Texts] | None = None,
        goal_key: str | None = None,
        encoder: encoders.EncoderLike = "dinov2",
        text_encoder: encoders.EncoderLike = "siglip",
        warmup: int = 100_000,
        keep_learning: bool = False,
        updates_per_step: float = 1.0,
        num_actions: int | None = None,
        training: Mapping[str, Any] | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Unpack[RewardOptions],
    ) -> None:
        super().__init__(**options)
        if (video is None) == (image is None):
            raise ValueError("forward_backward needs one goal: video= or image=.")
        if (frame is not None) + (text is not None) + (image is not None) > 1:
            raise ValueError("frame= and text= each pick a frame of video=. Give at most one.")
        self._training = replaced(Training(), training or {}, "training setting")
        self._placement = Placement(device)
        self._warmup = check_int("warmup", warmup)
        self._keep_learning = check_bool("keep_learning", keep_learning)
        self._rate = updates_per_step and check_positive("updates_per_step", updates_per_step)
        self._num_actions = None if num_actions is None else check_int("num_actions", num_actions)
        runtime: dict[str, Any] = {
            "device": device,
            "precision": precision,
            "batch_size": batch_size,
        }
        self.encoder = encoders.of_images(encoder, **runtime)
        self.declare(view=self.encoder.view(self.view), first_frame=True, actions=True)
        self._index = -1 if frame is None else frame
        read = self._read_images if video is None else self._read_videos
        embed = self._embed_goals if text is None else None
        find = find_images if video is None else find_demos
        self._goals = Goals(self, image if video is None else video, goal_key, read, embed, find)
        self._texts = None
        if text is not None:
            self._reader = encoders.of_images(text_encoder, **runtime).reading_text()
            self._texts = Goals(
                self, text, goal_key if isinstance(text, Mapping) else None, sentences
            )
        self._matched: dict[str, np.ndarray] = {}
        self._learner: Learner | None = None

    @property
    def updates(self) -> int:
        return 0 if self._learner is None else self._learner.updates

    def features(self, frames: Any) -> np.ndarray:
        """Encodes uint8 frames of any size, with channels first or last, to float32 (N, D)."""
        sized = [resize(as_frame(frame), self.view.size, self.view.crop) for frame in frames]
        return self.encoder.embed(np.array(sized)[:, None]).cpu().numpy()

    @with_gradients
    def train(
        self, frames: Any, actions: Any, next_frames: Any, next_actions: Any, terminated: Any
    ) -> dict[str, float]:
        """Makes one update on a trainer's batch of N transitions.

        Args:
            frames: The frames before the actions. Pass their `features` to skip the encoder.
            actions: The actions that were taken at `frames`.
            next_frames: The frames after the actions, or their `features`.
            next_actions: The actions that were taken at `next_frames`.
            terminated: Whether the episode terminated at `next_frames`. Truncation does not count.

        Returns:
            The losses by name, or an empty dict once training has stopped.
        """
        self.schedule.wait()
        if self.schedule.frozen or self._is_done:
            return {}
        states, after = (
            np.asarray(x) if np.ndim(x) == 2 else self.features(x) for x in (frames, next_frames)
        )
        moves = self._vectors(actions)
        parts = [states, moves, after, self._vectors(next_actions), np.reshape(terminated, (-1, 1))]
        if len(lengths := {len(part) for part in parts}) > 1 or len(states) < 2:
            raise ValueError(f"A batch needs arrays of one length, 2 or more, got {lengths}.")
        steps = np.hstack(parts, dtype=np.float32)
        if not np.isfinite(steps).all():
            raise ValueError("The batch holds NaN or infinity.")
        with without_autocast():
            losses = self._learner_for(states, moves).update(steps)
        return {name: loss.item() for name, loss in losses.items()}

    @with_gradients
    def score(self, windows: list[Window], learn: bool) -> Tensor:
        parts = encode_frames(windows, self.features)
        values = []
        for window, states in zip(windows, parts, strict=True):
            memory, actions = window.episode.memory, self._vectors(window.actions)
            if "state" in memory:
                states = np.vstack([memory["state"], states])
            memory["state"] = states[-1]
            values.append(self._values(window, states[:-1], actions))
            for step in _steps(window, states, actions):
                if learn and self._rate and not self._is_done:
                    self._learn(self._learner_for(states, actions), step)
        return torch.cat(values)

    def state(self, weights_only: bool = False) -> State:
        return {} if self._learner is None else self._learner.state(weights_only)

    @with_gradients
    def load_state(self, state: State) -> None:
        if not state:
            self._learner = None
            return
        width = self.features(np.zeros((1, 8, 8, 3), np.uint8)).shape[1]
        if state["sizes"][0] != width:
            raise ValueError(
                f"The saved state has {state['sizes'][0]} features, but this encoder gives {width}."
            )
        actions, device = int(state["sizes"][1]), self._placement.resolve()[0]
        self._learner = Learner(width, actions, self._training, device, state)

    @property
    def _is_done(self) -> bool:
        return self.updates >= self._warmup and not self._keep_learning

    def _values(self, window: Window, states: np.ndarray, actions: np.ndarray) -> Tensor:
        goals = self._goal(window.episode)  # A bad goal raises here, even during the warm-up.
        if self.updates < self._warmup:
            return window.pay_latest(torch.zeros(0, device=self._placement.resolve()[0]))
        window.extras["ready"] = 1.0
        return self._learner_for(states, actions).values(states, actions, goals)

    def _learn(self, learner: Learner, step: np.ndarray) -> None:
        learner.remember(step)
        if learner.seen >= self._training.batch:
            for _ in range(int(learner.seen * self._rate) - int((learner.seen - 1) * self._rate)):
                if not self._is_done:
                    learner.update()
        if self._is_done:
            learner.forget()

    def _learner_for(self, states: np.ndarray, actions: np.ndarray) -> Learner:
        sizes = (states.shape[1], actions.shape[1])
        if self._learner is None:
            self._learner = Learner(*sizes, self._training, self._placement.resolve()[0], {})
        if sizes != self._learner.sizes:
            raise ValueError(
                f"The networks take (features, actions) of {self._learner.sizes}, got {sizes}."
            )
        return self._learner

    def _vectors(self, actions: Any) -> np.ndarray:
        given = np.asarray(actions)
        if self._num_actions is not None:
            chosen = given.reshape(len(given), 1) == np.arange(self._num_actions)
            if not chosen.any(1).all():
                raise ValueError(f"Actions must be from 0 to {self._num_actions - 1}, got {given}.")
            return chosen.astype(np.float32)
        if given.dtype.kind == "O" or (given.dtype.kind in "iu" and given.ndim == 1):
            raise ValueError(
                f"Actions must be arrays, got {actions[0]!r}. For Discrete(n), give num_actions=n."
            )
        return given.reshape(len(given), -1).astype(np.float32)

    @property
    def demos(self) -> list[Video]:
        return self._goals.videos

    def setup(self, run: Run) -> None:
        self._goals.match(self, run)

    def _read_images(self, goal: Any) -> list[tuple[Any, np.ndarray]]:
        return [(None, image) for image in last_frames(goal, self.view)]

    def _read_videos(self, goal: Any) -> list[tuple[Any, np.ndarray]]:
        return [(v, numbered_frame(v, self.view, self._index)) for v in goal]

    def _embed_goals(self, goals: list[list[tuple[Any, np.ndarray]]]) -> list[np.ndarray]:
        return [self.features([frame for _, frame in goal]) for goal in goals]

    def _goal(self, episode: Episode) -> np.ndarray:
        if self._texts is None:
            return self._goals.embedded(episode)
        if (name := self._goals.name(episode)) not in self._matched:
            videos, text = [video for video, _ in self._goals.of(episode)], self._texts.of(episode)
            best = [numbered_frame(v, self.view, best_match(v, text, self._reader)) for v in videos]
            self._matched[name] = self.features(best)
        return self._matched[name]


def _steps(window: Window, states: np.ndarray, actions: np.ndarray) -> list[np.ndarray]:
    """Returns the transitions that this window completes, as rows for `Learner`.

    A transition needs the next action, so the last step of a truncated episode gives none.
    """
    memory = window.episode.memory
    pairs = [*memory.get("waiting", []), *np.hstack([states[:-1], actions])]
    memory["waiting"] = pairs[-1:]
    steps = [np.hstack([pair, after, 0]) for pair, after in itertools.pairwise(pairs)]
    if window.terminated:
        steps.append(np.hstack([pairs[-1], states[-1], actions[-1], 1]))
    return steps
