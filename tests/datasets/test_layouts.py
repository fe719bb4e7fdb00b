"""The readers, on small folders with known contents."""

import shutil
import struct
import zlib

import numpy as np
import pytest
from recordings import SHAPE, depth, grey, save, tum_folder

from dynvo import DynvoError, open_sequence
from dynvo.datasets.images import read_depth, read_image

INTRINSICS = (60, 60, 31.5, 23.5)


def contents(sequence):
    return [(round(f.time, 4), int(f.image.flat[0]), float(f.depth.flat[0])) for f in sequence]


TUM_CONTENTS = [(100.0, 0, 1.0), (100.1, 1, 2.0), (100.2, 2, 3.0), (100.3, 3, 4.0)]
RESAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas and a heading": lambda text: "timestamp,value\n" + text.replace(" ", ", "),
    "quoted": lambda text: "".join('"' + row.replace(" ", '";"') + '";\n' for row in text.splitlines()),
    "comments and blanks": lambda text: "# list\n\n" + text.replace("\n", "  # checked\n \n"),
    "unsorted and repeated": lambda text: "\n".join(text.splitlines()[::-1] * 2),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_text_files_read_the_same_however_they_were_saved(tmp_path, resave):
    folder = tum_folder(tmp_path / "my recording 録画 [1]")
    for path in folder.glob("*.txt"):
        path.write_bytes(resave(path.read_text()).encode())
    sequence = open_sequence(folder, INTRINSICS)
    assert contents(sequence) == TUM_CONTENTS
    assert sequence.truth().poses[:, 0, 3].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rgb.txt", b"100,0 rgb/0.png\n100,1 rgb/1.png", r"rgb.txt, line 2: the stamp"),
        ("rgb.txt", b"100.0 rgb/0.png\n100.1\n", r"rgb.txt, line 2: expected a stamp"),
        ("rgb.txt", "100.0 rgb/0.png".encode("utf-16"), "rgb.txt: not UTF-8"),
        ("rgb.txt", b"100.0 elsewhere/0.png", "rgb.txt: none of the files"),
        ("depth.txt", b"# nothing", "depth.txt: holds no rows"),
        ("depth.txt", b"500.0 depth/0.png", "no stamp in rgb.txt is within"),
        ("groundtruth.txt", b"100,0;0,5;0;0;0;0;0;1", "groundtruth.txt, line 1: decimals take a point"),
        ("groundtruth.txt", b"100 0 0 nan 0 0 0 1", "line 1: 'nan' is not a number"),
        ("groundtruth.txt", b"100 0 0 0 1 5 6 7", "unit quaternion"),
        ("rgb.txt", b"time file\nn/a rgb/0.png\n100.1 rgb/1.png", "line 2: 'n/a' is not a number"),
    ],
)
def test_bad_text_is_named(tmp_path, name, text, message):
    (tum_folder(tmp_path) / name).write_bytes(text)
    with pytest.raises(DynvoError, match=message):
        open_sequence(tmp_path, INTRINSICS).truth()


def test_absent_files_are_counted_and_damaged_ones_reported(tmp_path):
    (tum_folder(tmp_path) / "depth/1.png").unlink()
    damaged = tmp_path / "rgb/2.png"
    damaged.write_bytes(damaged.read_bytes()[:50])
    sequence = open_sequence(tmp_path, INTRINSICS)
    assert contents(sequence) == [TUM_CONTENTS[0], TUM_CONTENTS[3]]
    assert sequence.absent == 1
    assert [str(damaged) in message for message in sequence.unreadable] == [True]
    with pytest.raises(DynvoError, match="no frame could be read"):
        list(sequence.select(1, 2))


def test_selection(tmp_path):
    sequence = open_sequence(tum_folder(tmp_path), INTRINSICS)
    assert contents(sequence.select(1, None, 2)) == TUM_CONTENTS[1::2]
    with pytest.raises(DynvoError, match="none of its 4 frames"):
        sequence.select(4)


def test_calibration_comes_from_the_name_unless_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tum_folder(tmp_path / "rgbd_dataset_freiburg2_xyz"))
    sequence = open_sequence(".")
    assert (sequence.camera.fx, sequence.camera.distortion[0]) == (520.9, 0.2312)
    with pytest.raises(DynvoError, match="is 64×48, but the calibration is for 640×480"):
        list(sequence)
    given = open_sequence(".", INTRINSICS, depth_scale=1000)
    assert (given.camera.fx, given.camera.distortion, contents(given)[0][2]) == (60, None, 5)
    with pytest.raises(DynvoError, match="give --intrinsics"):
        open_sequence(tum_folder(tmp_path / "fr10"))


