"""The paper's augmentation: one change of colour for both images, then a zoom and a crop."""

from dataclasses import replace

import cv2
import numpy as np

from dynvo.datasets.pairs import Pair
from dynvo.imaging.resampling import remap
from dynvo.training.settings import Augmentation


def augment(pair: Pair, size: tuple[int, int], settings: Augmentation, rng: np.random.Generator) -> Pair:
    """`size` is the crop's height and width. Images that are smaller than it are enlarged to cover it."""
    shape = np.array(pair.true_depth.shape)
    min_zoom = float((size / shape).max())
    zoom = max(min_zoom, 1.0)
    if rng.random() < settings.zoomed:
        zoom = float(np.exp(rng.uniform(np.log(min_zoom), np.log(max(min_zoom, settings.zoom)))))
    top, left = rng.integers(np.maximum((shape * zoom).astype(int) - size, 0) + 1).tolist()

    zoomed = pair.camera.scaled(zoom, zoom)
    camera = replace(zoomed, cx=zoomed.cx - left, cy=zoomed.cy - top)
    y, x = np.indices(size, np.float32)
    places = (np.dstack([x + left, y + top]) + 0.5) / zoom - 0.5
    pair = pair.resampled(camera, lambda m: remap(m, places), lambda m: remap(m, places, cv2.INTER_NEAREST))
    return replace(pair, images=np.vsplit(_recoloured(np.vstack(pair.images), settings, rng), 2))


def _recoloured(image: np.ndarray, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """uint8 RGB, with its brightness, contrast, saturation and hue changed in a random order."""
    rgb = np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)) / np.float32(255)
    for change in rng.permutation(["brightness", "contrast", "saturation", "hue"]):
        if change == "hue":
            hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
            hsv[..., 0] = (hsv[..., 0] + 360 * rng.uniform(-settings.hue, settings.hue)) % 360
            rgb = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
        else:  # the others move each pixel towards or away from a shade of grey
            grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
            shade = {"brightness": np.float32(0), "contrast": grey.mean(), "saturation": grey}[change]
            rgb = (shade + rng.uniform(1 - settings.colour, 1 + settings.colour) * (rgb - shade)).clip(0, 1)
    return np.rint(255 * rgb).astype(np.uint8)
