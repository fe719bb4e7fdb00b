import json
import resource
import signal
from dataclasses import replace

import cv2
import numpy as np
import pytest
from evo.tools import file_interface
from numpy.testing import assert_allclose
from recordings import STEP, drift, live_result, pose, true_camera, true_mover
from scipy.spatial.transform import Rotation

from dynvo.errors import OutputError
from dynvo.result import MovingObject
from dynvo.results import ResultWriter, load_results
from dynvo.results.folder import OutputFolder

ADJUSTED = np.array([true_camera(k) for k in range(5)])


@pytest.fixture
def folder(tmp_path):
    with OutputFolder(tmp_path / "new/出力 [a]").locked() as folder:
        yield folder


@pytest.fixture
def writer(folder):
    writer = ResultWriter(folder, {"weights": "lite"}, masks=True)
    for k in range(5):
        writer.add(live_result(k, 1548339819.87426 + k * STEP))
    return writer


def test_rows_are_on_disk_before_the_run_ends(writer):
    results = load_results(writer.folder.path)
    assert results.summary == {"format": 1, "state": "running", "weights": "lite"}
    assert_allclose(results.poses, [drift(k) @ true_camera(k) for k in range(5)], atol=1e-7)
    assert results.frames.status.tolist() == ["ok"] * 5
    assert results.objects.frame.tolist() == [1, 2, 3, 4]


def test_the_end_moves_camera_and_objects_into_the_adjusted_world(writer):
    writer.finish(ADJUSTED, {"state": "complete", "timings": np.float32(2)})
    tum = file_interface.read_tum_trajectory_file(writer.folder.path / "camera.tum")
    assert_allclose(tum.timestamps, 1548339819.87426 + np.arange(5) * STEP, rtol=0, atol=1e-6)
    assert_allclose(tum.poses_se3, ADJUSTED, atol=1e-7)
    assert_allclose(
        np.loadtxt(writer.folder.path / "camera.kitti"), ADJUSTED[:, :3].reshape(5, 12), atol=1e-7
    )

    heading = "frame,time,id,x,y,z,vx,vy,vz,tx,ty,tz,qx,qy,qz,qw,left,top,right,bottom"
    assert (writer.folder.path / "objects.csv").read_text().startswith(heading)
    for k, row in enumerate(np.loadtxt(writer.folder.path / "objects.csv", delimiter=",", skiprows=1), 1):
        motion = true_mover(k) @ np.linalg.inv(true_mover(k - 1))
        assert_allclose(row[3:9], [*true_mover(k)[:3, 3], -1, 0, 0.5], atol=1e-5)
        assert_allclose(row[9:12], motion[:3, 3], atol=1e-7)
        assert_allclose(Rotation.from_quat(row[12:16]).as_matrix(), motion[:3, :3], atol=1e-7)
        assert_allclose(Rotation.from_quat(row[23:27]).as_matrix(), true_mover(k)[:3, :3], atol=1e-5)
        assert row[[0, 2, 16, 17, 18, 19]].tolist() == [k, 7, 10, 2, 30, 46]
    assert json.loads((writer.folder.path / "summary.json").read_text())["timings"] == 2
    assert not list(writer.folder.path.glob(".*"))


def test_masks(writer):
    mask = cv2.imdecode(np.fromfile(writer.folder.path / "masks/000002.png", np.uint8), cv2.IMREAD_UNCHANGED)
    assert (mask.dtype, mask[0, 0], mask[20, 20], mask[0, -1]) == (np.uint16, 0, 7, 65535)
    assert (load_results(writer.folder.path).mask(2) == mask).all()


def test_each_mover_has_a_path_that_evo_reads(writer):
    for world in (drift, lambda k: np.eye(4)):  # as the run goes, then adjusted
        path = file_interface.read_tum_trajectory_file(writer.folder.path / "objects/7.tum")
        poses = np.array([world(k) @ true_mover(k) for k in range(1, 5)])
        assert_allclose(path.positions_xyz, poses[:, :3, 3], atol=1e-7)
        writer.finish(ADJUSTED, {})
    assert_allclose(np.array(path.poses_se3)[:, :3, :3], poses[:, :3, :3] @ poses[0, :3, :3].T, atol=1e-7)
    assert_allclose(load_results(writer.folder.path).objects.speed, np.hypot(1, 0.5), atol=1e-4)


def test_kitti_labels_are_in_the_camera_frame(folder):
    """The camera is at x = 1 and looks along +x. A van 10 m ahead and 2 m to its right drives away."""
    centre, velocity, size = np.array([[11, 0.5, -2], [5, 0, 0], [2, 1.6, 4.5]])
    facing = pose(rotation=(0, np.pi / 2, 0))[:3, :3]
    van = MovingObject(3, centre, velocity, np.eye(4), np.arange(4.0), size, facing, np.eye(3))
    result = replace(live_result(0), pose=pose((1, 0, 0), (0, np.pi / 2, 0)), objects=[van])
    ResultWriter(folder, {}).add(result)
    frame, id, kind, _, _, *values = (folder.path / "objects.kitti").read_text().split(" ")
    assert (frame, id, kind) == ("0", "3", "Misc")
    alpha = -np.pi / 2 - np.arctan(2 / 10)
    assert_allclose(
        np.array(values, float), [alpha, 0, 1, 2, 3, 1.6, 2, 4.5, 2, 1.3, 10, -np.pi / 2, 1], atol=1e-4
    )


def test_the_body_has_its_own_path(folder):
    """The camera is 0.5 m ahead of a robot's middle. The robot drives 2 m ahead, then turns left there."""
    mount = [[0, 0, 1, 0.5], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]
    writer = ResultWriter(folder, {}, camera_to_body=mount)
    for k, camera in enumerate([pose(), pose((0, 0, 2)), pose((-0.5, 0, 1.5), (0, -np.pi / 2, 0))]):
        writer.add(replace(live_result(k), pose=camera))
    path = file_interface.read_tum_trajectory_file(folder.path / "body.tum")
    assert_allclose(path.poses_se3, [pose(), pose((2, 0, 0)), pose((2, 0, 0), (0, 0, np.pi / 2))], atol=1e-7)


def test_a_full_disk_leaves_whole_frames(writer):
    def contents():
        return {
            path: path.read_bytes()
            for path in writer.folder.path.rglob("*")
            if path.suffix not in ("", ".manifest")
        }

    before, writer.masks = contents(), False
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (len(before[writer.folder.path / "objects.csv"]) + 20, limits[1])
    )
    try:
        with pytest.raises(OutputError, match=r"objects\.csv: File too large"):
            writer.add(live_result(5))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        with pytest.raises(OutputError):
            writer.finish(ADJUSTED, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.json", '{"format": 9}', "has format 9"),
        ("summary.json", "[", "not a folder of results"),
        ("objects.csv", "frame,time\n", "objects.csv: has no column id"),
    ],
)
def test_foreign_files_are_refused(writer, name, text, message):
    (writer.folder.path / name).write_text(text)
    with pytest.raises(OutputError, match=message):
        load_results(writer.folder.path)
