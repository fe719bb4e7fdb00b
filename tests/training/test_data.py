"""The data sets' loaders, the augmentation, and the samples that training makes of them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from benchmarks import BASELINE, CAMERA, flyingthings_folder, kitti_folder, save_pfm, small_scene, true_motion

from dynvo.camera import Camera
from dynvo.datasets import flyingthings, kitti_scene_flow
from dynvo.datasets.pairs import Pair
from dynvo.errors import InputError
from dynvo.sceneflow.projection import pixel_grid
from dynvo.sceneflow.upsampling import by_pixel
from dynvo.training.augmentation import augment
from dynvo.training.batches import Batches
from dynvo.training.losses import Truth
from dynvo.training.settings import Augmentation, Training

UNCHANGED = Augmentation(colour=0, hue=0, zoomed=0)


def test_flyingthings_gives_the_scenes_true_motion_both_ways_and_from_both_sides(tmp_path):
    views = flyingthings_folder(tmp_path)
    found = flyingthings.find_pairs(tmp_path, "TRAIN")
    steps = [(6, 7), (7, 8), (7, 6), (8, 7)]
    assert [(f.side, f.numbers) for f in found] == [(side, step) for side in views for step in steps]
    for files in found:
        pair, (first, second) = files.read(), (views[files.side][n] for n in files.numbers)
        points, moved, flow = true_motion(CAMERA, first, second)
        assert pair.camera == replace(CAMERA, baseline=1)
        assert (pair.images[0] == first.image).all() and (pair.images[1] == second.image).all()
        np.testing.assert_allclose(pair.depths[1], second.depth / BASELINE, rtol=1e-5)
        np.testing.assert_allclose(pair.flow3d, (moved - points) / BASELINE, atol=1e-4)
        np.testing.assert_allclose(pair.flow2d, flow, atol=1e-3)


def test_flyingthings_names_what_is_wrong(tmp_path):
    flyingthings_folder(tmp_path, frames=2)
    with pytest.raises(InputError, match="has no frames_cleanpass/TEST"):
        flyingthings.find_pairs(tmp_path, "TEST")
    files = flyingthings.find_pairs(tmp_path, "TRAIN")[0]
    flow = files.maps()[3]
    for content in (flow.read_bytes()[:500], b"", files.maps()[0].read_bytes()):
        flow.write_bytes(content)
        with pytest.raises(InputError, match=r"0006_L\.pfm: damaged, or not a PFM file with 3"):
            files.read()
    save_pfm(flow, np.zeros((9, 9, 3)))
    with pytest.raises(InputError, match=r"0006_L\.pfm is 9×9"):
        files.read()
    flow.unlink()
    with pytest.raises(InputError, match=r"0006_L\.pfm: no such file"):
        flyingthings.find_pairs(tmp_path, "TRAIN")


def test_kitti_gives_sparse_truth_and_another_methods_depth(tmp_path):
    views = kitti_folder(tmp_path, error=1.1)
    pair = kitti_scene_flow.find_scenes(tmp_path, tmp_path / "stereo")[0].read()
    points, moved, flow = true_motion(CAMERA, *views)
    assert np.isnan(pair.flow3d[::2]).all()
    np.testing.assert_allclose(pair.flow3d[1::2], (moved - points)[1::2], atol=0.01)
    np.testing.assert_allclose(pair.flow2d[1::2], flow[1::2], atol=1 / 100)
    np.testing.assert_allclose(pair.depths[1], views[1].depth / 1.1, rtol=1e-3)


def test_real_kitti_pairs_keep_the_benchmarks_flow(shared):
    scene = kitti_scene_flow.find_scenes(shared / "data/kitti_scene_flow")[0]
    pair, raw = scene.read(), cv2.imread(str(scene.truth_files()[2]), cv2.IMREAD_UNCHANGED)
    known = np.isfinite(pair.flow3d).all(-1)
    assert known.sum() > 0.99 * raw[..., 0].sum()
    np.testing.assert_allclose(pair.flow2d[known], (raw[known][:, :0:-1] - 32768.0) / 64, atol=0.01)
    assert np.median(np.abs(pair.depths[0] / pair.true_depth - 1)[known]) < 0.05


def test_a_samples_truth_is_the_true_flow_however_wrong_its_depth(tmp_path):
    views = kitti_folder(tmp_path, error=1.1)
    options = {"folder": str(tmp_path), "disparities": str(tmp_path / "stereo"), "augmentation": UNCHANGED}
    settings = Training(data="kitti", size=(48, 96), scene_scale=2, scale_spread=0, **options)
    sample = Batches(settings).sample(0)
    top = round(CAMERA.cy - float(sample.intrinsics[3]))
    points, moved, flow = (values[top : top + 48] for values in true_motion(CAMERA, *views))
    depth, field = (by_pixel(m[None, :, :, 1:])[0] for m in (sample.depth[..., None], sample.field))
    sample = sample._replace(depth=depth[..., 0], field=field)
    maps = (values[None] for values in (sample.depth, sample.field, torch.ones(1), sample.intrinsics))
    truth = Truth(pixel_grid(48, 96, torch.device("cpu")), *maps)
    known = truth.valid[0].numpy()
    assert (known == (np.arange(top, top + 48) % 2 == 1)[:, None]).all()
    np.testing.assert_allclose(truth.flow[0][known], flow[known], atol=0.01)
    np.testing.assert_allclose(sample.depth[known], 2 * points[known, 2] / 1.1, rtol=1e-3)
    change = (truth.target[0, ..., 2] - 1 / sample.depth)[known]
    np.testing.assert_allclose(change, (1 / moved[known, 2] - 1 / points[known, 2]) / 2, atol=1e-4)


def test_training_starts_from_no_end_of_a_scene_and_no_excluded_frame(tmp_path):
    flyingthings_folder(tmp_path, frames=4)
    listed = tmp_path / "exclude.txt"

    def pairs(text):
        listed.write_text(text, newline="")
        settings = Training(data="flyingthings3d", folder=str(tmp_path), exclude=str(listed))
        return {(files.side, *files.numbers) for files in Batches(settings).stored}

    right = {("right", 7, 6), ("right", 7, 8), ("right", 8, 7), ("right", 8, 9)}
    found = pairs("\ufeffTRAIN/A/0000/left/0007.png\r\n\r\nTEST/A/0000/right/0008.png\r\n")
    assert found == {("left", 8, 7), ("left", 8, 9), *right}
    with pytest.raises(InputError, match=r"exclude\.txt, line 1: should name a frame"):
        pairs("A/0000/left/0007")
    with pytest.raises(InputError, match="has no frame with two neighbours that is not excluded"):
        pairs("".join(f"TRAIN/A/0000/{side}/000{n}.png\n" for side in ("left", "right") for n in (7, 8)))


def test_each_epoch_takes_every_pair_once_in_a_new_order(tmp_path, monkeypatch):
    flyingthings_folder(tmp_path, frames=4)
    batches, taken = Batches(Training(data="flyingthings3d", folder=str(tmp_path), size=(32, 32))), []
    read = flyingthings.PairFiles.read
    monkeypatch.setattr(flyingthings.PairFiles, "read", lambda files: taken.append(files) or read(files))
    for number in range(16):
        batches.sample(number)
    assert set(taken[:8]) == set(taken[8:]) == set(batches.stored) and taken[:8] != taken[8:]


@pytest.fixture(scope="module")
def pair():
    camera = Camera(200, 200, 90, 60)
    scene = small_scene(size=(120, 200), camera=camera)
    views = scene.render(0), scene.render(0.2)
    points, moved, _ = true_motion(camera, *views)
    images, depths = [view.image for view in views], [view.depth for view in views]
    return Pair(images, depths, camera, depths[0], np.float32(moved - points))


@pytest.mark.parametrize(("seed", "size"), [(0, (64, 96)), (1, (64, 96)), (4, (64, 96)), (2, (200, 240))])
def test_a_crop_is_what_its_camera_would_have_seen(pair, seed, size):
    crop = augment(pair, size, Augmentation(colour=0, hue=0), np.random.default_rng(seed))
    scene = small_scene(size=size, camera=crop.camera)
    views = scene.render(0), scene.render(0.2)
    assert crop.camera.fx != pair.camera.fx
    assert np.median(np.abs(crop.flow2d - true_motion(crop.camera, *views)[2])) < 0.02
    for image, depth, view in zip(crop.images, crop.depths, views, strict=True):
        assert np.quantile(np.abs(depth / view.depth - 1), 0.9) < 0.01
        # No shift of half a pixel lies between them.
        shift, _ = cv2.phaseCorrelate(
            image.mean(2), view.image.mean(2), cv2.createHanningWindow(size[::-1], 6)
        )
        assert np.abs(shift).max() < 0.2


def test_both_images_get_the_same_change_of_colour(pair):
    twins, size = replace(pair, images=[pair.images[0]] * 2), pair.true_depth.shape
    assert (augment(twins, size, UNCHANGED, np.random.default_rng(0)).images[1] == pair.images[0]).all()
    first, second = augment(twins, size, Augmentation(zoomed=0), np.random.default_rng(0)).images
    assert (first == second).all() and 3 < np.abs(first - pair.images[0].astype(int)).mean() < 60
