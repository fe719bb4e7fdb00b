"""ROS 1 and ROS 2 bags. They are read as they are tracked, so a long one starts at once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dynvo.datasets.bags import imu, storage, topics
from dynvo.datasets.bags.camera_info import optics_of, stereo_rigs
from dynvo.datasets.bags.messages import Picture
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.frames import Frame, Stream, paired_frame
from dynvo.datasets.images import UnreadableError, as_depth, as_image
from dynvo.datasets.pairing import MAX_DEPTH_GAP, pair_streams
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.stamps import EPOCH
from dynvo.errors import InputError

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

OPTIONS = ("topics",)
IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
MAX_STEREO_GAP = 0.005  # seconds; beyond it, the camera's own motion would pass for disparity
MAX_ARRIVAL_GAP = 0.05  # between two messages of one moment, as the recorder received them
FIRST_MESSAGES = 4  # show whether a topic's stamps were filled in


def recognises(path: Path) -> bool:
    return bool(storage.parts_of(path))


def read(path: Path, given: Given) -> Recording:
    with storage.opened(path) as bag:
        storage.require_one_recording(path, bag)
        firsts = {name: next(_pictures(path, bag, name, False)) for name in storage.topics_of(bag, *IMAGES)}
        image, second = topics.choose(path, firsts, given)
        stereo, notes = (
            not second.is_depth,
            [f"tracking {image.topic} with {second.topic}", *_other_parts(path)],
        )
        optics = [_optics(bag, picture) for picture in (image, second)]
        by_arrival = not all(_is_stamped(bag, picture.topic) for picture in (image, second))
        count = bag.topics[image.topic].msgcount
        imu_topics = imu.find_topics(
            bag, image.topic, next((rig.imu_topic for rig in given.calibration), None)
        )
        mounted = imu.mounted(bag, imu_topics[0], image.frame) if imu_topics else None
    if not stereo and not image.shares_frame(second):
        _require_registered(path, image, second, *optics)
        notes.append("the two share no frame id; the depth is taken as registered to the image")
    if by_arrival:
        notes.append("the header stamps are empty, so the times at which the bag received them are used")
    rigs = _rigs(path, image, optics[0], optics[1] if stereo else None, given)
    limit = MAX_ARRIVAL_GAP if by_arrival else MAX_STEREO_GAP if stereo else MAX_DEPTH_GAP

    def pairs() -> Iterator[Pair]:
        images, seconds = (_in_order(path, picture.topic, by_arrival) for picture in (image, second))
        return (Pair(*pair, given.depth_scale) for pair in pair_streams(images, seconds, limit))

    recording = Recording(
        path.name if path.is_dir() else path.stem, Stream(pairs, count), stereo, rigs, notes=notes
    )
    if imu_topics:
        recording.imu, recording.imu_rows = mounted, lambda: imu.rows(path, imu_topics, by_arrival)
    return recording


@dataclass(frozen=True)
class Pair:
    image: Picture
    second: Picture | None
    depth_scale: float | None

    def read(self) -> Frame:
        image, second = self.image, self.second
        if second is None:
            raise UnreadableError(f"{image.source}: no depth or right image was taken at that time")
        pixels = second.pixels()
        scale = self.depth_scale or (1 if pixels.dtype.kind == "f" else 1000)  # ROS's units: metres, or mm
        pixels = (
            as_depth(pixels, scale, second.source) if second.is_depth else as_image(pixels, second.source)
        )
        first = as_image(image.pixels(), image.source)
        return paired_frame(image.time, first, image.source, pixels, second.source)


def _optics(bag: "AnyReader", picture: Picture) -> Optics | None:
    info = topics.info_topic(picture.topic, storage.topics_of(bag, "sensor_msgs/msg/CameraInfo"))
    if not info:
        return None
    return optics_of(next(storage.messages(bag, info))[1], "rect" in picture.topic.lower(), picture.size())


def _rigs(path: Path, image: Picture, left: Optics | None, right: Optics | None, given: Given) -> list[Rig]:
    if given.calibration or given.intrinsics or not left:
        return given.rigs_beside(path)
    source = f"{path}, CameraInfo"
    is_zed = "zed" in (image.topic + image.frame).lower()
    return stereo_rigs(source, left, right, is_zed) if right else [Rig(source, left)]


def _require_registered(path: Path, image: Picture, depth: Picture, *optics: Optics | None) -> None:
    """Registered depth has the image's field of view, at whatever size."""
    views = [each.matrix[:2] / np.array(each.size or (1, 1))[:, None] for each in optics if each]
    if len(views) == 2 and not np.allclose(views[0], views[1], rtol=0.01, atol=0.005):
        raise InputError(
            f"{path}: {depth.topic} is from another camera than {image.topic}; "
            "record depth that is registered (aligned) to the image"
        )


def _other_parts(path: Path) -> list[str]:
    """The recorders end the names of a split bag's parts with _0, _1 and so on."""
    part = re.fullmatch(r"(.*?)(?:[-_\d]{17,})?_(\d+)", path.stem)
    if not (part and path.is_file()):
        return []
    following = re.compile(
        rf"{re.escape(part[1])}([-_\d]{{17,}})?_{int(part[2]) + 1}{re.escape(path.suffix)}"
    )
    others = [file.name for file in path.parent.iterdir() if following.fullmatch(file.name)]
    return [
        f"{name} seems to be its next part; give their folder to track them as one" for name in others[:1]
    ]


def _is_stamped(bag: "AnyReader", topic: str) -> bool:
    stamps = [
        storage.stamp_of(message) for _, message in islice(storage.messages(bag, topic), FIRST_MESSAGES)
    ]
    return len(stamps) == 1 or len(set(stamps)) > 1


def _pictures(path: Path, bag: "AnyReader", topic: str, by_arrival: bool) -> Iterator[Picture]:
    for arrival, message in storage.messages(bag, topic):
        stamp = message.header.stamp
        time, text = storage.stamp_of(message), f"{stamp.sec}.{stamp.nanosec:09d}"
        time, text = (arrival, f"{arrival:.6f}") if by_arrival else (time, text)
        yield Picture(topic, message, time, f"{path}, {topic} at {text}")


def _in_order(path: Path, topic: str, by_arrival: bool) -> Iterator[Picture]:
    """Each topic has a reader of its own, so one may be recorded any time after the other.

    A message that repeats a stamp is passed over. So is one without a stamp, among others that are dates.
    """
    latest = -np.inf
    with storage.opened(path) as bag:
        for picture, following in pairwise(chain(_pictures(path, bag, topic, by_arrival), [None])):
            assert picture
            is_unstamped = picture.time == 0 and (latest > 0 or (following and following.time > EPOCH[0]))
            if is_unstamped or picture.time == latest:
                continue
            if picture.time < latest:
                raise InputError(
                    f"{picture.source}: the stamps go backwards; use --stop, or split the bag there"
                )
            latest = picture.time
            yield picture
