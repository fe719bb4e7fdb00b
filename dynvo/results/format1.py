"""Which files dynvo wrote into a folder of format 1, which has no manifest. Their contents show it."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from PIL import Image

ALWAYS = (
    "summary.json",
    "camera.tum",
    "camera.kitti",
    "objects.csv",
    "objects.kitti",
    "frames.csv",
    "run.rrd",
)
PLOTS = ("plot_path.png", "plot_errors.png", "plot_objects.png")
PLY_HEADING = (
    rb"ply\nformat binary_little_endian 1.0\nelement vertex \d+\n"
    rb"(property float [xyz]\n){3}(property uchar \w+\n){3}end_header\n"
)
TRUE_OBJECT_HEADING = b"time,id,moving,left,top,right,bottom,x,y,z,qx,qy,qz,qw\n"
PAIR_ENDINGS = (".npz", ".flo", "_flow.png", "_twist.png", "_segments.png")


def files_in(folder: Path) -> list[str]:
    return [name for name in (*_of_run(folder), *_of_flow(folder)) if (folder / name).is_file()]


def _of_run(folder: Path) -> Iterator[str]:
    summary = _summary(folder / "summary.json")
    if "state" not in summary:
        return
    yield from ALWAYS
    if summary.get("settings", {}).get("camera_to_body"):
        yield "body.tum"
    with suppress(OSError, KeyError, ValueError), (folder / "objects.csv").open() as table:
        yield from {f"objects/{int(row['id'])}.tum" for row in csv.DictReader(table)}
    tests: dict[str, Callable[[Path], object]] = dict.fromkeys(PLOTS, _is_plot)
    tests["map.ply"] = lambda path: re.match(PLY_HEADING, _start(path))
    if "scores" in summary or summary["state"] != "complete":  # a whole run with truth was always scored
        tests["truth.tum"] = _has_our_digits
        tests["truth_objects.csv"] = lambda path: _start(path).startswith(TRUE_OBJECT_HEADING)
    with suppress(OSError), Image.open(folder / "masks/000000.png") as first:
        if first.getextrema() == (65535, 65535):  # nothing was known in the first frame
            # A killed run may have one more mask than it has poses.
            count = (folder / "camera.tum").read_bytes().count(b"\n") + (summary["state"] != "complete")
            heading = _start(folder / "masks/000000.png")[:26]  # up to the size and bit depth
            for frame in range(count):
                tests[f"masks/{frame:06d}.png"] = lambda path: _start(path).startswith(heading)
    for name, test in tests.items():
        with suppress(OSError, ValueError):
            if test(folder / name):
                yield name


def _of_flow(folder: Path) -> Iterator[str]:
    for path in folder.glob("pairs/??????.npz"):  # a killed run has no flow.json
        with suppress(OSError, BadZipFile), ZipFile(path) as arrays:
            if {"format.npy", "field.npy", "segments.npy"} <= set(arrays.namelist()):
                yield from (f"pairs/{path.stem}{ending}" for ending in PAIR_ENDINGS)
    summary = _summary(folder / "flow.json")
    if "pairs" in summary:
        yield "flow.json"
    kinds = ("disp_0", "disp_1", "flow")
    scenes = set.intersection(*({path.name for path in folder.glob(f"{kind}/*_10.png")} for kind in kinds))
    if "scores" in summary and len(scenes) == summary.get("pairs"):  # it counts its scenes, and names none
        yield from (f"{kind}/{scene}" for kind in kinds for scene in scenes)


def _summary(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        if (summary := dict(json.loads(path.read_bytes()))).get("format") == 1:
            return summary
    return {}


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _is_plot(path: Path) -> bool:
    with Image.open(path) as picture:
        return picture.size == (1210, 550) and "Matplotlib" in picture.info.get("Software", "")


def _has_our_digits(path: Path) -> bool:
    rows = [list(map(float, line.split())) for line in path.read_bytes().splitlines()]
    lines = (f"{time:.6f} " + " ".join(f"{value:.9g}" for value in pose) + "\n" for time, *pose in rows)
    return bool(rows) and "".join(lines).encode() == path.read_bytes()
