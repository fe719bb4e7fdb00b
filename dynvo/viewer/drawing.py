"""What frames add to the recording. Pictures are reduced to keep a frame under 100 kB.

Several frames go in at once, as columns: a call of Rerun's costs about the same for one row as for many.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import rerun as rr
from scipy.spatial.transform import Rotation

from dynvo.camera import Camera
from dynvo.result import STATIC, UNKNOWN, MovingObject, Result

Entries = Iterator[tuple[str, rr.AsComponents]]  # entity path and content
Columns = Iterator[tuple[str, list[int], Any]]  # entity path, places among some frames, and a row for each

PICTURE_PIXELS, LABEL_PIXELS, DEPTH_PIXELS = 320_000, 80_000, 20_000
JPEG_BYTES = 50_000
DEPTH_UNITS = 250  # a metre: 4 mm steps, out to 262 m
LEAST_REACH = 40  # metres: stereo's far points are noise, and would set the 3D view's scale
TRAIL_FRAMES = 60
PATH_PIECE = 50  # the path is logged in pieces, since resending all of it each frame grows without bound
ARROW_SECONDS = 0.5
LINE = rr.Radius.ui_points(1.5)

# Matplotlib's first ten colours, so that an object looks the same here and in the plots.
PALETTE = [0x1F77B4, 0xFF7F0E, 0x2CA02C, 0xD62728, 0x9467BD, 0x8C564B, 0xE377C2, 0x7F7F7F, 0xBCBD22, 0x17BECF]
COLOURS = [tuple(colour.to_bytes(3)) for colour in PALETTE]
CAMERA_COLOUR, ADJUSTED_COLOUR = (255, 255, 255), (255, 214, 10)
UNKNOWN_CLASS = len(COLOURS) + 1
CLASS_OF_LABEL = (1 + (np.arange(UNKNOWN + 1) - 1) % len(COLOURS)).astype(np.uint8)
CLASS_OF_LABEL[[STATIC, UNKNOWN]] = 0, UNKNOWN_CLASS


class Sketch(NamedTuple):
    """What is drawn of one frame."""

    time: float
    pose: np.ndarray
    objects: list[MovingObject]
    jpeg: bytes
    classes: np.ndarray
    depth: np.ndarray


class Drawing:
    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.path: list[np.ndarray] = []
        self.time = 0.0
        self.far = 10.0  # metres: the reach of the first frame's depths
        self.trails: dict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=TRAIL_FRAMES))

    def setting(self, image: np.ndarray, result: Result) -> Entries:
        """What holds for the whole run, from its first frame."""
        known = result.depth[result.depth > 0]
        self.far = float(min(np.quantile(known, [0.5, 0.95]) * [3, 1])) if known.size else self.far
        classes: list = [(0, "static", (0, 0, 0, 0)), (UNKNOWN_CLASS, "unknown", (0, 0, 0, 110))]
        classes += [(number, "moving", (*colour, 255)) for number, colour in enumerate(COLOURS, 1)]
        yield "/", rr.AnnotationContext(classes)
        yield "world", rr.ViewCoordinates.RDF
        yield "speed/camera", rr.SeriesLines(colors=CAMERA_COLOUR, names="camera")
        picture = _reduced(image, PICTURE_PIXELS)
        for name, source, limit in (("image", image, PICTURE_PIXELS), ("depth", result.depth, DEPTH_PIXELS)):
            height, width = _reduced(source, limit).shape[:2]
            matrix = self.camera.scaled(width / image.shape[1], height / image.shape[0]).matrix
            pinhole = rr.Pinhole(
                image_from_camera=matrix, resolution=[width, height], image_plane_distance=self.far / 12
            )
            yield f"world/camera/{name}", pinhole
        for name, source in (("labels", _reduced(result.labels, LABEL_PIXELS)), ("boxes", image)):
            scale = [picture.shape[1] / source.shape[1], picture.shape[0] / source.shape[0], 1]
            yield f"world/camera/image/{name}", rr.Transform3D(scale=scale)
        sketch = self.sketch(image, result)
        yield "world/camera/image", rr.EncodedImage.from_fields(media_type="image/jpeg")
        labels = rr.SegmentationImage.from_fields(format=_format(sketch.classes, "U8"), opacity=0.5)
        yield "world/camera/image/labels", labels
        shades = np.multiply((-0.2, 1.5), self.far * DEPTH_UNITS)  # greys, since colour is for movers
        shaded = rr.DepthImage.from_fields(
            format=_format(sketch.depth, "U16"), meter=DEPTH_UNITS, depth_range=shades, colormap="grayscale"
        )
        yield "world/camera/depth", shaded
        yield "world/objects/trails", rr.LineStrips3D.from_fields(radii=LINE)
        yield "world/objects/velocities", rr.Arrows3D.from_fields(radii=LINE)

    def sketch(self, image: np.ndarray, result: Result) -> Sketch:
        picture = _reduced(image, PICTURE_PIXELS, cv2.INTER_AREA)
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
        for quality in (75, 40, 10):
            jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            if jpeg.size <= JPEG_BYTES:
                break
        classes = CLASS_OF_LABEL.take(_reduced(result.labels, LABEL_PIXELS))
        depth = _reduced(result.depth, DEPTH_PIXELS) * DEPTH_UNITS
        reach = min(max(1.5 * self.far, LEAST_REACH) * DEPTH_UNITS, 65535)
        depth = np.where(depth < reach, depth + 0.5, 0).astype(np.uint16)
        return Sketch(result.time, result.pose, result.objects, jpeg.tobytes(), classes, depth)

    def pictures(self, frames: list[Sketch]) -> Columns:
        every = list(range(len(frames)))
        yield "world/camera/image", every, rr.EncodedImage.columns(blob=[frame.jpeg for frame in frames])
        classes = np.array([frame.classes.ravel() for frame in frames])
        yield "world/camera/image/labels", every, rr.SegmentationImage.columns(buffer=classes)
        depths = np.array([frame.depth.ravel() for frame in frames]).view(np.uint8)
        yield "world/camera/depth", every, rr.DepthImage.columns(buffer=depths)

    def camera_motion(self, frames: list[Sketch]) -> Columns:
        poses, places = np.array([frame.pose for frame in frames]), list(range(len(frames)))
        yield (
            "world/camera",
            places,
            rr.Transform3D.columns(translation=poses[:, :3, 3], mat3x3=poses[:, :3, :3]),
        )
        speeds, pieces = {}, defaultdict[int, dict](dict)
        for place, frame in enumerate(frames):
            position = frame.pose[:3, 3]
            if self.path:
                speeds[place] = math.dist(position, self.path[-1]) / (frame.time - self.time)
                piece = (len(self.path) - 1) // PATH_PIECE
                pieces[piece][place] = np.array([*self.path[piece * PATH_PIECE :], position], np.float32)
            self.path.append(position)
            self.time = frame.time
        if speeds:
            yield "speed/camera", list(speeds), rr.Scalars.columns(scalars=list(speeds.values()))
        for piece, lines in pieces.items():
            colours, radii = _packed([CAMERA_COLOUR] * len(lines)), [LINE] * len(lines)
            strips = rr.LineStrips3D.columns(
                strips=list(lines.values()), colors=colours, radii=np.array(radii)
            )
            yield f"world/path/{piece}", list(lines), strips

    def objects(self, frames: list[Sketch]) -> Columns:
        places, trails, speeds = [], [], defaultdict[int, dict](dict)
        for place, frame in enumerate(frames):
            if frame.objects or self.trails:
                places.append(place)
            for id in self.trails.keys() - {mover.id for mover in frame.objects}:
                del self.trails[id]
                yield f"speed/{id}", [place], rr.Clear.columns(is_recursive=[False])  # a gap in the plot
            for mover in frame.objects:
                if mover.id not in self.trails:
                    style = rr.SeriesLines.columns(colors=_colours([mover]), names=[f"object {mover.id}"])
                    yield f"speed/{mover.id}", [place], style
                self.trails[mover.id].append(mover.centre)
                trails.append(np.array(self.trails[mover.id], np.float32))
                speeds[mover.id][place] = mover.speed
        for id, own in speeds.items():
            yield f"speed/{id}", list(own), rr.Scalars.columns(scalars=list(own.values()))
        if not places:
            return
        movers = [mover for frame in frames for mover in frame.objects]
        colours, counts = _colours(movers), [len(frames[place].objects) for place in places]
        centres, velocities, sizes, boxes, axes = (
            np.reshape([getattr(mover, name) for mover in movers], (-1, width))
            for name, width in (("centre", 3), ("velocity", 3), ("size", 3), ("box", 4), ("axes", 9))
        )
        turns = Rotation.from_matrix(axes.reshape(-1, 3, 3), assume_valid=True).as_quat()
        labels = [f"{mover.id}: {mover.speed:.1f} m/s" for mover in movers]
        low, high = boxes[:, :2], boxes[:, 2:]
        drawn = {
            "world/objects/boxes": rr.Boxes3D.columns(
                centers=centres, half_sizes=sizes / 2, quaternions=turns, colors=colours
            ),
            "world/objects/trails": rr.LineStrips3D.columns(strips=trails, colors=colours),
            "world/objects/velocities": rr.Arrows3D.columns(
                origins=centres, vectors=velocities * ARROW_SECONDS, colors=colours
            ),
            "world/camera/image/boxes": rr.Boxes2D.columns(
                centers=(low + high) / 2, half_sizes=(high - low) / 2, colors=colours, labels=labels
            ),
        }
        for path, columns in drawn.items():
            yield path, places, columns.partition(counts)

    def adjusted_path(self, poses: np.ndarray) -> Entries:
        yield "world/adjusted_path", rr.LineStrips3D([poses[:, :3, 3]], colors=ADJUSTED_COLOUR, radii=LINE)


def _format(pixels: np.ndarray, kind: Literal["U8", "U16"]) -> rr.components.ImageFormat:
    return rr.components.ImageFormat(width=pixels.shape[1], height=pixels.shape[0], channel_datatype=kind)


def _packed(colours: list[tuple[int, ...]]) -> np.ndarray:
    return np.array([int.from_bytes(bytes([*colour, 255])) for colour in colours], np.uint32)


def _colours(movers: list[MovingObject]) -> np.ndarray:
    return _packed([COLOURS[CLASS_OF_LABEL[mover.id] - 1] for mover in movers])


def _reduced(pixels: np.ndarray, limit: int, method: int = cv2.INTER_NEAREST_EXACT) -> np.ndarray:
    height, width = pixels.shape[:2]
    step = math.ceil(math.sqrt(height * width / limit))
    size = math.ceil(width / step), math.ceil(height / step)
    return cv2.resize(pixels, size, interpolation=method) if step > 1 else pixels
