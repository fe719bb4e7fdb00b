"""KITTI scene flow 2015: a split's scenes, and the PNG encodings that truth and submissions share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.calibration import kitti
from dynvo.datasets.calibration.section import load
from dynvo.datasets.frames import Frame, paired_frame
from dynvo.datasets.images import list_images, read_image
from dynvo.datasets.layouts.kitti import RATE
from dynvo.datasets.pairs import Pair, depth_of, flow_3d
from dynvo.errors import InputError
from dynvo.imaging.checks import require_same_size

TRUTH = ("disp_occ_0", "disp_occ_1", "flow_occ")
SUBMISSION = ("disp_0", "disp_1", "flow")
CHANNELS = (1, 1, 2)  # of the maps in either


@dataclass(frozen=True)
class Scene:
    split: Path
    image: Path  # the left image at the first time, NNNNNN_10
    disparities: Path | None = None  # a folder of another stereo method's, named as the images are

    @property
    def file_name(self) -> str:
        return f"{self.image.stem}.png"

    def camera(self) -> Camera:
        return kitti.pair(load(self.split / "calib_cam_to_cam" / f"{self.image.stem[:-3]}.txt"), 2).camera

    def inputs(self) -> list[tuple[Path, Path]]:
        """At each time, the left image, and its disparities or the right image."""
        lefts = self.image, self.image.with_stem(f"{self.image.stem[:-1]}1")
        if self.disparities:
            return [(left, self.disparities / f"{left.stem}.png") for left in lefts]
        return [(left, self.split / "image_3" / left.name) for left in lefts]

    def frames(self) -> Iterator[Frame]:
        """With depth if there are disparities, and otherwise with the right image."""
        for step, (left, path) in enumerate(self.inputs()):
            if self.disparities:
                second = np.nan_to_num(depth_of(read_map(path, 1)[..., 0], self.camera()))
            else:
                second = read_image(path)
            frame = paired_frame(step / RATE, read_image(left), str(left), second, str(path))
            require_same_size(second, frame.image, str(path))
            yield frame

    def truth_files(self) -> list[Path]:
        return [self.split / kind / self.file_name for kind in TRUTH]

    def truth(self, shape: tuple[int, ...]) -> list[np.ndarray] | None:
        """The maps of TRUTH, which must fit an image of this shape."""
        paths = self.truth_files()
        if not all(path.is_file() for path in paths):
            return None
        maps = [read_map(path, channels) for path, channels in zip(paths, CHANNELS, strict=True)]
        if any(values.shape[:2] != shape[:2] for values in maps):
            raise InputError(f"{self.image}: its ground truth has another size")
        return maps

    def read(self) -> Pair:
        camera, frames = self.camera(), list(self.frames())
        require_same_size(frames[1].image, frames[0].image, frames[1].source)
        if not (truth := self.truth(frames[0].image.shape)):
            raise InputError(f"{self.image}: has no ground truth in {', '.join(TRUTH)}")
        depth, later = (depth_of(disparity[..., 0], camera) for disparity in truth[:2])
        images, depths = [frame.image for frame in frames], [frame.measured(camera) for frame in frames]
        return Pair(images, depths, camera, depth, flow_3d(camera, depth, truth[2], later))


def find_scenes(folder: Path, disparities: Path | None = None) -> list[Scene]:
    """The scenes of a split, or of the training split in `folder`; none if it is something else."""
    for split in (folder, folder / "training"):
        if firsts := [file for file in list_images(split / "image_2") if file.stem.endswith("_10")]:
            return [Scene(split, file, disparities) for file in firsts]
    return []


def require_files(scenes: list[Scene], truth: bool) -> None:
    """Before a long run, rather than in it."""
    for scene in scenes:
        scene.camera()
        for path in (*chain(*scene.inputs()), *(scene.truth_files() if truth else ())):
            if not path.is_file():
                raise InputError(f"{path}: no such file; scene {scene.image.stem[:-3]} needs it")


def read_map(path: Path, channels: int) -> np.ndarray:
    """Disparity as H×W×1 or flow as H×W×2, in pixels, with NaN where it is not known."""
    data = np.fromfile(path, np.uint8)
    raw = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None  # Pillow has no 16-bit colour
    if raw is None or raw.dtype != np.uint16 or raw.shape[2:] != ((), (3,))[channels - 1]:
        raise InputError(
            f"{path}: not a 16-bit PNG of {('disparity', 'flow')[channels - 1]} as KITTI encodes it"
        )
    if raw.ndim == 2:
        return np.where(raw > 0, raw / 256, np.nan)[..., None]
    return np.where(raw[..., :1] > 0, (raw[..., [2, 1]] - 32768.0) / 64, np.nan)


def encode_map(values: np.ndarray) -> np.ndarray:
    """The uint16 pixels, in OpenCV's channel order, of a dense map as `read_map` gives it."""
    if values.shape[2] == 1:
        return np.rint(values[..., 0] * 256).clip(1, 65535).astype(np.uint16)
    u, v = np.rint(values * 64 + 32768).clip(0, 65535).astype(np.uint16).transpose(2, 0, 1)
    return np.dstack([np.ones_like(u), v, u])
