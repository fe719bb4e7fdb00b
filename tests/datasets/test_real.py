"""The readers on real sequences, against frame lists and truth that were converted without dynvo."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from dynvo import open_sequence

DRIVE = "kitti_raw/2011_09_26/2011_09_26_drive_0005_sync"
BOX, CENTRE, QUATERNION = ["left", "top", "right", "bottom"], ["x", "y", "z"], ["qx", "qy", "qz", "qw"]


@pytest.mark.parametrize("name", ["crowd", "desk", "kitti03", "kitti06", "drive0005"])
def test_frames_calibration_and_path(shared, name):
    manifest = json.loads((shared / f"data/truth/{name}.json").read_text())
    folder = shared / "data" / manifest["folder"]
    sequence = open_sequence(folder)
    times, images, seconds = zip(*manifest["rows"], strict=True)
    assert [(e.image, e.second) for e in sequence.entries] == [
        (folder / image, folder / second) for image, second in zip(images, seconds, strict=True)
    ]
    assert_allclose([e.time for e in sequence.entries], times, rtol=0, atol=1e-6)
    assert sequence.absent == (6 if name == "crowd" else 0)
    assert_allclose(sequence.camera.intrinsics, manifest["intrinsics"])
    assert_allclose(sequence.camera.distortion or 0, manifest["distortion"])
    assert sequence.camera.baseline == pytest.approx(manifest["baseline"])

    frame = next(iter(sequence))
    second = cv2.imread(str(folder / seconds[0]), cv2.IMREAD_UNCHANGED)
    if manifest["baseline"]:
        assert_allclose(frame.right.astype(int), second, atol=2)
    else:
        assert_allclose(frame.depth, second / 5000, rtol=1e-6)
        assert abs(frame.image.astype(int) - cv2.imread(str(folder / images[0]))[..., ::-1]).mean() < 1

    expected, truth = np.loadtxt(shared / f"data/truth/{name}.tum"), sequence.truth()
    poses = truth.poses[abs(truth.times - expected[:, :1]).argmin(1)]
    assert_allclose(poses[:, :3, 3], expected[:, 1:4], atol=2e-5)
    assert_allclose(poses[:, :3, :3], Rotation.from_quat(expected[:, 4:]).as_matrix(), atol=2e-5)


def beside_expected(shared, truth):
    objects = truth.objects.assign(frame=np.searchsorted(truth.times, truth.objects.time))
    expected = pd.read_csv(shared / "data/truth/drive0005_objects.csv")
    return objects.set_index(["frame", "id"]).sort_index(), expected.set_index(["frame", "id"]).sort_index()


def test_tracklets(shared):
    objects, expected = beside_expected(shared, open_sequence(shared / "data" / DRIVE).truth())
    assert objects.moving.equals(expected.moving)
    assert_allclose(objects[CENTRE], expected[CENTRE], atol=1e-4)
    assert_allclose(abs((objects[QUATERNION] * expected[QUATERNION]).sum(axis=1)), 1, atol=1e-4)
    assert_allclose(objects[BOX], expected[BOX], atol=1e-3)


def test_tracking_sequence_0000_agrees_with_its_raw_drive(shared, tmp_path):
    drive = shared / "data" / DRIVE
    for name in ("calib", "label_02"):
        (tmp_path / name).symlink_to(shared / "data/kitti_tracking/training" / name)
    for name in ("image_00", "image_01", "oxts"):
        (tmp_path / name).mkdir()
    for name in ("image_00", "image_01"):
        (tmp_path / name / "0000").symlink_to(drive / name / "data")
    rows = (path.read_text().strip() for path in sorted((drive / "oxts/data").iterdir()))
    (tmp_path / "oxts/0000.txt").write_text("\n".join(rows))

    sequence = open_sequence(tmp_path / "image_00/0000")
    truth = sequence.truth()
    assert len(sequence) == 154
    assert_allclose(truth.poses[:, :3, 3], np.loadtxt(shared / "data/truth/drive0005.tum")[:, 1:4], atol=1e-3)
    objects, expected = beside_expected(shared, truth)
    for id in (0, 1):  # the van and the cyclist
        ours, theirs = objects.xs(id, level="id"), expected.xs(id, level="id")
        assert ours.moving.all()
        assert_allclose(ours[CENTRE], theirs[CENTRE], atol=0.03)
        turns = [Rotation.from_quat(table[QUATERNION].to_numpy(copy=True)) for table in (ours, theirs)]
        first, second = (turn * turn[0].inv() for turn in turns)
        assert (first * second.inv()).magnitude().max() < 0.03
    assert objects.moving.groupby("id").first().sum() == expected.moving.groupby("id").first().sum()
