"""A projector's dots, as in the infrared image of an active stereo camera. They travel with the camera."""

import cv2
import numpy as np

RING = np.pad(np.zeros((3, 3), np.uint8), 1, constant_values=1)  # the pixels two away
MIN_CONTRAST = 5  # grey levels by which a spot stands above its whole ring
BLOCKS = 8, 6  # across and down
SPOTTED_SHARE = 0.3  # of the blocks, or half that to keep the last answer
RATIO = 2  # bright spots for each dark one
REACH = 6  # metres: no projector lights what is further, where sunlit leaves look much the same
SIGNIFICANCE = 3  # sigmas of the Poisson counts
DOT_SIZE = 3  # working pixels
CHECK_EVERY = 30  # frames


def has_dots(grey: np.ndarray, inverse_depth: np.ndarray, had_dots: bool) -> bool:
    """Whether bright spots outnumber dark ones over much of the view. Noise and most textures have both."""
    area = grey.size / np.prod(BLOCKS)
    bright, dark = (
        area * cv2.resize((contrast > MIN_CONTRAST).astype(np.float32), BLOCKS, interpolation=cv2.INTER_AREA)
        for contrast in (
            cv2.subtract(grey, cv2.dilate(grey, RING)),
            cv2.subtract(cv2.erode(grey, RING), grey),
        )
    )
    spotted = bright - RATIO * dark > SIGNIFICANCE * np.sqrt(bright + RATIO**2 * dark + 1)
    near = (
        cv2.resize((inverse_depth > 1 / REACH).astype(np.float32), BLOCKS, interpolation=cv2.INTER_AREA) > 0.3
    )
    return bool((spotted & near).mean() > SPOTTED_SHARE / (1 + had_dots))


def without_dots(image: np.ndarray, factor: int) -> np.ndarray:
    """A morphological opening. The image is `factor` times the working size."""
    side = DOT_SIZE * factor + 1 | 1
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((max(side, 5),) * 2, np.uint8))
