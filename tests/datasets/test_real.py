"""The readers on real sequences, against frame lists and truth that were converted without dynvo."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from recordings import save
from scipy.spatial.transform import Rotation

from dynvo import open_sequence

DRIVE = "kitti_raw/2011_09_26/2011_09_26_drive_0005_sync"
BOX, CENTRE, QUATERNION = ["left", "top", "right", "bottom"], ["x", "y", "z"], ["qx", "qy", "qz", "qw"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_tracklets(shared):
    objects, expected = beside_expected(shared, open_sequence(shared / "data" / DRIVE).truth())
    assert objects.moving.equals(expected.moving)
    assert_allclose(objects[CENTRE], expected[CENTRE], atol=1e-4)
    assert_allclose(abs((objects[QUATERNION] * expected[QUATERNION]).sum(axis=1)), 1, atol=1e-4)
    assert_allclose(objects[BOX], expected[BOX], atol=1e-3)


@pytest.mark.slow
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


def road_ahead(sequence):
    camera = sequence.camera
    (left, top), (right, bottom) = (np.array([[-0.1, 0.1, 1], [0.1, 0.16, 1]]) @ camera.matrix[:2].T).astype(
        int
    )
    depth = next(iter(sequence)).measured(camera)[top:bottom, left:right]
    return np.median(depth[depth > 0])


@pytest.mark.slow
def test_an_unrectified_raw_drive(shared, tmp_path):
    """A rectified drive, warped back with its own K, D and R. Its right camera starts a frame early."""
    drive, raw = shared / "data" / DRIVE, tmp_path / "2011_09_26_drive_0005_extract"
    for file in drive.parent.glob("*.txt"):
        (tmp_path / file.name).symlink_to(file)
    lines = (line.split(": ") for line in (tmp_path / "calib_cam_to_cam.txt").read_text().splitlines()[1:])
    values = {name: np.array(text.split(), float) for name, text in lines}
    stamps = (drive / "image_00/timestamps.txt").read_text().splitlines()
    for side, numbers in (("00", (1, 2, 3)), ("01", (0, 1, 2, 3))):
        k, r, p = (values[f"{name}_{side}"].reshape(3, -1) for name in ("K", "R_rect", "P_rect"))
        pixels = np.indices((1392, 512), np.float32).T.reshape(-1, 1, 2)
        places = cv2.undistortPoints(pixels, k, values[f"D_{side}"], R=r, P=p[:, :3]).reshape(512, 1392, 2)
        files = sorted((drive / f"image_{side}/data").iterdir())
        for count, n in enumerate(numbers):
            save(
                raw / f"image_{side}/data/{count:010d}.png",
                cv2.remap(cv2.imread(str(files[n]), 0), places, None, 1),
            )
        (raw / f"image_{side}/timestamps.txt").write_text("\n".join(stamps[n] for n in numbers))
    (raw / "oxts").mkdir()
    (raw / "oxts/data").symlink_to(drive / "oxts/data")
    (raw / "oxts/timestamps.txt").write_text("\n".join(stamps[:5]))

    sequence, rectified = open_sequence(raw), open_sequence(drive)
    assert (len(sequence), sequence.camera.baseline) == (3, pytest.approx(0.537, abs=1e-3))
    assert not any("out of step" in note for note in sequence.notes)
    ours, theirs = road_ahead(sequence), road_ahead(rectified.select(1))
    assert ours == pytest.approx(theirs, rel=0.05)
    truth, turn = sequence.truth(), np.eye(4)
    turn[:3, :3] = values["R_rect_00"].reshape(3, 3)
    assert_allclose(turn @ truth.poses @ turn.T, rectified.truth().poses[:5], atol=1e-4)
    assert truth.times[1] == 0
