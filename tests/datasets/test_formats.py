"""Calibration files in each format, written here or as people's tools wrote them."""

import json
import re

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from recordings import depth, grey, save

from dynvo import DynvoError, open_sequence
from dynvo.datasets.calibration import read_calibration

LENS = (0.1, -0.02, 0.001, 0.002, 0.3)
MATRIX, NUMBERS = "60 0 31 0 61 23 0 0 1", "0.1 -0.02 0.001 0.002 0.3"
OPEN3D = {"width": 64, "height": 48, "intrinsic_matrix": [60, 0, 0, 0, 61, 0, 31, 23, 1]}
ONE_CAMERA = {
    "calibration.txt": ("60 61 31 23", None),
    "calib.txt": (f"# fx fy cx cy k1 k2 p1 p2 k3\n60 61 31 23 {NUMBERS}", LENS),
    "cam_K.txt": (MATRIX, None),
    "intrinsics.txt": ("fx = 60\nfy = 61\ncx = 31\ncy = 23", None),
    "intrinsic/intrinsic_color.txt": ("60 0 31 0\n0 61 23 0\n0 0 1 0\n0 0 0 1", None),
    "camera.txt": (f"Pinhole {60 / 64} {61 / 48} {31.5 / 64} {23.5 / 48} 0\n64 48\ncrop\n64 48", None),
    "camera_intrinsic.json": (json.dumps(OPEN3D, indent="\t"), None),
    "camera.json": (json.dumps({"fx": 60, "fy": 61, "ppx": 31, "ppy": 23, "coeffs": LENS}), LENS),
    "camera_info.yaml": (f"D: {list(LENS)}\nK: [{MATRIX.replace(' ', ', ')}]\n---\n", LENS),
    "settings.yaml": ("%YAML:1.0\nCamera1.fx: 60\nCamera1.fy:61\nCamera1.cx: 31\nCamera1.cy: 23", None),
    "ost.txt": (
        f"[image]\nwidth\n64\nheight\n48\n[narrow_stereo]\ncamera matrix\n{MATRIX}\ndistortion\n{NUMBERS}\n"
        "rectification\n1 0 0\n0 1 0\n0 0 1\nprojection\n50 0 30 0\n0 50 20 0\n0 0 1 0",
        LENS,
    ),
}


def rgbd(folder):
    save(folder / "color/0.png", grey(1))
    save(folder / "depth/0.png", depth(2000))
    return folder


def stereo(folder, shape=(48, 64)):
    for side in ("left", "right"):
        save(folder / f"{side}/0.png", grey(1, shape))
    return folder


