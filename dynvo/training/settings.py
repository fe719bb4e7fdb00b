"""What a training run can be told. docs/training.md describes each."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from dynvo.imaging.checks import LONGEST_SIDE
from dynvo.sceneflow.architecture import Architecture
from dynvo.yaml_files import Settings

Side = Annotated[int, Field(ge=32, le=LONGEST_SIDE)]
# These may change when a run resumes, perhaps on another machine.
MACHINE = {"folder", "disparities", "exclude", "device", "precision", "workers", "save_every"}
MAX_EMBEDDING = 64  # channels: the Dense-SE3 kernel's limit


class Loss(Settings):
    """The defaults are the paper's."""

    decay: PositiveFloat = 0.9
    flow: NonNegativeFloat = 1
    inverse_depth: NonNegativeFloat = 100
    revision: NonNegativeFloat = 0.2
    coarse: NonNegativeFloat = 0
    matching: NonNegativeFloat = 0
    embedding: NonNegativeFloat = 0
    imitation: NonNegativeFloat = 0
    mover_boost: NonNegativeFloat = 0
    exponent: PositiveFloat = 1
    pixels_per_cell: int = Field(default=64, ge=1, le=64)


class Augmentation(Settings):
    """Of a data set's pairs. The defaults are the authors' for FlyingThings3D."""

    colour: float = Field(default=0.3, ge=0, lt=1)
    hue: float = Field(default=0.16, ge=0, le=0.5)
    zoom: float = Field(default=1.52, ge=1, le=4)
    zoomed: float = Field(default=1, ge=0, le=1)


class Training(Settings):
    format: Literal[1] = 1
    architecture: Architecture = Architecture()
    start_from: str | None = None
    teacher: str | None = None
    radius: PositiveInt | None = None
    context_from: str | None = "timm/resnet50.a1_in1k"
    frozen_context: bool = False

    data: Literal["generated", "flyingthings3d", "kitti"] = "generated"
    folder: str | None = None
    disparities: str | None = None
    exclude: str | None = None
    augmentation: Augmentation = Augmentation()
    size: tuple[Side, Side] = (368, 768)
    scene_scale: PositiveFloat | None = None
    scale_spread: float = Field(default=0.25, ge=0, le=2)
    warm_starts: float = Field(default=0, ge=0, le=1)
    streets: float = Field(default=0.4, ge=0, le=1)
    photos: bool = True

    loss: Loss = Loss()
    steps: PositiveInt = 200_000
    batch: PositiveInt = 4
    reuse: PositiveInt = 1
    iterations: PositiveInt = 12
    optimiser: Literal["adamw", "adam", "muon"] = "adamw"
    schedule: Literal["plateau", "one_cycle"] = "plateau"
    rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 1e-5
    seed: int = Field(default=0, ge=0, lt=2**32)

    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    workers: int = Field(default=0, ge=0)
    save_every: PositiveInt = 500

    @model_validator(mode="after")
    def _suits_its_data(self) -> Self:
        if self.radius and not self.start_from:
            raise ValueError("radius changes that of `start_from`; a new network has architecture.radius")
        if self.loss.imitation and not self.teacher:
            raise ValueError("loss.imitation needs a `teacher`")
        if self.data == "generated" and self.folder:
            raise ValueError("a folder needs `data: flyingthings3d` or `data: kitti`")
        if self.data != "generated" and not self.folder:
            raise ValueError(f"{self.data} needs its folder: give --data, or `folder`")
        if self.data != "kitti" and self.disparities:
            raise ValueError("disparities can only be given with `data: kitti`")
        if self.data != "flyingthings3d" and self.exclude:
            raise ValueError("exclude can only be given with `data: flyingthings3d`")
        if self.data != "generated" and (self.warm_starts or self.loss.embedding or self.loss.mover_boost):
            raise ValueError(
                f"{self.data} has no true rigid motions, so warm_starts, loss.embedding and "
                "loss.mover_boost must be 0"
            )
        return self

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        a = self.architecture
        if len(a.stages) not in a.traits.stages:
            raise ValueError("architecture.stages must list 3 stages if it is official, and otherwise 1 to 4")
        if a.depth_quantile > 1:
            raise ValueError("architecture.depth_quantile must be at most 1")
        if a.embedding > MAX_EMBEDDING:
            raise ValueError(f"architecture.embedding must be at most {MAX_EMBEDDING}")
        return self
