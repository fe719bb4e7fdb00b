"""What `Odometry.track` takes and refuses."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info
from tracking import SIZE, frames, track

from dynvo import Camera, Config, DynvoError, Imu, Odometry
from dynvo.geometry.se3 import to_vector
from dynvo.result import UNKNOWN
from dynvo.runtime.threads import limited
from dynvo.scenes import demo_scene
from dynvo.scenes.demo import room
from dynvo.scenes.scene import Path

SCENE = demo_scene(size=SIZE)
VIEWS = [SCENE.render(time) for time in frames(6)]
IMAGE, DEPTH = VIEWS[3].image, VIEWS[3].depth


def poses(odometry, views=VIEWS, first=0):
    return [odometry.track(v.image, v.depth, time=k / 30).pose for k, v in enumerate(views, first)]


@pytest.fixture(scope="module")
def clean():
    return poses(Odometry(SCENE.camera))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": None}, "either depth= or right="),
        ({"right": IMAGE}, "either depth= or right="),
        ({"depth": None, "right": IMAGE}, "earlier frames came with depth="),
        ({"depth": DEPTH[1:]}, "depth is 320×239 but the image is 320×240"),
        ({"depth": DEPTH.astype(np.uint8)}, "floating-point metres"),
        ({"image": IMAGE / 255}, "must be uint8"),
        ({"image": IMAGE[8:], "depth": DEPTH[8:]}, "earlier ones are 320×240"),
        ({"imu": np.zeros((3, 6))}, "N×7"),
        ({"time": None}, "stamp in seconds"),
        ({"time": np.nan}, "stamp in seconds"),
        ({"time": 2 / 30}, "must go forwards"),
    ],
)
def test_a_refused_frame_changes_nothing(clean, change, message):
    odometry = Odometry(SCENE.camera)
    before = poses(odometry, VIEWS[:3])
    with pytest.raises(DynvoError, match=message):
        odometry.track(**{"image": IMAGE, "depth": DEPTH, "time": 3 / 30} | change)
    np.testing.assert_array_equal(before + poses(odometry, VIEWS[3:], 3), clean)


def test_the_caller_may_reuse_its_arrays_and_ours(clean):
    odometry, image, depth = Odometry(SCENE.camera), IMAGE.copy(), DEPTH.copy()
    for k, view in enumerate(VIEWS):
        image[:], depth[:] = view.image, view.depth
        result = odometry.track(image, depth, time=k / 30)
        np.testing.assert_array_equal(result.pose, clean[k])
        for array in (
            result.pose,
            result.covariance,
            result.depth,
            result.odom_pose,
            result.twist,
            *(o.velocity for o in result.objects),
        ):
            array[:] = np.nan


@pytest.mark.parametrize("threads", [1, 3])
def test_the_thread_count_changes_neither_results_nor_the_callers_settings(clean, threads):
    def settings():
        return (
            torch.get_num_threads(),
            cv2.getNumThreads(),
            [pool["num_threads"] for pool in threadpool_info()],
        )

    before = settings()
    np.testing.assert_array_equal(poses(Odometry(SCENE.camera, Config(threads=threads))), clean)
    assert settings() == before


def test_a_frame_leaves_opencvs_threads_alone():
    """Changing their count while the caller's other threads are in OpenCV can end the process."""
    before = cv2.getNumThreads()
    with limited(2):
        assert cv2.getNumThreads() == before


def test_all_kinds_of_hole_are_alike():
    def run(value):
        def punch(k, image, depth):
            depth[50:120, 100:180] = value
            return image, depth

        return track(SCENE, frames(4), spoil=punch).odometry.poses()

    zero = run(0)
    for value in (np.nan, np.inf, -np.inf, -1):
        np.testing.assert_array_equal(run(value), zero)


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (37, 53), (201, 133), (721, 1283)])
def test_any_size(size):
    run = track(room([], size=size), frames(4))
    assert run.results[-1].labels.shape == size
    assert np.isfinite(run.odometry.poses()).all()
    if min(size) > 100:
        assert run.errors().max() < 0.01


def test_frames_with_no_depth_or_texture_are_lost():
    odometry = Odometry(SCENE.camera)
    results = [odometry.track(0 * IMAGE, 0 * DEPTH, time=time) for time in frames(3)]
    assert [result.status for result in results[1:]] == ["lost"] * 2
    assert (results[-1].labels == UNKNOWN).all()
    assert np.isfinite(poses(odometry, first=3)).all()


@pytest.mark.parametrize("factor", [0.5, 2])
def test_intrinsics_for_another_size(factor):
    camera = SCENE.camera.scaled(factor, factor)
    with pytest.raises(DynvoError, match="intrinsics do not fit a 320×240 image"):
        Odometry(camera).track(IMAGE, DEPTH, time=0)
    assert Odometry(camera, Config(cropped=True)).track(IMAGE, DEPTH, time=0).status == "ok"


