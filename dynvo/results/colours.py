"""An id has one colour in the viewer, the plots, the video and ROS."""

from colorsys import hsv_to_rgb

GOLDEN_ANGLE = 0.381966  # of a full turn: each hue falls in the widest gap between the earlier ones
SHADES = [(0.85, 0.9), (0.55, 1.0), (0.95, 0.65)]  # saturation and value; no grey, which is the truth's
COLOURS = [
    tuple(round(255 * share) for share in hsv_to_rgb((0.58 + k * GOLDEN_ANGLE) % 1, *SHADES[k // 5 % 3]))
    for k in range(60)
]


def colour_of(id: int) -> tuple[int, ...]:
    """Red, green and blue, from 0 to 255."""
    return COLOURS[(id - 1) % len(COLOURS)]
