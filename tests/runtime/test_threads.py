"""The kernels' threads: their count, work beside Python, other callers and forks."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dynvo.imaging.filters import local_contrast
from dynvo.runtime.native import beside, kernels
from dynvo.runtime.threads import limited, threads

FORK = """
import faulthandler, os
from dynvo import Config, Odometry
from dynvo.scenes import demo_scene
scene = demo_scene(size=(104, 152))
views = [scene.render(n / 30) for n in range(3)]
def track():
    odometry = Odometry(scene.camera, Config(device="cpu", threads=2))
    return [odometry.track(view.image, view.depth, time=n / 30).pose.tolist() for n, view in enumerate(views)]
first = track()
if not (child := os.fork()):
    faulthandler.dump_traceback_later(20, exit=True)
    os._exit(int(track() != first))
assert os.waitpid(child, 0)[1] == 0 and track() == first
"""


@pytest.mark.slow
def test_a_forked_child_tracks_after_its_parent_has():
    subprocess.run([sys.executable, "-c", FORK], check=True)


def test_a_limit_holds_for_its_own_thread_and_block():
    usual = threads()
    with limited(usual + 5), ThreadPoolExecutor(1) as pool:
        assert (threads(), pool.submit(threads).result()) == (usual + 5, usual)
    assert threads() == usual


def test_callers_with_any_counts_get_every_item_once():
    """Rows are few and threads many, so that loops are stolen, skipped and reused all the time."""

    def agrees(count):
        random = np.random.default_rng(count)
        with limited(count):
            for rows in random.integers(1, 40, 150):
                grey, (first, second) = (
                    random.random((rows, 48), np.float32),
                    np.empty((2, rows, 48), np.float32),
                )
                kernels.local_contrast(grey, expected := np.empty_like(grey), 1)
                features, alone = grey[None, None], np.empty((1, 1, rows, 48), np.float32)
                kernels.normalised(features, alone, 1)
                with beside(
                    [kernels.later.normalised(features, out[None, None], 0) for out in (first, second)]
                ):
                    np.testing.assert_array_equal(local_contrast(grey), expected)
                assert (first == alone).all() and (second == alone).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(agrees, [1, 2, 3, 7, 100]))


@pytest.mark.parametrize("count", [1, 2])
def test_an_error_beside_python_reaches_the_caller(count):
    features, out = np.ones((1, 2, 2, 8), np.float32), np.empty((1, 2, 3, 8), np.float32)
    calls = [kernels.later.normalised(features, out, 0)]
    with limited(count), pytest.raises(ValueError, match="shapes differ"), beside(calls):
        pass
