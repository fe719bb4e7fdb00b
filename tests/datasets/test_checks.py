"""The checks of a recording's geometry on its images."""

import cv2
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from recordings import pose, save
from rigs import BASELINE, ON_THE_RIGHT, WIDE, far_wall, room_pairs

from dynvo import DynvoError, open_sequence
from dynvo.depth.matches import require_matching_rows

PINHOLE = {"intrinsics": (200, 200, 159.5, 119.5), "baseline": BASELINE}
TURNED = pose(rotation=(0.03, 0.02, 0.01)) @ ON_THE_RIGHT
BARREL, FISHEYE = [-0.2, 0.03, 0, 0, 0], [0.01, 0.002, 0.001, 0.001]


def folder(path, pairs):
    for k, pair in enumerate(pairs):
        for side, image in zip(("left", "right"), pair, strict=True):
            save(path / f"{side}/{k}.png", image)
    return path


def calibration(path, T_right_left, lens=(0, 0, 0, 0, 0), **more):
    values = {
        "M1": WIDE,
        "M2": WIDE,
        "D1": lens,
        "D2": lens,
        "R": T_right_left[:3, :3],
        "T": T_right_left[:3, 3],
    }
    (path / "stereo.yaml").write_text(
        yaml.safe_dump({k: np.array(v).tolist() for k, v in (values | more).items()})
    )
    return path / "stereo.yaml"


def assert_right_depth(sequence, note):
    assert far_wall(sequence) == pytest.approx(4, rel=0.04)
    assert any(note in each for each in sequence.notes)


def test_a_good_pair_gets_no_note(tmp_path):
    sequence = open_sequence(folder(tmp_path, room_pairs(count=3)), rate=10, **PINHOLE)
    assert (far_wall(sequence), sequence.notes, sequence.rectifier) == (pytest.approx(4, rel=0.04), [], None)


@pytest.mark.parametrize(
    ("T_right_left", "message"),
    [
        (TURNED, r"rows .* are \d\.\d pixels apart: the pair is not rectified"),
        (pose(rotation=(0, 0, 0.03)) @ ON_THE_RIGHT, "not rectified"),
        (np.linalg.inv(ON_THE_RIGHT), "images are swapped"),
    ],
)
def test_a_pair_that_is_not_rectified_is_refused(tmp_path, T_right_left, message):
    with pytest.raises(DynvoError, match=message):
        open_sequence(folder(tmp_path, room_pairs(T_right_left)), **PINHOLE)


def test_tracking_can_make_the_same_check_on_one_pair():
    require_matching_rows(*room_pairs()[0])
    require_matching_rows(*np.random.default_rng(0).integers(0, 256, (2, 240, 320), np.uint8))
    with pytest.raises(DynvoError, match="not rectified"):
        require_matching_rows(*room_pairs(TURNED)[0])


def test_another_rigs_calibration_is_refused(tmp_path):
    path = folder(tmp_path, room_pairs(TURNED))
    assert far_wall(open_sequence(path, calibration=calibration(path, TURNED))) == pytest.approx(4, rel=0.04)
    with pytest.raises(DynvoError, match=r"stereo\.yaml does not fit these cameras"):
        open_sequence(path, calibration=calibration(path, pose(rotation=(-0.03, 0, 0)) @ ON_THE_RIGHT))


@pytest.mark.parametrize(("side", "x", "y"), [("below", 0, 1), ("above", 0, -1), ("to the left of", -1, 0)])
def test_the_second_camera_may_be_on_any_side(tmp_path, side, x, y):
    T_right_left = pose(rotation=(0.01, 0.02, 0)) @ pose((-BASELINE * x, -BASELINE * y, 0))
    path = folder(tmp_path, room_pairs(T_right_left))
    sequence = open_sequence(path, calibration=calibration(path, T_right_left))
    assert_right_depth(sequence, f"the second camera is {side} the first")
    at_second = sequence.rectifier.poses(pose((BASELINE, 0, 0)))
    assert_allclose(at_second[:3, 3], np.linalg.inv(T_right_left)[:3, 3], atol=1e-6)
    assert sequence.rectifier.labels(next(iter(sequence)).image.astype(np.uint16)).shape == (240, 320)


def test_the_images_show_a_vertical_pair(tmp_path):
    assert_right_depth(
        open_sequence(folder(tmp_path, room_pairs(pose((0, -BASELINE, 0)))), **PINHOLE), "below"
    )


@pytest.mark.parametrize(
    ("written", "note"),
    [
        (pose(-2 * TURNED[:3, 3]) @ TURNED, "wrong sign"),
        (np.linalg.inv(TURNED), "inverse of the stereo pose"),
    ],
)
def test_a_pose_written_backwards_is_mended(tmp_path, written, note):
    path = folder(tmp_path, room_pairs(TURNED))
    assert_right_depth(open_sequence(path, calibration=calibration(path, written)), note)


def test_rectified_images_with_the_raw_calibration(tmp_path):
    path = folder(tmp_path, room_pairs())
    with pytest.raises(DynvoError, match="the images are rectified already, but"):
        open_sequence(path, calibration=calibration(path, TURNED, BARREL))
    projections = {"P1": WIDE @ np.eye(3, 4), "P2": WIDE @ ON_THE_RIGHT[:3]}
    sequence = open_sequence(path, calibration=calibration(path, TURNED, BARREL, **projections))
    assert_right_depth(sequence, "rectified already, so P is used")
    folder(path, room_pairs(TURNED, lens=BARREL))
    assert open_sequence(path, rate=1).notes == []  # the same file, which lies beside them, now as raw


