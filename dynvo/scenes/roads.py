"""Random roads at speed and busy junctions, where flow is long and much of it leaves the image."""

from math import cos, pi, sin

import numpy as np

from dynvo.camera import Camera
from dynvo.scenes import things
from dynvo.scenes.scene import Part, Path, Scene
from dynvo.scenes.stages import Stage


class Road(Stage):
    def drive(self) -> Scene:
        """Along lanes, past walls, rails and hedges."""
        u, lane = self.uniform, self.uniform(2.9, 3.8)
        speed = self.choice([u(4, 14), u(8, 20), u(15, 34)])
        self._begin(speed, self.gauss(0, self.choice([0.02, 2 / speed])))
        for side in (-1, 1):
            lanes, oncoming = self.choice([0, 1, 1, 2]), side < 0 and self.random() < 0.6
            for number in range(lanes + 1):
                self._marking(side * lane * (number + 0.5) + u(-0.2, 0.2))
                z = u(2, 25) if number else u(7, 50)
                while z < 70 and (number or side > 0) and self.random() < 0.65:
                    pace = -u(3, 26) if number and oncoming else speed * u(0.6, 1.35)
                    self._vehicle(side * lane * number + u(-0.5, 0.5), z, pi * (pace < 0), abs(pace))
                    z += u(7, 30)
            self._verge(side * (lane * (lanes + 0.5) + self.spread(0.3, 4)))
        return self.scene()

    def junction(self) -> Scene:
        """Waiting, or turning, while others cross close by."""
        u, speed = self.uniform, self.choice([0, 0, self.uniform(0, 7)])
        self._begin(speed, self.gauss(0, 0.06 * speed))
        for _ in range(self.randint(2, 6)):
            x, _, z = self.in_view(self.spread(5.5, 35))
            heading = self.choice([pi / 2, -pi / 2, pi, u(-pi, pi)]) + self.gauss(0, 0.2)
            if self.take(x, z, 2 + 3 * abs(sin(heading)), 2 + 3 * abs(cos(heading))):
                self._vehicle(x, z, heading, self.choice([0, u(1, 8), u(4, 16), u(4, 16)]), turn=0.3)
        for _ in range(self.randint(0, 3)):
            self.group(self.in_view(self.spread(3, 20)), self.choice([0, u(0.7, 2), u(2, 7)]), u(-pi, pi))
            self._marking(u(-8, 8), self.choice([0, pi / 2]))
            self.stand(things.block(u(0.08, 0.3), u(1, 6), 0.12), self.spread(3, 20))
        for side in (-1, 1):
            self.roadside(side * u(5, 14), u(5, 25))
        return self.scene()

    def _begin(self, speed: float, turn: float) -> None:
        """The camera, the ground and the sky. `turn` is in radians a second."""
        u, (height, width) = self.uniform, self.size
        focal = u(290, 420)
        velocity = self.gauss(0, 0.015 * speed), self.gauss(0, 0.005 * speed), speed
        spin = self.gauss(0, 0.002 * speed), turn, self.gauss(0, 0.002 * speed)
        camera = Camera(focal, focal, width / 2 + u(-30, 30), height * u(0.4, 0.55))
        self.aim(camera, Path((0, -u(1.3, 2), 0), self.vector(0.05), velocity, spin))
        ground, *sky = things.walls(1000, 400, 1000)
        self.add(Path(), ground, 8, blank=0.6)
        self.add(Path(), [part for parts in sky for part in parts], 1000, blank=0.8)
        self.add(Path((0, 0, u(60, 250))), things.block(u(40, 300), u(3, 25), 5), 90)

    def _marking(self, x: float, heading: float = 0) -> None:
        """A solid line, which shows no motion along it, or a broken one."""
        u, wide = self.uniform, self.uniform(0.05, 0.15)
        pitch, first = u(3, 12), u(0, 12)
        parts = [Part((wide, 0.003, pitch / 5), (0, 0, pitch * n)) for n in range(-2, 4)]
        if self.random() < 0.8:
            solid = [Part((wide, 0.003, 80))]
            self.add(Path((x, 0, first), (0, heading, 0)), self.choice([parts, solid]), 8, blank=1)

    def _vehicle(self, x: float, z: float, heading: float, speed: float, turn: float = 0.04) -> None:
        heading += self.gauss(0, 0.04)
        velocity = speed * sin(heading), 0, speed * cos(heading)
        path = Path((x, 0, z), (0, heading, 0), velocity, (0, self.gauss(0, turn) * bool(speed), 0))
        parts = self.vehicle()
        if len(parts) > 1 and self.random() < 0.7:  # a car's shell is rounded, and has lamps
            half, centre = np.array(parts[0].half), np.array(parts[0].centre)
            parts[1] = parts[1]._replace(half=np.multiply(parts[1].half, (1.1, 1, 1.2)))
            parts.append(Part(half * (1.1, 1.5, 1.12), centre, True))
            for corner in (-0.7, -0.4, -1), (0.7, -0.4, -1), (-0.7, -0.2, 1), (0.7, -0.2, 1):
                parts.append(Part((0.17, 0.08, 0.1), centre + half * corner))
        self.add(path, parts, max(z, 5), blank=0.55)

    def _verge(self, x: float) -> None:
        u, side, kind = self.uniform, np.sign(x), self.choice(["wall", "rail", "hedge", "street", "street"])
        if kind == "wall":
            tall = self.spread(0.8, 9)
            for z in range(0, 80, 20):
                path = Path((x + side * u(1, 1.6), 0, z))
                self.add(path, things.block(2, tall * u(0.8, 1.2), u(17, 21)), z + 6, blank=0.3)
        elif kind == "rail":
            pitch = u(1.3, 4)
            posts = [Part((0.05, 0.3, 0.05), (0, -0.3, pitch * n)) for n in range(12)]
            self.add(Path((x, 0, u(0, pitch))), [*posts, Part((0.06, 0.16, 90), (0, -0.65, 0))], 8, blank=0.8)
            self.add(Path((x + side * 15.3, 0, 0)), things.block(30, 0.1, 200), 8, blank=0)  # grass
            for _ in range(self.randint(0, 4)):
                self.foliage((x + side * u(3, 20), 0, far := u(8, 70)), far)
        elif kind == "hedge":
            for z in np.cumsum([u(2, 5) * 1.25**n for n in range(8)]):
                self.foliage((x + side * u(2, 5), 0, z), 2 * z)
        else:
            self.roadside(x + side, 0)
