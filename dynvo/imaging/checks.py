"""Checks on the arrays that callers hand in."""

import cv2
import numpy as np

from dynvo.errors import InputError

LONGEST_SIDE = 8192


def checked_image(image: np.ndarray, name: str = "the image") -> np.ndarray:
    """H×W or H×W×3."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))):
        raise InputError(f"{name} must be uint8, grey or RGB: it is {image.dtype} of shape {image.shape}")
    if not 0 < min(image.shape[:2]) <= max(image.shape[:2]) <= LONGEST_SIDE:
        raise InputError(f"{name} is {size_of(image)}: each side must be from 1 to {LONGEST_SIDE} pixels")
    image = np.ascontiguousarray(image)
    if image.ndim == 3 and image.shape[2] != 3:
        return image[..., 0] if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
    return image


def checked_depth(depth: np.ndarray, image: np.ndarray) -> np.ndarray:
    """H×W float32."""
    depth = np.asarray(depth)
    if depth.dtype.kind != "f":
        raise InputError(
            f"depth must be floating-point metres: it is {depth.dtype}; divide by its units per metre"
        )
    if depth.ndim != 2 and depth.shape[2:] != (1,):
        raise InputError(f"depth must have one value for each pixel: its shape is {depth.shape}")
    require_same_size(depth, image, "depth")
    return depth.reshape(depth.shape[:2]).astype(np.float32, copy=False)


def checked_labels(labels: np.ndarray, image: np.ndarray, name: str, kinds: str) -> np.ndarray:
    """H×W, of one of numpy's `kinds` of type."""
    labels = np.asarray(labels)
    if labels.dtype.kind not in kinds or labels.ndim != 2:
        due = "boolean" if kinds == "b" else "integer"
        raise InputError(
            f"{name} must have one {due} for each pixel: it is {labels.dtype} of shape {labels.shape}"
        )
    require_same_size(labels, image, name)
    return labels


def require_same_size(array: np.ndarray, image: np.ndarray, name: str) -> None:
    if array.shape[:2] != image.shape[:2]:
        raise InputError(f"{name} is {size_of(array)} but the image is {size_of(image)}")


def size_of(image: np.ndarray) -> str:
    return f"{image.shape[1]}×{image.shape[0]}"
