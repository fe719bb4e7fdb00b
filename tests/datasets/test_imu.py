"""An IMU's rows and pose, from data sets and bags."""

from dataclasses import replace

import numpy as np
import pytest
import rigs
import yaml
from bags import START, rgbd, write_bag
from numpy.testing import assert_allclose
from recordings import pose, save
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from dynvo import open_sequence
from dynvo.datasets.frames import Stream

T_LEFT_IMU = pose((0.02, -0.06, 0.01), (0.1, 0, np.pi / 2))
SHIFT = 0.0125  # seconds that the IMU's clock is ahead
NOISE = {"gyroscope_noise_density": 3e-4, "accelerometer_random_walk": 4e-3}
TYPES = get_typestore(Stores.LATEST).types


def camera(T_camera_imu, matrix=rigs.LEFT, size=rigs.SIZE, model="equidistant"):
    return {
        "intrinsics": matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
        "resolution": list(size),
        "distortion_model": model,
        "distortion_coeffs": rigs.LENSES[model].tolist(),
        "T_cam_imu": T_camera_imu.tolist(),
        "timeshift_cam_imu": SHIFT,
    }


@pytest.fixture
def tum_vi(tmp_path):
    """Six pairs at 10 Hz. The IMU sends at 100 Hz, and its row n holds n to n + 5."""
    for number, image in enumerate(rigs.spot_images("equidistant")):
        for k in range(6):
            save(tmp_path / f"mav0/cam{number}/data/{START * 10**9 + k * 10**8}.png", image * np.uint16(257))
    chain = {"cam0": camera(T_LEFT_IMU), "cam1": camera(rigs.RIGHT_FROM_LEFT @ T_LEFT_IMU, rigs.RIGHT)}
    stamps = {n: round((START + SHIFT + n / 100 - 0.005) * 1e9) for n in range(-50, 99)}
    files = {
        "dso/camchain.yaml": yaml.safe_dump(chain),
        "dso/imu_config.yaml": yaml.safe_dump(NOISE),
        "mav0/imu0/data.csv": "\n".join(
            ",".join(map(str, [ns, *range(n, n + 6)])) for n, ns in stamps.items()
        ),
        "mav0/mocap0/data.csv": f"{START * 10**9},1,2,3,1,0,0,0",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def numbers(sequence):
    return [(int(frame.imu[0, 1]), int(frame.imu[-1, 1])) for frame in sequence]


def test_tum_vi(tum_vi):
    sequence = open_sequence(tum_vi)
    rigs.assert_sees_the_spot(sequence)
    spot_in_imu = np.linalg.inv(T_LEFT_IMU) @ [*rigs.SPOT, 1]
    assert_allclose((sequence.imu.T_camera_imu @ spot_in_imu)[:3], rigs.triangulated(sequence), atol=0.015)
    assert (sequence.imu.gyroscope_noise, sequence.imu.accelerometer_walk) == (3e-4, 4e-3)
    assert_allclose(sequence.truth().poses[0], pose((1, 2, 3)) @ np.linalg.inv(T_LEFT_IMU), atol=1e-9)
    assert_allclose(list(sequence)[1].imu[-1] - [START, 0, 0, 0, 0, 0, 0], [0.095, *range(10, 16)], atol=1e-6)


def test_no_row_is_lost_or_repeated_where_frames_are_left_out(tum_vi):
    sequence = open_sequence(tum_vi)
    assert numbers(sequence.select(1, None, 2)) == [(1, 10), (11, 30), (31, 50)]
    sequence.entries[2].image.write_bytes(b"")
    assert numbers(sequence.select(1, 4)) == [(1, 10), (11, 30)]
    live = replace(sequence, entries=Stream(lambda: iter(sequence.entries[3:])), live=True)
    rows = np.concatenate([frame.imu for frame in live])
    assert rows[-1, 1] == 50 and (np.diff(rows[:, 1]) == 1).all()


def test_a_heading_gives_the_order_of_the_columns(tum_vi):
    row = f"4,5,6,{round((START + SHIFT - 0.01) * 1e9)},1,2,3,warm"
    (tum_vi / "mav0/imu0/data.csv").write_text(f"a_x,a_y,a_z,time [ns],w_x,w_y,w_z,remark\n{row}")
    assert next(iter(open_sequence(tum_vi))).imu[:, 1:].tolist() == [[1, 2, 3, 4, 5, 6]]


def test_an_imu_that_cannot_be_read_does_not_stop_the_frames(tum_vi):
    (tum_vi / "mav0/imu0/data.csv").write_text("1,2,3")
    sequence = open_sequence(tum_vi)
    assert [len(frame.imu) for frame in sequence] == [0] * 6
    assert "the IMU is not used" in sequence.unreadable[0]


def imu(rates=(1, 2, 3), forces=(4, 5, 6)):
    vector = TYPES["geometry_msgs/msg/Vector3"]
    fields = {"angular_velocity": vector(*rates), "linear_acceleration": vector(*forces)}
    fields["orientation"] = TYPES["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
    return "Imu", fields | {f"{name}_covariance": np.zeros(9) for name in fields}


def tf_static(*links):
    """Each link is a parent, a child and T_parent_child."""
    transforms = []
    for parent, child, matrix in links:
        header = TYPES["std_msgs/msg/Header"](TYPES["builtin_interfaces/msg/Time"](0, 0), parent)
        rotation = TYPES["geometry_msgs/msg/Quaternion"](*Rotation.from_matrix(matrix[:3, :3]).as_quat())
        transform = TYPES["geometry_msgs/msg/Transform"](
            TYPES["geometry_msgs/msg/Vector3"](*matrix[:3, 3]), rotation
        )
        transforms.append(TYPES["geometry_msgs/msg/TransformStamped"](header, child, transform))
    return "/tf_static", 0, ("TFMessage", {"transforms": transforms})


def bag(path, *more, topics=("/camera/imu",)):
    frames = [(topic, k / 10, content) for k in range(3) for topic, _, content in rgbd()]
    contents = [imu()] if len(topics) == 1 else [imu(forces=(0, 0, 0)), imu(rates=(0, 0, 0))]
    rows = [
        (topic, n / 100 + 0.005, content)
        for topic, content in zip(topics, contents, strict=True)
        for n in range(30)
    ]
    return write_bag(path, [*frames, *rows, *more], dict.fromkeys(topics, "imu"))


@pytest.mark.parametrize("topics", [["/camera/imu"], ["/camera/gyro/sample", "/camera/accel/sample"]])
def test_a_bags_imu_is_placed_by_tf_static(tmp_path, topics):
    T_base_camera = pose((1, 0, 0.5), (-1.2, 1.2, -1.2))
    links = (
        tf_static(("base", "camera", T_base_camera)),
        tf_static(("/base", "imu", T_base_camera @ T_LEFT_IMU)),
    )
    sequence = open_sequence(bag(tmp_path / "mcap", *links, topics=topics))
    assert_allclose(sequence.imu.T_camera_imu, T_LEFT_IMU, atol=1e-9)
    assert [frame.imu[:, 1:].tolist() for frame in sequence] == [
        [[1, 2, 3, 4, 5, 6]] * n for n in (0, 10, 10)
    ]


def test_a_bags_imu_is_placed_by_kalibr_or_not_used(tmp_path):
    path = bag(tmp_path / "mcap")
    sequence = open_sequence(path)
    assert (sequence.imu, next(iter(sequence)).imu) == (None, None)
    assert "its pose is not known" in sequence.notes[-1]
    (tmp_path / "chain.yaml").write_text(
        yaml.safe_dump({"cam0": camera(T_LEFT_IMU, size=(64, 48), model="radtan")})
    )
    (tmp_path / "imu.yaml").write_text(yaml.safe_dump(NOISE))
    sequence = open_sequence(path, calibration=[tmp_path / "chain.yaml", tmp_path / "imu.yaml"])
    assert (sequence.imu.T_camera_imu == T_LEFT_IMU).all() and sequence.imu.gyroscope_noise == 3e-4
    assert next(iter(sequence)).imu[:, 0] - START == pytest.approx([0.005 - SHIFT], abs=1e-6)
