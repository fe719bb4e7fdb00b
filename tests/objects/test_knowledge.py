"""What the caller knows: masks to ignore, and instances."""

import numpy as np
import pytest
from tracking import SIZE, box, frames

from dynvo import DynvoError, Odometry
from dynvo.result import UNKNOWN
from dynvo.scenes.demo import room

PARKED = box((0.1, 0, 2.2), (0, 0, 0), (0.4, 0.7, 0.3))
WALKING = [box((x, 0, 3), (0.8, 0, 0), (0.4, 1.3, 0.3)) for x in (-1.3, -0.9, 0.7)]  # the first two touch
SCENE = room([PARKED, *WALKING], size=SIZE)


@pytest.fixture(scope="module")
def views():
    return [SCENE.render(time) for time in frames(10)]


def test_instances_are_judged_and_parted_and_other_movers_still_found(views):
    odometry, parked = Odometry(SCENE.camera), SCENE.half.shape[0] - 4
    for k, view in enumerate(views):
        instances = np.array([0, 40, 70000 + k, 0])[view.labels] + 9 * (
            view.parts == parked
        )  # numbers may change
        result = odometry.track(view.image, view.depth, time=k / 30, instances=instances)
    movers = {mover.label: mover for mover in result.objects}
    assert movers.keys() == {40, 70009, None}
    for label in (40, 70009):
        assert np.mean((result.labels == movers[label].id) != (instances == label)) < 0.002
        assert movers[label].speed == pytest.approx(0.8, abs=0.1)
    assert np.mean(result.labels[view.labels == 3] == movers[None].id) > 0.8


def test_nothing_under_the_ignore_mask_counts(views):
    ignore, rng, results = np.indices(SIZE)[1] < 130, np.random.default_rng(0), []
    for scrambled in (False, True):
        odometry = Odometry(SCENE.camera)
        for k, view in enumerate(views):
            image, depth = view.image.copy(), view.depth.copy()
            if scrambled:
                image[ignore], depth[ignore] = rng.integers(256, size=(ignore.sum(), 3)), 0.5
            result = odometry.track(image, depth, time=k / 30, ignore=ignore)
        results.append(result)
    np.testing.assert_array_equal(*(result.pose for result in results))
    np.testing.assert_allclose(result.pose, np.linalg.inv(views[0].pose) @ view.pose, atol=0.005)
    assert (result.labels[ignore] == UNKNOWN).all()
    assert result.objects and all(mover.box[0] >= 128 for mover in result.objects)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ignore": np.zeros(SIZE, np.uint8)}, "ignore must have one boolean"),
        ({"instances": np.zeros(SIZE)}, "instances must have one integer"),
        ({"instances": np.zeros((10, 10), int)}, "instances is 10×10 but the image is 320×240"),
    ],
)
def test_masks_of_the_wrong_kind_are_refused(views, given, message):
    with pytest.raises(DynvoError, match=message):
        Odometry(SCENE.camera).track(views[0].image, views[0].depth, time=0, **given)