def test_rectified_images_with_one_raw_lens_for_both(tmp_path):
    with pytest.raises(DynvoError, match="the images are rectified already, but"):
        open_sequence(folder(tmp_path, room_pairs()), distortion=BARREL, **PINHOLE)
    sequence = open_sequence(folder(tmp_path, room_pairs(lens=BARREL)), distortion=BARREL, **PINHOLE)
    assert far_wall(sequence) == pytest.approx(4, rel=0.04)


@pytest.mark.parametrize(("model", "lens"), [("equidistant", FISHEYE), ("radtan", BARREL[:4])])
def test_the_images_tell_the_model_of_four_coefficients(tmp_path, model, lens):
    path = folder(tmp_path, room_pairs(TURNED, model, lens))
    sequence = open_sequence(path, calibration=calibration(path, TURNED, lens))
    assert sequence.rectifier.left.is_fisheye == (model == "equidistant")
    with pytest.raises(DynvoError, match="four coefficients fit two lens models"):
        open_sequence(folder(path, [np.zeros((2, 240, 320), np.uint8)]))


@pytest.mark.slow
@pytest.mark.parametrize("lag", [-2, 1])
@pytest.mark.parametrize("kind", ["files", "two videos", "one video"])
def test_a_pair_out_of_step_is_paired_again(tmp_path, kind, lag):
    lefts, rights = zip(*room_pairs(count=9), strict=True)
    streams = {"left": lefts[max(lag, 0) :], "right": rights[max(-lag, 0) :]}
    due = list(zip(lefts, rights, strict=True))[abs(lag) :]
    if kind == "one video":
        streams, due = {"left": list(map(np.hstack, zip(*streams.values(), strict=False)))}, due[: -abs(lag)]
    for side, images in streams.items():
        video = cv2.VideoWriter(
            str(tmp_path / f"{side}.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, images[0].shape[::-1], False
        )
        for k, image in enumerate(images):
            video.write(image)
            save(tmp_path / f"{side}/{k}.png", image)
        video.release()
    right = tmp_path / "right.avi" if kind == "two videos" else None
    sequence = open_sequence(tmp_path / "left.avi" if kind != "files" else tmp_path, right=right, **PINHOLE)
    found = [[np.atleast_3d(image)[..., 0] for image in (frame.image, frame.right)] for frame in sequence]
    assert np.array_equal(found, due) and len(sequence) == len(due)
    assert f"are {abs(lag)} frame" in sequence.notes[-1]


def test_a_baseline_in_millimetres(tmp_path):
    with pytest.raises(DynvoError, match=r"give --baseline 0\.2"):
        open_sequence(folder(tmp_path, room_pairs()), PINHOLE["intrinsics"], baseline=200)


def test_intrinsics_for_larger_images_are_noted(tmp_path):
    sequence = open_sequence(folder(tmp_path, room_pairs()), (267, 267, 213, 160), baseline=BASELINE)
    assert "for images of about 427×321, not 320×240" in sequence.notes[-1]


def boxes(k):
    """An image and its depth in millimetres, of boxes before a wall."""
    random = np.random.default_rng(k)
    image, depth = np.zeros((240, 320), np.uint8), np.full((240, 320), 4000, np.uint16)
    for x, y, shade, distance in random.integers(0, [280, 200, 200, 2000], (12, 4)):
        image[y : y + 40, x : x + 40], depth[y : y + 40, x : x + 40] = 50 + shade, 500 + distance
    return image, depth


@pytest.mark.parametrize("zoom", [1, 0.72])
def test_depth_at_another_size_must_be_registered(tmp_path, zoom):
    image, depth = boxes(0)
    seen = cv2.warpAffine(
        depth, cv2.getRotationMatrix2D((160, 120), 0, zoom), (320, 240), flags=cv2.INTER_NEAREST
    )
    save(tmp_path / "color/0.png", image)
    save(tmp_path / "depth/0.png", seen[::2, ::2])
    if zoom == 1:
        (frame,) = open_sequence(tmp_path, PINHOLE["intrinsics"], 1000)
        assert np.mean(abs(frame.depth - depth / 1000) < 0.001) > 0.95
    else:
        with pytest.raises(DynvoError, match=r"depth \(160×120\) is not registered"):
            open_sequence(tmp_path, PINHOLE["intrinsics"], 1000)


def test_streams_at_two_rates_that_are_counted_apart_are_refused(tmp_path):
    for k in range(12):
        save(tmp_path / f"depth/{k}.png", boxes(k)[1])
    for k in range(4):
        save(tmp_path / f"color/{k}.png", boxes(k)[0])
    assert len(open_sequence(tmp_path, PINHOLE["intrinsics"], 1000)) == 4  # only a part was copied
    for k in range(4):
        save(tmp_path / f"color/{k}.png", boxes(3 * k)[0])
    with pytest.raises(DynvoError, match="taken at different rates"):
        open_sequence(tmp_path, PINHOLE["intrinsics"], 1000)
