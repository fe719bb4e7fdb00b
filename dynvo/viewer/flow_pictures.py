"""Pictures of scene flow, as uint8 BGR."""

import cv2
import numpy as np


def flow_picture(flow2d: np.ndarray) -> np.ndarray:
    """Hue is the direction; saturation is the length, full at this picture's 99th percentile."""
    u, v = np.nan_to_num(flow2d).transpose(2, 0, 1)
    length = np.hypot(u, v)
    return _coloured(np.degrees(np.arctan2(v, u)), length / max(np.percentile(length, 99), 1))


def twist_picture(field: np.ndarray) -> np.ndarray:
    """Translation on the left, rotation on the right. x, y and z are red, green and blue, and grey is 0."""
    planes = np.nan_to_num(field.transpose(2, 0, 1).copy(), copy=False)
    rotation = np.copysign(2, planes[6]) * planes[3:6]  # radians, to within 1% up to 28°
    halves = [half / max(np.percentile(np.abs(half), 99), 1e-3) for half in (planes[:3], rotation)]
    return np.dstack(list(np.rint(127.5 * (1 + np.dstack(halves).clip(-1, 1))).astype(np.uint8)[::-1]))


def segment_picture(labels: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The largest body in grey, the others each in a colour, and what is unlabelled dark."""
    brightness = np.atleast_3d(image).mean(2) / 255
    value = np.where(labels > 0, 0.4 + 0.6 * brightness, 0.2 * brightness)
    return _coloured(137.5 * (labels - 2.0), 0.85 * (labels > 1), value)  # the golden angle keeps hues apart


def _coloured(degrees: np.ndarray, saturation: np.ndarray, value: np.ndarray | float = 1) -> np.ndarray:
    hsv = np.dstack(np.broadcast_arrays(degrees % 360, saturation.clip(0, 1), value)).astype(np.float32)
    return np.rint(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)).astype(np.uint8)
