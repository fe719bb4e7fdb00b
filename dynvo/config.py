"""Settings, and the YAML files that hold them."""

from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from dynvo.errors import ConfigError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Row = tuple[float, float, float, float]
Model = TypeVar("Model", bound=BaseModel)


class _UniqueKeys(yaml.SafeLoader):
    """PyYAML would silently keep the last of two settings with one name."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, names = super().compose_mapping_node(anchor), []
        for key, _ in node.value:
            if key.value in names:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            names.append(key.value)
        return node


def _parse(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(path.read_bytes(), _UniqueKeys)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:  # the latter for what looks like a date and is none
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        if mark and {"\t", "\xa0"} & set(mark.buffer or ""):
            cause += "; use plain spaces, not tabs or no-break spaces"
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise ConfigError(f"{place}: not YAML: {' '.join(cause.split())}") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path}: holds no settings; write each as `name: value`")
    return values


def read_yaml(source: str | Path, model: type[Model], folder: str, /, **overrides: object) -> Model:
    """`source` is a file, or a preset's name in configs/`folder`. Overrides that are None do not count."""
    presets = Path(str(files("dynvo") / "configs" / folder))
    path = Path(source) if Path(source).is_file() else presets / f"{source}.yaml"
    if not path.is_file():
        names = ", ".join(sorted(preset.stem for preset in presets.glob("*.yaml")))
        raise ConfigError(f"{source}: no such file" + f" or preset; the presets are {names}" * bool(names))
    try:
        return model.model_validate(_parse(path) | {k: v for k, v in overrides.items() if v is not None})
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            name, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                cause = "no such setting"
            elif not isinstance(given := fault["input"], dict | list):
                cause += ", but it is empty" if given is None else f", but it is {given!r}"
            faults.append(f"{name}: {cause}" if name else cause)
        raise ConfigError(f"{path}: {'; '.join(faults)}") from None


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
    cropped: bool = False
    camera_to_body: tuple[Row, Row, Row, Row] | None = None

    @classmethod
    def load(cls, source: str | Path) -> Self:
        return read_yaml(source, cls, "models")
