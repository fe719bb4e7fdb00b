"""Checks the caller's frames against the camera and each other, and brings them to the working size."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.config import Config
from dynvo.depth.rig import DisparityOffsets, RowAlignment
from dynvo.depth.sensor import sensor_noise
from dynvo.depth.stereo import disparity, in_stereo_order
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.errors import InputError
from dynvo.imaging.checks import checked_depth, checked_image, checked_labels, require_same_size, size_of
from dynvo.imaging.filters import invert, to_grey
from dynvo.imaging.lens import Lens

FURTHEST_SCENE = 250  # metres: a median depth beyond this is in other units
FIRST_LOOKS = 3  # at a stereo rig's first pair, while its rows are being aligned


class Measurement(NamedTuple):
    image: np.ndarray  # at the working size, as are the next two; they share no memory with the caller
    inverse_depth: np.ndarray  # 1/metres, with 0 in holes
    instances: np.ndarray | None  # the caller's own segmentation
    original: np.ndarray  # the caller's image, which is valid during this call only
    lens: Lens  # between the two sizes
    noise: Noise
    time: float
    interval: float  # seconds since the previous frame


class Intake:
    """A frame that it refuses changes nothing."""

    lens: Lens
    stereo: bool
    rows: RowAlignment
    offsets: DisparityOffsets

    def __init__(self, camera: Camera, config: Config, colour: bool) -> None:
        self.camera, self.config, self.colour = camera, config, colour
        self.last: Measurement | None = None
        self.plausible = False  # the depth's units or the stereo order, once a frame has shown them

    def take(
        self,
        image: np.ndarray,
        depth: np.ndarray | None,
        right: np.ndarray | None,
        time: float | None,
        ignore: np.ndarray | None,
        instances: np.ndarray | None,
    ) -> Measurement:
        image, time = checked_image(image), self._checked_time(time)
        if (depth is None) == (right is None):
            raise InputError("give either depth= or right= with the image")
        ignore = None if ignore is None else checked_labels(ignore, image, "ignore", "b")
        instances = None if instances is None else checked_labels(instances, image, "instances", "iu")
        if self.last is None:
            self._require_fit(image)
            self.stereo = right is not None
            self.lens = Lens(self.camera, image.shape, self.config.working_pixels)
        elif image.shape[:2] != self.lens.shape:
            height, width = self.lens.shape
            raise InputError(f"the image is {size_of(image)} but the earlier ones are {width}×{height}")
        elif self.stereo != (right is not None):
            raise InputError(f"the earlier frames came with {'right=' if self.stereo else 'depth='}")

        small = self.lens.image(image, grey=not self.colour)
        if depth is not None:
            inverse_depth = self._from_sensor(checked_depth(depth, image))
        elif right is not None:
            right = checked_image(right, "the right image")
            require_same_size(right, image, "the right image")
            inverse_depth = self._from_stereo(to_grey(small), self.lens.image(right, grey=True))
        if ignore is not None:
            inverse_depth[self.lens.depth(ignore)] = 0
        instances = None if instances is None else self.lens.depth(instances)
        noise = sensor_noise(self.lens.camera, self.config, self.stereo)
        interval = time - self.last.time if self.last else 0
        self.last = Measurement(small, inverse_depth, instances, image, self.lens, noise, time, interval)
        return self.last

    def calibrate(self, samples: np.ndarray, previous: Frame, T_previous_camera: np.ndarray) -> None:
        """Learns a stereo rig's errors from the parallax of the last frame's static samples."""
        if self.stereo:
            self.offsets.learn(samples, previous, T_previous_camera, self.offsets.pixel)

    def _checked_time(self, time: float | None) -> float:
        if not isinstance(time, Real) or not np.isfinite(time):
            raise InputError(f"time= must be the image's stamp in seconds: got {time!r}")
        if self.last and time <= self.last.time:
            raise InputError(f"time must go forwards: {time:.6f} s follows {self.last.time:.6f} s")
        return float(time)

    def _require_fit(self, image: np.ndarray) -> None:
        """Intrinsics for another size put the principal point near a corner, or outside the image."""
        cx, cy = self.camera.cx, self.camera.cy
        low, high = sorted([(cx + 0.5) / image.shape[1], (cy + 0.5) / image.shape[0]])
        if not self.config.cropped and (low < 0 or high > 1 or high < 0.34 or low > 0.74):
            raise InputError(
                f"the intrinsics do not fit a {size_of(image)} image: their principal point is "
                f"({cx:g}, {cy:g}). Scale them with the image, or set `cropped: true` if it is a crop"
            )

    def _from_sensor(self, depth: np.ndarray) -> np.ndarray:
        inverse_depth = invert(depth, self.lens.sources)
        if not self.plausible and inverse_depth.any():
            if (median := 1 / np.median(inverse_depth[inverse_depth > 0])) > FURTHEST_SCENE:
                raise InputError(f"depth must be metres, but its median is {median:.0f}: check its scale")
            self.plausible = True
        return inverse_depth

    def _from_stereo(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self.last is None:
            self.rows, self.offsets = RowAlignment(left.shape), DisparityOffsets(self.lens.camera, left.shape)
        self.plausible = self.plausible or in_stereo_order(left, right)
        self.rows.rest -= 1
        correction = self.offsets.correction()
        for _ in range(1 if self.last else FIRST_LOOKS):
            aligned = self.rows.align(right)
            found = disparity(left, aligned, sure=True, correction=correction)
            if self.rows.rest <= 0:
                self.rows.learn(left, aligned, correction.undone(found))
        found *= self.offsets.pixel
        return found
