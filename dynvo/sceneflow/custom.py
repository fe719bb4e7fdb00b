"""A user's own scene-flow model, in the place of RAFT-3D."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from dynvo.camera import Camera
from dynvo.errors import InputError
from dynvo.imaging.filters import blur, fill_holes, invert, to_grey
from dynvo.imaging.grid import CELL, CENTRE
from dynvo.runtime import native
from dynvo.sceneflow.frames import Prepared, whole_cells
from dynvo.sceneflow.maps import IDENTITY, Encoded, Step

ALIKE = 2  # pixels of flow: motions that differ by less count as one body's


class SceneFlowModel(Protocol):
    def __call__(
        self,
        image1: np.ndarray,
        image2: np.ndarray,
        depth1: np.ndarray,
        depth2: np.ndarray,
        camera: Camera,
        /,
    ) -> ArrayLike:
        """H×W×7, [tx ty tz qx qy qz qw]: takes each pixel's point from the first camera into the second.

        Images are undistorted H×W×3 RGB in uint8. Lengths are metres, and holes in the depths are 0.
        NaN marks a motion that is not known.
        """


class CustomFlow:
    """Gives `Odometry` what `SceneFlow` does. Each cell takes the motion of its centre pixel."""

    device, iterations, warm_starts, needs_colour = "cpu", 1, False, True

    def __init__(self, model: SceneFlowModel) -> None:
        self.model, self.useful_threads = model, native.threads()
        self.kernels = {"model": getattr(model, "__name__", type(model).__name__)}

    def prepare(self, image: np.ndarray, inverse_depth: np.ndarray) -> Prepared:
        image, inverse_depth = whole_cells(image, inverse_depth)
        planes = np.broadcast_to(np.atleast_3d(image), (*inverse_depth.shape, 3)).transpose(2, 0, 1)
        return Prepared(planes, blur(to_grey(image)), fill_holes(inverse_depth), np.array(1, np.float32))

    def encoding(self, frame: Prepared) -> AbstractContextManager[Encoded]:
        return nullcontext(Encoded(*frame, features=None, trunk=None))

    def solve(
        self,
        first: Encoded,
        second: Encoded,
        camera: Camera,
        start: np.ndarray | None = None,
        iterations: int | None = None,
    ) -> Step:
        images = [frame.image.transpose(1, 2, 0).copy() for frame in (first, second)]
        depths = [invert(frame.inverse_depth) for frame in (first, second)]
        field = np.asarray(self.model(images[0], images[1], depths[0], depths[1], camera), np.float32)
        if field.shape != (*depths[0].shape, 7):
            raise InputError(
                f"the scene-flow model gave an array of {field.shape}, not {(*depths[0].shape, 7)}"
            )

        field = field[None, CENTRE::CELL, CENTRE::CELL]
        known = np.isfinite(field).all(-1, keepdims=True) & field[..., 3:].any(-1, keepdims=True)
        field = np.where(known, field, IDENTITY)
        field[..., 3:] /= np.copysign(np.linalg.norm(field[..., 3:], axis=-1, keepdims=True), field[..., 6:])

        inverse_depth = first.inverse_depth[None, CENTRE::CELL, CENTRE::CELL]
        coarse = (camera.intrinsics[None] - [0, 0, CENTRE, CENTRE]) / CELL
        points, target, motion = (np.empty((*inverse_depth.shape, n), np.float32) for n in (3, 3, 8))
        native.kernels.induce(field, inverse_depth, coarse, points, target, motion, 1)
        # The embedding is the motion itself, scaled to the flow that each of its parts causes.
        gains = np.repeat([np.median(np.abs(inverse_depth)), 2], 3) * camera.fx / ALIKE
        confidence, embedding = known.repeat(3, -1), field[..., :6] * gains
        return Step(field, target, confidence.astype(np.float32), embedding.astype(np.float32), None)
