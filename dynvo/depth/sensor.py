"""The sensor model: how well the depth source measures."""

from dynvo.camera import Camera
from dynvo.config import Config
from dynvo.depth.stereo import per_pixel
from dynvo.direct.noise import Noise


def sensor_noise(camera: Camera, config: Config, stereo: bool) -> Noise:
    """`camera` is at the working size."""
    sigma = config.disparity_sigma_px * per_pixel(camera) if stereo else config.inverse_depth_sigma
    return Noise(sigma, config.flow_sigma_px, passive=stereo)
