"""Order, time and roles from the names of files and from the lists beside them."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from recordings import depth, grey, save

from dynvo import DynvoError, open_sequence
from dynvo.datasets.stamps import frame_numbers, times_from_names

INTRINSICS, START = (60, 60, 31.5, 23.5), 1_714_566_658  # 2024-05-01 12:30:58


def clock(form, digits=6):
    return lambda k, ns: datetime.fromtimestamp(ns / 1e9, UTC).strftime(form)[: digits - 6 or None]


STAMPED = {
    "seconds and ns": lambda k, ns: f"{ns // 10**9}_{ns % 10**9:09d}",
    "unpadded ns": lambda k, ns: f"{ns // 10**9}.{ns % 10**9}",
    "unpadded µs": lambda k, ns: f"{ns // 10**9}-{ns % 10**9 // 1000}",
    "a printed float": lambda k, ns: f"img_{ns / 1e9}",
    "ms": lambda k, ns: f"{ns // 10**6}",
    "ms with decimals": lambda k, ns: f"a_Color_{ns / 1e6:.2f}",
    "a count, then a stamp": lambda k, ns: f"{k}_{ns}",
    "a stamp, then a count": lambda k, ns: f"{ns // 1000}_{k:06d}",
    "a serial number first": lambda k, ns: f"d435_817612070540_{ns / 1e9:.6f}",
    "date and clock": clock("%Y-%m-%d_%H-%M-%S-%f", 3),
    "compact date and clock": clock("%Y%m%d_%H%M%S_%f"),
    "all digits": clock("%Y%m%d%H%M%S%f", 3),
    "ISO": clock("%Y-%m-%dT%H.%M.%S.%f"),
}
RELATIVE = {
    "clock": clock("%H-%M-%S.%f"),
    "day first": clock("%d-%m-%Y %H-%M-%S-%f", 3),
    "compact clock": clock("%H%M%S_%f", 3),
    "seconds since the start": lambda k, ns: f"{ns / 1e9 - START:.4f}",
    "seconds and ns since the start": lambda k, ns: f"{ns // 10**9 - START}_{ns % 10**9:09d}",
    "ns since the start": lambda k, ns: f"{ns - (START - 1500) * 10**9}",
}


@pytest.mark.parametrize("form", STAMPED | RELATIVE)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(first=st.integers(0, 999), step=st.sampled_from([33, 50, 100]))
def test_stamps_in_names(form, first, step):
    stamps = [START * 10**9 + (first + step * k) * 10**6 for k in range(70)]
    order = np.random.default_rng(0).permutation(70)
    times = times_from_names([(STAMPED | RELATIVE)[form](k, stamps[k]) for k in order.tolist()])
    due = np.array(stamps)[order] / 1e9
    assert_allclose(times + (due[0] - times[0]) * (form in RELATIVE), due, rtol=0, atol=2e-6)


def test_a_clock_that_passes_midnight():
    assert_allclose(np.diff(times_from_names(["23-59-59-900", "00-00-00-000", "00-00-00-100"])), 0.1)


@pytest.mark.parametrize(
    "name",
    [
        lambda k: f"frame{k}",
        lambda k: f"2024-05-01_12-30-58_{k:06d}",
        lambda k: f"20240501_123058_{k:03d}",
        lambda k: f"take{k // 25 + 1}_{k % 25}",
        lambda k: f"take{k // 25 + 1}_{k % 25:06d}",
        lambda k: f"{START + k // 30}_{k}",
        lambda k: f"{START + k // 30}_{k:06d}",
        lambda k: f"{k:05d}_640x480",
        lambda k: f"{k:04d}_{k * 611953 % 10**6:06d}",
        lambda k: f"exposure{k * 7919 % 1009}_{k}",
    ],
)
def test_counts_in_names(name):
    stems = [name(k) for k in range(70)]
    assert times_from_names(stems) is None
    assert (np.diff(frame_numbers(stems, stems)[0]) == 1).all()


def rgbd(folder, images, depths):
    """Frame k has a brightness of k and a depth of k metres."""
    for k, name in images.items():
        save(folder / name, grey(k))
    for k, name in depths.items():
        save(folder / name, depth(1000 * k))
    return folder


def numbered(pattern, numbers):
    return {k: pattern.format(k) for k in numbers}


def contents(folder, **options):
    sequence = open_sequence(folder, INTRINSICS, 1000, **options)
    assert all(frame.image[0, 0] == frame.depth[0, 0] for frame in sequence)
    return [(round(frame.time, 3), frame.image[0, 0]) for frame in sequence]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("times.txt", "{t}"),
        ("timestamps.txt", "{ns}"),
        ("times.txt", "{k:05d} {t} 12.5"),
        ("timestamps.csv", "{k}.png,{t}"),
        ("color/timestamps.txt", "2024-05-01 12:30:58.{k}0"),
        ("associations.txt", "{t} color/{k}.png {t} depth/{k}.png"),
        ("associate.txt", "{t}1 depth\\{k}.png {t} color\\{k}.png"),
    ],
)
def test_a_list_beats_the_names(tmp_path, name, row):
    rgbd(tmp_path, numbered("color/{}.png", (1, 2, 4)), numbered("depth/{}.png", (1, 2, 4)))
    rows = (row.format(k=k, t=f"{START}.{k}0", ns=START * 10**9 + k * 10**8) for k in (1, 2, 3, 4))
    (tmp_path / name).write_text("# a list\n" + "\n".join(rows))
    assert contents(tmp_path) == [(START + k / 10, k) for k in (1, 2, 4)]
    assert np.diff([time for time, _ in contents(tmp_path, rate=2)]).tolist() == [0.5, 1]


def test_a_list_that_does_not_fit_is_refused(tmp_path):
    rgbd(tmp_path, numbered("color/{}.png", range(4)), numbered("depth/{}.png", range(4)))
    (tmp_path / "times.txt").write_text("0.1\n0.2")
    with pytest.raises(DynvoError, match="a stamp for each of the 4 images"):
        contents(tmp_path)


def test_colour_at_a_lower_rate_than_depth(tmp_path):
    counted = rgbd(tmp_path / "a", numbered("color/{}.png", (0, 3, 6)), numbered("depth/{}.png", range(9)))
    assert contents(counted) == [(0, 0), (0.1, 3), (0.2, 6)]
    assert open_sequence(counted, INTRINSICS, 1000).absent == 0
    listed = rgbd(
        tmp_path / "b", {3 * k: f"color/{k}.png" for k in range(3)}, numbered("depth/{}.png", range(9))
    )
    for name, step in (("color", 3), ("depth", 1)):
        (listed / name / "times.txt").write_text("\n".join(str(k / 30) for k in range(0, 9, step)))
    assert contents(listed) == [(0, 0), (0.1, 3), (0.2, 6)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("cam0/{}", "cam1/{}"),
        ("cam0/data/{}", "cam1/data/{}"),
        ("dso/cam0/images/{}", "dso/cam1/images/{}"),
        ("image_0/1688063226{}00000", "image_1/1688063226{}00000"),
        ("images/image_0/{:06d}", "images/image_1/{:06d}"),
        ("image_02/data/{:010d}", "image_03/data/{:010d}"),
        ("image_l/{}", "image_r/{}"),
        ("imageL{}", "imageR{}"),
        ("I1_{:06d}", "I2_{:06d}"),
        ("drive_0019/I1_{:06d}", "drive_0019/I2_{:06d}"),
        ("{}_cam0", "{}_cam1"),
        ("stereo/left/data/{}", "stereo/right/data/{}"),
        ("a_{}_leftImg8bit", "a_{}_rightImg8bit"),
    ],
)
def test_the_names_of_a_pair(tmp_path, left, right):
    for k in (1, 2, 3):
        save(tmp_path / f"{left.format(k)}.png", grey(k))
        save(tmp_path / f"{right.format(k)}.png", grey(k + 10))
        save(tmp_path / f"left_masks/{k}.png", grey(0))
    sequence = open_sequence(tmp_path, INTRINSICS, baseline=0.1)
    assert [(frame.image[0, 0], frame.right[0, 0]) for frame in sequence] == [(1, 11), (2, 12), (3, 13)]
