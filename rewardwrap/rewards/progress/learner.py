"""What `progress` learns for one goal: a reservoir of the agent's frames, and a model."""

import warnings

import numpy as np

from rewardwrap.engine.reward import State
from rewardwrap.rewards.progress.config import PIXELS
from rewardwrap.rewards.progress.demos import Demos
from rewardwrap.rewards.progress.ending import TerminationClassifier
from rewardwrap.rewards.progress.features import Embedding, FeatureExtractor
from rewardwrap.rewards.progress.model import Model, fit
from rewardwrap.rewards.progress.scrolling import pace, with_pace

# Another video decoder or precision changes features by less than this squared distance.
_SAME = 0.01


class Learner:
    """Refits after 16, 32, ... frames, then every 250, and later after each 2% more frames."""

    def __init__(self, demos: Demos, motion: slice, seed: int) -> None:
        self.demos, self._motion, self._seed = demos, motion, seed
        self._scroll, self._width = demos.scroll, demos.examples.features.shape[1]
        self._past = np.zeros((PIXELS.past, self._width), np.float32)
        self._seen, self._due = 0, PIXELS.first_fit
        self._classifier = TerminationClassifier(demos, slice(motion.start))
        self.model = fit(demos.examples, self._past[:0], motion)

    @property
    def knows_only_demos(self) -> bool:
        examples = self.demos.examples
        return len(self.model.points) == len(examples.features) + len(examples.negatives)

    def features(
        self, extractor: FeatureExtractor, before: Embedding, now: Embedding
    ) -> np.ndarray:
        """Returns a step's features. If the demos scroll, its pace follows those of the model."""
        features = extractor.features(before, now)
        if self._scroll is None:
            return features
        return np.append(features, np.float32(pace(self._scroll, before.grey, now.grey)))

    def values(self, features: np.ndarray) -> np.ndarray:
        """Returns the value from 0 to 1 of one step's features, or of each row of them."""
        value = self.model.value if features.ndim == 1 else self.model.values
        values = np.asarray(value(features[..., : self._width]))
        return values if self._scroll is None else with_pace(values, features[..., -1])

    def see(self, features: np.ndarray) -> None:
        """Adds one step's features, or many rows of them, and then refits at most once."""
        is_due = False
        for row in np.atleast_2d(features):
            if (slot := self._slot()) is not None:
                self._past[slot] = row[: self._width]
            self._seen += 1
            if self._seen >= self._due:
                interval = max(PIXELS.fit_interval, self._seen // PIXELS.fit_slowing)
                self._due, is_due = self._due + min(self._seen, interval), True
        if is_due:
            self.model = fit(self.demos.examples, self._past[: self._seen], self._motion)

    def is_success(self, features: np.ndarray, learn: bool) -> bool:
        return self._classifier.is_success(self.model, features[: self._width], learn)

    def state(self, weights_only: bool) -> State:
        state = {**self.model._asdict(), "endings": self._classifier.counts}
        if self._scroll is not None:
            state["scroll"] = self._scroll
        if not weights_only:
            state.update(past=self._past[: self._seen], counts=np.array([self._seen, self._due]))
        return state

    def check(self, state: State) -> None:
        if state["centre"].shape != self.model.centre.shape:
            raise ValueError("The saved state is for another size, shape of demo or encoder.")
        examples = self.demos.examples
        saved, present = state["ends"] - state["starts"], examples.ends - examples.starts
        if len(saved) != len(present) or _gap(saved, present * state["scale"]) > _SAME:
            warnings.warn(
                "This state was learned from other demos. The reward will pay for those until it "
                "next refits, and then for its own. Give both the same demos.",
                stacklevel=2,
            )

    def load_state(self, state: State) -> None:
        self.model = Model(*(state[field] for field in Model._fields))
        self._classifier.counts, self._scroll = state["endings"], state.get("scroll")
        if "past" in state:
            self._seen, self._due = state["counts"].tolist()
            self._past[: self._seen] = state["past"]

    def _slot(self) -> int | None:
        """Returns the row that the next frame replaces, if any, by reservoir sampling.

        The draw is seeded by the frame count, so a resumed run makes the same draws.
        """
        if self._seen < PIXELS.past:
            return self._seen
        generator = np.random.default_rng([self._seed, self._seen])
        ever, lately = generator.integers([self._seen + 1, PIXELS.recent_life]).tolist()
        if ever < PIXELS.past - PIXELS.recent:
            return ever
        return PIXELS.past - 1 - lately if lately < PIXELS.recent else None


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    """The squared distance between the mean rows, so the order of demos does not matter."""
    return float(np.square(a.mean(0) - b.mean(0)).sum())
