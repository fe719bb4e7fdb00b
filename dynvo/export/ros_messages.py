"""ROS 2's standard messages, from arrays. Poses are rows of tx ty tz qx qy qz qw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

STORE = get_typestore(Stores.ROS2_HUMBLE)
IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
ARROW, CUBE, TEXT = 0, 1, 9  # a marker's type
ADD, DELETE_ALL = 0, 3  # and its action
FLOAT32 = 7
Row = Sequence[float] | np.ndarray


def message(kind: str, *values: Any, **fields: Any) -> Any:
    """`kind` is such as `geometry_msgs/Point`."""
    return STORE.types[kind.replace("/", "/msg/")](*values, **fields)


def header(nanoseconds: int, frame: str) -> Any:
    return message("std_msgs/Header", message("builtin_interfaces/Time", *divmod(nanoseconds, 10**9)), frame)


def vector(values: Row) -> Any:
    return message("geometry_msgs/Vector3", *values)


def point(values: Row) -> Any:
    return message("geometry_msgs/Point", *values)


def pose(row: Row) -> Any:
    return message("geometry_msgs/Pose", point(row[:3]), message("geometry_msgs/Quaternion", *row[3:]))


def transforms(nanoseconds: int, *links: tuple[str, str, Row]) -> Any:
    """Each link is a parent, its child, and T_parent_child."""
    stamped = []
    for parent, child, row in links:
        transform = message("geometry_msgs/Transform", vector(row[:3]), pose(row).orientation)
        stamped.append(
            message("geometry_msgs/TransformStamped", header(nanoseconds, parent), child, transform)
        )
    return message("tf2_msgs/TFMessage", stamped)


def odometry(head: Any, child: str, row: Row, variances: np.ndarray, twist: Row) -> Any:
    """The twist's covariance is not known, which ROS writes as zeros."""
    velocities = message("geometry_msgs/Twist", vector(twist[:3]), vector(twist[3:]))
    return message(
        "nav_msgs/Odometry",
        head,
        child,
        message("geometry_msgs/PoseWithCovariance", pose(row), np.diag(variances).ravel()),
        message("geometry_msgs/TwistWithCovariance", velocities, np.zeros(36)),
    )


def marker(head: Any, **fields: Any) -> Any:
    nothing = np.empty(0, np.uint8)
    defaults = {
        **{"header": head, "ns": "", "id": 0, "type": ARROW, "action": ADD, "frame_locked": False},
        **{"pose": pose(IDENTITY), "scale": vector((0, 0, 0)), "color": colour((0, 0, 0), 0)},
        **{"points": [], "colors": [], "uv_coordinates": [], "mesh_use_embedded_materials": False},
        **dict.fromkeys(("text", "texture_resource", "mesh_resource"), ""),
        "lifetime": message("builtin_interfaces/Duration", 0, 0),
        "texture": message("sensor_msgs/CompressedImage", head, "", nothing),
        "mesh_file": message("visualization_msgs/MeshFile", "", nothing),
    }
    return message("visualization_msgs/Marker", **defaults | fields)


def colour(rgb: Row, alpha: float) -> Any:
    return message("std_msgs/ColorRGBA", *(value / 255 for value in rgb), alpha)


def point_cloud(head: Any, points: np.ndarray, colours: np.ndarray) -> Any:
    """Colours are packed into one float's bytes, blue first, as PCL and RViz have them."""
    data = np.zeros((len(points), 16), np.uint8)
    data[:, :12], data[:, 12:15] = np.ascontiguousarray(points, "<f4").view(np.uint8), colours[:, ::-1]
    fields = [
        message("sensor_msgs/PointField", name, 4 * k, FLOAT32, 1) for k, name in enumerate([*"xyz", "rgb"])
    ]
    return message(
        "sensor_msgs/PointCloud2", head, 1, len(data), fields, False, 16, data.size, data.ravel(), True
    )
