"""The files of a bag, read through rosbags. The parts of a split bag are read as one."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynvo.datasets.images import UnreadableError
from dynvo.errors import DynvoError, InputError

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

SUFFIXES = (".bag", ".db3", ".mcap")
MAX_PAUSE = 5.0  # seconds between one part's end and the next one's start


def parts_of(path: Path) -> list[Path]:
    """What rosbags must open. Empty where the path is no bag."""
    if not path.is_dir():
        return [path] if path.suffix in SUFFIXES else []
    if (path / "metadata.yaml").is_file() and any((*path.glob("*.db3*"), *path.glob("*.mcap*"))):
        return [path]
    kinds = (sorted(path.glob(f"[!.]*{suffix}")) for suffix in SUFFIXES)
    return next(filter(None, kinds), [])


@contextmanager
def opened(path: Path) -> Iterator["AnyReader"]:
    from rosbags.highlevel import AnyReader  # slow to load
    from rosbags.typesys import Stores, get_typestore

    parts = parts_of(path)
    try:
        types = (
            None if parts[0].suffix == ".bag" else get_typestore(Stores.LATEST)
        )  # ROS 1 bags hold their own
        with AnyReader(parts, default_typestore=types) as bag:
            yield bag
    except DynvoError:
        raise
    except Exception as error:  # rosbags passes on the errors of SQLite and of each decompressor
        raise UnreadableError(f"{path}: cannot be read as a bag: {error}") from None


def require_one_recording(path: Path, bag: "AnyReader") -> None:
    readers: list[Any] = list(bag.readers)
    spans = [
        (part.start_time, part.end_time, file) for part, file in zip(readers, parts_of(path), strict=True)
    ]
    for (_, end, first), (start, _, second) in pairwise(sorted(span for span in spans if span[0] <= span[1])):
        if (pause := (start - end) / 1e9) > MAX_PAUSE:
            raise InputError(
                f"{path}: {second.name} starts {pause:.0f} s after {first.name} ends, so they are not "
                "the parts of one recording; give one of them"
            )


def messages(bag: "AnyReader", topic: str) -> Iterator[tuple[float, Any]]:
    """Each with the time at which it was recorded, in seconds."""
    connections = [connection for connection in bag.connections if connection.topic == topic]
    for connection, nanoseconds, data in bag.messages(connections) if connections else ():
        yield nanoseconds / 1e9, bag.deserialize(data, connection.msgtype)


def topics_of(bag: "AnyReader", *kinds: str) -> list[str]:
    """Those that have messages of one of these types."""
    return [name for name, topic in bag.topics.items() if topic.msgcount and topic.msgtype in kinds]


def stamp_of(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9
