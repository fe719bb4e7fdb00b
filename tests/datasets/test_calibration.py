"""Calibration files and rectification, and the data sets that bring their own conventions."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rigs
import yaml
from numpy.testing import assert_allclose
from recordings import ScriptedOdometry, depth, grey, live_result, pose, save
from rigs import LEFT, LENSES, RIGHT, RIGHT_FROM_LEFT, SIZE, SPOT

from dynvo import DynvoError, open_sequence
from dynvo.pipeline import track_sequence
from dynvo.result import UNKNOWN, Mask, MovingObject
from dynvo.results import load_results

BODY_FROM_LEFT = pose((0.02, -0.06, 0.01), (0, 0, np.pi / 2))


def dump(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(values, default_flow_style=None))
    return path


def matrix(values):
    return dict(zip(("rows", "cols"), np.atleast_2d(values).shape, strict=True), data=values.ravel().tolist())


def kalibr_camera(k, model):
    intrinsics = k[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    return {
        "camera_model": "pinhole",
        "intrinsics": intrinsics,
        "resolution": [*SIZE],
        "distortion_model": model,
    }


def kalibr(folder, model, right_from_left=RIGHT_FROM_LEFT):
    left, right = (
        kalibr_camera(k, model) | {"distortion_coeffs": LENSES[model].tolist()} for k in (LEFT, RIGHT)
    )
    return [
        dump(
            folder / "camchain.yaml", {"cam0": left, "cam1": right | {"T_cn_cnm1": right_from_left.tolist()}}
        )
    ]


def euroc(folder, model):
    mounts = BODY_FROM_LEFT, BODY_FROM_LEFT @ np.linalg.inv(RIGHT_FROM_LEFT)
    lens = {"distortion_coefficients": LENSES[model].tolist()}
    name = model.replace("radtan", "radial-tangential")
    return [
        dump(folder / f"cam{n}/sensor.yaml", kalibr_camera(k, name) | lens | {"T_BS": matrix(mounts[n])})
        for n, k in enumerate((LEFT, RIGHT))
    ]


def ros(folder, model):
    names = "camera_matrix", "rectification_matrix", "projection_matrix", "distortion_coefficients"
    common = {
        "image_width": 160,
        "image_height": 120,
        "distortion_model": model.replace("radtan", "plumb_bob"),
    }
    return [
        dump(
            folder / f"{side}.yaml",
            common | dict(zip(names, map(matrix, (*krp, LENSES[model])), strict=True)),
        )
        for side, krp in zip(("left", "right"), rigs.ros_stereo(), strict=True)
    ]


def opencv(folder, model, unit=1):
    """Written by OpenCV itself, as its stereo sample does, with no image size."""
    lens = np.append(LENSES[model], 0) if model == "radtan" else LENSES[model]
    contents = {
        "intrinsics.yml": {"M1": LEFT, "D1": lens[None], "M2": RIGHT, "D2": lens[None]},
        "extrinsics.yml": {"R": RIGHT_FROM_LEFT[:3, :3], "T": RIGHT_FROM_LEFT[:3, 3:] * unit},
    }
    contents["intrinsics.yml"] |= {} if model == "radtan" else {"fisheye_model": 1}
    for name, values in contents.items():
        storage = cv2.FileStorage(str(folder / name), cv2.FILE_STORAGE_WRITE)
        for key, value in values.items():
            storage.write(key, value)
        storage.release()
    return [folder / name for name in contents]


def stereo_folder(folder, model):
    for side, image in zip(("left", "right"), rigs.spot_images(model), strict=True):
        save(folder / f"{side}/0.png", image)
    return folder


@pytest.mark.parametrize("model", LENSES)
@pytest.mark.parametrize("write", [kalibr, euroc, ros, opencv])
def test_every_format_rectifies_the_pair(tmp_path, write, model):
    rigs.assert_sees_the_spot(
        open_sequence(stereo_folder(tmp_path, model), calibration=write(tmp_path, model))
    )


def test_a_baseline_in_another_unit_must_be_given(tmp_path):
    folder, files = stereo_folder(tmp_path, "radtan"), opencv(tmp_path, "radtan", unit=1000)
    with pytest.raises(DynvoError, match="not to be in metres; give --baseline"):
        open_sequence(folder, calibration=files)
    rigs.assert_sees_the_spot(open_sequence(folder, baseline=0.2008, calibration=files))


@pytest.mark.parametrize("model", LENSES)
def test_results_are_those_of_the_physical_left_camera(tmp_path, model):
    """A tracker sees the spot as a mover, from a rectified camera that has moved 1 m towards it."""
    sequence = open_sequence(stereo_folder(tmp_path, model), calibration=kalibr(tmp_path, model))
    seen, image = rigs.triangulated(sequence), next(iter(sequence)).image
    ahead = seen / np.linalg.norm(seen)
    box = np.tile(rigs.centroid(image), 2) + np.array([-3, -3, 3, 3])
    mover = MovingObject(7, seen, ahead, pose(ahead), box, np.ones(3), np.eye(3), np.eye(3))
    result = replace(
        live_result(0), pose=pose(ahead), objects=[mover], mask=Mask.encode(np.uint16(7) * (image > 60))
    )
    odometry = ScriptedOdometry()
    odometry.track, odometry.poses = lambda *_, **__: result, lambda: result.pose[None]
    track_sequence(sequence, odometry, tmp_path / "out", masks=True)

    results, direction, place = (
        load_results(tmp_path / "out"),
        SPOT / np.linalg.norm(SPOT),
        rigs.pixel(SPOT, LEFT, model),
    )
    row = results.objects.iloc[0]
    assert_allclose(results.poses[0], pose(direction), atol=2e-3)
    assert_allclose(row["x":"tz"], [*SPOT, *direction, *direction], atol=0.015)
    assert_allclose([row.left + row.right, row.top + row.bottom], 2 * place, atol=1.5)
    assert_allclose(rigs.centroid(results.mask(0) == 7), place, atol=0.7)
    assert results.mask(0)[0, 0] == UNKNOWN  # outside the rectified view


def test_a_physical_result_is_plain_data_in_the_physical_cameras_axes(tmp_path):
    """The rectified camera moves towards the spot, which is also where gravity points."""
    sequence = open_sequence(stereo_folder(tmp_path, "radtan"), calibration=kalibr(tmp_path, "radtan"))
    seen, mask = rigs.triangulated(sequence), Mask.encode(np.uint16(7) * (next(iter(sequence)).image > 60))
    result = replace(live_result(0), mask=mask, odom_pose=pose(seen), twist=np.tile(seen, 2), gravity=seen)
    packed = pickle.dumps(sequence.physical(result))
    physical = pickle.loads(packed)
    assert len(packed) < len(pickle.dumps(result)) + 2000
    vectors = physical.odom_pose[:3, 3], *physical.twist.reshape(2, 3), physical.gravity
    assert_allclose(vectors, [SPOT] * 4, atol=0.015)
    assert_allclose(rigs.centroid(physical.labels == 7), rigs.pixel(SPOT, LEFT, "radtan"), atol=0.7)


@pytest.mark.parametrize("model", LENSES)
def test_one_camera_with_depth(tmp_path, model):
    image = rigs.spot_images(model)[0]
    save(tmp_path / "rgb/0.png", image)
    save(tmp_path / "depth/0.png", np.uint16(1800) * (image > 60))
    sequence = open_sequence(tmp_path, depth_scale=1000, calibration=ros(tmp_path, model)[0])
    (frame,), camera = sequence, sequence.camera
    if model == "radtan":  # left for tracking to undo
        assert (frame.image == image).all() and camera.distortion == tuple(LENSES[model])
    else:
        for picture in (frame.image, frame.depth):
            assert_allclose(rigs.centroid(picture), camera.matrix[:2] @ SPOT / SPOT[2], atol=0.6)
        assert set(frame.depth.flat) == {0, np.float32(1.8)} and camera.distortion is None


@pytest.mark.parametrize(
    "text", ["120 0 81\n0 121 58\n0 0 1", "\ufeff120,0,81,0\r\n0,121,58,0\r\n0,0,1,0\r\n0,0,0,1"]
)
def test_a_plain_matrix(tmp_path, text):
    (tmp_path / "K.txt").write_text(text)
    sequence = open_sequence(stereo_folder(tmp_path, "radtan"), baseline=0.1, calibration=tmp_path / "K.txt")
    assert (sequence.camera.matrix == LEFT).all() and (sequence.camera.baseline, sequence.rectifier) == (
        0.1,
        None,
    )


K = "K: [120, 0, 81, 0, 121, 58, 0, 0, 1]\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("K.txt", "120 0 0\n0 121 0\n81 58 1", "must be fx 0 cx"),
        ("K.txt", "120 121 81", "has 1 rows of 3"),
        ("a.yaml", "[1, 2", "not YAML"),
        ("a.yaml", "focal: 120", "has no camera_matrix"),
        ("a.yaml", "K: [120, 121]", "K has 2 numbers, not 9"),
        ("a.yaml", K + "D: [0.1, nan]", "'nan', which is not a number"),
        ("a.yaml", K + "dist_params: [0.1, 0, 0, 0]", "has dist_params but no distortion_coefficients"),
        ("a.yaml", K + K, "K is set twice"),
        ("a.json", '{"K": 1, "K": 2}', "K is set twice"),
        ("a.xml", "<a><K>1</K><K>2</K></a>", "K is set twice"),
        ("a.conf", "[STEREO]\nBaseline=1\nBaseline=2", "'baseline' in section 'STEREO' already exists"),
        ("a.txt", "P0: 1\nP0: 2", "P0 is set twice"),
        pytest.param("a.yaml", "K: " + "[" * 9999, "nested", id="deep YAML"),
        pytest.param("a.json", "[" * 99999, "nested", id="deep JSON"),
        pytest.param("a.xml", "<a>" * 9999 + "</a>" * 9999, "nested", id="deep XML"),
        ("a.yaml", "gyroscope_noise_density: 0.1", "describes only an IMU"),
        ("a.txt", "1 1 0 0", "placeholder"),
        ("a.yaml", K + "D: [0.9]\ndistortion_model: fov", "'fov' is not supported"),
        ("a.yaml", K + "D: [0.1, 0, 0, 0, 0]", "where the right camera is"),
        ("a.yaml", "cam0: {camera_model: omni, intrinsics: [1, 2, 3, 4, 5]}", "'omni' is not supported"),
    ],
)
def test_bad_calibration_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(DynvoError, match=f"{name}.*{message}"):
        open_sequence(stereo_folder(tmp_path, "radtan"), baseline=0.1, calibration=tmp_path / name)


def test_calibration_of_other_cameras_is_refused(tmp_path):
    folder = stereo_folder(tmp_path, "radtan")
    for side in ("left", "right"):
        save(folder / f"{side}/0.png", grey(0))
    with pytest.raises(DynvoError, match="is 64×48, but the calibration is for 160×120"):
        list(open_sequence(folder, calibration=ros(tmp_path, "radtan")))
    with pytest.raises(DynvoError, match="does not fit images of 64×48"):
        open_sequence(folder, calibration=opencv(tmp_path, "radtan"))


def test_euroc(tmp_path):
    root, stamps = tmp_path / "MH_01/mav0", [1403636579763555584, 1403636579813555456, 1403636579863555584]
    euroc(root, "radtan")
    for n, image in enumerate(rigs.spot_images("radtan")):
        for stamp in stamps[: 3 - n]:
            save(root / f"cam{n}/data/{stamp}.png", image)
    (root / "state_groundtruth_estimate0").mkdir()
    row = f"{stamps[0]},1,2,3,{0.5**0.5},{0.5**0.5},0,0" + ",0" * 9  # qw first: a quarter turn about x
    (root / "state_groundtruth_estimate0/data.csv").write_text(
        f"#timestamp, p_RS_R_x [m], q_RS_w []\n{row}\n"
    )
    for path in (root, root.parent):
        sequence = open_sequence(path)
        assert (sequence.name, sequence.absent) == ("MH_01", 1)
    assert_allclose(
        [frame.time for frame in sequence], [1403636579.763556, 1403636579.813555], rtol=0, atol=1e-6
    )
    rigs.assert_sees_the_spot(sequence)
    assert_allclose(sequence.truth().times, [1403636579.763556], rtol=0, atol=1e-6)
    assert_allclose(sequence.truth().poses[0], pose((1, 2, 3), (np.pi / 2, 0, 0)) @ BODY_FROM_LEFT, atol=1e-9)


def test_icl_nuim_sees_points_where_its_negative_fy_puts_them(tmp_path):
    for k in (0, 2, 10):
        save(tmp_path / f"rgb/{k}.png", grey(k, (480, 640)))
        save(tmp_path / f"depth/{k}.png", depth(10000, (480, 640)))
    (tmp_path / "livingRoom0.gt.freiburg").write_text(f"2 0.1 0.2 0.3 {np.sin(0.1)} 0 0 {np.cos(0.1)}\n")
    sequence = open_sequence(tmp_path)
    assert [(f.time, f.image[0, 0], f.depth[0, 0]) for f in sequence] == [(k / 30, k, 2) for k in (0, 2, 10)]
    truth = sequence.truth()
    published = [[481.2, 0, 319.5], [0, -480, 239.5], [0, 0, 1]] @ np.linalg.inv(
        pose((0.1, 0.2, 0.3), (0.2, 0, 0))
    )[:3]
    assert_allclose(
        sequence.camera.matrix @ np.linalg.inv(truth.poses[0])[:3] @ [1, -2, 5, 1], published @ [1, 2, 5, 1]
    )
    assert truth.times.tolist() == [2 / 30]
