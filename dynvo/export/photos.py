"""Chosen frames, undistorted, with the static points that they show and masks that hide all else."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.errors import OutputError
from dynvo.export.run import Run
from dynvo.export.selection import NoClearViewError, chosen_frames
from dynvo.geometry.se3 import inverse, transform
from dynvo.imaging.lens import Lens
from dynvo.result import STATIC, UNKNOWN, Mask
from dynvo.results import files, layout
from dynvo.results.cloud import Cloud, fuse
from dynvo.results.ply import COLOUR, POSITION, columns, read_ply
from dynvo.results.votes import View

DEPTH_UNITS = 1000  # a metre
VOTING_PIXELS = 90_000
MARGIN = 7  # voting pixels round what is hidden, for blur and for the limbs that labels miss
JPEG_QUALITY = 95


class Photo(NamedTuple):
    """Its pixels are kept encoded, since there are hundreds."""

    frame: int
    T_world_camera: np.ndarray
    jpeg: bytes
    depth_png: bytes
    labels: Mask


@dataclass(frozen=True)
class Album:
    camera: Camera  # a pinhole
    size: tuple[int, int]  # width and height
    photos: list[Photo]
    cloud: Cloud
    lens: Lens  # to the pixels that voted

    def depth_and_mask(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Of a photo: uint16 millimetres, and 255 where it shows the static scene. Both are 0 elsewhere."""
        photo = self.photos[number]
        ghosts = np.zeros(self.lens.size[::-1], np.uint8)
        ghosts.flat[self.cloud.ghosts(number)] = 1
        # Lone refuted pixels are noise of depth. A ghost is a patch of them.
        patches = cv2.blur(ghosts.astype(np.float32), (7, 7)) > 0.4 / self.cloud.step**2
        hidden = patches.take(self.lens.way_back) | (photo.labels.draw() != STATIC)
        disc = cv2.getStructuringElement(cv2.MORPH_RECT, (2 * MARGIN * self.lens.factor + 1,) * 2)
        shown = cv2.dilate(hidden.view(np.uint8), disc) == 0
        depth = cv2.imdecode(np.frombuffer(photo.depth_png, np.uint8), cv2.IMREAD_UNCHANGED)
        return depth * shown, np.uint8(255) * shown


def make_album(run: Run, count: int | None, voxel: float | None) -> Album:
    assert run.sequence is not None
    given, poses = run.sequence.camera, run.T_world_image
    camera, photos, views = replace(given, distortion=None), [], list[View]()
    for number, frame, labels in chosen_frames(run, count):
        image, depth, size = frame.image, frame.measured(given), frame.image.shape[1::-1]
        if not views:
            lens = Lens(camera, image.shape, VOTING_PIXELS)
            lens_model = given.matrix, np.array(given.distortion or [0.0] * 4), np.eye(3)
            x, y = cv2.initUndistortRectifyMap(*lens_model, camera.matrix, size, cv2.CV_32FC1)
        if given.distortion:
            image = cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            depth = cv2.remap(depth, x, y, cv2.INTER_NEAREST)
            labels = cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderValue=(UNKNOWN,))
        colour = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.ndim == 3 else cv2.COLOR_GRAY2BGR)
        jpeg = cv2.imencode(".jpg", colour, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
        units = np.where(depth * DEPTH_UNITS < 65535, np.rint(depth * DEPTH_UNITS), 0).astype(np.uint16)
        photos.append(Photo(number, poses[number], jpeg, files.png(units), Mask.encode(labels)))
        small = lens.depth(depth).astype(np.float16), lens.image(image), Mask.encode(lens.depth(labels)).draw
        views.append(View(number, *small))
    return Album(camera, (size[0], size[1]), photos, fuse(lens.camera, views, poses, voxel), lens)


def level_points(run: Run, voxel: float | None = None) -> tuple[np.ndarray, np.ndarray] | None:
    """Static points in the level world, and their colours: from the run's map, or else its recording."""
    results = run.results

    def levelled(vertices: np.ndarray, T_map_world: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return transform(run.T_level_world @ inverse(T_map_world), columns(vertices, POSITION)), columns(
            vertices, COLOUR
        )

    described = results.summary.get("map", {})
    if (described or results.summary["format"] == 1) and (voxel is None or run.sequence is None):
        with suppress(OSError, OutputError):  # it may have been removed, or edited
            return levelled(
                read_ply(results.folder / layout.MAP), np.array(described.get("T_map_world", np.eye(4)))
            )
    if run.sequence is not None:
        with suppress(NoClearViewError):
            return levelled(make_album(run, None, voxel).cloud.vertices, np.eye(4))
    return None
