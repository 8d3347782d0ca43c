"""GenRL (arXiv 2406.18043): turns a prompt into a sequence of latents, and rewards matching it."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from torch import Tensor

from rewardwrap import encoders
from rewardwrap.checks import check_bool, check_choice, check_fraction, check_int
from rewardwrap.demos import find_demos
from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.transfer import download
from rewardwrap.engine.reward import NEVER, FittedOptions, Window
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import View
from rewardwrap.media.videos import Videos
from rewardwrap.networks.genrl import SIDE, LatentModel
from rewardwrap.rewards.fitted import Fitted, Model, Runner
from rewardwrap.rewards.genrl.clips import prompt_clips
from rewardwrap.rewards.genrl.prompts import PROMPTS, latents_of, target_of
from rewardwrap.rewards.genrl.scores import SCORES, SPAN, Latents, causal, table
from rewardwrap.rewards.goals import Goals, Texts, sentences
from rewardwrap.rewards.tracking.alignment import best_start

HORIZON = 16


class GenRL(Fitted):
    """Rewards frames whose latents match the target sequence that is generated from a prompt.

    The video-text encoder runs only on the prompt. A step costs one pass of a small CNN.

    Args:
        model: A folder from `rewardwrap fit genrl`.
        text: The prompt as sentences. Give exactly one of `text`, `video` and `task`.
        video: The prompt as videos.
        task: A dm_control task such as "walker-walk", whose sentence in `PROMPTS` is the prompt.
        goal_key: The entry of the reset's options or info that selects from a dict of prompts.
        clips: "last", the default, embeds a video's last clip. "all" averages clips from the whole
            video. That average includes the start, so it may reward staying at the start.
        score: How two latents are compared; one of `SCORES`.
        align: "causal" pays at each step. "initial" and "sequence" search each `horizon` steps for
            the best start, so they pay when the episode ends.
        start_discount: For "initial" and "sequence". A value below 1 favours early starts.
        horizon: The length of the target sequence.
        aligner: Whether the prompt's embedding is first mapped towards the training clips'.
        encoder: The encoder of the fit. It is needed if it was a Python object, or has moved.
        standardise: True uses the statistics that were stored with the model.
        device, precision, batch_size: How the model runs, as for `Similarity`.
        **options: The options of `Reward`.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> model = rw.rewards.fit("genrl", demo, "runs/genrl", encoder="pixels", steps=2)
        >>> rw.rewards.GenRL(model, video=demo).imagine().shape
        (16, 64, 64, 3)
    """

    kind = "genrl"

    def __init__(
        self,
        model: PathLike,
        *,
        text: Texts | Mapping[Any, Texts] | None = None,
        video: Videos | Mapping[Any, Videos] | None = None,
        task: str | Mapping[Any, str] | None = None,
        goal_key: str | None = None,
        clips: str | None = None,
        score: str = "max_cosine",
        align: str = "causal",
        start_discount: float = 1.0,
        horizon: int = HORIZON,
        aligner: bool = True,
        encoder: encoders.EncoderLike | None = None,
        standardise: Any = False,
        device: str = "auto",
        precision: str = "fp32",
        batch_size: int = 64,
        **options: Unpack[FittedOptions],
    ) -> None:
        self._score = check_choice("score", score, SCORES)
        self._align = check_choice("align", align, ["causal", "initial", "sequence"])
        self._discount = check_fraction("start_discount", start_discount)
        self._horizon, self._aligner = check_int("horizon", horizon), check_bool("aligner", aligner)
        if sum(prompt is not None for prompt in (text, video, task)) != 1:
            raise ValueError("genrl needs one prompt: text=, video= or task=.")
        if align == "causal" and start_discount != 1:
            raise ValueError('start_discount does nothing with align="causal".')
        if align != "causal":
            if "every" in options:
                raise ValueError(f"{align=} pays at the episode's end. Leave out every=.")
            options["every"] = NEVER
        opened = Model.open(model, self.kind, LatentModel)
        runner = Runner(Placement(device, precision), batch_size)
        scoring = {"score": score, "align": align, "horizon": horizon, "aligner": aligner}
        super().__init__(opened, runner, SIDE, scoring, standardise=standardise, **options)
        self._clips = check_choice("clips", clips or self._usual_clips(), ["last", "all"])
        if (encoder := opened.header["encoder"] if encoder is None else encoder) is None:
            raise ValueError(f"{model} was fitted with an encoder object. Pass it as encoder=.")
        self._encoder = encoders.load(encoder, device=device, precision=precision)
        if video is not None:
            self._prompts: Goals[Any] = Goals(
                self, video, goal_key, self._read_clips, self._targets_for
            )
        else:
            self._encoder.reading_text()
            given, read = (text, sentences) if task is None else (task, _sentence_for)
            self._prompts = Goals(self, given, goal_key, read, self._targets_for)

    def imagine(self, goal: str = "") -> np.ndarray:
        """Decodes the target to uint8 (horizon, 64, 64, 3). `goal` is a key of the prompts."""
        features = self._prompts.embedded_for([goal])[0][0].features
        with self.runner.running():
            pixels = self.network.autoencoder.decode(features)
        return (pixels.clamp(0, 1) * 255).round().byte().cpu().numpy()

    def score(self, windows: list[Window], learn: bool) -> np.ndarray:
        values, network = [], self.network
        targets = [self._prompts.embedded(window.episode) for window in windows]
        pairs = zip(self.encoded(windows, network.autoencoder), targets, strict=True)
        tables = [table(self._score, latents_of(network, logs), target) for logs, target in pairs]
        for window, new in zip(windows, download(tables), strict=True):
            rows = window.episode.memory.setdefault("rows", [])
            rows.extend(new.copy())  # A view would keep the other envs' rows alive.
            if self._align == "causal":
                values.append(causal(np.array(rows), len(rows) - len(window.samples)))
                del rows[:-SPAN]
            else:
                values.append(
                    window.pay_latest(self._aligned(rows) if window.is_last else np.zeros(0))
                )
        return np.concatenate(values)

    @property
    def span(self) -> int | None:
        return SPAN if self._align == "causal" else None

    def score_last(self, clips: Any, steps: np.ndarray) -> np.ndarray:
        network, target = self.network, self._prompts.embedded_for([""])[0][0]
        logs = self.runner.map(network.autoencoder, clips.reshape(-1, *clips.shape[2:]))
        tables = download(table(self._score, latents_of(network, logs), target).split(SPAN))
        return np.concatenate([causal(rows, SPAN - 1) for rows in tables])

    def _aligned(self, rows: list[np.ndarray]) -> np.ndarray:
        """Aligns each block of `horizon` steps separately, starting from the frame before it."""
        span, starts = (
            SPAN if self._align == "sequence" else 1,
            range(0, len(rows) - 1, self._horizon),
        )
        stretches = (np.array(rows[start : start + self._horizon + 1]) for start in starts)
        return np.concatenate([best_start(part, span, self._discount)[1:] for part in stretches])

    def _usual_clips(self) -> str:
        """Statistics that 0.1.0 fitted with a video hold for the mean of its clips."""
        fitted = (self.schedule.statistics and self.schedule.statistics.settings) or {}
        return "all" if "video" in fitted and "clips" not in fitted else "last"

    def _read_clips(self, source: Videos) -> np.ndarray:
        length = self.model.header["clip"]
        view = self._encoder.view(View(), length)
        videos = find_demos(source)
        return np.concatenate([prompt_clips(video, view, length, self._clips) for video in videos])

    def _targets_for(self, prompts: list[Any]) -> list[Latents]:
        embedded = [self._embed(prompt).to(self.runner.device) for prompt in prompts]
        with self.runner.running():
            return [
                target_of(self.network, each, self._horizon, self._aligner) for each in embedded
            ]

    def _embed(self, prompt: Any) -> Tensor:
        is_text = isinstance(prompt, list)
        embeddings = self._encoder.embed_text(prompt) if is_text else self._encoder.embed(prompt)
        if (width := self.model.sizes["embedding"]) != embeddings.shape[1]:
            raise ValueError(
                f"The model was fitted on embeddings of width {width}, but this encoder gives "
                f"{embeddings.shape[1]}. Use the encoder that it was fitted with."
            )
        return embeddings


def _sentence_for(task: str) -> list[str]:
    return [PROMPTS[check_choice("task", task, PROMPTS)]]
