"""Short generated recordings from imperfect cameras, with true labels. The mover models learn from them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.imaging.filters import invert
from dynvo.imaging.resampling import remap
from dynvo.scenes.illusions import Illusions
from dynvo.scenes.scene import View
from dynvo.scenes.sensors import Sensor
from dynvo.scenes.stages import Stage

ROOM, STREET = (240, 320), (176, 512)  # about the working sizes of a Kinect and of KITTI


class Shot(NamedTuple):
    time: float
    image: np.ndarray
    depth: np.ndarray | None
    right: np.ndarray | None
    labels: np.ndarray  # on the image's pixels: 0, or a mover's number
    view: View  # before the camera's faults


class Clip:
    """Iterate over it once. `camera` is what its calibration says, which is slightly wrong."""

    def __init__(self, seed: int, textures: np.ndarray, frames: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        indoors = rng.random() < 0.55
        rate = rng.choice([30] * 8 + [60, 20, 20, 15, 15, 10, 5, 2] if indoors else [10] * 6 + [15, 20, 30])
        self.times = (np.arange(frames) - frames / 2) / rate
        stage = Stage(seed, ROOM if indoors else STREET, textures)
        self.scene = scene = (stage.indoors if indoors else stage.outdoors)(frames / rate)
        kinds = {"kinect": 0.42, "wavy": 0.15, "phone": 0.12, "exact": 0.06, "sgbm": 0.03, "stereo": 0.22}
        kinds = kinds if indoors else {"stereo": 0.8, "sgbm": 0.2}
        self.kind = rng.choice(list(kinds), p=list(kinds.values()))
        paired = self.kind in ("stereo", "sgbm")
        self.baseline = paired * (rng.uniform(0.05, 0.2) if indoors else rng.uniform(0.25, 0.6))
        self.sensor, self.illusions = Sensor(rng, paired), Illusions(scene, rng, indoors)
        self.sensor.gain *= 0.85
        self.sensor.blur *= 0.7  # halving an image sharpens it
        self.sensor.shutter *= min(1, rate / 30 if indoors else 1)
        if rng.random() < 0.1:  # a dim scene
            self.sensor.gain, self.sensor.grain = rng.uniform(0.1, 0.4), rng.uniform(1, 2.5)
        self.readout = rng.uniform(0, 0.033) * (indoors and rng.random() < 0.6)  # seconds
        self.delay = rng.normal(0, 0.015) * (not paired and rng.random() < 0.7)  # of depth after the image
        self.waves = np.exp(rng.uniform(-6.5, -4.5))  # of an active stereo camera, in 1/metres
        self.depth_scale = 1 + rng.normal(0, 0.015)
        self.saturation = rng.uniform(0.3, 1) * min(self.sensor.gain, 1) * (rng.random() < 0.75)

        self.pixels = np.indices(scene.size[::-1], np.float32).T  # H×W×2: x and y
        bent = rng.choice(
            [0, 0.3, 1, 1, 2.5, 5] if indoors else [0.3, 1, 2.5, 5, 10, 15]
        )  # pixels at the image's corners
        self.lenses = [self._lens(bent)]
        self.lenses.append(self.lenses[0] + self._lens(0.35 * bent**0.6))
        errors = bent * rng.normal(size=3)[[0, 0, 1, 2]] * (1, 1, 1, 0.5)
        self.camera = Camera(*(scene.camera.intrinsics + errors).tolist())
        if self.kind == "stereo":
            self.camera = replace(self.camera, baseline=self.baseline)

    def _lens(self, pixels: float) -> np.ndarray:
        """H×W×2 shifts: radial distortion, and a smooth field."""
        height, width = self.scene.size
        centred = (self.pixels - (width / 2, height / 2)) / (width / 2)
        radial = self.rng.normal() * centred * np.square(centred).sum(2, keepdims=True)
        smooth = cv2.resize(
            self.rng.normal(0, 0.2, (3, 4, 2)), (width, height), interpolation=cv2.INTER_CUBIC
        )
        return (pixels * (radial + smooth)).astype(np.float32)

    def __iter__(self) -> Iterator[Shot]:
        scene, interval = self.scene, self.times[1] - self.times[0]
        later = (
            np.linspace(-0.5, 0.5, scene.size[0], dtype=np.float32)[:, None, None] * self.readout / interval
        )
        for time in self.times.tolist():
            view = scene.render(time)
            twist, depth = to_vector(inverse(scene.pose(time + interval)) @ view.pose), view.typical_depth
            flow = scene.camera.fx * (twist[:2] / depth + (twist[4], -twist[3]))  # pixels a frame
            places = [
                (self.pixels + lens - later * flow).astype(np.float32)
                for lens in self.lenses[: 1 + bool(self.baseline)]
            ]
            views = [view, scene.render(time, self.baseline)] if self.baseline else [view]
            left, *right = (
                self.sensor.image(remap(self.illusions.image(seen, time), at), flow)
                for seen, at in zip(views, places, strict=True)
            )
            labels = remap(view.labels, places[0], cv2.INTER_NEAREST)
            if self.kind == "stereo":
                yield Shot(time, left, None, right[0], labels, view)
            elif self.kind == "sgbm":
                yield Shot(time, left, self._matched(left, right[0]), None, labels, view)
            else:
                true = self.illusions.depth(scene.render(time + self.delay) if self.delay else view)
                sensed = self._sensed(remap(true, places[0], cv2.INTER_NEAREST))
                yield Shot(time, self._tinted(left, remap(view.image, places[0])), sensed, None, labels, view)

    def _tinted(self, grey: np.ndarray, perfect: np.ndarray) -> np.ndarray:
        """RGB, with the chroma of the perfect picture."""
        planes = cv2.cvtColor(perfect, cv2.COLOR_RGB2YCrCb)
        planes = cv2.convertScaleAbs(planes, alpha=self.saturation, beta=128 * (1 - self.saturation))
        planes[..., 0] = grey
        return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)

    def _matched(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Someone else's stereo."""
        matcher = cv2.StereoSGBM.create(0, 64, 3, 72, 288, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY)
        disparity = matcher.compute(left, right).astype(np.float32) / 16
        return invert(disparity * (disparity > 1) / np.float32(self.camera.fx * self.baseline))

    def _sensed(self, depth: np.ndarray) -> np.ndarray:
        if self.kind == "exact":
            return depth
        if self.kind == "phone":  # coarse and smooth, with no holes
            coarse = cv2.resize(depth, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
            coarse = cv2.blur(coarse, (2, 2)) * (1 + 0.015 * self.sensor.noise(coarse.shape, 12))
            return cv2.resize(coarse, depth.shape[::-1]) * np.float32(self.depth_scale)
        measured = self.sensor.inverse_depth(depth)
        if self.kind == "wavy":
            measured += (measured > 0) * np.float32(self.waves) * self.sensor.noise(depth.shape, 12)
        return invert(measured.astype(np.float32)) * np.float32(self.depth_scale)
