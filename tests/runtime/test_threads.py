"""The thread count under load, and after a fork."""

import subprocess
import sys

import pytest

from dynvo.runtime.threads import Threads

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
@pytest.mark.parametrize("restarts", ["TRUE", "FALSE"])
def test_a_forked_child_tracks_after_its_parent_has(monkeypatch, restarts):
    monkeypatch.setenv("KMP_INIT_AT_FORK", restarts)  # LLVM's OpenMP reads it
    subprocess.run([sys.executable, "-c", FORK], check=True)


@pytest.mark.parametrize(
    ("most", "free", "settled"), [(2, 1, 1), (3, 2, 1), (4, 3, 2), (16, 5, 4), (8, 8, 8)]
)
def test_the_count_follows_the_free_cores(most, free, settled):
    threads = Threads(most)

    def counts(frames, cores):
        for _ in range(frames):
            threads.learn(1 / threads.count if threads.count <= cores else 10)
            yield threads.count

    assert set(counts(10, most)) == {most}
    assert list(counts(1000, free)).count(settled) > 980
    assert list(counts(513, most))[-1] == most
