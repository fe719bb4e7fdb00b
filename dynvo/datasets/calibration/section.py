"""A calibration file's named values, whatever its syntax: YAML, JSON, XML, INI or labelled lines."""

import configparser
import json
import math
import re
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

import numpy as np
import yaml

from dynvo.datasets.calibration.rig import Size
from dynvo.datasets.text import NUMBER, SEPARATOR, read_lines, read_text
from dynvo.errors import ConfigError, InputError
from dynvo.yaml_files import MAX_NESTING, StrictLoader, parse_yaml

MAX_BYTES = 1_000_000
YAML, JSON, XML, INI = (".yaml", ".yml"), (".json",), (".xml",), (".conf",)


class Section:
    """A mapping whose values are still text. Names match whatever their case and punctuation."""

    def __init__(self, source: str, values: Any) -> None:
        if not isinstance(values, dict):
            raise InputError(f"{source}: not a calibration in a known format")
        self.source, self.values = source, values
        self._by_plain_name = {_plain(name): value for name, value in values.items()}

    def get(self, *names: str) -> Any:
        """The value of the first of `names` that is there, or None."""
        found = (self.values.get(name, self._by_plain_name.get(_plain(name))) for name in names)
        return next((value for value in found if value is not None), None)

    def has(self, *names: str) -> bool:
        return self.get(*names) is not None

    def part(self, name: str) -> "Section":
        return Section(f"{self.source}, {name}", self.get(name))

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.source}: {cause}")

    def array(self, shape: tuple[int, ...], *names: str) -> np.ndarray:
        """The first of `names` that is there: nested lists, or a mapping with `data`."""
        name = next((name for name in names if self.has(name)), None)
        if name is None:
            raise self.error(f"has no {' or '.join(names)}")
        value = self.get(name)
        cells = _cells(value.get("data") if isinstance(value, dict) else value)
        if wrong := [cell for cell in cells if not (NUMBER.fullmatch(cell) and math.isfinite(float(cell)))]:
            raise self.error(f"{name} holds {wrong[0][:40]!r}, which is not a number")
        if (count := math.prod(shape)) not in (-1, len(cells)):
            raise self.error(f"{name} has {len(cells)} numbers, not {count}")
        return np.array(cells, float).reshape(shape)

    def number(self, *names: str, default: float | None = None) -> float:
        return float(self.array((), *names)) if default is None or self.has(*names) else default

    def pose(self, *names: str) -> np.ndarray:
        """4×4, whether or not its last row is written."""
        if len(self.array((-1,), *names)) == 12:
            return np.vstack([self.array((3, 4), *names), [0, 0, 0, 1]])
        return self.array((4, 4), *names)

    def size(self, prefix: str = "") -> Size | None:
        for pair in (("image_width", "image_height"), ("width", "height"), ("w", "h")):
            if all(self.has(prefix + name) for name in pair):
                width, height = (int(self.number(prefix + name)) for name in pair)
                return width, height
        names = prefix + "resolution", prefix + "image_size"
        return self.sides(*names) if self.has(*names) else None

    def sides(self, *names: str) -> Size:
        width, height = self.array((2,), *names)
        return int(width), int(height)


def load(path: Path) -> Section:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES} bytes, so it is not a calibration")
    suffix = path.suffix.lower()
    parse = {YAML: _yaml, JSON: read_json, XML: _xml, INI: _ini}
    return Section(str(path), next((parse[kind] for kind in parse if suffix in kind), _labelled_lines)(path))


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def parse_json(content: str | bytes, source: str) -> Any:
    try:
        return json.loads(content, object_pairs_hook=lambda pairs: _unique(source, pairs))
    except RecursionError:
        raise InputError(f"{source}: is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{source}: not JSON: {error}") from None


class _TextLoader(StrictLoader):
    """Builds only text, lists and dicts, whatever the tags."""

    yaml_constructors: ClassVar = yaml.BaseLoader.yaml_constructors  # type: ignore[misc]
    construct_mapping = yaml.BaseLoader.construct_mapping  # type: ignore[assignment]


def _yaml(path: Path) -> Any:
    """OpenCV's first line is not YAML, nor its `name:1`. `rostopic echo` ends a message with `---`."""
    text = re.sub(r"^%YAML[: ].*|^---\s*\Z", "", read_text(path), flags=re.MULTILINE)
    text = re.sub(r"^( *[\w.]+:)(?=\S)", r"\1 ", text, flags=re.MULTILINE)
    try:
        return parse_yaml(text, path, _TextLoader)
    except ConfigError as error:
        raise InputError(str(error)) from None


def _xml(path: Path) -> Any:
    def value_of(element: ElementTree.Element, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise InputError(f"{path}: is nested too deeply")
        children = [(child.tag, value_of(child, depth + 1)) for child in element]
        if children and all(name == "_" for name, _ in children):  # OpenCV's list
            return [value for _, value in children]
        return _unique(str(path), children) if children else (element.text or "").strip().strip('"')

    try:
        return value_of(ElementTree.fromstring(read_text(path).lstrip()), 0)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not XML: {error}") from None


def _ini(path: Path) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#;")
    try:
        parser.read_string("\n".join(map(str.strip, read_text(path).splitlines())), path.name)
    except configparser.Error as error:
        raise InputError(f"{path}: not INI: {' '.join(str(error).split())}") from None
    return {name: dict(parser[name]) for name in parser.sections()}


def _labelled_lines(path: Path) -> dict[str, Any]:
    """Lines such as `P0: 1 2 3`, `R_rect 1 2 3` or `fx = 500`."""
    found = (re.fullmatch(r"([a-zA-Z][\w.]*)[\s:=,;\"']+([-+.\d].*)", line.text) for line in read_lines(path))
    return _unique(str(path), [(match[1], match[2]) for match in found if match])


def _unique(source: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = {}
    for name, value in pairs:
        if name in values:
            raise InputError(f"{source}: {name} is set twice")
        values[name] = value
    return values


def _cells(value: Any) -> list[str]:
    """The numbers in nested lists or in text, in order."""
    cells: list[str] = []
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += reversed(item)
        else:
            cells += filter(None, SEPARATOR.split(" ".join(str(item).split())))
    return cells


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())
