"""What real cameras do to a perfect picture."""

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.imaging.filters import to_grey
from dynvo.scenes.scene import View


class Sensor:
    """One camera's faults. Its frames share their kind and size, and differ in their noise."""

    def __init__(self, rng: np.random.Generator, stereo: bool) -> None:
        self.rng, self.stereo = rng, stereo
        cv2.setRNGSeed(int(rng.integers(2**31)))
        self.gamma, self.gain = np.exp(rng.normal([0, 0.3], 0.3))
        self.blur, self.grain = rng.uniform(0.3, 1.0), np.exp(rng.uniform(-1.2, 1.2))
        self.shutter = rng.uniform(0.1, 0.7) * (rng.random() < (0.2 if stereo else 0.7))  # of the frame time
        self.flicker = rng.choice([0.005, 0.03, 0.12])
        self.roughness = rng.uniform(0.3, 1.5) * (rng.random() < 0.9)
        self.offset = rng.normal(0, 0 if stereo else 1, 2)  # of depth from colour, in pixels
        self.lost = rng.uniform(1.0, 3.0)

    def noise(self, shape: tuple[int, ...], grain: int = 1) -> np.ndarray:
        noise = np.empty((-(-shape[0] // grain), -(-shape[1] // grain)), np.float32)
        cv2.randn(noise, np.zeros(1), np.ones(1))
        return cv2.resize(noise, shape[::-1])

    def record(self, camera: Camera, views: list[View]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each view's image and inverse depth. All are blurred by the motion from the first to the second."""
        ahead = views[0].motions_to(views[1])[0] @ [0, 0, views[0].typical_depth, 1]  # part 0 is static
        flow = camera.fx * ahead[:2] / max(ahead[2], 0.1)
        frames = [(self.image(view.image, flow), self.inverse_depth(view.depth)) for view in views]
        if self.stereo and self.roughness:
            least = self.rng.uniform(-1, 2.5) * self.grain
            frames = [(image, self._unmatched(image, depth, least)) for image, depth in frames]
        return frames

    def expose(self, perfect: np.ndarray) -> None:
        """Sets the gain for this image as automatic exposure does, and not always well."""
        level = np.mean((perfect[::8, ::8] / 255) ** self.gamma) + 0.01
        self.gain = (0.4 / level) ** 0.8 * np.exp(self.rng.normal(0, 0.3))

    def _unmatched(self, image: np.ndarray, inverse_depth: np.ndarray, least: float) -> np.ndarray:
        """Where the slope of the brightness is under `least`, stereo matching guesses or gives up."""
        slopes = cv2.blur(
            cv2.absdiff(*(to_grey(image[:, n:][:, : image.shape[1] - 2]) for n in (0, 2))), (7, 7)
        )
        blank = np.pad(slopes < least, ((0, 0), (1, 1)), "edge")
        wander = self.noise(blank.shape, 24)
        guess = cv2.blur(inverse_depth, (31, 9)) * (1 + 0.1 * wander) * (np.abs(wander) < 1)
        return np.where(blank, guess, inverse_depth)

    def image(self, perfect: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """uint8, grey or RGB, blurred along `flow`: the view's motion (x, y) in pixels a frame."""
        smear = np.clip(self.shutter * self.rng.uniform(0.7, 1.3) * flow, -10, 10)
        taps = np.linspace(-0.5, 0.5, 11)[:, None, None] * smear[:, None]
        reach = int(np.abs(smear).max() / 2 + 2 * self.blur)
        x, y = np.exp(-0.5 * ((np.arange(-reach, reach + 1) - taps) / self.blur) ** 2).transpose(1, 0, 2)
        kernel = y.T @ x
        curve = (
            255 * self.gain * np.exp(self.rng.normal(0, self.flicker)) * np.linspace(0, 1, 256) ** self.gamma
        )
        exposed = cv2.LUT(
            cv2.filter2D(perfect, -1, kernel / kernel.sum()), curve.clip(0, 255).astype(np.uint8)
        )
        noise = self.grain * self.noise(perfect.shape[:2])
        return cv2.add(exposed, noise if perfect.ndim == 2 else cv2.merge([noise] * 3), dtype=cv2.CV_8U)

    def inverse_depth(self, depth: np.ndarray) -> np.ndarray:
        """In 1/metres with 0 for holes, as stereo matching or a structured-light sensor measures it."""
        inverse_depth, shape = 1 / depth, depth.shape
        if not self.roughness:
            return inverse_depth
        # Edges are ragged and out of place, and near things look fatter.
        y, x = np.indices(shape, np.float32)
        x, y = (
            m + float(o) + self.roughness * self.noise(shape, 4)
            for m, o in zip((x, y), self.offset, strict=True)
        )
        inverse_depth = cv2.remap(inverse_depth, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        inverse_depth = cv2.dilate(inverse_depth, np.ones((3, 3) if self.stereo else (1, 1), np.uint8))
        shadow = (
            cv2.dilate(inverse_depth, np.ones((1, 5), np.uint8), anchor=(0, 0)) > 1.15 * inverse_depth + 0.005
        )
        step = (
            0.0012 if self.stereo else 0.003
        )  # a quarter of a pixel of KITTI's disparity; a Kinect's quantum
        inverse_depth = inverse_depth + step * self.roughness * (
            self.noise(shape, 6) + 0.5 * self.noise(shape)
        )
        patchy = self.noise(shape, 14)
        if self.stereo:
            inverse_depth = np.where(
                patchy < -2.2, inverse_depth * np.exp(0.5 * self.noise(shape, 20)), inverse_depth
            )
        else:
            inverse_depth = np.round(inverse_depth / step) * step
        holes = (
            shadow
            | (patchy > self.lost)
            | (inverse_depth < (0.005 if self.stereo else 0.1))
            | (inverse_depth > 2.4)
        )
        holes[:, : self.rng.choice([0, 0, 6, 20])] = True
        return np.where(holes, np.float32(0), inverse_depth)
