"""Training metrics as they arrive: to a JSON Lines file, and to TensorBoard."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from aftercast.fitting.folders import EVENTS, METRICS
from aftercast.training.surroundings import Record


@contextmanager
def recording(folder: Path, tensorboard: bool) -> Iterator[Callable[[Record], None]]:
    """The files start empty, since a resumed fit reports everything again."""
    (folder / EVENTS).unlink(missing_ok=True)
    with ExitStack() as stack:
        lines = stack.enter_context((folder / METRICS).open("w", buffering=1, encoding="utf-8"))
        events = stack.enter_context(_event_file(folder / EVENTS)) if tensorboard else None

        def write(record: Record) -> None:
            lines.write(json.dumps(record) + "\n")
            if events:
                events.write(_event(record))
                events.flush()

        yield write


def _event_file(path: Path) -> "closing[Any]":
    # `SummaryWriter` writes from a thread, which cannot report a full disk.
    from tensorboardX import RecordWriter
    from tensorboardX.proto.event_pb2 import Event

    writer = RecordWriter(str(path.absolute()))
    writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    return closing(writer)


def _event(record: Record) -> bytes:
    from tensorboardX.proto.event_pb2 import Event

    group = f"trial {record['trial']} {record['learner']}" if record["trial"] else "training"
    event = Event(wall_time=time.time(), step=record["step"])
    for name, value in record.items():
        if isinstance(value, float):
            event.summary.value.add(tag=f"{group}/{name}", simple_value=value)
    return bytes(event.SerializeToString())
