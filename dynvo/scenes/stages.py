"""Random rooms and streets that last for a clip, with what passes for a mover and is none."""

from math import cos, pi, sin

import numpy as np

from dynvo.camera import Camera
from dynvo.scenes import things
from dynvo.scenes.layouts import Layout
from dynvo.scenes.scene import Part, Path, Scene

FLOCKS, FOLLOWED, CROWDS = 0.15, 0.4, 0.4  # shares of the rooms


class Stage(Layout):
    """The clip's middle is at time 0. Every kind of mover also stands still somewhere."""

    def __init__(self, seed: int, size: tuple[int, int], textures: np.ndarray) -> None:
        super().__init__(seed, size, textures)
        self.taken: list[tuple[float, float, float, float]] = []

    def take(self, x: float, z: float, width: float, length: float) -> bool:
        """Claims that much ground if it is free at time 0, since bodies do not pass through each other."""
        free = all(abs(x - a) > (width + w) / 2 or abs(z - b) > (length + n) / 2 for a, b, w, n in self.taken)
        self.taken += [(x, z, width, length)] * free
        return free

    def indoors(self, seconds: float) -> Scene:
        u, (height, width) = self.uniform, self.size
        close, focal = self.random() < 0.3, u(170, 330)
        level, pitch = (u(0.35, 1), u(-1, -0.2)) if close else (u(0.7, 1.7), u(-0.45, 0.1))
        slow = min(1, (1.2 / seconds) ** 0.7)  # a long clip must stay in the room
        pace = self.choice([0, *[self.spread(0.07, 1.4)] * 6]) * slow
        roll = self.gauss(0, 0.6 if self.random() < 0.1 else 0.08)
        steady = self.vector(pace * (0.3 if close else 0.8)), self.vector(pace * 0.5)
        shake = (
            self.vector(0.05 * pace),
            self.vector(0.08 * pace),
            [u(2, 12) for _ in range(3)],
            self.vector(9),
        )
        camera = Camera(focal, focal, width / 2 + u(-15, 15), height / 2 + u(-15, 15))
        self.aim(camera, Path((0, -level, 0), (pitch, 0, roll), *steady, *shake))

        corridor = not close and self.random() < 0.2
        crowded = not (close or corridor) and self.random() < CROWDS
        reach = u(1.5, 3) if close else self.spread(5 if crowded else 2.5, 9)
        shell = Path(rotation=(0, self.gauss(0, 0.25) if corridor else u(-pi, pi), 0))
        across, along = (u(1.8, 3.5), 6 * reach) if corridor else (2 * reach * u(0.7, 1.3), 2 * reach)
        for parts in things.walls(across, u(2.4, 4), along):
            self.add(shell, parts, 1.2 if close else reach, blank=0.45)
        for _ in range(self.randint(0, 2 if close or corridor else 6)):
            kind = self.choice([things.table, things.block])
            tall = u(0.1, 0.5) * level if close else u(0.4, 1.9)
            self.stand(kind(u(0.3, 1.6), tall, u(0.1, 1)), reach * u(0.35, 1))
        for _ in range(0 if close else self.choice([0, 0, 1, 2])):  # posts, which cut movers in two
            self.stand(things.block(self.spread(0.08, 0.7), 3, 0.1), reach * u(0.2, 0.5), heading=0)
        for _ in range(self.choice([0, 0, 1, 2])):
            self.slats(level * u(0.5, 1.5) if close else reach * u(0.4, 0.9))
        for _ in range(self.randint(0, 4 if corridor else 14)):
            depth = reach * (u(0.2, 0.7) if close else u(0.3, 1))
            self.hover(depth, depth * self.spread(0.03, 0.2), 0)
        for _ in range(self.choice([0, 0, 1, 1, 2, 3, 4] if close or crowded else [0, 1, 2, 3, 5, 7])):
            depth, speed = (
                u(0.7**0.5, (0.85 * reach) ** 0.5) ** 2,
                (self.random() < 0.85) * self.spread(0.2, 1.8) * slow,
            )
            if self.random() < (0.6 if close else 0.15):
                self.hover(depth, depth * self.spread(0.04, 0.3), speed * min(depth / 2, 1))
            elif self.random() < 0.25:
                self.stand(things.block(u(0.3, 1.2), u(0.2, 1.6), u(0.3, 1)), depth, speed)
            else:
                self.group(self.in_view(depth), speed, u(-pi, pi))
        if crowded:
            near = self.spread(1.7, 0.5 * reach)
            self.crowd(near, min(near * u(1.4, 2.4), 0.9 * reach), slow**0.3)
        for _ in range(self.randint(1, 3) if pace and not crowded and self.random() < FOLLOWED else 0):
            self.companion(reach * u(0.2, 0.5), close)
        if self.random() < FLOCKS:  # things that are alike and close together, yet each goes its own way
            depth, size = reach * u(0.3, 0.6), self.spread(0.03, 0.08)
            for _ in range(self.randint(6, 16)):
                self.hover(depth * u(0.9, 1.1), depth * size, u(0.3, 0.8) * slow)
        return self.scene()

    def outdoors(self, seconds: float) -> Scene:
        u, (height, width) = self.uniform, self.size
        focal, speed = u(270, 420), self.choice([0, u(0, 5), u(2, 8), u(4, 12), u(6, 14), u(10, 22)])
        turn = self.gauss(0, self.choice([0.02, 0.1, 0.3])) * min(speed / 3, 1, (8 / (speed + 1)) ** 2)
        shake = self.vector(0.02), self.vector(0.008), [u(3, 12) for _ in range(3)], self.vector(9)
        camera = Camera(focal, focal, width / 2 + u(-50, 50), height * u(0.4, 0.55))
        rotation = self.gauss(0, 0.03), self.gauss(0, 0.08), self.gauss(0, 0.02)
        self.aim(camera, Path((0, -u(1.2, 2), 0), rotation, (0, 0, speed), (0, turn, 0), *shake))

        ground, *sky = things.walls(1000, 400, 1000)
        self.add(Path(), ground, 12, blank=0.3)
        self.add(Path(), [part for parts in sky for part in parts], 1000, blank=0.8)
        self.add(Path((0, 0, u(40, 200))), things.block(u(20, 200), u(3, 25), 5), 70)
        first = -speed * seconds / 2
        for side in (-1, 1):
            self.roadside(kerb := side * self.spread(3, 10), first)
            for _ in range(self.choice([0, 0, 1, 3])):  # on the pavement, where parked cars hide their legs
                place = np.array([kerb + side * u(1.2, 4), 0, self.spread(5, 30)])
                self.group(place, self.choice([0, *[u(0.8, 1.8)] * 4]), self.gauss(self.choice([0, pi]), 0.2))
        for _ in range(self.choice([0, 0, 2, 6])):
            path = Path(
                (u(-8, 8), -u(4, 8), u(8, 40)), (0, self.choice([0, pi / 2, u(0, pi)]), self.gauss(0, 0.05))
            )
            self.add(path, [Part((40, *[u(0.01, 0.04)] * 2))], 20, blank=1)  # a wire
        for _ in range(self.choice([0, 1, 2, 4, 6])):
            self.traffic(speed)
        for _ in range(self.choice([0, 1, 2, 3, 5])):
            pace = self.choice([0, u(0.7, 2), u(0.7, 2), min(speed * u(0.6, 1.3) + 1, 7)])  # the last cycles
            self.group(self.in_view(self.spread(5, 28)), pace, self.gauss(0, 0.2) if pace > 2 else u(-pi, pi))
        return self.scene()

    def slats(self, depth: float) -> None:
        """A pallet, a blind or a railing, which stereo matches in many places."""
        pitch, count = depth * self.spread(0.03, 0.2), self.randint(4, 12)
        half = pitch * self.uniform(0.08, 0.42), pitch * count * self.uniform(0.3, 0.8), 0.1 * pitch
        parts = [Part(half, (pitch * (n - count / 2), 0, 0)) for n in range(count)]
        self.add(Path(self.in_view(depth), self.vector(1.2)), parts, depth, blank=0.4)

    def group(self, place: np.ndarray, speed: float, heading: float) -> None:
        """One person, or some who walk side by side. A slow one may turn back, or move on the spot."""
        u, (x, _, z) = self.uniform, place
        for _ in range(self.choice([1, 1, 1, 1, 1, 2, 2, 3])):
            way, stride = (
                np.array([sin(heading), 0, cos(heading)]),
                min(0.1 * bool(speed) + 0.3 * speed, 0.45) * u(0.4, 1.1),
            )
            path = Path((x, 0, z), (0, heading, 0), speed * way, (0, self.gauss(0, 0.6) * (0 < speed < 2), 0))
            if speed < 1 and self.random() < 0.3:
                rate = u(1, 3)
                path = Path(
                    (x, 0, z), (0, heading, 0), sway=speed * way / rate, rate=[rate] * 3, phase=[u(0, 7)] * 3
                )
            elif 0 < speed < 1.2 and self.random() < 0.3:  # it leans and turns, and its feet stay put
                wobble, rates = np.multiply(self.vector(0.15), (1, 6, 1)), [u(1.5, 4) for _ in range(3)]
                path, stride = (
                    Path((x, 0, z), (0, heading, 0), wobble=wobble, rate=rates, phase=self.vector(9)),
                    0,
                )
            parts = things.person(u(1.3, 1.95), stride, u(0, 2 * pi), u(0.9, 1.35))
            if speed > 2 or self.random() < 0.1:
                parts += things.bicycle()
            elif self.random() < 0.2:  # a bag or a box
                parts.append(
                    Part([u(0.08, 0.25) for _ in range(3)], (u(-0.3, 0.3), -u(0.5, 1.3), u(-0.3, 0.4)))
                )
            if self.take(x, z, 0.5, 0.5):
                self.add(path, parts, max(z, 1), blank=0.35)
            apart = u(0.55, 1)
            x, z, heading = (
                x + apart * way[2],
                z - apart * way[0] + u(-0.3, 0.3),
                heading + self.gauss(0, 0.2),
            )

    def crowd(self, near: float, far: float, pace: float) -> None:
        """People who pass close by one another, between two depths. Many crowds have one axis."""
        axis, spread = self.gauss(pi / 2, 0.7), self.choice([0.1, 0.4, 3])
        for _ in range(self.randint(3, 8)):
            place = self.in_view(self.uniform(near, far)) * (0.8, 1, 1)
            self.group(place, pace * self.uniform(0.3, 1.5), self.gauss(axis + self.choice([0, pi]), spread))

    def companion(self, depth: float, small: bool) -> None:
        """Something that the camera follows. It stays nearly still in the image, as dirt on the lens does."""
        u = self.uniform
        tall = depth * u(0.4, 1.1) if small else u(1.4, 1.9)
        parts = (
            things.person(tall, u(0, 0.3), u(0, 7), 1.2)
            if self.random() < 0.7
            else things.block(tall / 3, tall / 2, tall / 5)
        )
        place, drift = (
            np.array([depth * u(-0.5, 0.5), tall * u(0.3, 0.8), depth]),
            self.vector(depth * self.spread(0.01, 0.3)),
        )
        joints = (part.joint._replace(position=place + part.joint.position, velocity=drift) for part in parts)
        self.add(
            self.path,
            [part._replace(joint=joint) for part, joint in zip(parts, joints, strict=True)],
            depth,
            0.35,
        )

    def vehicle(self) -> list[Part]:
        u = self.uniform
        return (
            things.block(2.4, u(2, 3.5), u(5, 12))
            if self.random() < 0.15
            else things.car(u(1.3, 2.2), u(3.5, 5))
        )

    def traffic(self, own_speed: float) -> None:
        """A vehicle, or a queue of them, that leads, overtakes, comes the other way or crosses."""
        u, kind = self.uniform, self.choice(["leads", "leads", "overtakes", "oncoming", "crosses"])
        x, z, heading, speed = {
            "leads": (u(-1, 1), self.spread(9, 50), 0, max(own_speed * u(0.8, 1.2), 2)),
            "overtakes": (
                self.choice([-1, 1]) * u(2.5, 5),
                self.spread(5, 30),
                0,
                own_speed * u(0.6, 1.2) + u(1, 4),
            ),
            "oncoming": (self.choice([-1, 1]) * u(2.5, 8), self.spread(8, 50), pi, u(3, 15)),
            "crosses": (u(-10, 10), self.spread(10, 45), u(-pi, pi), self.spread(1, 14)),
        }[kind]
        heading += self.gauss(0, 0.06)
        velocity, spin = (speed * sin(heading), 0, speed * cos(heading)), (0, self.gauss(0, 0.08), 0)
        for _ in range(self.choice([1, 1, 1, 2, 3])):
            if self.take(x, z, 2.6 + 5 * abs(sin(heading)), 10):
                path = Path((x, 0, z), (0, heading, 0), np.multiply(velocity, u(0.9, 1.1)), spin)
                self.add(path, self.vehicle(), z, blank=0.3)
            gap = u(10.5, 18) * np.sign(cos(heading))  # each is further away than the last
            x, z = x + gap * sin(heading) + u(-0.5, 0.5), z + gap * cos(heading)

    def roadside(self, kerb: float, first: float) -> None:
        """Houses, trees, posts, a fence and parked cars, outwards from x = `kerb` and on from z = `first`."""
        u, side = self.uniform, np.sign(kerb)
        built, wooded, parked = (self.choice([0, 0.5, 1]) for _ in range(3))
        setback = kerb + side * u(2, 12)
        for z in first + np.array([5, 22, 40, 60, 85]):
            if self.random() < built:
                path = Path((setback + side * u(5, 7), 0, z), (0, self.gauss(0, 0.1), 0))
                self.add(path, things.block(10, u(3, 18), u(12, 20)), z - first + 8)
        for z in first + np.arange(4, 60, 6):
            if self.random() < 0.6 * wooded:
                self.foliage((kerb + side * u(1, 8), 0, z + u(-3, 3)), z - first + 5)
            if self.random() < 0.7 * parked:
                path = Path((kerb + side * u(0, 0.7), 0, z), (0, self.gauss(0, 0.1), 0))
                self.add(path, self.vehicle(), z - first + 5, blank=0.3)
            if self.random() < 0.25:
                tall = u(0.8, 7)
                sign = Part((u(0.05, 0.5), u(0.1, 0.5), 0.03), (0, -tall, 0))
                self.add(
                    Path((kerb + side * u(0, 4), 0, z)),
                    [*things.block(0.12, tall, 0.12), sign],
                    20,
                    blank=0.6,
                )
        if self.random() < 0.3:
            tall, pitch = u(0.5, 1.1), u(0.3, 1.2)
            posts = [Part((0.04, tall, 0.04), (0, -tall, pitch * n)) for n in range(-15, 15)]
            path = Path((kerb + side * u(1, 5), 0, u(10, 25)), (0, self.choice([0, u(0, pi)]), 0))
            self.add(path, [*posts, Part((0.03, 0.03, 15 * pitch), (0, -1.8 * tall, 0))], 15, blank=0.7)

    def foliage(self, place: tuple[float, float, float], depth: float) -> None:
        """A tree or a bush with gaps, which may stir in the wind."""
        u = self.uniform
        tall, radius, wind = self.choice([u(0.3, 1), u(2.5, 7)]), u(0.8, 3), self.choice([0, 0, 0.03])
        fine = self.choice([0.02, 0.2, 0.4])
        leaves = [
            Part(
                [radius * self.spread(fine, 0.7) for _ in range(3)],
                round=True,
                joint=Path(
                    np.add(self.vector(radius), (0, -tall, 0)),
                    self.vector(3),
                    sway=self.vector(wind),
                    rate=self.vector(4),
                ),
            )
            for _ in range(10)
        ]
        self.add(
            Path(place), [*things.block(0.15 * radius, tall, 0.15 * radius), *leaves], depth / 2, blank=0.05
        )