def test_millimetres():
    with pytest.raises(DynvoError, match="depth must be metres"):
        Odometry(SCENE.camera).track(IMAGE, 1000 * DEPTH, time=0)


def test_stereo_mistakes():
    left, right = (SCENE.render(0, shift).image for shift in (0, 0.12))
    with pytest.raises(DynvoError, match="needs the stereo baseline"):
        Odometry(SCENE.camera).track(left, right=right, time=0)
    odometry = Odometry(replace(SCENE.camera, baseline=0.12))
    with pytest.raises(DynvoError, match="swapped"):
        odometry.track(right, right=left, time=0)
    with pytest.raises(DynvoError, match="not rectified"):
        odometry.track(left, right=np.roll(right, 3, 0), time=0)
    with pytest.raises(DynvoError, match="the left one again"):
        odometry.track(left, right=left, time=0)
    depth = odometry.track(left, right=right, time=0).depth
    assert np.median(np.abs(depth / VIEWS[0].depth - 1)) < 0.04


def test_lens_distortion_is_undone():
    k1 = [-0.25, 0, 0, 0, 0]
    pixels = np.indices(SIZE[::-1], np.float32).T.reshape(-1, 1, 2)
    matrix = SCENE.camera.matrix
    places = cv2.undistortPoints(pixels, matrix, np.array(k1), P=matrix).reshape(*SIZE, 2)
    odometry = Odometry(Camera(*SCENE.camera.intrinsics, distortion=k1))
    for time in frames(20):
        view = SCENE.render(time)
        image, depth = (cv2.remap(m, places, None, how) for m, how in ((view.image, 1), (view.depth, 0)))
        result = odometry.track(image, depth, time=time)
    np.testing.assert_allclose(result.pose, np.linalg.inv(VIEWS[0].pose) @ view.pose, atol=0.01)
    true = cv2.remap(view.labels, places, None, cv2.INTER_NEAREST) > 0
    assert np.mean(true[(result.labels > 0) & (result.labels != UNKNOWN)]) > 0.85


def test_the_description_names_the_kernels():
    described = track(SCENE, frames(2)).odometry.describe()
    assert described["kernels"]["dense_se3"].startswith("native")
    assert described["stage_ms"]["scene_flow"] > 0


def test_a_result_is_small_plain_data():
    scene = demo_scene()
    result = track(scene, frames(10)).results[-1]
    assert result.objects and result.labels.shape == (480, 640)
    stored = pickle.dumps(result)
    assert len(stored) < 500_000
    loaded = pickle.loads(stored)
    np.testing.assert_array_equal(loaded.labels, result.labels)
    np.testing.assert_array_equal(loaded.objects[0].centre, result.objects[0].centre)


def test_after_a_reset_it_is_as_new(clean):
    odometry = Odometry(SCENE.camera)
    poses(odometry, VIEWS[::-1], first=50)
    odometry.reset()
    assert odometry.poses().shape == (0, 4, 4) and len(odometry.submaps()) == 0
    np.testing.assert_array_equal(poses(odometry), clean)


def test_the_body_moves_in_a_world_with_z_up():
    """A body with x forward, y left and z up. It drives level and turns left, with its nose down."""
    mount = [[0, 0, 1, 0.3], [-1, 0, 0, 0], [0, -1, 0, 0.5], [0, 0, 0, 1]]
    path = Path((0, -1.2, 0), (-0.35, 0, 0), velocity=(0, 0, 0.5), spin=(0, -0.2, 0))
    run = track(room([], path, SIZE), frames(15), camera_to_body=mount)
    np.testing.assert_allclose(run.results[-1].gravity, run.world[:3, 1], atol=0.02)
    body = run.odometry.in_body(run.results[-1])
    np.testing.assert_allclose(body.gravity, [0, 0, -1], atol=1e-9)

    T_scene_body = [view.pose @ np.linalg.inv(mount) for view in (run.views[0], *run.views[-2:])]
    right, down, forward = (T_scene_body[2] - T_scene_body[0])[:3, 3]
    np.testing.assert_allclose(body.pose[:3, 3], [forward, -right, -down], atol=0.01)
    np.testing.assert_allclose(
        body.twist, 30 * to_vector(np.linalg.inv(T_scene_body[1]) @ T_scene_body[2]), atol=0.04
    )
    with pytest.raises(DynvoError, match="camera_to_body"):
        Odometry(SCENE.camera).in_body(run.results[-1])


def test_a_mounting_that_is_no_rigid_motion():
    with pytest.raises(DynvoError, match="T_camera_imu must be a rotation"):
        Odometry(SCENE.camera, imu=Imu(np.eye(3)))
    with pytest.raises(DynvoError, match="camera_to_body must be a rotation"):
        Odometry(SCENE.camera, Config(camera_to_body=np.diag([1, 1, -1, 1]).tolist()))
