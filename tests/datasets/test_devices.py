"""What phones and RealSense cameras record."""

import json
import shutil
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from recordings import SHAPE, depth, grey, pose, save

from dynvo import DynvoError, open_sequence

FORWARD = pose((0, 0, -1))  # for ARKit's camera, which looks along -z
BY_COLUMNS = [60, 0, 0, 0, 61, 0, 31, 23, 1]


def assert_moved_forward(sequence):
    first, second = sequence.truth().poses
    assert_allclose(np.linalg.inv(first) @ second, pose((0, 0, 1)))


@pytest.mark.parametrize("packing", ["folder", "r3d", "zipped folder"])
def test_record3d(tmp_path, packing):
    lzfse, folder = pytest.importorskip("lzfse"), tmp_path / "in/scan"
    for k in range(2):
        save(folder / f"rgbd/{k}.jpg", grey(100 * k))
        metres = np.full((12, 16), k + 1.5, "<f4")
        metres[0] = np.nan
        (folder / f"rgbd/{k}.depth").write_bytes(lzfse.compress(metres.tobytes()))
    poses = [[0, 0, 0, 1, 0, 0, 0], [0, 0, 0, 1, 0, 0, -1]]
    (folder / "metadata").write_text(
        json.dumps({"w": 64, "h": 48, "fps": 60, "K": BY_COLUMNS, "poses": poses})
    )
    if packing != "folder":
        shutil.make_archive(tmp_path / "a", "zip", folder if packing == "r3d" else folder.parent)
        folder = (tmp_path / "a.zip").rename(tmp_path / "a.r3d")
    sequence = open_sequence(folder)
    assert [(f.time, f.image[0, 0], f.depth.shape, *f.depth[3:5, 0]) for f in sequence] == [
        (k / 60, 100 * k, SHAPE, 0, k + 1.5) for k in range(2)
    ]
    assert sequence.camera.intrinsics.tolist() == [60, 61, 31, 23]
    assert_moved_forward(sequence)


def test_3d_scanner_app(tmp_path):
    for k in range(4):
        about = {"time": 500 + k / 4, "intrinsics": np.reshape(BY_COLUMNS, (3, 3)).T.ravel().tolist()}
        about["cameraPoseARFrame"] = (FORWARD if k else np.eye(4)).ravel().tolist()
        (tmp_path / f"frame_{k:05d}.json").write_text(json.dumps(about))
        save(tmp_path / f"depth_{k:05d}.png", depth(1000 * (k + 1), (12, 16)))
        save(tmp_path / (f"conf_{k:05d}.png" if k % 3 else f"frame_{k:05d}.jpg"), grey(k))
    sequence = open_sequence(tmp_path)
    assert [(f.time, f.depth.shape, f.depth[0, 0]) for f in sequence] == [(500, SHAPE, 1), (500.75, SHAPE, 4)]
    assert (sequence.camera.intrinsics.tolist(), sequence.absent) == ([60, 61, 31, 23], 0)
    assert_moved_forward(sequence)


@pytest.mark.slow
def test_real_samples(shared):
    pytest.importorskip("lzfse"), pytest.importorskip("pyrealsense2")
    phone = open_sequence(shared / "data/samples/record3d")
    assert (len(phone), round(phone.camera.cy), next(iter(phone)).depth.shape) == (12, 485, (960, 720))
    viewer = open_sequence(shared / "data/samples/realsense_viewer.bag")
    (frame,) = viewer
    assert round(viewer.camera.fx) == 613 and 0.1 < np.median(frame.depth[frame.depth > 0]) < 5


def configured(thing, **values):
    for name, value in values.items():
        setattr(thing, name, value)
    return thing