@pytest.mark.parametrize(
    ("image", "second"),
    [
        ("color/{}.jpg", "depth/{}.png"),  # ScanNet
        ("frame-{:06d}.color.png", "frame-{:06d}.depth.png"),  # 7-Scenes
        ("results/frame{:06d}.jpg", "results/depth{:06d}.png"),  # Replica
        ("depth test_Color_{}.png", "depth test_Depth_{}.npy"),  # RealSense
        ("take1_{}.tif", "take1_{}_depth.tiff"),
    ],
)
def test_plain_folders_in_numeric_order(tmp_path, image, second):
    for k in (10, 1, 2, 3):
        save(tmp_path / image.format(k), grey(k))
        save(tmp_path / second.format(k), depth(1000 * k))
    save(tmp_path / image.format(4), grey(4))
    sequence = open_sequence(tmp_path, INTRINSICS, depth_scale=1000, rate=10)
    assert contents(sequence) == [(0, 1, 1), (0.1, 2, 2), (0.2, 3, 3), (0.9, 10, 10)]
    assert (sequence.absent, sequence.truth()) == (1, None)
    with pytest.raises(DynvoError, match="give --depth-scale"):
        open_sequence(tmp_path, INTRINSICS)


@pytest.mark.parametrize(("unit", "form"), [(1, "{:.3f}"), (1e3, "{:.2f}"), (1e9, "{:.0f}")])
def test_names_that_are_stamps_give_the_times(tmp_path, unit, form):
    times = [1700000000.05, 1700000000.1, 1700000000.15]
    for k, time in enumerate(times):
        save(tmp_path / f"a_Color_{form.format(time * unit)}.png", grey(k))
        save(tmp_path / f"a_Depth_{form.format((time - 0.004) * unit)}.png", depth(k))
    sequence = open_sequence(tmp_path, INTRINSICS, depth_scale=1)
    assert contents(sequence) == [(time, k, k) for k, time in enumerate(times)]


def test_plain_stereo(tmp_path):
    for k in range(2):
        save(tmp_path / f"left/{k}.png", grey(k))
        save(tmp_path / f"right/{k}.png", grey(k + 10))
    sequence = open_sequence(tmp_path, INTRINSICS, baseline=0.1)
    assert [(f.time, f.image[0, 0], f.right[0, 0], f.depth) for f in sequence] == [
        (0, 0, 10, None),
        (1 / 30, 1, 11, None),
    ]
    assert "30 frames a second" in sequence.notes[0]
    with pytest.raises(DynvoError, match="give --baseline"):
        open_sequence(tmp_path, INTRINSICS)
    with pytest.raises(DynvoError, match="--depth-scale does not apply"):
        open_sequence(tmp_path, INTRINSICS, 1000, 0.1)


@pytest.mark.parametrize(
    ("extra", "pixels", "message"),
    [
        ("depth_raw/0.png", depth(1), "depth/# and depth_raw/# could each be"),
        ("depth/0.npy", depth(1), "same frame number"),
        ("depth/0.png", depth(1, (18, 32)), r"0.png: is 32×18 but .*0.png is 64×48"),
        ("depth/0.png", grey(1), "0.png: 8 bits cannot hold depth"),
        ("depth/0.png", grey(1, (*SHAPE, 3)), "0.png: a colourised picture"),
    ],
)
def test_wrong_kinds_of_file_are_refused(tmp_path, extra, pixels, message):
    for name, content in (("rgb/0.png", grey(1)), ("depth/0.png", depth(1)), (extra, pixels)):
        save(tmp_path / name, content)
    with pytest.raises(DynvoError, match=message):
        list(open_sequence(tmp_path, INTRINSICS, 1000))


def test_unknown_layouts_are_refused(tmp_path):
    save(tmp_path / "1.png", grey(1))
    for path, message in ((".", "unknown layout"), ("1.png", "unknown layout"), ("gone", "no such file")):
        with pytest.raises(DynvoError, match=message):
            open_sequence(tmp_path / path)


def test_a_recording_inside_another_folder_or_an_archive(tmp_path):
    tum_folder(tmp_path / "download/desk/desk")
    assert contents(open_sequence(tmp_path / "download", INTRINSICS)) == TUM_CONTENTS
    with pytest.raises(DynvoError, match="is an archive; unpack it"):
        open_sequence(shutil.make_archive(tmp_path / "desk", "zip", tmp_path / "download"))


