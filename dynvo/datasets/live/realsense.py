"""A RealSense, live."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from dynvo.datasets.frames import Frame, Stream
from dynvo.datasets.realsense import Motion, aligned_frames, rig_of, sdk
from dynvo.datasets.recording import Given, Recording
from dynvo.errors import InputError

OPTIONS = ("rate",)
NAME = "realsense"  # or realsense:SERIAL
SIZE, RATE = (640, 480), 30


def recognises(name: str) -> bool:
    return name.partition(":")[0] == NAME and not Path(name).exists()


def read(name: str, given: Given) -> Recording:
    rs = sdk(name)
    config, rate = rs.config(), round(given.rate or RATE)
    if serial := name.partition(":")[2]:
        config.enable_device(serial)
    config.enable_stream(rs.stream.color, *SIZE, rs.format.rgb8, rate)
    config.enable_stream(rs.stream.depth, *SIZE, rs.format.z16, rate)
    try:
        pipeline = rs.pipeline()
        profile = config.resolve(pipeline)
        motion = Motion.of(profile.get_device())
        rig = rig_of(name, profile.get_stream(rs.stream.color), motion)
    except RuntimeError as error:
        raise InputError(f"{name}: no camera gives {SIZE[0]}×{SIZE[1]} at {rate} Hz: {error}") from None

    def frames() -> Iterator[Frame]:
        try:
            pipeline.start(config)
            try:
                framesets = (pipeline.wait_for_frames() for _ in count())
                yield from aligned_frames(name, framesets, rs.stream.color, given.depth_scale)
            finally:
                pipeline.stop()
        except RuntimeError as error:
            raise InputError(f"{name}: the camera stopped sending frames: {error}") from None

    def imu_rows() -> Iterator[np.ndarray]:
        assert motion
        try:
            with motion.running():
                while True:
                    yield motion.take()
        except RuntimeError as error:
            raise InputError(f"{name}: {error}") from None

    return Recording(NAME, Stream(frames), False, [rig], live=True, imu_rows=imu_rows if motion else None)
