"""Episodes in a memory-mapped file, so that a fit holds only its batch in memory."""

import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
from tqdm import tqdm

from rewardwrap.checks import Size
from rewardwrap.demos import find_videos
from rewardwrap.media.images import resize
from rewardwrap.media.videos import Videos, iter_frames


class Episodes:
    """Rows of one shape, such as frames or their tokens, grouped by episode.

    Args:
        episodes: The rows of each episode. They are read once.
        folder: The folder for the temporary file, which is deleted with this object.

    Attributes:
        rows: (N, ...), mapped from the file.
        lengths, starts: Each episode's length and first index in `rows`.
        checksum: A checksum of the rows and their grouping.
    """

    def __init__(self, episodes: Iterable[Iterable[np.ndarray]], folder: Path) -> None:
        self._folder, lengths, checksum = folder, [], 0
        with tempfile.TemporaryFile(dir=folder) as file:
            for episode in episodes:
                lengths.append(0)
                for row in episode:
                    file.write(content := row.tobytes())
                    checksum = zlib.crc32(content, checksum)
                    lengths[-1] += 1
            file.flush()
            self.rows = np.memmap(file, row.dtype, "r", shape=(sum(lengths), *row.shape))
        self.lengths = np.array(lengths)
        self.starts = self.lengths.cumsum() - self.lengths
        self.checksum = f"{zlib.crc32(self.lengths.tobytes(), checksum):08x}"

    @classmethod
    def of_videos(cls, videos: Videos, size: Size, folder: Path, shortest: int = 1) -> Self:
        """Frames as uint8 (H, W, 3), through the same resize as live ones."""
        found = find_videos(videos)
        frames = ((resize(f, size) for f in iter_frames(video)) for video in tqdm(found, "reading"))
        episodes = cls(frames, folder)
        if episodes.lengths.min() < shortest:
            index = int(episodes.lengths.argmin())
            name = found[index] if isinstance(found[index], Path) else f"Video {index}"
            raise ValueError(
                f"{name} has {episodes.lengths[index]} frames, but this fit needs {shortest} or "
                "more in each. Leave it out."
            )
        return episodes

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> np.ndarray:
        return self.rows[self.starts[index] : self.starts[index] + self.lengths[index]]

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], label: str) -> Self:
        """Applies `function` to each episode. It is given the memory map, not a copy."""
        return type(self)(map(function, tqdm(self, label)), self._folder)

    def draw(
        self, among: np.ndarray, count: int, random: np.random.Generator, span: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Samples `count` runs of `span` rows uniformly. Returns their episodes and first steps."""
        runs = self.lengths[among] - span + 1
        episodes = random.choice(among, count, p=runs / runs.sum())
        return episodes, random.integers(self.lengths[episodes] - span + 1)

    def at(self, episodes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """For episodes (B,) and steps (B, ...), the rows (B, ..., *row)."""
        return np.asarray(self.rows[(self.starts[episodes] + steps.T).T])
