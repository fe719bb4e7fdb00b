import csv
import json
import resource
import shutil
import signal
from dataclasses import replace

import cv2
import numpy as np
import pytest
from evo.tools import file_interface
from numpy.testing import assert_allclose
from recordings import STEP, ScriptedHindsight, drift, live_result, pose, true_camera, true_mover
from scipy.spatial.transform import Rotation

from dynvo.errors import OutputError
from dynvo.evaluation import evaluate
from dynvo.result import UNKNOWN, MovingObject
from dynvo.results import ResultWriter, load_results
from dynvo.results.folder import OutputFolder

ADJUSTED = np.array([true_camera(k) for k in range(5)])
IMAGES = ["/a/0.png", 'my "bag", /cam at 1.5', "=1+1", "'@home\nNA", "NA"]


@pytest.fixture
def folder(tmp_path):
    with OutputFolder(tmp_path / "new/出力 [a]").locked() as folder:
        yield folder


@pytest.fixture
def writer(folder):
    writer = ResultWriter(folder, {"weights": "lite"}, masks=True)
    for k in range(5):
        writer.add([live_result(k, 1548339819.87426 + k * STEP)], [IMAGES[k]])
    return writer


def finish(writer, summary=None, poses=ADJUSTED, hindsight=None):
    live = ScriptedHindsight({result.time: result.objects for result in writer.results})
    writer.finish(poses, np.arange(len(poses)) // 3, hindsight or live, summary or {})
    writer.update({"state": "complete"})
    return load_results(writer.folder.path)


def test_rows_are_on_disk_before_the_run_ends(writer):
    results = load_results(writer.folder.path)
    assert results.summary == {"format": 2, "state": "running", "weights": "lite"}
    assert_allclose(results.poses, [drift(k) @ true_camera(k) for k in range(5)], atol=1e-7)
    assert results.frames.status.tolist() == ["ok"] * 5
    assert results.objects.frame.tolist() == [1, 2, 3, 4]


def test_the_end_moves_camera_and_objects_into_the_adjusted_world(writer):
    finish(writer, {"state": "complete", "timings": np.float32(2)})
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
        if world is not drift:
            finish(writer)
        path = file_interface.read_tum_trajectory_file(writer.folder.path / "objects/7.tum")
        poses = np.array([world(k) @ true_mover(k) for k in range(1, 5)])
        assert_allclose(path.positions_xyz, poses[:, :3, 3], atol=1e-7)
    assert_allclose(np.array(path.poses_se3)[:, :3, :3], poses[:, :3, :3] @ poses[0, :3, :3].T, atol=1e-7)
    assert_allclose(load_results(writer.folder.path).objects.speed, np.hypot(1, 0.5), atol=1e-4)


def test_kitti_labels_are_in_the_camera_frame(folder):
    """The camera is at x = 1 and looks along +x. A van 10 m ahead and 2 m to its right drives away."""
    centre, velocity, size = np.array([[11, 0.5, -2], [5, 0, 0], [2, 1.6, 4.5]])
    facing = pose(rotation=(0, np.pi / 2, 0))[:3, :3]
    van = MovingObject(3, centre, velocity, np.eye(4), np.arange(4.0), size, facing, np.eye(3))
    result = replace(live_result(0), pose=pose((1, 0, 0), (0, np.pi / 2, 0)), objects=[van])
    ResultWriter(folder, {}).add([result], [""])
    frame, id, kind, _, _, *values = (folder.path / "objects.kitti").read_text().split(" ")
    assert (frame, id, kind) == ("0", "3", "Misc")
    alpha = -np.pi / 2 - np.arctan(2 / 10)
    assert_allclose(
        np.array(values, float), [alpha, 0, 1, 2, 3, 1.6, 2, 4.5, 2, 1.3, 10, -np.pi / 2, 1], atol=1e-4
    )


def test_hindsight_replaces_the_live_movers_in_every_file(writer):
    """Id 7 turns out to be id 3, which was there from the first frame."""
    first = replace(live_result(1).objects[0], id=3, confidence=0.75, label=12)
    movers = {r.time: [replace(m, id=3) for m in r.objects] or [first] for r in writer.results}
    results = finish(writer, hindsight=ScriptedHindsight(movers, {7: 3, UNKNOWN: 0}))
    assert results.objects[["frame", "id"]].values.tolist() == [[k, 3] for k in range(5)]
    assert results.objects[["confidence", "label"]].values[:2].tolist() == [[0.75, 12], [1, 0]]
    assert (results.frames.objects.tolist(), results.summary["objects"]) == ([1] * 5, 1)
    assert [path.name for path in (results.folder / "objects").iterdir()] == ["3.tum"]
    for labels in (results.mask(2), results.labels(2, (48, 64))):
        assert (labels == 3 * (live_result(2).labels == 7)).all()


def test_a_run_without_stored_labels_has_its_boxes_for_them(folder):
    ResultWriter(folder, {}).add([live_result(0), live_result(1)], ["", ""])
    labels = load_results(folder.path).labels(1, (48, 64))
    assert (labels[live_result(1).labels == 7] == 7).all() and not labels[:, 32:].any()


def test_frames_name_their_image_as_text_and_their_submap(writer):
    results = finish(writer)
    assert results.frames.image.tolist() == IMAGES
    assert (results.frames.submap.tolist(), results.summary["submaps"]) == ([0, 0, 0, 1, 1], 2)
    with (results.folder / "frames.csv").open(newline="") as file:
        assert [row["image"] for row in csv.DictReader(file)][:3] == [*IMAGES[:2], "'=1+1"]


def test_a_robot_has_its_own_files(folder):
    """The camera is 0.5 m ahead of a robot's middle. The robot drives 2 m up a slope, then turns left there.

    A mover stands 3 m ahead of that place, on the slope.
    """
    mount, slope = [[0, 0, 1, 0.5], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], 0.2
    cameras = np.array([pose(), pose((0, 0, 2)), pose((-0.5, 0, 1.5), (0, -np.pi / 2, 0))])
    mover = replace(live_result(1).objects[0], centre=np.array([0, 0, 4.5]))
    known = {"gravity": np.array([0, np.cos(slope), -np.sin(slope)]), "objects": [mover]}
    turning = np.array([-0.5, 0, 0, 0, -1, 0])  # on the spot, at 1 rad/s
    writer = ResultWriter(folder, {}, camera_to_body=mount)
    writer.add([replace(live_result(k), pose=cameras[k], twist=turning, **known) for k in range(3)], [""] * 3)
    finish(writer, poses=cameras)

    def table(name, columns):
        return np.loadtxt(folder.path / name, delimiter=",", skiprows=1)[:, columns]

    driven = [pose(), pose((2, 0, 0)), pose((2, 0, 0), (0, 0, np.pi / 2))]
    for name, world in (("body.tum", pose()), ("level.tum", pose(rotation=(0, -slope, 0)))):
        path = file_interface.read_tum_trajectory_file(folder.path / name)
        assert_allclose(path.poses_se3, world @ driven, atol=1e-7)
    assert_allclose(table("level_objects.csv", [3, 5]), [[5 * np.cos(slope), 5 * np.sin(slope)]] * 3)
    assert_allclose(table("body_objects.csv", [3, 4]), [[5, 0], [3, 0], [0, -3]], atol=1e-7)
    assert_allclose(table("body_twist.csv", slice(2, 8)), [[0, 0, 0, 0, 0, 1]] * 3, atol=1e-7)


@pytest.mark.slow
def test_format_1_loads_whole_and_scores_the_same(shared, tmp_path):
    old = shared / "released/b7c1daa/results"
    results, table = load_results(old), np.loadtxt(old / "objects.csv", delimiter=",", skiprows=1)
    assert_allclose(results.objects.to_numpy()[:, : table.shape[1]], table)
    assert (len(results.frames), results.mask(39).shape, len(results.truth.times)) == (40, (480, 640), 40)
    assert results.objects.confidence.isna().all() and not results.frames.submap.any()
    shutil.copytree(old, tmp_path, copy_function=shutil.copyfile, dirs_exist_ok=True)
    tmp_path.chmod(0o755)
    scores = evaluate(tmp_path, plots=False)
    assert {key: scores[key] for key in results.summary["scores"]} == pytest.approx(results.summary["scores"])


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
            writer.add([live_result(5)], [""])
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        with pytest.raises(OutputError):
            finish(writer, {})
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
