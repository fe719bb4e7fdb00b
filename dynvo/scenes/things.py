"""The parts of things. Each stands on y = 0 and faces along z; sizes are metres."""

from math import pi

from dynvo.scenes.scene import Part, Path


def block(width: float, height: float, length: float, round: bool = False) -> list[Part]:
    return [Part((width / 2, height / 2, length / 2), (0, -height / 2, 0), round)]


def table(width: float, height: float, length: float) -> list[Part]:
    corners = [(x * width, -height / 2, z * length) for x in (-0.45, 0.45) for z in (-0.45, 0.45)]
    top = Part((width / 2, 0.02, length / 2), (0, -height, 0))
    return [top, *(Part((0.025, height / 2, 0.025), corner) for corner in corners)]


def person(height: float, stride: float, phase: float = 0, girth: float = 1) -> list[Part]:
    """Limbs swing by `stride` radians, about once a second."""
    s = height / 1.75
    wide = girth * s

    def limb(x: float, y: float, radius: float, length: float, offset: float) -> Part:
        joint = Path((x * s, y * s, 0), wobble=(stride, 0, 0), rate=(5.5, 0, 0), phase=(phase + offset, 0, 0))
        return Part((radius * wide, length * s / 2, radius * wide), (0, 0.4 * length * s, 0), True, joint)

    trunk = Part((0.23 * wide, 0.4 * s, 0.15 * wide), (0, -1.15 * s, 0), True)
    head = Part((0.09 * s, 0.12 * s, 0.1 * s), (0, -1.63 * s, 0), True)
    legs = [limb(-0.1, -0.95, 0.1, 1.05, 0), limb(0.1, -0.95, 0.1, 1.05, pi)]
    return [trunk, head, *legs, limb(-0.25, -1.42, 0.055, 0.7, pi), limb(0.25, -1.42, 0.055, 0.7, 0)]


def bicycle() -> list[Part]:
    wheels = [Part((0.04, 0.35, 0.35), (0, -0.35, z), True) for z in (-0.55, 0.55)]
    return [*wheels, Part((0.04, 0.05, 0.6), (0, -0.75, 0)), Part((0.3, 0.04, 0.04), (0, -1.05, 0.5))]


def car(height: float, length: float) -> list[Part]:
    body = Part((0.88, 0.35, length / 2), (0, -0.6, 0))
    cabin = Part((0.78, (height - 0.9) / 2, 0.33 * length), (0, -(height + 0.9) / 2, -0.1 * length))
    return [body, cabin, *(Part((0.85, 0.2, 0.3), (0, -0.2, z * length)) for z in (-0.3, 0.3))]


def tree(height: float, radius: float) -> list[Part]:
    crown = [
        Part((radius, 0.8 * radius, radius), (x * radius, -height - x * radius, 0), True) for x in (-0.4, 0.5)
    ]
    return [*block(0.15 * radius, height, 0.15 * radius), *crown]


def walls(width: float, height: float, length: float) -> list[list[Part]]:
    """The floor, the ceiling and four walls."""
    x, y, z = width / 2, height / 2, length / 2
    flat = [Part((x, 0.1, z), (0, level, 0)) for level in (0.1, -height - 0.1)]
    sides = [Part((0.1, y, z), (side * x, -y, 0)) for side in (-1, 1)]
    ends = [Part((x, y, 0.1), (0, -y, side * z)) for side in (-1, 1)]
    return [[part] for part in flat + sides + ends]
