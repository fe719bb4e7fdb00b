"""The settings of tracking."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from dynvo.yaml_files import Settings, read_yaml

Row = tuple[float, float, float, float]


class Config(Settings):
    """What `Odometry` can be told. docs/settings.md describes each."""

    format: Literal[1] = 1
    weights: str = "lite"
    device: str = "auto"
    threads: PositiveInt | None = None
    iterations: PositiveInt | None = None
    scene_scale: PositiveFloat | None = None
    working_pixels: PositiveInt = 90_000
    inverse_depth_sigma: PositiveFloat = 0.002  # 1/metres, of a given depth
    disparity_sigma_px: PositiveFloat = 0.2  # working pixels, as is the next
    flow_sigma_px: PositiveFloat = 0.35
    keyframes: bool = True
    loops: bool = True
    max_keyframes: Annotated[int, Field(ge=20)] = 5000
    cropped: bool = False
    camera_to_body: tuple[Row, Row, Row, Row] | None = None

    @classmethod
    def load(cls, source: str | Path) -> Self:
        return read_yaml(source, cls, "models")
