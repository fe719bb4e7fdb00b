"""A stereo rig that is not rectified, and what its cameras see, by the lens models' own formulas."""

import cv2
import numpy as np
from recordings import pose

SIZE = (160, 120)
LEFT, RIGHT = (
    np.array([[f, 0, x], [0, f + 1, y], [0, 0, 1.0]]) for f, x, y in ((120, 81, 58), (123, 77, 61))
)
LENSES = {"radtan": np.array([-0.25, 0.06, 1e-3, -2e-3]), "equidistant": np.array([0.03, -0.01, 2e-3, 1e-05])}
RIGHT_FROM_LEFT = np.linalg.inv(pose((0.2, 0.01, 0.015), (0.02, -0.03, 0.01)))
SPOT = np.array([0.6, -0.35, 1.8])  # a bright point, in the left camera


def pixel(point, matrix, model):
    x, y = point[:2] / point[2]
    a, b, c, d = LENSES[model]
    s = x * x + y * y
    if model == "radtan":
        bent = np.array([x, y]) * (1 + a * s + b * s * s)
        bent += 2 * c * x * y + d * (s + 2 * x * x), c * (s + 2 * y * y) + 2 * d * x * y
    else:
        t = np.arctan(np.sqrt(s))
        bent = np.array([x, y]) * t * (1 + a * t**2 + b * t**4 + c * t**6 + d * t**8) / np.sqrt(s)
    return matrix[:2] @ [*bent, 1]


def spot_images(model):
    places = pixel(SPOT, LEFT, model), pixel(RIGHT_FROM_LEFT[:3] @ [*SPOT, 1], RIGHT, model)
    x, y = np.meshgrid(*map(np.arange, SIZE))
    return [np.uint8(255 * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 6)) for u, v in places]


def centroid(image):
    return np.array([np.average(axis, weights=image) for axis in np.indices(image.shape)[::-1]])


def triangulated(sequence):
    """The spot in the rectified left camera. It must be on one row of both images."""
    frame, camera = next(iter(sequence)), sequence.camera
    (u, v), (right_u, right_v) = centroid(frame.image), centroid(frame.right)
    assert abs(v - right_v) < 0.1
    return np.linalg.solve(camera.matrix, [u, v, 1]) * camera.fx * camera.baseline / (u - right_u)


def assert_sees_the_spot(sequence):
    found = sequence.rectifier.T_rectified_camera[:3, :3].T @ triangulated(sequence)
    np.testing.assert_allclose(found, SPOT, atol=0.015)


def ros_stereo():
    """K, R and P of each camera, from a rectification made by hand: x along the baseline."""
    position = np.linalg.inv(RIGHT_FROM_LEFT)[:3, 3]
    x = position / np.linalg.norm(position)
    y = np.cross([0, 0, 1], x) / np.hypot(x[0], x[1])
    turn = np.array([x, y, np.cross(x, y)])
    shifts = 0, -LEFT[0, 0] * np.linalg.norm(position)
    projections = [np.column_stack([LEFT, [shift, 0, 0]]) for shift in shifts]
    return list(zip((LEFT, RIGHT), (turn, turn @ RIGHT_FROM_LEFT[:3, :3].T), projections, strict=True))


def lens_rays(matrix, model, lens, size):
    """H×W×3, by OpenCV's own undistortion."""
    pixels = np.indices(size, float).T.reshape(-1, 1, 2)
    points = (cv2.fisheye if model == "equidistant" else cv2).undistortPoints(
        pixels, matrix, np.array(lens, float)
    )
    return np.dstack([points.reshape(*size[::-1], 2), np.ones(size[::-1])])


TEXTURE = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 2, (300, 300), np.uint8).repeat(4, 0).repeat(4, 1) * 200, (0, 0), 1
)


def room(rays, T_world_camera):
    """What a camera sees of a textured room, 3 m wide and 2 m high, whose far wall is 4 m ahead."""
    origin, directions = T_world_camera[:3, 3], rays @ T_world_camera[:3, :3].T + 1e-9
    distances = (np.sign(directions) * [1.5, 1, 4] - origin) / directions
    x, y, z = np.moveaxis(origin + directions * distances.min(2, keepdims=True), 2, 0)
    wall = distances.argmin(2)
    u, v = np.choose(wall, [z / 2 + x * 2, x, x]), np.choose(wall, [y, z / 2 + y * 2, y + 4])
    places = np.float32(np.dstack([u, v]) * 70 + 500)
    return cv2.remap(TEXTURE, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def walk(k):
    return pose((0.02 * k, 0.01 * k, 0.1 * k), (0.02 * k, 0.01 * k, 0))


WIDE = np.array([[200.0, 0, 159.5], [0, 200, 119.5], [0, 0, 1]])
WIDE_SIZE, NO_LENS, BASELINE = (320, 240), (0, 0, 0, 0), 0.2
ON_THE_RIGHT = pose((-BASELINE, 0, 0))


def room_pairs(T_right_left=ON_THE_RIGHT, model="radtan", lens=NO_LENS, count=1):
    """The left and right images of two equal cameras on a walk through the room."""
    rays = lens_rays(WIDE, model, lens, WIDE_SIZE)
    return [(room(rays, walk(k)), room(rays, walk(k) @ np.linalg.inv(T_right_left))) for k in range(count)]


def far_wall(sequence):
    """The distance of the wall ahead in the first pair, by the shift that best lays its middles together."""
    frame, camera = next(iter(sequence)), sequence.camera
    y, x = np.array(frame.image.shape[:2]) // 2
    patch, strip = (
        frame.image[y - 12 : y + 12, x - 12 : x + 12],
        frame.right[y - 12 : y + 12, x - 42 : x + 12],
    )
    scores = cv2.matchTemplate(strip, patch, cv2.TM_CCOEFF_NORMED)[0]
    assert scores.max() > 0.85
    before, best, after = scores[scores.argmax() - 1 :][:3]
    return (
        camera.fx
        * camera.baseline
        / (30 - scores.argmax() - (before - after) / (before - 2 * best + after) / 2)
    )
