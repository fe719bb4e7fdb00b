"""Rooms and streets for scoring: drawn as in training, with other seeds and textures, at full size."""

import numpy as np

from dynvo.datasets.pairs import Pair, points_of
from dynvo.imaging.filters import invert
from dynvo.scenes.layouts import Layout, frame_interval
from dynvo.scenes.sensors import Sensor
from dynvo.scenes.textures import texture_bank

SIZES = {"room": (480, 640), "street": (368, 1232)}  # a Kinect's, and about KITTI's


def unseen_pairs(kind: str, number: int, exact: bool = False) -> list[Pair]:
    """The two pairs of three frames in a row. `exact` leaves out the sensor's faults."""
    street, (height, width) = kind == "street", SIZES[kind]
    # Layouts are made for the halved images that tracking works on. Training's seeds are 63 random bits.
    layout = Layout(number, (height // 2, width // 2), texture_bank(36, seed=1))
    scene, rng = layout.street() if street else layout.room(), np.random.default_rng([number, street])
    scene.camera, scene.size = scene.camera.scaled(2, 2), (height, width)
    interval = frame_interval(street, rng)
    views = [scene.render(step * interval) for step in (-1, 0, 1)]
    frames = [(view.image, view.depth) for view in views]
    if not exact:
        frames = [
            (image, invert(inverse_depth))
            for image, inverse_depth in Sensor(rng, street).record(scene.camera, views)
        ]
    pairs = []
    for n, view in enumerate(views[:2]):
        change = (view.motions_to(views[n + 1]) - np.eye(4)).astype(np.float32)[:, :3].take(view.parts, 0)
        flow3d = (
            np.einsum("hwij,hwj->hwi", change[..., :3], points_of(scene.camera, view.depth)) + change[..., 3]
        )
        images, depths = map(list, zip(*frames[n : n + 2], strict=True))
        pairs.append(Pair(images, depths, scene.camera, view.depth, flow3d))
    return pairs
