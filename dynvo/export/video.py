"""The frames with their movers, beside a view from above, as a file that a browser plays."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from dynvo.errors import InputError, require_extra
from dynvo.export.photos import level_points
from dynvo.export.plan_view import WHITE, PlanView
from dynvo.export.run import Run
from dynvo.export.single_file import SIGNATURE, drafted, require_free
from dynvo.results.colours import colour_of

CODECS = {
    ".mp4": ("libx264", {"preset": "veryfast", "crf": "23"}),
    ".webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "33", "b": "0"}),
}
GIF, GIF_RATE, GIF_SECONDS = ".gif", 10, 60  # a GIF is held in memory, and grows by megabytes a second
TALLEST, GIF_TALLEST = 720, 300  # pixels
TICKS = 90_000  # a second, of the video's clock
FONT = cv2.FONT_HERSHEY_SIMPLEX

Pictures = Iterator[tuple[float, np.ndarray]]  # seconds from the start, and RGB


def write_video(run: Run, out: Path, overwrite: bool) -> dict[str, Any]:
    kind, seconds = out.suffix.lower(), run.results.times - run.results.times[0]
    if kind not in (*CODECS, GIF):
        raise InputError(f"{out}: a video's name ends in {', '.join(CODECS)} or {GIF}")
    if kind != GIF:
        require_extra("av", "export")
    elif seconds[-1] > GIF_SECONDS:
        raise InputError(
            f"{out}: a GIF holds at most {GIF_SECONDS} s, and the run has {seconds[-1]:.0f}; use .mp4"
        )
    require_free(out, overwrite)
    numbers = (
        np.unique((seconds * GIF_RATE + 0.01).astype(int), return_index=True)[1]
        if kind == GIF
        else np.arange(len(seconds))
    )
    pictures = _pictures(run, numbers, GIF_TALLEST if kind == GIF else TALLEST)
    with drafted(out, overwrite) as draft:
        if kind == GIF:
            _write_gif(pictures, draft)
        else:
            _encode(
                pictures, draft, *CODECS[kind], float(np.median(np.diff(seconds))) if len(seconds) > 1 else 1
            )
    return {"exported_frames": len(numbers)}


def _pictures(run: Run, numbers: np.ndarray, tallest: int) -> Pictures:
    results, plan = run.results, None
    cloud = level_points(run)
    for number, frame in run.frames(numbers):
        height, width = frame.image.shape[:2]
        size = [
            2 * max(1, round(side * min(1, tallest / height) / 2)) for side in (width, height)
        ]  # even, for YUV 4:2:0
        plan = plan or PlanView(run, size[1], cloud)
        image = cv2.resize(
            frame.image, size, interpolation=cv2.INTER_AREA if height > tallest else cv2.INTER_LINEAR
        )
        image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        labels = cv2.resize(results.labels(number, frame.image.shape), size, interpolation=cv2.INTER_NEAREST)
        movers = results.movers(number)
        for id, speed in zip(movers.id, movers.speed, strict=True):
            _draw_mover(image, (labels == id).view(np.uint8), colour_of(id), f"{id}: {speed:.1f} m/s")
        if (status := results.frames.status[number]) != "ok":
            _write_on(image, f"{status} {results.frames.reason[number]}".strip(), (0, 0), (0, 0, 0))
        yield results.times[number] - results.times[0], np.hstack([image, plan.draw(number)])


def _draw_mover(image: np.ndarray, mask: np.ndarray, colour: tuple[int, ...], name: str) -> None:
    left, top, width, height = cv2.boundingRect(mask)
    if width:
        box = np.s_[top : top + height, left : left + width]
        cv2.copyTo(cv2.add(image[box] // 2, np.array([*colour, 0]) / 2), mask[box], image[box])
        cv2.rectangle(image, (left, top, width, height), colour, 2)
        _write_on(image, name, (left, top), tuple(value // 2 for value in colour))


def _write_on(image: np.ndarray, text: str, corner: tuple[int, int], background: tuple[int, ...]) -> None:
    """Above the corner, or as near as it fits into the image."""
    (width, height), _ = cv2.getTextSize(text, FONT, 0.5, 1)
    left, top = max(0, min(corner[0], image.shape[1] - width - 6)), max(0, corner[1] - height - 8)
    cv2.rectangle(image, (left, top, width + 6, height + 8), background, cv2.FILLED)
    cv2.putText(image, text, (left + 3, top + height + 3), FONT, 0.5, WHITE, 1, cv2.LINE_AA)


def _encode(pictures: Pictures, path: Path, codec: str, options: dict[str, str], interval: float) -> None:
    """Each frame keeps its own time, so a recording with gaps plays at its true speed."""
    import av

    first = next(pictures)
    with av.open(path.absolute(), "w", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = SIGNATURE
        stream: Any = container.add_stream(codec, Fraction(1 / interval).limit_denominator(1001), options)
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = first[1].shape[:2], "yuv420p"
        encoder.time_base, tick = Fraction(1, TICKS), -1
        for seconds, picture in chain([first], pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = tick = max(tick + 1, round(seconds * TICKS))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _write_gif(pictures: Pictures, path: Path) -> None:
    quantised = (
        (seconds, Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE))
        for seconds, picture in pictures
    )
    times, (first, *rest) = zip(*quantised, strict=True)
    durations = (
        10 * np.diff(np.rint(100 * np.array([*times, times[-1] + 1 / GIF_RATE])))
    ).tolist()  # a GIF counts hundredths
    first.save(
        path,
        save_all=True,
        append_images=rest,
        duration=durations if rest else durations[0],
        loop=0,
        comment=SIGNATURE,
    )
