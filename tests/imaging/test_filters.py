"""The image kernels against OpenCV and scipy, in every instruction set."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_cdt

from dynvo import Camera
from dynvo.imaging.filters import blur, fill_holes, invert, local_contrast
from dynvo.imaging.lens import Lens
from dynvo.runtime import native

pytestmark = pytest.mark.usefixtures("instruction_set")
SHAPES = [(1, 1), (3, 7), (8, 8), (37, 53), (64, 96)]


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("shape", SHAPES)
def test_blur_and_contrast(shape):
    image = noise(*shape)
    grey = cv2.GaussianBlur(image / 255, (3, 3), 0.7)
    np.testing.assert_allclose(blur(image), grey, atol=1e-6)
    np.testing.assert_allclose(blur(image.astype(np.float32)), 255 * grey, atol=1e-3)
    detail = grey - cv2.blur(grey, (11, 11))
    expected = detail / np.sqrt(cv2.blur(detail**2, (11, 11)) + 0.015**2)
    np.testing.assert_allclose(local_contrast(blur(image)), expected, atol=1e-4)


@pytest.mark.parametrize(("shape", "factor"), [((48, 70), 1), ((100, 131), 2), ((150, 200), 3)])
@pytest.mark.parametrize("distortion", [None, [0.2, -0.3, 0.01, 0, 0.1]])
def test_the_lens_reduces_and_undistorts(shape, factor, distortion):
    image = cv2.blur(noise(*shape, 3), (3, 3))
    lens = Lens(Camera(120, 120, shape[1] / 2, shape[0] / 2, distortion), shape, 3300)
    (width, height), matrix = lens.size, lens.camera.matrix
    small = cv2.resize(image[: factor * height, : factor * width], lens.size, interpolation=cv2.INTER_AREA)
    maps = cv2.initUndistortRectifyMap(matrix, lens.distortion, None, matrix, lens.size, cv2.CV_32FC1)
    expected = cv2.remap(small.astype(np.float32), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(lens.image(image), expected, atol=2.5)
    np.testing.assert_allclose(lens.image(image, grey=True), expected @ [0.299, 0.587, 0.114], atol=2.5)
    np.testing.assert_array_equal(lens.image(image[..., 1]), lens.image(image)[..., 1])


@pytest.mark.parametrize("distortion", [None, [0.2, -0.3, 0.01, 0, 0.1]])
def test_each_pixel_finds_its_working_pixel(distortion):
    lens = Lens(Camera(120, 120, 65, 50, distortion), (100, 131), 3300)
    pixels = np.indices(lens.shape, float)[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
    due = cv2.undistortPoints(pixels, lens.given.matrix, lens.distortion, P=lens.camera.matrix)[:, 0]
    found = np.divmod(lens.way_back.ravel(), lens.size[0])[::-1]
    np.testing.assert_allclose(np.transpose(found), due.clip(0, np.subtract(lens.size, 1)), atol=0.52)


def test_every_kind_of_hole_inverts_to_zero():
    depth = np.tile([2, 0, -1, np.nan, np.inf, -np.inf, 0.25], (5, 1))
    np.testing.assert_array_equal(invert(depth), np.tile([0.5, 0, 0, 0, 0, 0, 4], (5, 1)))
    np.testing.assert_array_equal(invert(depth, np.array([[13, 3, 28]], np.int32)), [[4, 0, 0.5]])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_hole_takes_a_depth_from_one_of_the_closest_blocks(shape):
    numbers = np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + 1
    inverse_depth = numbers * ((noise(*shape) < 4) | (numbers == numbers.max()))
    filled = fill_holes(inverse_depth)
    np.testing.assert_array_equal(np.maximum(filled, 0), inverse_depth)
    own = np.indices(shape) // 4
    empty = np.ones(own[:, -1, -1] + 1, bool)
    empty[*own[:, inverse_depth > 0]] = False
    source = np.array(np.unravel_index(np.abs(filled).astype(int) - 1, shape)) // 4
    np.testing.assert_array_equal(np.abs(source - own).sum(0), distance_transform_cdt(empty, "taxicab")[*own])
    assert (fill_holes(0 * inverse_depth) == -1).all()


def test_a_coarse_depth_is_the_mean_of_what_is_measured():
    inverse_depth = (noise(36, 70) / np.float32(100) - 1.2).clip(-1)
    native.kernels.halve_measured(inverse_depth, half := np.empty((18, 35), np.float32), 1)
    expected = np.ma.masked_less_equal(inverse_depth, 0).reshape(18, 2, 35, 2).mean((1, 3)).filled(0)
    np.testing.assert_allclose(half, expected, rtol=1e-6)
    assert (half == 0).any()
