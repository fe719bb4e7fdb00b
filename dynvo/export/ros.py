"""A ROS 2 bag in MCAP. Its frames follow REP 105, and their axes REP 103: x forward, y left, z up."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from dynvo.datasets.trajectory import read_trajectory
from dynvo.export import ros_messages as ros
from dynvo.export.photos import level_points
from dynvo.export.run import Run
from dynvo.export.single_file import SIGNATURE, drafted, require_free
from dynvo.geometry.se3 import adjoint, from_rows, inverse, to_rows, to_vector
from dynvo.results import layout
from dynvo.results.colours import colour_of
from dynvo.results.folder import OutputFolder

MAP, ODOM, BASE, CAMERA, OPTICAL = "map", "odom", "base_link", "camera_link", "camera_optical_frame"
BAG = "dynvo"
FILES = rf"metadata\.yaml|{BAG}\.mcap"
BAG_VERSION: Final = 8  # Humble and later read it
LATCHED = ("/tf_static", "/static_map")  # sent once, and kept for whoever subscribes later
NEVER = QosTime(0, 0)
KEEP = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    NEVER,
    NEVER,
    QosLiveliness.AUTOMATIC,
    NEVER,
    False,
)
ARROW_SECONDS = 0.5

Messages = Iterator[tuple[str, int, Any]]  # topic, nanoseconds and message


def write_bag(run: Run, out: Path, voxel: float | None, overwrite: bool) -> dict[str, Any]:
    """`out` is the bag's folder, or only its file if it ends in .mcap."""
    folder = None if out.suffix == ".mcap" else OutputFolder(out)
    if folder:
        folder.check(FILES, FILES, overwrite)
    else:
        require_free(out, overwrite)
    cloud = level_points(run, voxel)
    messages = _messages(run, cloud)
    if folder:
        with folder.locked(), TemporaryDirectory(prefix=".dynvo", dir=out) as scratch:
            contents = {path.name: path.read_bytes() for path in _write(messages, Path(scratch)).iterdir()}
            folder.clear(FILES, FILES, overwrite)
            folder.replace(contents)
    else:
        with drafted(out, overwrite) as draft:
            (_write(messages, draft.parent) / f"{BAG}.mcap").replace(draft)
    if cloud is None:
        note = "there is no /static_map: the run has no map, and no recording to make one from (see --input)"
        return {"exported_frames": len(run.results.times), "notes": [note]}
    return {"exported_frames": len(run.results.times), "points": len(cloud[0])}


def _write(messages: Messages, parent: Path) -> Path:
    connections = {}
    with Writer(parent / BAG, version=BAG_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
        writer.set_custom_data("origin", SIGNATURE)
        for topic, nanoseconds, message in messages:
            kind = message.__msgtype__
            if topic not in connections:
                profiles = [KEEP] * (topic in LATCHED)
                connections[topic] = writer.add_connection(
                    topic, kind, typestore=ros.STORE, offered_qos_profiles=profiles
                )
            writer.write(connections[topic], nanoseconds, ros.STORE.serialize_cdr(message, kind))
    return parent / BAG


def _messages(run: Run, cloud: tuple[np.ndarray, np.ndarray] | None) -> Messages:
    results, T_camera_base = run.results, inverse(run.T_body_camera)
    stamps = [1000 * round(1e6 * time) for time in (results.times - min(results.times[0], 0)).tolist()]
    T_camera_link = inverse(layout.T_ROS_CAMERA)
    fixed = (
        (BASE, CAMERA, to_rows(run.T_body_camera @ T_camera_link)),
        (CAMERA, OPTICAL, to_rows(layout.T_ROS_CAMERA)),
    )
    yield "/tf_static", stamps[0], ros.transforms(stamps[0], *fixed)
    if cloud:
        yield "/static_map", stamps[0], ros.point_cloud(ros.header(stamps[0], MAP), *cloud)

    T_odom_camera, twists = _odometry(run)
    T_map_base, T_odom_base = (
        run.T_level_world @ poses @ T_camera_base for poses in (results.poses, T_odom_camera)
    )
    corrections, poses = to_rows(T_map_base @ inverse(T_odom_base)).tolist(), to_rows(T_odom_base).tolist()
    twists = twists @ adjoint(run.T_body_camera).T
    variances = (
        np.column_stack([results.frames.sigma_m, np.radians(results.frames.sigma_deg)]) ** 2 / 3
    ).repeat(3, 1)
    for k, (stamp, markers) in enumerate(zip(stamps, _markers(run, stamps), strict=True)):
        yield "/tf", stamp, ros.transforms(stamp, (MAP, ODOM, corrections[k]), (ODOM, BASE, poses[k]))
        yield "/odom", stamp, ros.odometry(ros.header(stamp, ODOM), BASE, poses[k], variances[k], twists[k])
        yield "/movers", stamp, ros.message("visualization_msgs/MarkerArray", markers)
        run.on_frame(k)


def _odometry(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's T_odom_camera and twist. Format 1 has neither, so there they follow from its poses."""
    results, count = run.results, len(run.results.times)
    if results.summary["format"] > 1:
        return read_trajectory(results.folder / layout.ODOM)[1][:count], results.frames[
            layout.TWIST
        ].to_numpy()
    steps = to_vector(inverse(results.poses[:-1]) @ results.poses[1:])
    return results.poses, np.vstack([np.zeros(6), steps / np.diff(results.times)[:, None]])


def _markers(run: Run, stamps: list[int]) -> Iterator[list[Any]]:
    """For each frame: a box, an arrow and a name for each mover, in place of the last frame's."""
    table = run.results.objects
    T_map_box = (
        run.T_level_world
        @ from_rows(table[layout.CENTRE + layout.AXES].to_numpy())
        @ inverse(layout.T_ROS_CAMERA)
    )
    arrows = ARROW_SECONDS * table[layout.VELOCITY].to_numpy() @ run.T_level_world[:3, :3].T
    sizes = table[["length", "width", "height"]].to_numpy()
    movers = list(zip(table.id, table.speed, to_rows(T_map_box), sizes, arrows, strict=True))
    ends = table.frame.searchsorted(np.arange(len(stamps) + 1))
    for k, stamp in enumerate(stamps):
        head = ros.header(stamp, MAP)
        markers = [ros.marker(head, action=ros.DELETE_ALL)]
        for id, speed, row, size, arrow in movers[ends[k] : ends[k + 1]]:
            solid, centre = ros.colour(colour_of(id), 1), row[:3]
            above = ros.pose([*centre[:2], centre[2] + size[2] / 2 + 0.2, *ros.IDENTITY[3:]])
            parts = {
                "boxes": {
                    "type": ros.CUBE,
                    "pose": ros.pose(row),
                    "scale": ros.vector(size),
                    "color": ros.colour(colour_of(id), 0.5),
                },
                "velocities": {
                    "points": [ros.point(centre), ros.point(centre + arrow)],
                    "scale": ros.vector((0.04, 0.1, 0)),
                },
                "names": {
                    "type": ros.TEXT,
                    "pose": above,
                    "scale": ros.vector((0, 0, 0.25)),
                    "text": f"{id}: {speed:.1f} m/s",
                },
            }
            markers += [
                ros.marker(head, ns=name, id=id, **{"color": solid} | part) for name, part in parts.items()
            ]
        yield markers
