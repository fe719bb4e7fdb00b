"""The scenes that scene flow learns from: every kind of layout, in any light, seen through a window."""

from dataclasses import replace

import numpy as np

from dynvo.scenes.clips import ROOM, STREET
from dynvo.scenes.layouts import Layout
from dynvo.scenes.roads import Road
from dynvo.scenes.scene import GLOSS, PATCHES, Light, Scene

ENCLOSURE = 6  # a layout's first parts, which would put all the others in shadow


def draw_scene(street: bool, size: tuple[int, int], textures: np.ndarray, rng: np.random.Generator) -> Scene:
    """`size` is a height and a width. Focal lengths are those of the halved images that tracking works on."""
    seed, draw = int(rng.integers(2**63)), rng.random()
    if draw < (0.15 if street else 0.5):
        layout = Layout(seed, size, textures)
        scene = layout.street() if street else layout.room()
    else:
        road = Road(seed, STREET if street else ROOM, textures)
        if not street:
            scene = road.indoors(1)
        else:
            scene = road.outdoors(1) if draw < 0.35 else road.junction() if draw < 0.55 else road.drive()
        top, left = rng.uniform(-0.1, 1.1, 2).clip(0, 1) * np.subtract(scene.size, size)
        scene.camera = replace(scene.camera, cx=scene.camera.cx - left, cy=scene.camera.cy - top)
        scene.size = size
    if rng.random() < 0.85:
        _light(scene, street, rng)
    return scene


def _light(scene: Scene, street: bool, rng: np.random.Generator) -> None:
    """Shadows and gloss, which move as their surfaces do not, and patches that hide a texture's repeats."""
    owner, bodies = scene.owner, len(scene.numbers)
    shadow = (rng.random() < 0.65) * (rng.uniform(0.4, 0.93) if street else rng.uniform(0.1, 0.6))
    sun, casters = rng.normal([0, -1, 0], [0.8, 0.2, 0.8]), range(ENCLOSURE, len(owner))
    scene.light = Light(sun, shadow, casters, int(rng.integers(len(scene.textures))))
    shiny = rng.random(bodies) < np.where(scene.numbers > 0, 0.5 if street else 0.15, rng.choice([0.05, 0.3]))
    scene.looks[:, GLOSS] = shiny[owner] * 0.6 * rng.uniform(0.2, 1, len(owner)) ** 2
    scene.looks[:, PATCHES] = rng.uniform(-0.4, 0.8, bodies).clip(0)[owner]
