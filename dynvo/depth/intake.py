"""Checks the caller's frames against the camera and each other, and brings them to the working size."""

from collections import Counter
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.config import Config
from dynvo.depth.obstructions import Obstructions
from dynvo.depth.rig import StereoRig
from dynvo.depth.sensor import DepthSensor
from dynvo.depth.synchrony import Synchrony
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.errors import InputError
from dynvo.imaging import dots
from dynvo.imaging.checks import checked_depth, checked_image, checked_labels, require_same_size, size_of
from dynvo.imaging.filters import smooth_over, to_grey
from dynvo.imaging.lens import Lens


class Measurement(NamedTuple):
    image: np.ndarray  # at the working size, as are the next four; they share no memory with the caller
    inverse_depth: np.ndarray  # 1/metres, with 0 in holes
    sigma: np.ndarray | None  # of each pixel's inverse depth, where the source can tell
    ignored: np.ndarray | None  # true where nothing may be used
    instances: np.ndarray | None  # the caller's own segmentation
    original: np.ndarray  # the caller's image, which is valid during this call only
    lens: Lens  # between the two sizes
    noise: Noise
    time: float
    interval: float  # seconds since the previous frame
    fault: str = ""  # why the depth is all holes, if the source cannot be trusted now
    obstruction: np.ndarray | None = None  # the pixels of something fixed to the lens, when it is first found


class Intake:
    """A frame that it refuses changes nothing."""

    lens: Lens
    source: DepthSensor | StereoRig

    def __init__(self, camera: Camera, config: Config, colour: bool) -> None:
        self.camera, self.config, self.colour = camera, config, colour
        self.last: Measurement | None = None
        self._frames, self._has_dots, self._obstructions = 0, False, Obstructions()
        self._faults: Counter[str] = Counter()

    def take(
        self,
        image: np.ndarray,
        depth: np.ndarray | None,
        right: np.ndarray | None,
        time: float | None,
        ignore: np.ndarray | None,
        instances: np.ndarray | None,
        meanwhile: Callable[[], None],
    ) -> Measurement:
        """`meanwhile` is other work for this thread, while the others match a stereo pair."""
        image, time = checked_image(image), self._checked_time(time)
        if (depth is None) == (right is None):
            raise InputError("give either depth= or right= with the image")
        ignore = None if ignore is None else checked_labels(ignore, image, "ignore", "b")
        instances = None if instances is None else checked_labels(instances, image, "instances", "iu")
        if self.last is None:
            self._require_fit(image)
            self.lens = Lens(self.camera, image.shape, self.config.working_pixels)
            self.source = (DepthSensor if right is None else StereoRig)(self.lens, self.config)
            self._synchrony = Synchrony(stereo=right is not None)
        elif image.shape[:2] != self.lens.shape:
            height, width = self.lens.shape
            raise InputError(f"the image is {size_of(image)} but the earlier ones are {width}×{height}")
        elif isinstance(self.source, StereoRig) != (right is not None):
            raise InputError(f"the earlier frames came with {'right=' if right is None else 'depth='}")

        if depth is not None:
            second = checked_depth(depth, image)
        elif right is not None:
            second = checked_image(right, "the right image")
            require_same_size(second, image, "the right image")
        self.last = self._measure(image, second, time, ignore, instances, meanwhile)
        self._frames += 1
        return self.last

    def _measure(
        self,
        image: np.ndarray,
        second: np.ndarray,
        time: float,
        ignore: np.ndarray | None,
        instances: np.ndarray | None,
        meanwhile: Callable[[], None],
    ) -> Measurement:
        """Depth from the image as it is, and then the image without what is fixed to the camera."""
        lens, source = self.lens, self.source
        small = lens.image(image, grey=not self.colour)
        if ignore is not None:
            ignore = lens.touched(ignore)
            small = smooth_over(small, ignore)
        grey, right, sigma = to_grey(small), None, None
        if isinstance(source, StereoRig):
            right = lens.image(second, grey=True)
            inverse_depth, sigma = source.measure(grey, right, meanwhile)
        else:
            inverse_depth = source.measure(second)
        if fault := self._synchrony.fault(grey, right, inverse_depth):
            self._faults[fault] += 1
            inverse_depth[:] = 0

        if self._frames % dots.CHECK_EVERY == 0:
            self._has_dots = dots.has_dots(grey, inverse_depth, self._has_dots)
        if self._has_dots:
            image = dots.without_dots(image, lens.factor)
            small = lens.image(image, grey=not self.colour)
            small = small if ignore is None else smooth_over(small, ignore)
        # What is left of the dots is fixed to the camera too, but too faint to hold the pose.
        is_new = not self._has_dots and self._obstructions.learn(
            grey, inverse_depth, source.noise.inverse_depth, time, lens.camera
        )
        if (learnt := self._obstructions.mask) is not None:  # not smoothed over, which would add a fixed edge
            ignore = learnt if ignore is None else ignore | learnt
        if ignore is not None:
            inverse_depth[ignore] = 0
        maps = small, inverse_depth, sigma, ignore, None if instances is None else lens.depth(instances)
        interval = time - self.last.time if self.last else 0
        return Measurement(
            *maps, image, lens, source.noise, time, interval, fault, learnt if is_new else None
        )

    def calibrate(self, samples: np.ndarray, previous: Frame, T_previous_camera: np.ndarray) -> None:
        """Learns the depth source's errors from the last frame's static samples."""
        self.source.calibrate(samples, previous, T_previous_camera)

    def notes(self) -> list[str]:
        notes = [f"In {count} frames {fault}: they were not used." for fault, count in self._faults.items()]
        if self._has_dots:
            notes.append("A projector's dots were filtered out of the images.")
        if (mask := self._obstructions.mask) is not None:
            notes.append(f"{mask.mean():.0%} of the view was left out: something is fixed to the lens there.")
        return notes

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
        if not self.config.cropped and (low < 0 or high > 1 or high < 0.43 or low > 0.58):
            raise InputError(
                f"the intrinsics do not fit a {size_of(image)} image: their principal point is "
                f"({cx:g}, {cy:g}). Scale them with the image, or set `cropped: true` if it is a crop"
            )
