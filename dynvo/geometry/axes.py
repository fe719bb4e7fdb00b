"""A result in other axes: those of a robot's body, or of a camera before its images were rectified."""

from dataclasses import replace

import numpy as np

from dynvo.geometry.se3 import adjoint, from_vector, inverse
from dynvo.result import Result


def level_world(T_body_camera: np.ndarray, gravity: np.ndarray | None) -> np.ndarray:
    """T_level_world: into the body's first frame, tilted by the least angle that makes z point up.

    `gravity` is the unit vector down in the world. Without it, the body is taken to start level.
    """
    if gravity is None:
        return T_body_camera
    x, y, z = -T_body_camera[:3, :3] @ gravity
    angle, heading = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    return from_vector(angle * np.array([0, 0, 0, np.sin(heading), -np.cos(heading), 0])) @ T_body_camera


def in_axes(result: Result, T_body_camera: np.ndarray, T_new_world: np.ndarray | None = None) -> Result:
    """The result of another frame that is fixed to the camera. What lies on pixels is unchanged.

    The new world is the body's first frame unless it is given. `odom_pose` always starts from that frame.
    """
    T_new_world = T_body_camera if T_new_world is None else T_new_world
    T_camera_body, to_body = inverse(T_body_camera), adjoint(T_body_camera)
    return replace(
        result,
        pose=T_new_world @ result.pose @ T_camera_body,
        covariance=to_body @ result.covariance @ to_body.T,
        objects=[mover.moved(T_new_world) for mover in result.objects],
        odom_pose=T_body_camera @ result.odom_pose @ T_camera_body,
        twist=to_body @ result.twist,
        gravity=None if result.gravity is None else T_new_world[:3, :3] @ result.gravity,
    )
