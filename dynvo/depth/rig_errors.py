"""The small errors that calibration leaves in a stereo rig, learnt from its images."""

import numpy as np

from dynvo.camera import Camera
from dynvo.depth.stereo import Correction, per_pixel
from dynvo.direct.self_calibration import SelfCalibration
from dynvo.imaging.filters import blur, local_contrast
from dynvo.runtime.native import kernels, threads

STRIDE = 4  # between the pixels that show how rows are misaligned
ALIGNED = 0.05  # pixels: after a smaller correction, the next can wait
STIFFNESS = 3  # squared slopes: holds the shifts at 0 where the view is blank
REST = 15  # frames
TERMS = [0, 0, 1, 1, 0, 2], [0, 1, 0, 1, 2, 0]  # the powers of y and of x

PRIOR_SIGMAS, MIN_SIGMA = [0.3, 0.3, 0.3, 1], 0.01  # of the offsets' terms, in pixels
CALIBRATION_DISTANCE = 10  # baselines away


class RowAlignment:
    """Moves the right image's rows onto the left's.

    A tenth of a pixel between them falsifies the disparity of every slanted edge, and a road has many.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.places = np.indices(shape, np.float32)[::-1].copy()
        self.y, self.x = (
            np.linspace(-1, 1, n, dtype=np.float32)[:, None] ** np.arange(3, dtype=np.float32) for n in shape
        )
        self.shifts = np.zeros((3, 3))  # pixels, by the powers of y and of x
        self.rest = 0

    def align(self, right: np.ndarray) -> np.ndarray:
        aligned = np.empty_like(right)
        kernels.resample(right[..., None], self.places, aligned[..., None], threads())
        return aligned

    def learn(self, left: np.ndarray, right: np.ndarray, disparity: np.ndarray) -> None:
        """One Gauss-Newton step, from an aligned pair."""
        some = np.s_[STRIDE:-STRIDE:STRIDE, STRIDE:-STRIDE:STRIDE]
        # By numpy: OpenCV's remap would wake its own threads, which then spin beside the kernels'.
        (v, u), width = np.ogrid[: len(left), : left.shape[1]], left.shape[1]
        u, rows = u[:, some[1]], width * (v[some[0]] + np.arange(-1, 2)[:, None, None])
        x = np.clip(u - disparity[some], 0, width - 1.001).astype(np.float32)
        own, contrast = local_contrast(blur(left)).take(rows + u), local_contrast(blur(right))
        before, after = (contrast.take(rows + x.astype(int) + n) for n in (0, 1))
        other = before + x % 1 * (after - before)
        error, slope = own[1] - other[1], (own[2] - own[0] + other[2] - other[0]) / 4
        weight = (disparity[some] > 0) / (1 + error**2 / 0.2)
        terms = self.y[some[0], None, TERMS[0]] * self.x[None, some[1], TERMS[1]]
        jacobian = ((weight * slope)[..., None] * terms).reshape(-1, len(TERMS[0]))
        pull = (weight * error).ravel() @ jacobian - STIFFNESS * self.shifts[TERMS]
        step = np.linalg.solve(jacobian.T @ jacobian + STIFFNESS * np.eye(len(pull)), pull)
        self.shifts[TERMS] += step
        shifts = self.y @ self.shifts.astype(np.float32) @ self.x.T
        self.places[1] = np.arange(len(left), dtype=np.float32)[:, None] + shifts
        self.rest = REST if np.abs(step).max() < ALIGNED else 0


class DisparityOffsets(SelfCalibration):
    """What the disparities lack: a constant, and some times x, y and x², which are a ray's over its z.

    A hundredth of a degree between the cameras stretches the path by a percent or more, and a bowed lens
    bends it. Parallax shows both, as the camera passes things near and far. It cannot show the scale, so the
    mean disparity is kept true where a calibration saw its board.
    """

    def __init__(self, camera: Camera, shape: tuple[int, ...]) -> None:
        super().__init__(PRIOR_SIGMAS, MIN_SIGMA, kernels.linearise_offsets)
        self.camera, self.pixel = camera, per_pixel(camera)
        self.x, self.y = (
            (np.arange(shape[1]) - camera.cx) / camera.fx,
            (np.arange(shape[0]) - camera.cy) / camera.fy,
        )

    def correction(self) -> Correction:
        constant, by_x, by_y, bow = self.values
        columns, rows = constant + self.x * (by_x + bow * self.x), by_y * self.y
        gain = 1 - (columns.mean() + rows.mean()) * CALIBRATION_DISTANCE / self.camera.fx
        return Correction(float(gain), columns.astype(np.float32), rows.astype(np.float32))
