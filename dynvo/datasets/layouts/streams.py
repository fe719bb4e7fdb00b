"""Which of a folder's images are the colour, depth, left and right ones.

Files whose names differ only in their numbers are one stream, and the words of its name say what it holds.
"""

import os
import re
from collections import Counter, defaultdict
from functools import reduce
from operator import and_
from pathlib import Path

from dynvo.datasets.images import list_images
from dynvo.errors import InputError

MAX_LEVELS = 3  # of folders below the recording's
NUMBER = re.compile(r"\d+(?:\.\d+)?")
CAMERA = re.compile(
    r"(?<![a-z])(?:cam|camera|i|im|img|image|images|view|gray|grey|rgb)[-_]?0?([0-3])(?![\d])", re.I
)
SIDE = re.compile(r"(?<![a-z])(image|img|im|cam)(l|r|left|right)(?![a-z])|(left|right)")
ROLES = {  # the first that fits: aligned_depth_to_color is depth
    "unused": {
        "mask",
        "masks",
        "label",
        "labels",
        "instance",
        "instances",
        "seg",
        "conf",
        "confidence",
        "thumb",
    },
    "depth": {"depth", "depths"},
    "right": {"right", "r"},
    "left": {"left", "l"},
    "colour": {"color", "colour", "rgb", "rgba"},
    "image": {"image", "images", "img", "frame", "frames", "gray", "grey"},
}
Streams = dict[str, list[Path]]  # by the name's pattern, such as depth/#
Roles = dict[str, Streams]


def find_roles(folder: Path) -> Roles:
    """Looks no deeper than it must to find depth or right images. Empty where there are none."""
    streams, places = _streams_in(folder, folder), [folder]
    for _ in range(MAX_LEVELS):
        places = [sub for place in places for sub in subfolders(place)]
        for place in places:
            streams |= _streams_in(place, folder)
        roles = _by_role(streams)
        if ("depth" in roles or "right" in roles) and len(roles) > 1:
            return roles
    return roles if "depth" in roles or "right" in roles else {}


def one_stream(folder: Path, roles: Roles, *wanted: str) -> list[Path]:
    """The files of the only stream that has the first role present."""
    streams = next((roles[role] for role in wanted if role in roles), {})
    if wanted[0] == "depth":  # of the right camera too, in some synthetic sets
        streams = {name: files for name, files in streams.items() if "right" not in name.lower()} or streams
    if len(streams) != 1:
        found = (
            f"{' and '.join(list(streams)[:4])} could each be" if streams else "found nothing that could be"
        )
        raise InputError(f"{folder}: {found} the {wanted[0]} images; it must hold one set of them")
    return next(iter(streams.values()))


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_dir() and os.access(entry, os.R_OK)]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return [folder / name for name in sorted(names) if not name.startswith((".", "__MACOSX"))]


def _streams_in(place: Path, folder: Path) -> Streams:
    alike: Streams = defaultdict(list)
    for file in list_images(place):
        if NUMBER.search(file.stem):
            alike[NUMBER.sub("#", file.stem)].append(file)
    streams = {
        name: part for pattern, files in alike.items() for name, part in _by_camera(pattern, files).items()
    }
    return {str(place.relative_to(folder) / name): files for name, files in streams.items()}


def _by_camera(pattern: str, files: list[Path]) -> Streams:
    """In I1_000012 and I2_000012, the first number is the camera's and not the frame's."""
    cameras: Streams = defaultdict(list)
    for file in files if pattern.count("#") > 1 else ():
        if not (token := CAMERA.search(file.stem)):
            return {pattern: files}
        before, after = (
            NUMBER.sub("#", part) for part in (file.stem[: token.start()], file.stem[token.end() :])
        )
        cameras[before + token[0] + after].append(file)
    return cameras if 1 < len(cameras) < len(files) else {pattern: files}


def _by_role(streams: Streams) -> Roles:
    words = {name: Counter(re.findall("[a-z]+", SIDE.sub(r"\1 \2\3 ", name.lower()))) for name in streams}
    shared = reduce(and_, words.values()) if words else Counter()  # a prefix that all share says nothing
    roles: Roles = defaultdict(dict)
    for name, files in streams.items():
        own = set(words[name] - shared)
        roles[next((role for role in ROLES if own & ROLES[role]), "other")][name] = files
    roles.pop("unused", None)
    if "right" not in roles and (pair := _first_two_cameras(roles)):
        roles["left"], roles["right"] = ({name: streams[name]} for name in pair)
    return roles


def _first_two_cameras(roles: Roles) -> list[str]:
    """Streams whose names differ only in a camera's number, such as cam0/data/# and cam1/data/#."""
    rigs = defaultdict(list)
    for name in sorted(name for role, streams in roles.items() if role != "depth" for name in streams):
        if CAMERA.search(name):
            rigs[CAMERA.sub("", name)].append(name)
    pairs = [names[:2] for names in rigs.values() if len(names) > 1]
    return pairs[0] if len(pairs) == 1 else []