@pytest.mark.parametrize("name", ONE_CAMERA)
def test_one_camera_is_found_beside_its_images(tmp_path, name):
    text, lens = ONE_CAMERA[name]
    (rgbd(tmp_path) / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    (tmp_path / name).with_name("intrinsic_depth.txt").write_text("50 50 30 20")
    (tmp_path / "notes.yaml").write_text("weather: fine")
    sequence = open_sequence(tmp_path, depth_scale=1000)
    assert_allclose(sequence.camera.intrinsics, (60, 61, 31, 23))
    assert (sequence.camera.distortion, sequence.calibration) == (lens, str(tmp_path / name))


def test_a_depth_scale_in_the_calibration_is_used(tmp_path):
    (rgbd(tmp_path) / "intrinsic.json").write_text(json.dumps(OPEN3D | {"depth_scale": 4000}))
    assert [frame.depth[0, 0] for frame in open_sequence(tmp_path)] == [0.5]
    assert [frame.depth[0, 0] for frame in open_sequence(tmp_path, depth_scale=1000)] == [2]


def test_calibrations_beside_the_images_must_agree_and_be_readable(tmp_path):
    (rgbd(tmp_path) / "calib.txt").write_text("60 61 31")
    with pytest.raises(DynvoError, match=r"calib\.txt: has 1 rows of 3"):
        open_sequence(tmp_path, depth_scale=1000)
    (tmp_path / "calib.txt").write_text("60 61 31 23")
    (tmp_path / "camera.txt").write_text("70 71 31 23")
    with pytest.raises(DynvoError, match="differ; choose one with --calibration"):
        open_sequence(tmp_path, depth_scale=1000)
    assert open_sequence(tmp_path, (80, 80, 31, 23), 1000).calibration == "--intrinsics"


@pytest.mark.parametrize("suffix", ["xml", "json", "yml"])
def test_opencvs_own_files(tmp_path, suffix):
    matrix = np.array(MATRIX.split(), float).reshape(3, 3)
    contents = {
        "intrinsics": {
            "cameraMatrixL": matrix,
            "cameraMatrixR": matrix,
            "image_width": 64,
            "image_height": 48,
        },
        "extrinsics": {"R": np.eye(3), "T": np.array([[-0.1], [0], [0]])},
    }
    for name, values in contents.items():
        storage = cv2.FileStorage(str(tmp_path / f"{name}.{suffix}"), cv2.FILE_STORAGE_WRITE)
        for key, value in values.items():
            storage.write(key, value)
        storage.release()
    camera = open_sequence(stereo(tmp_path)).camera
    assert (*camera.intrinsics, camera.baseline) == (60, 61, 31, 23, 0.1)


@pytest.mark.parametrize("label", ["P{}: ", ""])
@pytest.mark.parametrize(("pixel", "baseline"), [(1, 0.54), ((1, 2, 3), 0.5)])
def test_kittis_file_for_a_plain_folder(tmp_path, label, pixel, baseline):
    for side in ("left", "right"):
        save(tmp_path / f"{side}/0.png", np.full((48, 64, 3), pixel, np.uint8))
    rows = (
        f"{label.format(n)}100 0 32 {x} 0 100 24 0.1 0 0 1 0.003\n" for n, x in enumerate((0, -54, 6, -44))
    )
    (tmp_path / "calib.txt").write_text("".join(rows))
    sequence = open_sequence(tmp_path)
    assert (sequence.camera.baseline, sequence.rectifier) == (pytest.approx(baseline), None)


# The left fx, the first distortion coefficient, and the x of T_right_left, as read off each file.
SAMPLES = {
    "kalibr/aviralshastri/camchain.yaml": (863.728, 0.08853, 0),
    "kalibr/aviralshastri/kalibr-camchain-imucam.yaml": (863.728, 0.08853, 0),
    "kalibr/openvins/kaist/kalibr_imucam_chain.yaml": (816.904, -0.05614, -0.4751),
    "kalibr/openvins/rs_d455/kalibr_imucam_chain.yaml": (416.852, -0.04576, 0),
    "kalibr/openvins/rs_t265/kalibr_imucam_chain.yaml": (282.020, -0.00327, -0.0627),
    "kalibr/openvins/uzhfpv_indoor/kalibr_imucam_chain.yaml": (278.667, -0.01372, -0.0796),
    "opencv/TheDarkPhoenix/*": (637.348, 0.03709, -7.1374),
    "opencv/daniellawson9999/*": (3165.099, 0.15975, 9.1932),
    "opencv/thaytan/*": (832.891, -0.36722, -60.747),
    "orbslam2/RGB-D/TUM1.yaml": (517.306, 0.26238, 0),
    "orbslam2/RGB-D/TUM3.yaml": (535.4, 0, 0),
    "orbslam2/Stereo/EuRoC.yaml": (458.654, -0.28341, -0.1101),
    "orbslam2/Stereo/KITTI00-02.yaml": (718.856, 0, -386.1448 / 718.856),
    "orbslam2/Stereo/KITTI04-12.yaml": (707.091, 0, -379.8145 / 707.091),
    "orbslam3/rgb-d/RealSense_D435i.yaml": (617.201, 0, 0),
    "orbslam3/stereo/RealSense_D435i.yaml": (382.613, 0, -0.04996),
    "orbslam3/stereo-inertial/EuRoC.yaml": (458.654, -0.28341, -0.1101),
    "orbslam3/stereo-inertial/RealSense_D435i.yaml": (382.613, 0, -0.04996),
    "orbslam3/stereo-inertial/RealSense_T265.yaml": (284.950, -0.0053, -0.0637),
    "orbslam3/stereo-inertial/TUM-VI.yaml": (190.978, 0.00348, -0.1011),
    "ros-camera-info/EmmanuelMess/*.yaml": (721.248, 0.07674, -45.3 / 759.36),
    "ros-camera-info/EmmanuelMess/ost.txt": (721.248, 0.07674, -45.3 / 759.36),
    "ros-camera-info/fisheye/*": (290.739, -0.05404, -11.405 / 97.443),
    "ros-camera-info/uby56/ost.txt": (459.795, -0.0077, 32.546 / 515.64),
    "zed-conf/SN1267.conf": (1400.71, -0.17324, -0.12),
    "zed-conf/SN16094143.conf": (1412.78, -0.16464, -0.06273),
}


@pytest.mark.parametrize("pattern", SAMPLES)
def test_real_files(shared, pattern):
    rig = read_calibration(*sorted((shared / "data/samples/calibration").glob(pattern)))[0]
    assert_allclose(
        (rig.camera.fx, rig.left.distortion[0], rig.T_right_left[0, 3]), SAMPLES[pattern], atol=6e-4
    )
    assert rig.left.is_fisheye == bool(re.search("265|uzhfpv|TUM-VI|fisheye", pattern))


def test_the_images_size_picks_a_zeds_resolution(shared, tmp_path):
    path = shared / "data/samples/calibration/zed-conf/SN1267.conf"
    sequence = open_sequence(stereo(tmp_path, (376, 672)), calibration=path)
    assert (sequence.rectifier.left.matrix[0, 0], sequence.calibration) == (350.179, f"{path}, VGA")
    with pytest.raises(DynvoError, match="is 64×48, but the calibration is for 2208×1242, 1920×1080"):
        open_sequence(stereo(tmp_path), calibration=path)
