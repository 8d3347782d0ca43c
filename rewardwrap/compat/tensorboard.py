"""Writes TensorBoard's event files with its internal record writer.

The public writer keeps a thread and flushes every two minutes, so a killed run would lose data.
"""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter


class EventFile:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / f"events.out.tfevents.{int(time.time())}").open("ab", buffering=0)
        self._records = RecordWriter(file)
        self._records.write(Event(file_version="brain.Event:2").SerializeToString())

    def write(self, step: int, scalars: dict[str, float]) -> None:
        event = Event(wall_time=time.time(), step=step)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._records.write(event.SerializeToString())

    def close(self) -> None:
        self._records.close()
