"""RealSense's own .bag and .db3 recordings, played by its SDK, which knows their units and extrinsics."""

from collections.abc import Iterator
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np

from dynvo.datasets.bags import storage
from dynvo.datasets.frames import Frame, Stream
from dynvo.datasets.images import UnreadableError
from dynvo.datasets.realsense import Motion, aligned_frames, rig_of, sdk
from dynvo.datasets.recording import Given, Recording
from dynvo.errors import InputError

OPTIONS = ()
SIGNATURE, HEAD_BYTES = b"/device_0/sensor_0/", 1 << 20  # its topics are named at the start of the file
POLL_SECONDS, MAX_WAIT_SECONDS = 0.5, 60


def recognises(path: Path) -> bool:
    if not (path.suffix in (".bag", ".db3") and path.is_file()):
        return False
    try:
        with storage.opened(path) as bag:
            return "/file_version" in bag.topics and any(name.startswith("/device_0/") for name in bag.topics)
    except UnreadableError:  # rosbags cannot parse the message types of every SDK
        with path.open("rb") as file:
            return SIGNATURE in file.read(HEAD_BYTES)


def read(path: Path, given: Given) -> Recording:
    name, rs = str(path), sdk(str(path))
    try:
        device = rs.context().load_device(name)
        profiles = [profile for sensor in device.sensors for profile in sensor.profiles]
    except RuntimeError as error:
        raise InputError(
            f"{path}: pyrealsense2 cannot play it (a .db3 needs a recent release): {error}"
        ) from None
    colours = [profile for profile in profiles if profile.stream_type() == rs.stream.color]
    left_infrared = [p for p in profiles if p.stream_type() == rs.stream.infrared and p.stream_index() < 2]
    image = next(iter(colours + left_infrared), None)
    if image is None or not any(profile.stream_type() == rs.stream.depth for profile in profiles):
        found = ", ".join(profile.stream_name() for profile in profiles)
        raise InputError(f"{path}: must hold depth, and colour or the left infrared image; it holds {found}")
    motion = Motion.of(device)
    rig, stream, index = rig_of(name, image, motion), image.stream_type(), image.stream_index()

    def frames() -> Iterator[Frame]:
        config, pipeline = rs.config(), rs.pipeline()
        config.enable_device_from_file(name, repeat_playback=False)
        config.enable_stream(stream, index)
        config.enable_stream(rs.stream.depth)
        try:
            playback = config.resolve(pipeline).get_device().as_playback()
            playback.set_real_time(False)
            playback.pause()  # or the first sensor to start plays on, and the other's first frames are lost
            pipeline.start(config)
            try:
                Thread(target=playback.resume, daemon=True).start()  # it may wait for a frame to be taken
                yield from aligned_frames(name, _framesets(pipeline, playback), stream, given.depth_scale)
            finally:
                pipeline.stop()
        except RuntimeError as error:
            raise UnreadableError(f"{path}: {error}") from None

    return Recording(
        path.stem, Stream(frames), False, [rig], imu_rows=(lambda: _imu_rows(name)) if motion else None
    )


def _framesets(pipeline: Any, playback: Any) -> Iterator[Any]:
    """The status also reads `stopped` before playing has begun, and before the last frames have come."""
    silent_seconds, has_begun = 0.0, False
    while silent_seconds < MAX_WAIT_SECONDS:
        is_playing = playback.current_status().name != "stopped"
        arrived, frameset = pipeline.try_wait_for_frames(round(1000 * POLL_SECONDS))
        silent_seconds = 0 if arrived else silent_seconds + POLL_SECONDS
        has_begun = has_begun or is_playing or arrived
        if arrived:
            yield frameset
        elif not is_playing and (has_begun or silent_seconds > 10 * POLL_SECONDS):
            return
    raise RuntimeError("the SDK stopped playing it")


def _imu_rows(name: str) -> Iterator[np.ndarray]:
    """In a pass of their own, so that a frame's rows do not depend on the timing of the SDK's threads."""
    try:
        playback, ended = sdk(name).context().load_device(name), Event()
        playback.set_real_time(False)
        playback.set_status_changed_callback(lambda status: ended.set() if status.name == "stopped" else None)
        motion = Motion.of(playback)
        assert motion
        with motion.running():
            ended.wait(MAX_WAIT_SECONDS + playback.get_duration().total_seconds())
    except RuntimeError as error:
        raise InputError(f"{name}: {error}") from None
    yield motion.take()