@pytest.mark.parametrize("suffix", ["png", "ppm", "tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_16_bit_images(tmp_path, suffix, bits):
    """The second frame is darker, and must stay so."""
    colours = np.array([[250, 100, 50], [25, 10, 5]])
    for k, colour in enumerate(np.rint(colours / 255 * (2**bits - 1))):
        save(tmp_path / f"color/{k}.{suffix}", np.full((*SHAPE, 3), colour, np.uint16))
        save(tmp_path / f"depth/{k}.png", depth(1))
    assert [
        frame.image[0, 0].tolist() for frame in open_sequence(tmp_path, INTRINSICS, 1000)
    ] == colours.tolist()


def test_a_colour_jpeg_that_is_cut_off_is_damaged(tmp_path):
    save(path := tmp_path / "a.jpg", np.full((*SHAPE, 3), (200, 100, 50), np.uint8))
    assert read_image(path)[0, 0] == pytest.approx((200, 100, 50), abs=2)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DynvoError, match="damaged"):
        read_image(path)


def test_a_pgm_keeps_its_values_whatever_its_stated_maximum(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 10000\n" + struct.pack(">HH", 1500, 0))
    assert read_depth(tmp_path / "a.pgm", 1000).tolist() == [[1.5, 0]]


def test_smaller_depth_is_interpolated_on_surfaces_and_not_across_edges(tmp_path):
    slope = np.tile(np.arange(2000, 2160, 10, dtype=np.uint16), (12, 1))
    slope[:, 12:], slope[:2, :2] = 4000, 0
    save(tmp_path / "color/0.png", grey(1))
    save(tmp_path / "depth/0.png", slope)
    (frame,) = open_sequence(tmp_path, INTRINSICS, 1000)
    assert frame.depth[30, 2:42] == pytest.approx(2 + (np.arange(2, 42) - 1.5) / 400)
    assert set(frame.depth[(frame.depth < 2) | (frame.depth > 2.2)]) == {0, 4}


def test_a_depth_scale_given_as_a_multiplier(tmp_path):
    with pytest.raises(DynvoError, match=r"--depth-scale .* give 1000"):
        open_sequence(tum_folder(tmp_path), INTRINSICS, 0.001)


def test_holes_and_channel_order(tmp_path):
    save(tmp_path / "a.png", np.array([[0, 65535, 65534, 500]], np.uint16))
    assert read_depth(tmp_path / "a.png", 1000)[0] == pytest.approx([0, 0, 65.534, 0.5])
    for name in ("b.npy", "b.tiff"):
        save(tmp_path / name, np.array([[np.nan, np.inf, -1, 2.5]], np.float32))
        assert read_depth(tmp_path / name, 1).tolist() == [[0, 0, 0, 2.5]]
    save(tmp_path / "c.png", np.array([[[200, 100, 50, 9]]], np.uint8))
    assert read_image(tmp_path / "c.png").tolist() == [[[200, 100, 50]]]


@pytest.mark.parametrize("side", [8193, 60000])
def test_oversize_images_are_refused_from_their_header(tmp_path, side):
    save(path := tmp_path / "big.png", grey(0))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(DynvoError, match="limit of 8192 pixels"):
        read_image(path)


@pytest.fixture
def colour_kitti(tmp_path):
    """Camera 2 is 6 cm left of camera 0 and 0.5 m left of camera 3. The car turns right on the spot."""
    folder = tmp_path / "sequences/00"
    for name in ("image_2/000000", "image_2/000001", "image_3/000000", "image_3/000001"):
        save(folder / f"{name}.png", grey(1, (*SHAPE, 3)))
    rows = (f"P{n}: 100 0 32 {shift} 0 100 24 0 0 0 1 0\n" for n, shift in enumerate((0, -54, 6, -44)))
    (folder / "calib.txt").write_text("".join(rows))
    (folder / "times.txt").write_text("5.0\n5.1\n")
    (tmp_path / "poses").mkdir()
    (tmp_path / "poses/00.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n0 0 1 0 0 1 0 0 -1 0 0 0\n")
    return folder


def test_kitti_truth_is_moved_to_the_colour_camera(colour_kitti):
    sequence = open_sequence(colour_kitti)
    assert sequence.camera.baseline == pytest.approx(0.5)
    assert [frame.time for frame in sequence] == pytest.approx([0, 0.1])
    assert sequence.truth().poses[1, :3, 3] == pytest.approx([0.06, 0, 0.06])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("times.txt", "0.2\n0.1", "times.txt, line 2: this stamp is not after"),
        ("times.txt", "0.0", "000001.png: has no stamp"),
        ("calib.txt", "P2: 1 2 3", "calib.txt: P2 has 3 numbers, not 12"),
        ("calib.txt", "", "calib.txt: holds no rows"),
        ("../../poses/00.txt", "1 0 0 0 0 1 0 0 0 0 1 0", "has 1 poses for 2 frames"),
    ],
)
def test_bad_kitti_files_are_named(colour_kitti, name, text, message):
    (colour_kitti / name).write_text(text)
    with pytest.raises(DynvoError, match=message):
        open_sequence(colour_kitti).truth()
