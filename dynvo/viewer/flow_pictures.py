"""Pictures of scene flow, as uint8 BGR."""

import cv2
import numpy as np

from dynvo.geometry.se3 import from_rows, to_vector


def flow_picture(flow2d: np.ndarray) -> np.ndarray:
    """Hue is the direction; saturation is the length, full at this picture's 99th percentile."""
    u, v = np.nan_to_num(flow2d).transpose(2, 0, 1)
    length = np.hypot(u, v)
    return _coloured(np.degrees(np.arctan2(v, u)), length / max(np.percentile(length, 99), 1))


def twist_picture(field: np.ndarray) -> np.ndarray:
    """Translation on the left, rotation on the right. x, y and z are red, green and blue, and grey is 0."""
    twist = np.nan_to_num(to_vector(from_rows(field.astype(float))))
    halves = [half / max(np.percentile(np.abs(half), 99), 1e-3) for half in np.dsplit(twist, 2)]
    return np.rint(127.5 * (1 + np.hstack(halves)[..., ::-1].clip(-1, 1))).astype(np.uint8)


def segment_picture(labels: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The largest body in grey, the others each in a colour, and what is unlabelled dark."""
    brightness = np.atleast_3d(image).mean(2) / 255
    value = np.where(labels > 0, 0.4 + 0.6 * brightness, 0.2 * brightness)
    return _coloured(137.5 * (labels - 2.0), 0.85 * (labels > 1), value)  # the golden angle keeps hues apart


def _coloured(degrees: np.ndarray, saturation: np.ndarray, value: np.ndarray | float = 1) -> np.ndarray:
    hsv = np.dstack(np.broadcast_arrays(degrees % 360, saturation.clip(0, 1), value)).astype(np.float32)
    return np.rint(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)).astype(np.uint8)
