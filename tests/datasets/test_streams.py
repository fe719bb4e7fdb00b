"""Stereo video and live sources."""

import struct
import sys
from dataclasses import replace
from itertools import count
from threading import Semaphore
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from recordings import CAMERA, SHAPE, ScriptedOdometry, blank_sequence, grey, tum_folder

from dynvo import DynvoError, open_sequence
from dynvo.datasets import Frame, replay
from dynvo.datasets.frames import Stream
from dynvo.pipeline import track_sequence
from dynvo.results import load_results

STEREO = {"intrinsics": CAMERA.intrinsics.tolist(), "baseline": 0.1}


def video(path, blues, length=5):
    """At 20 Hz. Frame k has a red of 40 k, and a picture for each of `blues`, side by side."""
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"FFV1"), 20, (SHAPE[1] * len(blues), SHAPE[0])
    )
    for k in range(length):
        writer.write(np.hstack([np.full((*SHAPE, 3), (blue, 0, 40 * k % 256), np.uint8) for blue in blues]))
    writer.release()
    return path


@pytest.mark.parametrize("files", [[(10, 90)], [(10,), (90,)]], ids=["side by side", "two files"])
def test_stereo_video(tmp_path, files):
    left, right, *_ = [video(tmp_path / f"映像 {n}.mkv", blues) for n, blues in enumerate(files)] + [None]
    frames = list(open_sequence(left, right=right, **STEREO).select(1, None, 2))
    assert [(f.time, f.image.shape, *f.image[0, -1], *f.right[0, 0]) for f in frames] == [
        (k / 20, (*SHAPE, 3), 40 * k, 0, 10, 40 * k, 0, 90) for k in (1, 3)
    ]
    assert [frame.time for frame in open_sequence(left, right=right, rate=2, **STEREO)] == [0, 0.5, 1, 1.5, 2]


def test_bad_video(tmp_path):
    path = video(tmp_path / "a.avi", (1, 2), 60)
    with pytest.raises(DynvoError, match=r"has 60 frames but .*b\.avi has 5"):
        open_sequence(path, right=video(tmp_path / "b.avi", (1, 2)), **STEREO)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    sequence = open_sequence(path, **STEREO)
    assert f"ends after {len(list(sequence))} of its 60 frames" in sequence.unreadable[0]
    path.write_bytes(b"")
    with pytest.raises(DynvoError, match=r"a\.avi: cannot be opened"):
        open_sequence(path, **STEREO)


def test_frames_whose_stamps_read_zero_keep_the_rate(tmp_path, monkeypatch):
    """As the last ones of H.264 in AVI do. OpenCV's own writer has no such encoder."""
    path, real = video(tmp_path / "a.avi", (1, 2)), cv2.VideoCapture

    class Delayed:
        def __init__(self, name):
            self.video = real(name)

        def __getattr__(self, name):
            return getattr(self.video, name)

        def get(self, what):
            value = self.video.get(what)
            return 0 if what == cv2.CAP_PROP_POS_MSEC and value > 120 else value

    monkeypatch.setattr(cv2, "VideoCapture", Delayed)
    assert [frame.time for frame in open_sequence(path, **STEREO)] == pytest.approx(np.arange(5) / 20)


def test_an_mkv_is_damaged_if_it_is_cut_and_not_if_its_audio_is_longer(tmp_path):
    path = video(tmp_path / "a.mkv", (1, 2), 40)
    content, duration = path.read_bytes(), b"\x44\x89\x88"
    path.write_bytes(content.replace(duration + struct.pack(">d", 2000), duration + struct.pack(">d", 3000)))
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT) == 60
    sequence = open_sequence(path, **STEREO)
    assert (len(list(sequence)), len(sequence), sequence.unreadable) == (40, 40, [])
    path.write_bytes(content[: len(content) * 3 // 4])
    sequence = open_sequence(path, **STEREO)
    assert f"cut off after {len(list(sequence))} frames" in sequence.unreadable[0]


def test_a_capture_device_that_stops_sending_fails_the_run(tmp_path):
    sequence = open_sequence(f"capture:{video(tmp_path / 'a.mkv', (10, 90))}", **STEREO)
    frames = []
    with pytest.raises(DynvoError, match="stopped sending"):
        frames.extend(sequence)
    assert (len(frames) + sequence.dropped, *frames[-1].right[0, 0]) == (5, 160, 0, 90)


def test_slow_tracking_gets_the_newest_frame_and_counts_the_rest(tmp_path):
    """Three frames arrive while each one is tracked."""
    tracking, arrived = Semaphore(0), Semaphore(0)

    def camera():
        for k, frame in enumerate(blank_sequence(10)):
            yield frame
            if k % 3 == 0:
                if k:
                    arrived.release()
                assert tracking.acquire(timeout=60)

    class Slow(ScriptedOdometry):
        def track(self, *arguments, **named):
            tracking.release()
            assert self.count == 3 or arrived.acquire(timeout=60)
            return super().track(*arguments, **named)

    summary = track_sequence(replace(blank_sequence(0), entries=Stream(camera), live=True), Slow(), tmp_path)
    assert load_results(tmp_path).times.tolist() == [0, 0.3, 0.6, 0.9]
    assert (summary["dropped_frames"], summary["state"]) == (6, "complete")


def test_leaving_the_loop_releases_the_camera():
    released = []

    def camera():
        try:
            yield from (Frame(k, grey(0)) for k in count())
        finally:
            released.append(True)

    for _ in replace(blank_sequence(0), entries=Stream(camera), live=True):
        break
    assert released


def test_replay_keeps_the_cameras_pace(tmp_path, monkeypatch):
    waits = []
    clock = SimpleNamespace(monotonic=lambda: 7 + sum(waits), sleep=waits.append)
    monkeypatch.setattr(sys.modules["dynvo.datasets.live.playback"], "time", clock)
    (tum_folder(tmp_path) / "rgb/2.png").write_bytes(b"")
    sequence = replay(open_sequence(tmp_path, STEREO["intrinsics"]))
    frames = list(sequence)
    assert waits == pytest.approx([0, 0.1, 0.2])
    assert (len(frames) + sequence.dropped, frames[-1].time, len(sequence.unreadable)) == (3, 100.3, 1)


def test_realsense_without_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrealsense2", None)
    with pytest.raises(DynvoError, match=r"dynvo\[realsense\]"):
        open_sequence("realsense")
