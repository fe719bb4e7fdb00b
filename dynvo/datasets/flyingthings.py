"""FlyingThings3D in its own layout. Lengths are in stereo baselines."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.images import numbered_images, read_image
from dynvo.datasets.pairs import Pair, depth_of, flow_3d
from dynvo.errors import InputError
from dynvo.imaging.checks import require_same_size

PASSES = ("frames_cleanpass", "frames_finalpass")
FOCAL = 1050 / 960  # in image widths


@dataclass(frozen=True)
class PairFiles:
    root: Path
    frames: str  # one of PASSES
    scene: Path  # such as TRAIN/A/0000
    side: str  # left or right
    numbers: tuple[int, int]

    def maps(self) -> list[Path]:
        """The two frames' disparities, the first one's change, and its flow."""
        first, second = self.numbers
        way = "future" if second > first else "past"
        onward = self.scene / f"into_{way}" / self.side
        flow = f"OpticalFlowInto{way.title()}_{first:04d}_{self.side[0].upper()}.pfm"
        return [
            *(self.root / "disparity" / self.scene / self.side / f"{n:04d}.pfm" for n in self.numbers),
            self.root / "disparity_change" / onward / f"{first:04d}.pfm",
            self.root / "optical_flow" / onward / flow,
        ]

    def read(self) -> Pair:
        paths = [self.root / self.frames / self.scene / self.side / f"{n:04d}.png" for n in self.numbers]
        images = [read_image(path) for path in paths]
        maps = [read_pfm(path, channels) for path, channels in zip(self.maps(), (1, 1, 1, 3), strict=True)]
        for path, values in zip(paths + self.maps(), images + maps, strict=True):
            require_same_size(values, images[0], str(path))
        first, second, change, flow = maps
        height, width = first.shape
        camera = Camera(FOCAL * width, FOCAL * width, (width - 1) / 2, (height - 1) / 2, baseline=1)
        *depths, later = (depth_of(disparity, camera) for disparity in (first, second, first + change))
        flow3d = flow_3d(camera, depths[0], flow[..., :2], later)
        return Pair(images, [np.nan_to_num(depth) for depth in depths], camera, depths[0], flow3d)


def recognises(root: Path) -> bool:
    return any((root / frames).is_dir() for frames in PASSES)


def find_pairs(root: Path, split: str, passes: tuple[str, ...] = PASSES) -> list[PairFiles]:
    """Every two neighbouring frames of TRAIN or TEST: from both cameras, forwards and backwards."""
    pairs = []
    for frames, side in product(passes, ("left", "right")):
        for folder in sorted((root / frames).glob(f"{split}/*/*/{side}")):
            scene, numbers = folder.parent.relative_to(root / frames), numbered_images(folder)
            steps = [(n, n + step) for n in sorted(numbers) for step in (1, -1) if n + step in numbers]
            pairs += [PairFiles(root, frames, scene, side, step) for step in steps]
    if not pairs:
        raise InputError(f"{root}: is not FlyingThings3D: it has no {passes[0]}/{split}/A/0000/left/0006.png")
    # Now, rather than hours into a run. One listing a folder is far quicker than a look at each file.
    needed = {path for pair in pairs for path in pair.maps()}
    present = {path for folder in {path.parent for path in needed} for path in folder.glob("*.pfm")}
    if missing := needed - present:
        raise InputError(f"{min(missing)}: no such file; {len(missing)} that the images call for are missing")
    return pairs


def read_pfm(path: Path, channels: int) -> np.ndarray:
    """float32, top row first: H×W, or H×W×3 in the file's order."""
    data = np.fromfile(path, np.uint8)
    try:
        values = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        values = None
    if values is None or values.dtype != np.float32 or np.atleast_3d(values).shape[2] != channels:
        raise InputError(f"{path}: damaged, or not a PFM file with {channels} channel{'s' * (channels > 1)}")
    return values if channels == 1 else values[..., ::-1]
