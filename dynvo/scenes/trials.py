"""Scenes that try the odometry, for tests and benchmarks. None is trained on."""

import numpy as np

from dynvo.camera import Camera
from dynvo.scenes import things
from dynvo.scenes.demo import HAND
from dynvo.scenes.scene import Body, Part, Path, Scene
from dynvo.scenes.textures import texture_bank

TRIPOD = Path(HAND.position, HAND.rotation)


def swarm(count: int, seed: int = 0) -> list[Body]:
    """Boxes that each circle their own place in a wall of them, 2.5 m ahead."""
    rng, columns = np.random.default_rng(seed), int(np.ceil(np.sqrt(1.5 * count)))
    pitch, bodies = 2.3 / max(columns, 3), []
    for n in range(count):
        row, column = divmod(n, columns)
        x, y = pitch * (column - (columns - 1) / 2), pitch * (row - (count - 1) // columns / 2)
        rate, phase = rng.uniform(0.35, 0.6) / (0.2 * pitch) * rng.choice([-1, 1]), rng.uniform(0, 2 * np.pi)
        phases = np.array([phase, phase + np.pi / 2, phase])
        sway = 0.2 * pitch * np.array([1, 1, 0.5])
        place = np.array([x, y - 1.3, 2.5]) + sway * np.sin(phases)
        path = Path(place, rng.normal(0, 0.3, 3), sway=sway, rate=[rate] * 3, phase=phases)
        bodies.append(Body(path, [Part([0.22 * pitch] * 3)], 0.008))
    return bodies


def walkers(count: int, seed: int = 0) -> list[Body]:
    """People who walk to and fro across the room, each in a lane of their own, and hide one another."""
    rng, bodies = np.random.default_rng(seed), []
    for z in np.linspace(2.2, 4, count):
        reach, phase = rng.uniform(0.3, 0.55) * z, rng.uniform(0, 2 * np.pi)
        rate, start = rng.uniform(0.6, 1.2) / reach, (rng.uniform(-0.5, 0.5) + reach * np.sin(phase), 0, z)
        path = Path(start, (0, np.pi / 2, 0), sway=(reach, 0, 0), rate=(rate, 0, 0), phase=(phase, 0, 0))
        bodies.append(Body(path, things.person(rng.uniform(1.55, 1.9), 0.25, phase), 0.008, 0.7))
    return bodies


def drive(length: float, speed: float = 10, seed: int = 0) -> Scene:
    """A weaving drive past houses, trees and parked cars, in traffic both ways, on a camera like KITTI's."""
    rng = np.random.default_rng(seed)
    u = rng.uniform
    ground, *sky = things.walls(4000, 1000, 2 * length + 4000)
    bodies = [Body(Path(), ground, 0.04, 0.6), Body(Path(), [p for parts in sky for p in parts], 5, 0.1)]
    for z in np.arange(0, length + 100, 20):
        for side in (-1, 1):
            bodies.append(Body(Path((side * u(16, 22), 0, z)), things.block(10, u(5, 14), 18), 0.06))
            bodies.append(Body(Path((side * u(8, 10), 0, z + u(0, 20))), things.tree(u(3, 6), u(1, 2)), 0.04))
        if rng.random() < 0.5:
            bodies.append(Body(Path((6.5, 0, z + u(0, 12))), things.car(1.5, 4.3), 0.02))
    for z in np.arange(40, 2 * length, 70):
        oncoming = Path((-4, 0, z + u(0, 40)), (0, np.pi, 0), (0, 0, -speed))
        bodies.append(Body(oncoming, things.car(u(1.4, 2.2), 4.5), 0.02))
    for x, z, pace in ((0, 16, 0.21), (3.5, 11, 0.13)):
        ahead = Path((x, 0, z), velocity=(0, 0, speed), sway=(0, 0, 4), rate=(0, 0, pace))
        bodies.append(Body(ahead, things.car(1.9, 4.5), 0.02))
    car = Path(
        (0, -1.65, 0),
        velocity=(0, 0, speed),
        sway=(1.2, 0.02, 0),
        wobble=(0.005, 0.1, 0.005),
        rate=(0.5, 0.7, 2),
    )
    camera = Camera(720, 720, 610, 173, baseline=0.54)
    return Scene(camera, (375, 1242), car, bodies, texture_bank(5), rng)
