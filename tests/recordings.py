"""Small recordings and results with known contents, for the tests of everything around the estimator."""

import os
import signal
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.camera import Camera
from dynvo.config import Config
from dynvo.datasets import Frame, Sequence
from dynvo.imaging.lens import Lens
from dynvo.pipeline.job import Job
from dynvo.result import UNKNOWN, Internals, Mask, MovingObject, Result

CAMERA = Camera(60, 60, 31.5, 23.5)
SHAPE = (48, 64)
STEP = 0.1  # seconds between frames


def pose(translation=(0, 0, 0), rotation=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation).as_matrix(), translation
    return matrix


def save(path, pixels):
    """Pixels are in RGB order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
        return
    if pixels.ndim == 3:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def grey(value, shape=SHAPE):
    return np.full(shape, value, np.uint8)


def depth(value, shape=SHAPE):
    return np.full(shape, value, np.uint16)


def tum_folder(folder, count=4, shape=SHAPE):
    """Frame k is at 100 + k/10 s, with brightness k, a depth of k + 1 metres, and the camera at x = k."""
    for k in range(count):
        save(folder / f"rgb/{k}.png", grey(k, shape))
        save(folder / f"depth/{k}.png", depth(5000 * (k + 1), shape))
    for name, delay, row in (
        ("rgb", 0, "rgb/{}.png"),
        ("depth", 0.01, "depth/{}.png"),
        ("groundtruth", 0, "{} 0 0 0 0 0 1"),
    ):
        rows = "".join(f"{100 + k * STEP + delay:.2f} {row.format(k)}\n" for k in range(count))
        (folder / f"{name}.txt").write_text(rows)
    return folder


def true_camera(k):
    return pose((0.05 * k, 0.002 * k * k, 0.1 * k), (0.01 * k, 0.03 * k, 0))


def true_mover(k):
    return pose((1 - 0.1 * k, 0.2, 4 + 0.05 * k), (0, 0.1 * k, 0))


def drift(k):
    """The error of the live world at frame k."""
    return pose((0.01 * k, -0.02 * k, 0), (0, 0.02 * k, 0.01 * k))


@cache
def working_shape(shape):
    return Lens(CAMERA, shape, Config().working_pixels).size[::-1]


def live_result(k, time=None, shape=SHAPE, error=drift):
    """What a tracker reports whose world is off by `error`, and which is otherwise perfect."""
    now, before = error(k) @ true_mover(k), error(k) @ true_mover(k - 1)
    velocity = (now - before)[:3, 3] / STEP
    box, size = np.array([10.0, 2, 30, 46]), np.array([0.5, 1.5, 0.3])
    motion, spread = now @ np.linalg.inv(before), 0.01 * np.eye(3)
    movers = [MovingObject(7, now[:3, 3], velocity, motion, box, size, now[:3, :3], spread)] if k else []
    labels = np.zeros(shape, np.uint16)
    labels[2:46, 10:30], labels[:, -2:] = 7 * bool(k), UNKNOWN
    time = k * STEP if time is None else time
    metres = np.full(working_shape(shape), 4, np.float32)
    return Result(
        k, time, error(k) @ true_camera(k), np.eye(6) * 1e-6, "ok", movers, metres, Mask.encode(labels)
    )


class ScriptedOdometry:
    """Plays `live_result` back, and raises `failure` at frame `fail_at`."""

    def __init__(self, fail_at=None, failure=None, config=None):
        self.config = config or Config()
        self.count, self.fail_at, self.failure = 0, fail_at, failure
        self.movers, self.known = {}, []

    def track(self, image, depth=None, right=None, time=None, **known):
        if self.count == self.fail_at:
            raise self.failure
        result = self.result(self.count, time, image.shape[:2])
        self.count, self.movers[time] = self.count + 1, result.objects
        self.known.append(known)
        return result

    def result(self, k, time, shape):
        return live_result(k, time, shape)

    def refine(self):
        pass

    def poses(self):
        return np.array([true_camera(k) for k in range(self.count)])

    def submaps(self):
        return np.zeros(self.count, int)

    def hindsight(self):
        return ScriptedHindsight(self.movers)

    def internals(self):
        return still_internals(self.count)

    def describe(self):
        return {"weights": "scripted", "threads": 1}


class ScriptedHindsight:
    """Gives these movers by time, and changes labels as `renumbered` says."""

    def __init__(self, objects, renumbered=()):
        self.objects, self.table = objects, np.arange(UNKNOWN + 1, dtype=np.uint16)
        for old, new in dict(renumbered).items():
            self.table[old] = new

    def mask(self, time, mask):
        return replace(mask, labels=self.table[mask.labels])

    def labels(self, time, mask):
        return self.mask(time, mask).draw()


def still_internals(count, grid=(6, 8)):
    """After this many frames, of which every other is a keyframe."""
    keyframes = np.array([true_camera(k) for k in range(0, count, 2)])
    if count == 1:
        return Internals(None, None, keyframes)
    return Internals(np.tile(np.float32([0.1, 0, 0, 0, 0, 0, 1]), (*grid, 1)), np.ones(grid, int), keyframes)


def approaching(image1, image2, depth1, depth2, camera):
    """Stands in for the network: everything comes 2 m nearer and moves by (5, -1) pixels."""
    import torch  # slow to load, and few tests need it

    field, flow2d, flow3d = (
        torch.tensor(values).expand(*depth1.shape, -1)
        for values in ([0, 0, -2.0, 0, 0, 0, 1], [5.0, -1], [0, 0, -2.0])
    )
    return SimpleNamespace(field=field, flow2d=flow2d, flow3d=flow3d)


def blank_sequence(count, truth=None):
    frames = [Frame(k * STEP, grey(k), np.ones(SHAPE, np.float32), source=f"{k}.png") for k in range(count)]
    return Sequence("blank", CAMERA, frames, lambda: truth)


def noisy_sequence(count):
    sequence, random = blank_sequence(count), np.random.default_rng(0)
    for frame in sequence.entries:
        frame.image[:] = random.integers(0, 256, frame.image.shape)
    return sequence


class FatalJob(Job):
    """Its process is killed, as by a lack of memory. It lies here so that other processes can import it."""

    def run(self, *_):
        os.kill(os.getpid(), signal.SIGKILL)
