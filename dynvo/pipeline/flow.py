"""Scene flow alone: a KITTI submission from a scene-flow split, or files for each pair of a sequence."""

import re
import shutil
import struct
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.datasets import Frame, Sequence
from dynvo.datasets.kitti_scene_flow import CHANNELS, SUBMISSION, Scene, encode_map, read_map, require_files
from dynvo.depth.completion import completed, without_specks
from dynvo.depth.stereo import per_pixel
from dynvo.errors import InputError, OutputError
from dynvo.evaluation.flow import RATES, count_outliers
from dynvo.imaging.filters import invert
from dynvo.imaging.lens import Lens
from dynvo.results import files
from dynvo.results.folder import OutputFolder
from dynvo.runtime.queues import read_ahead
from dynvo.segmentation.segments import rigid_segments
from dynvo.viewer.flow_pictures import flow_picture, segment_picture, twist_picture

if TYPE_CHECKING:
    from dynvo.sceneflow import SceneFlow

FORMAT_VERSION = 1
SUMMARY = "flow.json"
ARRAYS = ("field", "flow2d", "flow3d")
PAIR_FILES = (".npz", ".flo", "_flow.png", "_twist.png", "_segments.png")
SPLIT_FILES = rf"flow\.json|({'|'.join(SUBMISSION)})/\d{{6}}_10\.png"
SEQUENCE_FILES = rf"flow\.json|pairs/\d{{6,}}({'|'.join(map(re.escape, PAIR_FILES))})"
ALL_FILES = f"{SPLIT_FILES}|{SEQUENCE_FILES}"


class Pinhole(NamedTuple):
    """A frame as the network needs it: without distortion, and with depth."""

    frame: Frame  # as it was read
    image: np.ndarray
    depth: np.ndarray
    camera: Camera


_lens = lru_cache(2)(Lens)


def pinhole(frame: Frame, camera: Camera, pixels: int | None = None) -> Pinhole:
    """With `pixels`, it is also shrunk to about that many, as for tracking."""
    if not (camera.distortion or pixels):
        return Pinhole(frame, frame.image, frame.measured(camera), camera)
    height, width = frame.image.shape[:2]
    lens = _lens(camera, (height, width), pixels or height * width)
    depth = None if frame.depth is None else lens.depth(frame.depth)
    right = None if frame.right is None else lens.image(frame.right)
    straight = Frame(frame.time, lens.image(frame.image), depth, right)
    return Pinhole(frame, straight.image, straight.measured(lens.camera), lens.camera)


def flow_of_split(
    scenes: list[Scene], flow: "SceneFlow", out: Path, overwrite: bool, on_pair: Callable[[], None]
) -> dict[str, Any]:
    require_files(scenes, truth=False)
    counts = np.zeros((len(RATES), 2))
    with OutputFolder(out).locked() as folder:
        folder.clear(ALL_FILES, SPLIT_FILES, overwrite)
        for scene in scenes:
            counts += _submit(scene, flow, folder)
            on_pair()
        rates = zip(RATES, counts, strict=True)
        scores = {rate: 100 * wrong / known for rate, (wrong, known) in rates if known}
        return _summarise(folder, {"pairs": len(scenes), "scores": scores})


def _submit(scene: Scene, flow: "SceneFlow", folder: OutputFolder) -> np.ndarray | int:
    """Writes the scene's three maps, and counts their outliers as they are rounded in the files."""
    camera = scene.camera()
    first, second = (_filled(pinhole(frame, camera)) for frame in scene.frames())
    motion = _estimate(flow, first, second)
    depths = first.depth[..., None], (first.depth[..., None] + motion["flow3d"][..., 2:]).clip(1e-3)
    maps = [camera.fx * (camera.baseline or 0) / depth for depth in depths] + [motion["flow2d"]]
    names = [f"{kind}/{scene.file_name}" for kind in SUBMISSION]
    folder.replace({name: files.png(encode_map(values)) for name, values in zip(names, maps, strict=True)})
    if truth := scene.truth(first.depth.shape):
        return count_outliers(list(map(read_map, (folder.path / name for name in names), CHANNELS)), truth)
    return 0


def flow_of_sequence(
    sequence: Sequence, flow: "SceneFlow", out: Path, overwrite: bool, on_pair: Callable[[], None]
) -> dict[str, Any]:
    folder, times = OutputFolder(out), []
    folder.check(ALL_FILES, SEQUENCE_FILES, overwrite)
    frames = (pinhole(frame, sequence.camera) for frame in sequence)
    with ExitStack() as lock:
        for number, (first, second) in enumerate(pairwise(read_ahead(frames))):
            contents = _pair_files(_estimate(flow, first, second), first)
            if number == 0:  # input that fails at once leaves `out` as it was
                lock.enter_context(folder.locked()).clear(ALL_FILES, SEQUENCE_FILES, overwrite)
                if (size := sum(map(len, contents)) * (len(sequence) - 1)) > shutil.disk_usage(out).free:
                    raise OutputError(f"{out}: has no room for {size / 1e9:.1f} GB; use --stop or --stride")
            names = (f"pairs/{number:06d}{ending}" for ending in PAIR_FILES)
            folder.replace(dict(zip(names, contents, strict=True)))
            times.append([first.frame.time, second.frame.time])
            on_pair()
        if not times:
            raise InputError(f"{sequence.name}: scene flow needs two frames")
        undistorted = ["the results lie on the undistorted images"] * bool(sequence.camera.distortion)
        about = {"sequence": sequence.name, "pairs": len(times), "times": times}
        skipped = {"absent_files": sequence.absent, "unreadable": sequence.unreadable}
        return _summarise(folder, about | skipped | {"notes": sequence.notes + undistorted})


def _estimate(flow: "SceneFlow", first: Pinhole, second: Pinhole) -> dict[str, np.ndarray]:
    try:
        motion = flow(first.image, second.image, first.depth, second.depth, first.camera)
    except InputError as error:
        raise InputError(f"{second.frame.source}: {error}") from None
    return {name: getattr(motion, name).numpy(force=True) for name in ARRAYS}


def _pair_files(motion: dict[str, np.ndarray], first: Pinhole) -> list[bytes]:
    """The contents of PAIR_FILES."""
    field, flow2d = motion["field"], motion["flow2d"]
    segments, motions = rigid_segments(field, first.depth, first.camera)
    about = {"format": np.array(FORMAT_VERSION), "intrinsics": first.camera.intrinsics}
    np.savez(arrays := BytesIO(), allow_pickle=False, segments=segments, motions=motions, **motion, **about)
    middlebury = struct.pack("<4sii", b"PIEH", *segments.shape[::-1]) + flow2d.astype("<f4").tobytes()
    pictures = flow_picture(flow2d), twist_picture(field), segment_picture(segments, first.image)
    return [arrays.getvalue(), middlebury, *map(files.png, pictures)]


def _filled(view: Pinhole) -> Pinhole:
    """The benchmark scores every pixel."""
    unit = per_pixel(view.camera)
    disparity = invert(view.depth) / unit
    if view.frame.right is not None:  # given disparities stay as they are
        disparity = without_specks(disparity)
    if not disparity.any():
        raise InputError(f"{view.frame.source}: no pixel has a disparity")
    return view._replace(depth=invert(unit * completed(disparity)))


def _summarise(folder: OutputFolder, summary: dict[str, Any]) -> dict[str, Any]:
    folder.replace({SUMMARY: files.json_bytes({"format": FORMAT_VERSION} | summary)})
    return summary
