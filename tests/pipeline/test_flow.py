import cv2
import numpy as np
import pytest
from benchmarks import small_scene, true_motion
from recordings import SHAPE, approaching, blank_sequence, grey, save

from dynvo.camera import Camera
from dynvo.datasets import Frame, Sequence
from dynvo.datasets.kitti_scene_flow import encode_map, find_scenes, read_map
from dynvo.errors import InputError
from dynvo.geometry.se3 import to_rows
from dynvo.pipeline import flow as flow_pipeline
from dynvo.sceneflow import SceneFlow
from dynvo.segmentation.segments import rigid_segments
from dynvo.viewer.flow_pictures import twist_picture


def test_a_submission_is_dense_and_scored(tmp_path):
    split = tmp_path / "training"
    for name in ("image_2/000003_10", "image_2/000003_11"):
        save(split / f"{name}.png", grey(1))
    (split / "calib_cam_to_cam").mkdir()
    rows = "P_rect_02: 200 0 32 0 0 200 24 0 0 0 1 0\nP_rect_03: 200 0 32 -100 0 200 24 0 0 0 1 0"
    (split / "calib_cam_to_cam/000003.txt").write_text(rows)
    wrong_quarter = np.full(SHAPE, 12.5 * 256, np.uint16)
    wrong_quarter[:12] = 30 * 256
    save(split / "disp_occ_0/000003_10.png", np.full(SHAPE, 10 * 256, np.uint16))
    save(split / "disp_occ_1/000003_10.png", wrong_quarter)
    save(split / "flow_occ/000003_10.png", np.full((*SHAPE, 3), [32768 + 320, 32768 - 64, 1], np.uint16))
    with_holes = np.where(np.indices(SHAPE)[1] < 20, 0, 10 * 256).astype(np.uint16)
    for time in (10, 11):
        save(tmp_path / f"stereo/000003_{time}.png", with_holes)

    summary = flow_pipeline.flow_of_split(
        find_scenes(tmp_path, tmp_path / "stereo"), approaching, tmp_path / "out", False, lambda: None
    )
    assert summary["scores"] == {"D1": 0, "D2": 25, "Fl": 0, "SF": 25}
    for kind, value in (("disp_0", 2560), ("disp_1", 3200), ("flow", [1, 32768 - 64, 32768 + 320])):
        assert (cv2.imread(str(tmp_path / f"out/{kind}/000003_10.png"), cv2.IMREAD_UNCHANGED) == value).all()


def test_real_truth_survives_encoding(shared):
    scenes = find_scenes(shared / "data/kitti_scene_flow")
    assert [scene.file_name for scene in scenes] == ["000002_10.png", "000007_10.png"]
    assert scenes[0].camera().baseline == pytest.approx(0.5327, abs=1e-3)
    for kind, channels in (("disp_occ_0", 1), ("flow_occ", 2)):
        path = scenes[0].split / kind / "000002_10.png"
        values, raw = read_map(path, channels), cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        known = ~np.isnan(values[..., 0])
        assert 0.1 < known.mean() < 0.5
        assert (encode_map(np.nan_to_num(values))[known] == raw[known]).all()


def test_a_sequence_gives_a_file_and_a_picture_for_each_pair(tmp_path):
    sequence = blank_sequence(6).select(1, None, 2)
    summary = flow_pipeline.flow_of_sequence(sequence, approaching, tmp_path, False, lambda: None)
    assert np.ravel(summary["times"]) == pytest.approx([0.1, 0.3, 0.3, 0.5])
    with np.load(tmp_path / "pairs/000001.npz") as pair:
        assert (pair["field"].shape, pair["flow2d"][0, 0].tolist()) == ((*SHAPE, 7), [5, -1])
    assert (cv2.readOpticalFlow(str(tmp_path / "pairs/000001.flo")) == np.full((*SHAPE, 2), [5, -1])).all()
    blue, green, red = cv2.imread(str(tmp_path / "pairs/000001_flow.png"))[0, 0]
    assert red == 255 and max(blue, green) < 60  # rightward motion is red
    with pytest.raises(InputError, match="needs two frames"):
        flow_pipeline.flow_of_sequence(blank_sequence(1), approaching, tmp_path, True, lambda: None)


def test_segments_are_the_rigid_bodies_of_a_noisy_field():
    camera = Camera(260, 260, 160, 120)
    scene = small_scene(size=(240, 320), camera=camera)
    first, second = scene.render(1), scene.render(1.2)
    field = to_rows(first.motions_to(second))[first.parts]
    field[..., :3] += np.random.default_rng(0).normal(0, 0.001, (240, 320, 3))
    depth = first.depth.copy()
    depth[:10] = 0
    labels, motions = rigid_segments(field, depth, camera)
    assert not labels[:10].any() and (labels == 1)[10:][first.labels[10:] == 0].mean() > 0.99
    np.testing.assert_allclose(motions[0], np.linalg.inv(second.pose) @ first.pose, atol=0.005)
    commonest = [np.bincount(labels[first.labels == mover]).argmax() for mover in first.movers]
    assert sorted(commonest) == [2, 3, 4]
    assert rigid_segments(field, 0 * depth, camera)[1].shape == (0, 4, 4)


def test_the_twist_picture_has_translation_beside_rotation():
    picture = twist_picture(np.float32([[[0, 0, 0, 0, -0.1, 0, 0.995], [0.3, 0, 0, 0, 0, 0, 1]]] * 50))
    assert picture[0].tolist() == [[128, 128, 128], [128, 128, 255], [128, 0, 128], [128, 128, 128]]


@pytest.mark.slow
def test_two_distorted_frames_give_the_pinhole_cameras_flow(tmp_path):
    camera, size = Camera(200, 200, 120, 80), (160, 240)
    bent = Camera(200, 200, 120, 80, [0.5, 0, 0, 0])
    scene = small_scene(size=size, camera=camera)
    views = scene.render(0), scene.render(0.15)
    pixels = np.indices(size[::-1], np.float32).T.reshape(-1, 1, 2)
    places = cv2.undistortPoints(pixels, bent.matrix, np.array(bent.distortion), P=camera.matrix)

    def distorted(values, interpolation):
        return cv2.remap(values, places.reshape(*size, 2), None, interpolation)

    frames = [
        Frame(time, distorted(view.image, cv2.INTER_LINEAR), distorted(view.depth, cv2.INTER_NEAREST))
        for time, view in enumerate(views)
    ]
    errors = {}
    for name, told in (("bent", bent), ("ignored", camera)):
        sequence = Sequence(name, told, frames)
        flow_pipeline.flow_of_sequence(
            sequence, SceneFlow(device="cpu"), tmp_path / name, False, lambda: None
        )
        with np.load(tmp_path / name / "pairs/000000.npz") as pair:
            assert pair["intrinsics"].tolist() == [200, 200, 120, 80]
            misses = np.linalg.norm(pair["flow2d"] - true_motion(camera, *views)[2], axis=2)
        errors[name] = np.median(misses[20:-20, 30:-30])
    assert errors["bent"] < 0.2 and errors["bent"] < 0.7 * errors["ignored"], errors
    assert cv2.imread(str(tmp_path / "bent/pairs/000000_twist.png")).shape == (160, 480, 3)
    assert cv2.imread(str(tmp_path / "bent/pairs/000000_segments.png")).shape == (160, 240, 3)
