"""What passes between `open_sequence` and a reader: the user's options one way, a recording the other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dynvo.camera import Camera, Imu
from dynvo.datasets.calibration.beside import find_calibration
from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.frames import Entries
from dynvo.datasets.imu import ImuRows
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError


@dataclass(frozen=True)
class Given:
    """What the user says about a recording. It overrides what the recording says."""

    intrinsics: tuple[float, ...] | None = None
    depth_scale: float | None = None
    baseline: float | None = None
    distortion: tuple[float, ...] | None = None
    rate: float | None = None
    calibration: list[Rig] = field(default_factory=list)
    topics: tuple[str, ...] | None = None
    right: Path | str | None = None

    def __post_init__(self) -> None:
        if self.calibration and (self.intrinsics or self.distortion):
            raise InputError("give either --calibration, or --intrinsics and --distortion")
        if self.intrinsics is not None and len(self.intrinsics) != 4:
            raise InputError(f"intrinsics are four numbers, FX,FY,CX,CY: got {self.intrinsics}")
        fx, fy, cx, cy = self.intrinsics or (1, 1, 0, 0)
        Camera(fx, fy, cx, cy, self.distortion, self.baseline)  # checks them
        for name, value in (("depth scale", self.depth_scale), ("frame rate", self.rate)):
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"the {name} must be a positive number: got {value}")
        if self.depth_scale and self.depth_scale < 1:
            raise InputError(
                f"--depth-scale is the depth's units in a metre, not the metres in a unit: "
                f"give {1 / self.depth_scale:.6g} in place of {self.depth_scale:g}"
            )

    @property
    def stereo(self) -> bool:
        """Decides for a recording that has both depth and right images."""
        return self.baseline is not None or any(rig.right for rig in self.calibration)

    def rigs_beside(self, path: Path, folders: Iterable[Path] = ()) -> list[Rig]:
        """The calibration that lies with the recording. It is not looked for where an option replaces it."""
        return [] if self.calibration or self.intrinsics else find_calibration(path, folders)

    def units_of_depth(self, rigs: list[Rig]) -> float | None:
        """Per metre, from the option or else from the calibration."""
        return self.depth_scale or next((rig.depth_scale for rig in self.calibration or rigs), None)


@dataclass
class Recording:
    """What a reader found. The fields that `Sequence` also has mean the same."""

    name: str
    entries: Entries
    stereo: bool
    rigs: list[Rig]  # its own calibration: the set-ups that it may be, likeliest first
    truth: Callable[[], Truth | None] = lambda: None
    absent: int = 0
    notes: list[str] = field(default_factory=list)
    live: bool = False
    shifted: Callable[[int], Entries] | None = None  # as `stereo_check.in_step`, but losing no frame
    imu_rows: ImuRows | None = None  # on the IMU's own clock
    imu: Imu | None = None  # where the recording gives its pose apart from the cameras' calibration
