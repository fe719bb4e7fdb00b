"""sensor_msgs' CameraInfo."""

from dataclasses import replace
from typing import Any

import numpy as np

from dynvo.datasets.calibration.readings import from_body_axes
from dynvo.datasets.calibration.rig import FISHEYE, Optics, Rig, Size


def optics_of(message: Any, is_rectified: bool, size: Size | None) -> Optics | None:
    """None for a camera that was never calibrated. `size` is that of its images, where it is known."""
    k, d, r, p = (
        np.array(getattr(message, name if hasattr(message, "k") else name.upper())) for name in "kdrp"
    )
    to_image, size = _window(message, size)
    k, p = to_image @ k.reshape(3, 3), to_image @ p.reshape(3, 4)
    model = message.distortion_model.lower()
    model = model if model in FISHEYE or d.any() else "none"
    d = d[:4] if model in FISHEYE else d  # drivers pad a fisheye's four to five
    raw = Optics(k, model, d if d.size else np.zeros(4), size).with_rectification(r.reshape(3, 3), p)
    if is_rectified and p[0, 0]:
        return replace(Optics.rectified(p, size), other=replace(raw, other=None) if k[0, 0] else None)
    return raw if k[0, 0] else None


def stereo_rigs(source: str, left: Optics, right: Optics, is_zed: bool) -> list[Rig]:
    """A ZED's raw pair has its whole rotation in the right R, which is in one of two sets of axes."""
    rigs = [Rig(source, left, right)]
    unturned = [np.allclose(each.T_camera_rig[:3, :3], np.eye(3), atol=1e-7) for each in (left, right)]
    if left.other and right.other and unturned == [True, False]:
        zed = Rig(f"{source}, with the right R in ROS's body axes", left, from_body_axes(left, right))
        rigs.insert(0 if is_zed else 1, zed)
    return rigs


def _window(message: Any, size: Size | None) -> tuple[np.ndarray, Size | None]:
    """The calibration is for the whole sensor. Gives the matrix to the binned region, and its size."""
    whole, roi = (message.width, message.height), message.roi
    x_step, y_step = max(message.binning_x, 1), max(message.binning_y, 1)
    window = (roi.width or whole[0]) // x_step, (roi.height or whole[1]) // y_step
    if size == whole != window:  # the driver has scaled the calibration itself
        return np.eye(3), whole
    x, y = (0.5 - roi.x_offset) / x_step - 0.5, (0.5 - roi.y_offset) / y_step - 0.5
    return np.array([[1 / x_step, 0, x], [0, 1 / y_step, y], [0, 0, 1]]), window if all(window) else None
