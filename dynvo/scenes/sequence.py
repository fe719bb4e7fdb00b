"""A generated scene as a sequence, with its exact truth."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import find_objects

from dynvo.datasets.frames import Frame
from dynvo.datasets.sequence import Sequence
from dynvo.datasets.truth import Truth, object_table

if TYPE_CHECKING:
    from dynvo.scenes import Scene


def render_sequence(
    name: str, scene: "Scene", times: Iterable[float], on_frame: Callable[[], None] = lambda: None
) -> Sequence:
    """Renders every frame now, so that rendering does not compete with tracking."""
    frames, cameras, rows = [], [], []
    for time in times:
        view = scene.render(time)
        frames.append(Frame(time, view.image, view.depth, source=f"{name} at {time:.3f} s"))
        cameras.append(view.pose)
        for number, found in enumerate(find_objects(view.labels), 1):
            if found:
                box = (found[1].start, found[0].start, found[1].stop, found[0].stop)
                rows.append((time, number, True, box, np.linalg.inv(view.pose) @ view.movers[number]))
        on_frame()
    objects = object_table(*map(np.array, zip(*rows, strict=True))) if rows else None
    truth = Truth(np.array([frame.time for frame in frames]), np.array(cameras, float), objects)
    return Sequence(name, scene.camera, frames, lambda: truth)
