"""A quick, blurred turn behind people: crowd's walkers, pasted in front of TUM's desk."""

import cv2
import numpy as np
import pytest

from dynvo import Odometry, open_sequence
from dynvo.evaluation.camera import compare_paths
from dynvo.geometry.se3 import inverse

WALKERS = 450  # the frame of crowd that goes with the first of desk


@pytest.mark.slow
def test_the_path_holds_and_its_covariance_is_honest(shared):
    desk = open_sequence(shared / "data/rgbd_dataset_freiburg1_desk").select(0, 176)
    crowd = open_sequence(shared / "data/rgbd_bonn_crowd").select(WALKERS, WALKERS + 176)
    odometry, results = Odometry(desk.camera), []
    for behind, front in zip(desk, crowd, strict=True):
        near = ((front.depth > 0) & (front.depth < 1.8)).astype(np.uint8)
        walkers = cv2.morphologyEx(near, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)) > 0
        walkers &= (0.45 * front.depth < behind.depth) | (behind.depth == 0)
        image = np.where(walkers[..., None], front.image, behind.image)
        results.append(
            odometry.track(image, np.where(walkers, 0.45 * front.depth, behind.depth), time=behind.time)
        )
    times, poses = (np.array([getattr(result, name) for result in results]) for name in ("time", "pose"))
    compared = compare_paths(times, poses, desk.truth())
    assert compared.scores["ate_m"] < 0.035
    found, true = (inverse(path[:-15]) @ path[15:] for path in (poses, compared.truth))
    errors = np.linalg.norm((found - true)[:, :3, 3], axis=1)
    sigmas = np.sqrt([result.covariance[:3, :3].trace() for result in results[15:]])
    assert np.mean(errors < 3 * sigmas) > 0.95
