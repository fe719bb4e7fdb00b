"""A bag's IMU: its rows, and its pose from /tf_static."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from posixpath import commonpath
from typing import TYPE_CHECKING, Any

import numpy as np

from dynvo.camera import Imu
from dynvo.datasets.bags.storage import messages, opened, stamp_of, topics_of
from dynvo.datasets.imu import in_order, merged
from dynvo.geometry.se3 import from_rows

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

BLOCK = 200  # rows that are read at a time


def find_topics(bag: "AnyReader", image_topic: str, named: str | None) -> list[str]:
    """The topic that the calibration names, or the one nearest to the camera's.

    RealSense's driver may send the gyroscope and the accelerometer apart. They are then both given.
    """
    topics = topics_of(bag, "sensor_msgs/msg/Imu")
    if named in topics:
        return [named]
    topics.sort(key=lambda name: (-len(commonpath([f"/{name}", f"/{image_topic}"])), len(name)))
    halves = [next((name for name in topics if word in name), None) for word in ("gyro", "accel")]
    whole = [name for name in topics if "gyro" not in name and "accel" not in name]
    return whole[:1] or ([name for name in halves if name] if all(halves) else [])


def mounted(bag: "AnyReader", topic: str, camera_frame: str) -> Imu | None:
    """None unless /tf_static joins the IMU's frame to the camera's."""
    links = defaultdict(list)  # for each frame a: each neighbour b, with T_a_b
    for name in (name for name in bag.topics if name.endswith("tf_static")):
        for link in (link for _, message in messages(bag, name) for link in message.transforms):
            t, q = link.transform.translation, link.transform.rotation
            T_parent_child = from_rows(np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w]))
            parent, child = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
            if np.isfinite(T_parent_child).all():
                links[parent].append((child, T_parent_child))
                links[child].append((parent, np.linalg.inv(T_parent_child)))
    start, goal = camera_frame.lstrip("/"), next(messages(bag, topic))[1].header.frame_id.lstrip("/")
    poses, pending = {start: np.eye(4)}, deque([start])  # a breadth-first search
    while pending:
        frame = pending.popleft()
        for neighbour, T_frame_neighbour in links[frame]:
            if neighbour not in poses:
                poses[neighbour] = poses[frame] @ T_frame_neighbour
                pending.append(neighbour)
    return Imu(poses[goal]) if goal in poses and goal != start else None


def rows(path: Path, topics: list[str], by_arrival: bool) -> Iterator[np.ndarray]:
    def row(arrival: float, message: Any) -> list[float]:
        w, a = message.angular_velocity, message.linear_acceleration
        return [arrival if by_arrival else stamp_of(message), w.x, w.y, w.z, a.x, a.y, a.z]

    with opened(path) as bag:
        streams = [(row(*each) for each in messages(bag, topic)) for topic in topics]
        if len(streams) == 2:
            gyroscope, accelerometer = (in_order(np.array(list(stream))) for stream in streams)
            yield merged(gyroscope[:, :4], accelerometer[:, [0, 4, 5, 6]])
            return
        latest = -np.inf
        while block := list(islice(streams[0], BLOCK)):
            if len(ordered := in_order(np.array(block), latest)):
                latest = ordered[-1, 0]
                yield ordered
