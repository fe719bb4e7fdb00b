"""Runs the odometry on generated scenes, and holds its results against their truth."""

from dataclasses import dataclass

import numpy as np

from dynvo import Config, Odometry
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.imaging.filters import blur, fill_holes, invert, local_contrast, to_grey
from dynvo.result import UNKNOWN
from dynvo.scenes.scene import Body, Path
from dynvo.scenes.things import block

SIZE = (240, 320)
RATE = 30


def box(position, velocity, size=(0.5, 0.9, 0.4), **path):
    return Body(Path(position, velocity=velocity, **path), block(*size), 0.01)


def frames(count, start=0):
    return (start + np.arange(count)) / RATE


def as_frame(camera, image, depth, time=0):
    """As tracking sees an image that is at the working size."""
    grey, inverse_depth = blur(to_grey(image)), fill_holes(invert(depth.astype(np.float32)))
    return Frame(grey, inverse_depth, local_contrast(grey), camera, Noise(0.002, 0.35, passive=False), time)


@dataclass
class Run:
    odometry: Odometry
    views: list
    results: list

    @property
    def statuses(self):
        return [result.status for result in self.results]

    @property
    def world(self):
        """From the scene into the first camera."""
        return np.linalg.inv(self.views[0].pose)

    @property
    def truth(self):
        """N×4×4: T_world_camera."""
        return self.world @ np.array([view.pose for view in self.views])

    def step_errors(self, poses=None):
        """Metres, for each frame's step from the last."""
        poses = np.array([result.pose for result in self.results]) if poses is None else np.array(poses)
        found, true = (np.linalg.inv(p[:-1]) @ p[1:] for p in (poses, self.truth))
        return np.append(0, np.linalg.norm((found - true)[:, :3, 3], axis=1))

    def sigmas(self):
        """Metres, of each frame's position."""
        return np.sqrt([result.covariance[:3, :3].trace() for result in self.results])

    def errors(self, poses=None):
        """Metres, for each frame, with no alignment."""
        poses = np.array([result.pose for result in self.results]) if poses is None else poses
        return np.linalg.norm((poses - self.truth)[:, :3, 3], axis=1)

    def on(self, k, mover):
        """The reported object that covers most of a true one in frame k, or None."""
        labels = self.results[k].labels[self.views[k].labels == mover]
        return next((o for o in self.results[k].objects if np.sum(labels == o.id) > 0.4 * labels.size), None)

    def velocity(self, k, mover):
        shift = self.views[k].movers[mover][:3, 3] - self.views[k - 1].movers[mover][:3, 3]
        return self.world[:3, :3] @ shift / (self.results[k].time - self.results[k - 1].time)

    def iou(self, k):
        labels, true = self.results[k].labels, self.views[k].labels > 0
        found = (labels > 0) & (labels != UNKNOWN)
        return (found & true).sum() / (found | true).sum()


def track(scene, times, stamps=None, spoil=lambda k, image, second: (image, second), imu=None, **settings):
    """`spoil` may change each frame's image, and its depth or right image. `imu` is an Imu and all its rows.

    Images get a sensor's grain.
    """
    rng, (sensor, rows) = np.random.default_rng(0), imu or (None, np.empty((0, 7)))

    def grainy(view):
        grain = rng.normal(0, 1.5, view.image.shape[:2])[..., None]
        return (view.image + grain).clip(0, 255).astype(np.uint8)

    stamps, baseline = times if stamps is None else stamps, scene.camera.baseline
    run = Run(Odometry(scene.camera, Config(device="cpu", **settings), imu=sensor), [], [])
    for k, chunk in enumerate(np.split(rows, np.searchsorted(rows[:, 0], stamps, "right"))[:-1]):
        run.views.append(view := scene.render(times[k]))
        image = grainy(view)
        image, second = spoil(
            k, image, grainy(scene.render(times[k], baseline)) if baseline else view.depth.copy()
        )
        second = {"right" if baseline else "depth": second}
        run.results.append(run.odometry.track(image, time=stamps[k], imu=chunk, **second))
    return run


def dark(first, last):
    """A `spoil` that covers the camera from one frame until another."""
    return lambda k, image, second: (0 * image, 0 * second) if first <= k < last else (image, second)
