"""The 2D views: the image with its movers, depth and scene flow. They are reduced, to keep a frame small."""

import math
from typing import Literal

import cv2
import numpy as np
import rerun as rr
import simplejpeg

from dynvo.result import STATIC, UNKNOWN, Internals, Result
from dynvo.results.colours import COLOURS, colour_of
from dynvo.viewer.entries import Entries, Entry, Shown, packed
from dynvo.viewer.flow_pictures import twist_picture

PICTURE_PIXELS, DEPTH_PIXELS = 160_000, 12_000
JPEG_BYTES = 50_000
DEPTH_UNITS = 250  # a metre: 4 mm steps, out to 262 m
LABEL_MARGIN = 0.1  # of the image's width: room for half a label
MOST_CLUSTERS = 16  # that get a name and a colour of ours
UNKNOWN_CLASS = len(COLOURS) + 1
CLASS_OF_LABEL = (1 + (np.arange(UNKNOWN + 1) - 1) % len(COLOURS)).astype(np.uint8)
CLASS_OF_LABEL[[STATIC, UNKNOWN]] = 0, UNKNOWN_CLASS


def picture_of(image: np.ndarray) -> np.ndarray:
    return _reduced(image, PICTURE_PIXELS, cv2.INTER_LINEAR)


def reduce(picture: np.ndarray, result: Result, internals: Internals) -> Shown:
    classes = CLASS_OF_LABEL.take(result.mask.labels).repeat(result.mask.lengths).reshape(result.mask.shape)
    return Shown(result, internals, _jpeg(picture), _reduced(classes, PICTURE_PIXELS))


def setting(first: Shown, far: float) -> Entries:
    """What holds for the whole run. `far` is the reach of the first frame's depths, in metres."""
    classes: list = [(0, "static", (0, 0, 0, 0)), (UNKNOWN_CLASS, "unknown", (0, 0, 0, 110))]
    classes += [(number, "moving", (*colour, 255)) for number, colour in enumerate(COLOURS, 1)]
    yield Entry("image", rr.AnnotationContext(classes))
    yield Entry("image/picture", rr.EncodedImage.from_fields(media_type="image/jpeg"))
    yield Entry("image/labels", rr.SegmentationImage.from_fields(format=_format(first.labels), opacity=0.5))
    yield Entry("image/names", rr.Points2D.from_fields(show_labels=True, radii=0.01, colors=(255, 255, 255)))
    shades = np.multiply((-0.2, 1.5), far * DEPTH_UNITS)  # greys, since colour is for movers
    yield Entry(
        "depth",
        rr.DepthImage.from_fields(
            format=_format(_depth(first), "U16"), meter=DEPTH_UNITS, depth_range=shades, colormap="grayscale"
        ),
    )
    clusters = [
        (number, f"cluster {number}", colour) for number, colour in enumerate(COLOURS[:MOST_CLUSTERS], 1)
    ]
    yield Entry("flow", rr.AnnotationContext([(0, "none", (0, 0, 0)), *clusters]))


def pictures(frames: list[Shown], last: list[Shown]) -> Entries:
    """The images, and their labels where those change. `last` has the frame before these, if any."""
    every = list(range(len(frames)))
    yield Entry("image/picture", rr.EncodedImage.columns(blob=[frame.jpeg for frame in frames]), every)
    labels = [frame.labels for frame in (*frames, *last)]
    if places := [k for k in every if not (k or last) or not np.array_equal(labels[k], labels[k - 1])]:
        classes = [labels[place].tobytes() for place in places]  # Rerun would copy an array twice
        yield Entry("image/labels", rr.SegmentationImage.columns(buffer=classes), places)


def depths(frames: list[Shown], places: list[int]) -> Entries:
    units = np.array([_depth(frames[place]).ravel() for place in places]) * DEPTH_UNITS + 0.5
    units = np.where(units < 65535, units, 0).astype(np.uint16)
    yield Entry("depth", rr.DepthImage.columns(buffer=units.view(np.uint8)), places)


def boxes(frames: list[Shown], places: list[int]) -> Entries:
    """The movers of the frames at these places, with names that stay inside the image."""
    movers = [mover for place in places for mover in frames[place].result.objects]
    counts, colours = (
        [len(frames[place].result.objects) for place in places],
        packed(colour_of(m.id) for m in movers),
    )
    size = np.array(frames[0].labels.shape[::-1])
    corners = (
        np.reshape([mover.box for mover in movers], (-1, 2, 2)) * size / frames[0].result.mask.shape[::-1]
    )
    centres, halves = corners.mean(1), (corners[:, 1] - corners[:, 0]) / 2
    drawn = rr.Boxes2D.columns(centers=centres, half_sizes=halves, colors=colours)
    yield Entry("image/boxes", drawn.partition(counts), places)
    margin = LABEL_MARGIN * size[0] * np.array([1, 0.6])
    anchors = np.clip(centres + halves * [0, 1], margin * [1, 0], size - margin)  # a name hangs below this
    names = [f"{mover.id}: {mover.speed:.1f} m/s" for mover in movers]
    drawn = rr.Points2D.columns(positions=anchors, labels=names)
    yield Entry("image/names", drawn.partition(counts), places)


def scene_flow(frames: list[Shown], places: list[int], described: bool) -> Entries:
    """The SE(3) field and the rigid clusters, a pixel for each cell. Formats go in unless `described`."""
    places = [place for place in places if frames[place].internals.field is not None]
    if not places:
        return
    fields, clusters = (
        np.array([getattr(frames[k].internals, name) for k in places]) for name in ("field", "clusters")
    )
    halves = np.hsplit(twist_picture(np.concatenate(fields))[..., ::-1], 2)
    for name, half in zip(("translation", "rotation"), halves, strict=True):
        if not described:
            yield Entry(f"flow/{name}", rr.Image.from_fields(format=_format(clusters[0], model="RGB")))
        yield Entry(f"flow/{name}", rr.Image.columns(buffer=half.reshape(len(places), -1)), places)
    if not described:
        yield Entry("flow/clusters", rr.SegmentationImage.from_fields(format=_format(clusters[0])))
    numbers = clusters.reshape(len(places), -1).astype(np.uint8)
    yield Entry("flow/clusters", rr.SegmentationImage.columns(buffer=numbers), places)


def _depth(frame: Shown) -> np.ndarray:
    return _reduced(frame.result.depth, DEPTH_PIXELS)


def _jpeg(picture: np.ndarray) -> bytes:
    pixels = np.ascontiguousarray(np.atleast_3d(picture))
    for quality in (80, 40, 10):
        jpeg = simplejpeg.encode_jpeg(pixels, quality, "RGB" if picture.ndim == 3 else "GRAY", "420")
        if len(jpeg) <= JPEG_BYTES:
            break
    return jpeg


def _format(
    pixels: np.ndarray, kind: Literal["U8", "U16"] = "U8", model: Literal["RGB"] | None = None
) -> rr.components.ImageFormat:
    height, width = pixels.shape[:2]
    return rr.components.ImageFormat(width=width, height=height, channel_datatype=kind, color_model=model)


def _reduced(pixels: np.ndarray, limit: int, method: int = cv2.INTER_NEAREST_EXACT) -> np.ndarray:
    height, width = pixels.shape[:2]
    step = math.ceil(math.sqrt(height * width / limit))
    size = math.ceil(width / step), math.ceil(height / step)
    return cv2.resize(pixels, size, interpolation=method) if step > 1 else pixels
