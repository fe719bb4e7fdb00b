"""A stereo camera that OpenCV opens: one device with both images side by side, or two devices."""

import time
from collections.abc import Iterator
from contextlib import suppress

import cv2

from dynvo.datasets.frames import Frame, Stream
from dynvo.datasets.images import UnreadableError
from dynvo.datasets.layouts.video import opened, retrieve, side_by_side_note
from dynvo.datasets.recording import Given, Recording
from dynvo.errors import InputError

OPTIONS = ("rate", "right")
PREFIX = "capture:"  # then a device's number or path, or a stream's address


def recognises(name: str) -> bool:
    return name.startswith(PREFIX)


def read(name: str, given: Given) -> Recording:
    names = [str(each).removeprefix(PREFIX) for each in (name, given.right) if each]
    size = given.calibration[0].left.size if len(given.calibration) == 1 else None

    def frames() -> Iterator[Frame]:
        with opened(names) as devices:
            for device in devices:
                if size:
                    device.set(cv2.CAP_PROP_FRAME_WIDTH, size[0] * 2 // len(devices))
                    device.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
                if given.rate:
                    device.set(cv2.CAP_PROP_FPS, given.rate)
            epoch = time.time() - time.perf_counter()  # the wall clock may be set back meanwhile
            with suppress(UnreadableError):
                while all(device.grab() for device in devices):
                    yield retrieve(devices, epoch + time.perf_counter(), names)
        raise InputError(f"{names[0]}: the camera stopped sending frames")

    return Recording("capture", Stream(frames), True, [], notes=side_by_side_note(given), live=True)