@pytest.fixture(scope="module")
def realsense_file(tmp_path_factory):
    """Recorded by the SDK from a software device, whose depth camera is wider and 5 cm to the right.

    Frame k has a red of k. It sees a wall at 2 m + k cm, in units of 0.2 mm, with a bar at 1 m.
    """
    rs = pytest.importorskip("pyrealsense2")
    device, path = rs.software_device(), tmp_path_factory.mktemp("realsense") / "a.db3"
    sensors, profiles = [device.add_sensor(name) for name in ("depth", "colour", "motion")], []
    for uid, (kind, form, size, focal) in enumerate([("depth", "z16", 2, 40), ("color", "bgr8", 3, 60)]):
        shape = {"width": SHAPE[1], "height": SHAPE[0]}
        lens = configured(rs.intrinsics(), fx=focal, fy=focal, ppx=31.5, ppy=23.5, **shape)
        names = {"type": getattr(rs.stream, kind), "fmt": getattr(rs.format, form)}
        stream = configured(rs.video_stream(), uid=uid, bpp=size, fps=10, intrinsics=lens, **names, **shape)
        profiles.append(sensors[uid].add_video_stream(stream))
    for uid, kind in ((2, rs.stream.gyro), (3, rs.stream.accel)):
        stream = configured(rs.motion_stream(), uid=uid, type=kind, fmt=rs.format.motion_xyz32f, fps=200)
        profiles.append(sensors[2].add_motion_stream(stream))
    sensors[0].add_read_only_option(rs.option.depth_units, 0.0002)
    for profile, rotation in zip(
        [profiles[0], *profiles[2:]], (np.eye(3), T_COLOUR_IMU, T_COLOUR_IMU), strict=True
    ):
        by_columns = rotation[:3, :3].T.ravel().tolist()
        profile.register_extrinsics_to(
            profiles[1], configured(rs.extrinsics(), rotation=by_columns, translation=[0.05, 0, 0])
        )
    try:
        recorder = rs.recorder(str(path), device)
    except RuntimeError:  # older releases write .bag
        recorder = rs.recorder(str(path := path.with_suffix(".bag")), device)
    for sensor, own in zip(sensors, ([profiles[0]], [profiles[1]], profiles[2:]), strict=True):
        sensor.open(own)
        sensor.start(lambda frame: None)
    for k in range(6):
        moment = {"frame_number": k + 1, "domain": rs.timestamp_domain.hardware_clock}
        for profile, x in zip(profiles[2:], (k, 10 + k), strict=True):
            sample = {
                "data": configured(rs.vector(), x=x, y=0, z=0),
                "profile": profile.as_motion_stream_profile(),
            }
            sensors[2].on_motion_frame(
                configured(rs.software_motion_frame(), timestamp=950 + 100 * k, **sample, **moment)
            )
        units = depth(10000 + 50 * k)
        units[:, 40:44] = 5000
        for sensor, profile, pixels in zip(
            sensors, profiles, (units, np.full((*SHAPE, 3), (0, 0, k), np.uint8)), strict=False
        ):
            layout = {
                "pixels": pixels,
                "bpp": pixels[0, 0].nbytes,
                "stride": pixels[0].nbytes,
                "depth_units": 0.0002,
            }
            frame = configured(
                rs.software_video_frame(), profile=profile.as_video_stream_profile(), **layout, **moment
            )
            sensor.on_video_frame(configured(frame, timestamp=1000 + 100 * k))
        time.sleep(0.02)  # the recorder stamps by arrival, and plays in that order
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    del recorder
    return path


T_COLOUR_IMU = pose((0.05, 0, 0), (0, 0, np.pi / 2))


@pytest.mark.slow
def test_a_realsense_recording_is_aligned_and_in_its_own_units(realsense_file):
    sequence = open_sequence(realsense_file)
    frames = list(sequence)
    assert_allclose(
        [(f.time, f.image[0, 0, 0], f.depth[24, 20], *f.imu[:, [1, 4]].ravel()) for f in frames],
        [(1 + k / 10, k, 2 + k / 100, k, 10 + k) for k in range(6)],
        atol=1e-5,
    )
    bar = np.flatnonzero(abs(frames[0].depth[24] - 1) < 0.01)
    assert bar.mean() == pytest.approx(31.5 + 60 * (10 / 40 + 0.05), abs=1)
    assert_allclose(sequence.imu.T_camera_imu, T_COLOUR_IMU, atol=1e-6)


@pytest.mark.slow
def test_a_live_realsense_that_stops_sending_fails_the_run(realsense_file, monkeypatch):
    """The recording stands in for the camera."""
    import pyrealsense2 as rs

    class Config(rs.config):
        def __init__(self):
            super().__init__()
            self.enable_device_from_file(str(realsense_file), False)

        def enable_stream(self, kind, *_):
            super().enable_stream(kind)

    class Pipeline(rs.pipeline):
        def wait_for_frames(self):
            return super().wait_for_frames(1500)

    monkeypatch.setattr(rs, "config", Config)
    monkeypatch.setattr(rs, "pipeline", Pipeline)
    frames, sequence = [], open_sequence("realsense")
    with pytest.raises(DynvoError, match="the camera stopped sending"):
        frames.extend(sequence)
    assert sequence.live and frames and all(frame.imu.shape[1] == 7 for frame in frames)
    assert_allclose(sequence.imu.T_camera_imu, T_COLOUR_IMU, atol=1e-6)
