"""A recording played as a camera would send it, to see how tracking keeps up."""

import time
from collections.abc import Iterator
from dataclasses import replace

from dynvo.datasets.frames import Frame, Stream
from dynvo.datasets.sequence import Sequence


def replay(recording: Sequence) -> Sequence:
    raw = replace(recording, rectifier=None, imu_rows=None)

    def frames() -> Iterator[Frame]:
        offset = None  # from the stamps to the clock
        for frame in raw:
            offset = time.monotonic() - frame.time if offset is None else offset
            time.sleep(max(0, frame.time + offset - time.monotonic()))
            yield frame
        played.unreadable += raw.unreadable

    played = replace(recording, entries=Stream(frames), live=True)
    return played
