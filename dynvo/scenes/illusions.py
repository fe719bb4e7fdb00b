"""Light that moves over surfaces which do not: shadows, gloss, glass, screens and a projector's dots."""

import cv2
import numpy as np

from dynvo.geometry.pinhole import backproject
from dynvo.geometry.se3 import transform
from dynvo.imaging.resampling import remap
from dynvo.scenes.scene import Scene, View
from dynvo.scenes.textures import SIDE

COARSE = 4  # pixels between the rays of shadows and reflections


class Illusions:
    """Which of a scene's parts shine or show a picture, and where its light comes from."""

    def __init__(self, scene: Scene, rng: np.random.Generator, indoors: bool) -> None:
        self.camera, self.rng, self.distance = scene.camera, rng, rng.uniform(4, 12) * (1 if indoors else 10)
        count = len(scene.numbers)
        shiny = rng.random(count) < rng.choice([0, 0.15, 0.5])
        shiny[0] &= rng.random() < 0.4  # the ground
        self.gloss = (shiny * 0.9 * rng.uniform(0.3, 1, count) ** 2)[scene.owner].astype(np.float32)
        self.glass = (shiny & (rng.random(count) < 0.3) & (scene.numbers == 0))[scene.owner]
        self.screens = ((rng.random(count) < rng.choice([0, 0.15]) * indoors) & (scene.numbers == 0))[
            scene.owner
        ]
        self.scroll = rng.normal(0, 60, 2)  # pixels a second
        self.picture, self.reflected = scene.textures[
            rng.integers(len(scene.textures), size=2), : SIDE * SIDE
        ]
        self.reflected = cv2.GaussianBlur(self.reflected.reshape(SIDE, SIDE), (0, 0), rng.uniform(0.5, 3))

        light = rng.normal([0, 1, 0], 0.8)
        self.across_light = np.linalg.svd(light[None])[2][1:].astype(np.float32)
        self.shade, self.radius = rng.uniform(0.1, 0.8) * (rng.random() < 0.7), 0.35 if indoors else 1.2
        dots = (rng.random(scene.size) < 0.03) * np.float32(rng.uniform(50, 400))
        self.dots = cv2.GaussianBlur(dots, (0, 0), 0.8) if indoors and rng.random() < 0.12 else None
        self.projector = rng.choice([0, 0.03])  # metres beside the camera

    def image(self, view: View, time: float) -> np.ndarray:
        """uint8 grey."""
        image: np.ndarray = cv2.cvtColor(view.image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        v, u = np.indices(image.shape, np.float32)
        if self.screens.any():
            places = np.dstack([u, v]) + (self.scroll * time).astype(np.float32)
            shown = remap(self.picture.reshape(SIDE, SIDE), places % (SIDE - 1))
            image = np.where(self.screens.take(view.parts), 255 * shown, image)
        if self.shade and view.movers:
            image *= 1 - self.shade * cv2.resize(self._shadows(view), image.shape[::-1]) * (view.labels == 0)
        if self.gloss.any():
            texels = cv2.resize(self._reflections(view), image.shape[::-1]) % (SIDE - 1)
            image += self.gloss.take(view.parts) * (255 * remap(self.reflected, texels) - image)
        if self.dots is not None:
            image[:] += remap(
                self.dots, np.dstack([u - np.float32(self.camera.fx * self.projector) / view.depth, v])
            )
        return image.clip(0, 255).astype(np.uint8)

    def depth(self, view: View) -> np.ndarray:
        """A sensor sees glass in some places, and what is behind it in others."""
        if not self.glass.any():
            return view.depth
        patches = self.rng.normal(size=(4, 5)).astype(np.float32)
        behind = cv2.resize(patches, view.depth.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
        return view.depth * (1 + behind * self.glass.take(view.parts))

    def _points(self, view: View, depth: np.ndarray | float) -> np.ndarray:
        """In the scene, along the coarse rays."""
        camera = self.camera.scaled(1 / COARSE, 1 / COARSE)
        v, u = np.mgrid[: len(view.depth) // COARSE, : view.depth.shape[1] // COARSE].astype(np.float32)
        return transform(view.pose, backproject(camera, u, v, 1 / np.broadcast_to(depth, u.shape)))

    def _shadows(self, view: View) -> np.ndarray:
        """From 0 to 1: each mover casts that of a ball round its middle."""
        points = (
            self._points(view, view.depth[COARSE // 2 :: COARSE, COARSE // 2 :: COARSE]) @ self.across_light.T
        )
        middles = np.array([pose[:3, 3] - (0, 0.6, 0) for pose in view.movers.values()]) @ self.across_light.T
        nearest = np.min([np.hypot(*(points - middle).T).T for middle in middles.astype(np.float32)], 0)
        return (4 - 3 * nearest / self.radius).clip(0, 1)

    def _reflections(self, view: View) -> np.ndarray:
        """Texel positions on a wall far ahead: its image has the parallax of its own distance."""
        ray = self._points(view, 1) - view.pose[:3, 3].astype(np.float32)
        wall = view.pose[:2, 3] + ray[..., :2] * (self.distance - view.pose[2, 3]) / ray[..., 2:].clip(0.2)
        return (wall * self.camera.fx / (self.distance) / 2).astype(np.float32)
