"""YAML files, read strictly and checked against a model of their settings."""

from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from dynvo.errors import ConfigError

MAX_NESTING = 32
MAX_VALUES = 100_000  # with aliases written out, since a few lines of them can stand for billions

Model = TypeVar("Model", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last, and absurd nesting or size."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        is_alias, mark, before = self.check_event(yaml.AliasEvent), self.get_mark(), self._values
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_NESTING} levels deep", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias and node not in self._sizes:
            raise yaml.MarkedYAMLError(problem="an alias is nested in its own anchor", problem_mark=mark)
        self._values += self._sizes[node] if is_alias else 1
        self._sizes[node] = self._values - before
        if self._values > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"holds over {MAX_VALUES} values", problem_mark=mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, names = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in names:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            names.add(key.value)
        return node


def parse_yaml(content: str | bytes, path: Path, loader: type[StrictLoader] = StrictLoader) -> Any:
    """`path` is where `content` came from, for the error."""
    try:
        return yaml.load(content, loader)
    except (yaml.YAMLError, ValueError) as error:  # the latter for what looks like a date and is none
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        if mark and {"\t", "\xa0"} & set(mark.buffer or ""):
            cause += "; use plain spaces, not tabs or no-break spaces"
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise ConfigError(f"{place}: not YAML: {' '.join(cause.split())}") from None


def _settings(path: Path) -> dict[str, Any]:
    try:
        values = parse_yaml(path.read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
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
        return model.model_validate(_settings(path) | {k: v for k, v in overrides.items() if v is not None})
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
