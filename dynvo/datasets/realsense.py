"""A RealSense through pyrealsense2, live or from its own recording: colour, with the depth aligned to it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np

from dynvo.camera import Imu
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.frames import Frame
from dynvo.datasets.images import as_depth, as_image
from dynvo.datasets.imu import in_order, merged
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

TO_RGB = {
    **dict.fromkeys(("rgb8", "rgba8", "y8", "y16")),
    "bgr8": cv2.COLOR_BGR2RGB,
    "bgra8": cv2.COLOR_BGRA2RGB,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
}
IMU_NOISE = {
    "gyroscope_noise": 1e-3,
    "accelerometer_noise": 1e-2,
}  # wider than the default: it is uncalibrated
IMU_RATE = 200  # Hz, or the nearest that the camera has


def sdk(name: str) -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        raise InputError(f"{name}: {error}; install it with: pip install 'dynvo[realsense]'") from None
    return pyrealsense2


def rig_of(name: str, image: Any, motion: "Motion | None") -> Rig:
    """From the profile of the image's stream."""
    lens = image.as_video_stream_profile().get_intrinsics()
    optics = Optics.of((lens.fx, lens.fy, lens.ppx, lens.ppy), lens.coeffs, size=(lens.width, lens.height))
    return Rig(f"{name}, its own intrinsics", optics, imu=motion.imu(image) if motion else None)


def aligned_frames(
    name: str, framesets: Iterable[Any], stream: Any, depth_scale: float | None
) -> Iterator[Frame]:
    """The SDK repeats a late stream's last frame, so each image is given once, with the depth of its moment.

    Until one pair has been in step, the streams may be on different clocks. The nearest depth is then used.
    """
    align = sdk(name).align(stream)
    latest, waiting, was_in_step = -np.inf, None, False

    def converted(frameset: Any) -> Frame:
        both = align.process(frameset)
        image, depth = both.first(stream), both.get_depth_frame()
        metres = as_depth(np.asarray(depth.get_data()), depth_scale or 1 / depth.get_units(), name)
        source = f"{name}, frame {image.get_frame_number()}"
        return Frame(image.get_timestamp() / 1000, _pixels(image, source), metres, source=source)

    for frameset in framesets:
        image, depth = frameset.first_or_default(stream), frameset.get_depth_frame()
        if not (image and depth) or (stamp := image.get_timestamp()) <= latest:
            continue
        gap = abs(stamp - depth.get_timestamp())  # milliseconds
        if gap <= 600 / max(image.profile.fps(), depth.profile.fps()):
            latest, waiting, was_in_step = stamp, None, True
            yield converted(frameset)
        elif not was_in_step:
            if waiting and waiting[0] < stamp:
                latest = waiting[0]
                yield waiting[2]
            if not waiting or waiting[0] < stamp or gap < waiting[1]:
                waiting = stamp, gap, converted(frameset)
    if waiting:
        yield waiting[2]


def _pixels(image: Any, source: str) -> np.ndarray:
    if (kind := image.profile.format().name) not in TO_RGB:
        raise InputError(f"{source}: the format {kind} is not one of {', '.join(TO_RGB)}")
    pixels = np.array(image.get_data())
    if kind in ("yuyv", "uyvy"):
        pixels = pixels.view(np.uint8).reshape(len(pixels), -1, 2)
    return as_image(pixels if (way := TO_RGB[kind]) is None else cv2.cvtColor(pixels, way), source)


class Motion:
    """A device's gyroscope and accelerometer, which send apart and at their own rates."""

    def __init__(self, sensor: Any, profiles: list[Any]) -> None:
        self.sensor, self.profiles = sensor, profiles
        self.samples: dict[str, list[tuple[float, ...]]] = {"gyro": [], "accel": []}

    @classmethod
    def of(cls, device: Any) -> "Motion | None":
        for sensor in device.sensors:
            offered = sorted(sensor.profiles, key=lambda profile: -abs(profile.fps() - IMU_RATE))
            nearest = {profile.stream_type().name: profile for profile in offered}
            if "gyro" in nearest and "accel" in nearest:
                return cls(sensor, [nearest["gyro"], nearest["accel"]])
        return None

    def imu(self, image: Any) -> Imu | None:
        try:
            pose = self.profiles[0].get_extrinsics_to(image)
        except RuntimeError:  # not calibrated
            return None
        return Imu(rigid(np.reshape(pose.rotation, (3, 3)).T, np.array(pose.translation)), **IMU_NOISE)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.sensor.open(self.profiles)
        try:
            self.sensor.start(self._receive)
            try:
                yield
            finally:
                self.sensor.stop()
        finally:
            self.sensor.close()

    def take(self) -> np.ndarray:
        """The rows that have come since the last call. The SDK's thread goes on adding samples meanwhile."""
        gyro, accel = self.samples["gyro"], self.samples["accel"]
        rates, forces = gyro[:], accel[:]
        if not (rates and forces):
            return np.empty((0, 7))
        del gyro[: len(rates)], accel[: len(forces) - 1]
        return in_order(merged(np.array(rates), in_order(np.array(forces))))

    def _receive(self, frame: Any) -> None:
        value = frame.as_motion_frame().get_motion_data()
        self.samples[frame.profile.stream_type().name].append(
            (frame.get_timestamp() / 1000, value.x, value.y, value.z)
        )
