"""ROS bags."""

import struct
from itertools import takewhile

import numpy as np
import pytest
import rigs
from bags import RGB, START, compressed, info, raw, rgbd, write_bag
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import CAMERA, SHAPE, depth, grey, pose

from dynvo import DynvoError, open_sequence
from dynvo.datasets.bags import rvl


@pytest.mark.parametrize("name", ["one.bag", "sqlite", "mcap", "sqlite/sqlite.db3", "mcap/mcap.mcap"])
def test_frames_pair_by_their_own_stamps(tmp_path, name):
    """All depth is recorded after all images. The third image has none, and the last one is cut short."""
    images = [("/rgb/image_raw", k / 10, raw(grey(k), "mono8")) for k in range(5)]
    images[4][2][1]["height"] += 1
    depths = [("/depth/image", k / 10 + 0.008, raw(depth(1000 * k), "16UC1")) for k in (0, 1, 3, 4)]
    write_bag(tmp_path / name.split("/")[0], [*images, *depths, ("/rgb/camera_info", 0, info())])
    sequence = open_sequence(tmp_path / name)
    assert [(f.time, f.image[0, 0], f.depth[0, 0]) for f in sequence] == [
        (START + k / 10, k, k) for k in (0, 1, 3)
    ]
    assert ["no depth" in sequence.unreadable[0], "do not fit" in sequence.unreadable[1]] == [True, True]
    assert (sequence.camera.fx, sequence.camera.distortion[0], len(sequence)) == (60, 0.1, 5)
    assert [frame.image[0, 0] for frame in sequence.select(1, 4, 2)] == [1, 3]


@pytest.mark.parametrize(
    ("image", "second"),
    [
        (raw(RGB[..., ::-1].copy(), "bgr8", padding=5), raw(depth(1500).astype(">u2"), "16UC1", padding=2)),
        (raw(np.dstack([RGB, grey(9)]), "rgba8"), raw(np.full(SHAPE, 1.5, np.float32), "32FC1")),
        (
            raw(np.tile(np.uint8([[200, 100], [100, 50]]), (24, 32)), "bayer_rggb8"),
            raw(depth(1500), "mono16"),
        ),
        (
            raw(np.tile(np.uint8([[100, 50], [200, 100]]), (24, 32)), "bayer_gbrg8"),
            compressed(depth(1500), "16UC1; png"),
        ),
        (
            compressed(RGB[..., ::-1], "rgb8; jpeg compressed bgr8"),
            compressed(depth(1500), "16UC1; compressedDepth png", bytes(12)),
        ),
        (
            compressed(RGB[..., ::-1], "png"),
            compressed(depth(5000), "32FC1; compressedDepth", struct.pack("<iff", 0, 9000, -1000)),
        ),
    ],
)
def test_encodings(tmp_path, image, second):
    (frame,) = open_sequence(write_bag(tmp_path / "a.bag", rgbd(image, second)))
    assert frame.image.shape == RGB.shape and np.abs(frame.image - RGB.astype(int)).max() <= 2
    assert (frame.depth == 1.5).all()


def test_a_rectified_topic_has_no_distortion(tmp_path):
    assert (
        open_sequence(write_bag(tmp_path / "a.bag", rgbd(name="image_rect_color"))).camera.distortion is None
    )


@pytest.mark.parametrize(("model", "name"), [("radtan", "plumb_bob"), ("equidistant", "equidistant")])
def test_raw_stereo_is_rectified_from_camera_info(tmp_path, model, name):
    messages = []
    for side, image, krp in zip(("left", "right"), rigs.spot_images(model), rigs.ros_stereo(), strict=True):
        calibration = info(*krp, [*rigs.LENSES[model], 0], name, rigs.SIZE)
        messages += [(f"/{side}/image_raw", 0, raw(image, "mono8")), (f"/{side}/camera_info", 0, calibration)]
    rigs.assert_sees_the_spot(open_sequence(write_bag(tmp_path / "mcap", messages)))


def test_aligned_depth_is_chosen_and_unaligned_depth_refused(tmp_path):
    extra = [
        ("/camera/rgb/image_raw/compressed", 0, compressed(RGB, "png")),
        ("/camera/aligned/image_raw", 0, raw(depth(2000), "16UC1")),
        ("/camera/depth/camera_info", 0, info(CAMERA.scaled(0.6, 0.6).matrix)),
    ]
    path = write_bag(tmp_path / "a.bag", rgbd() + extra, {"/camera/depth/image": "infrared"})
    assert [frame.depth[0, 0] for frame in open_sequence(path)] == [2]
    with pytest.raises(DynvoError, match="is from another camera"):
        open_sequence(path, topics=["/camera/rgb/image_raw", "/camera/depth/image"])


def test_unaligned_depth_is_refused_where_frames_have_no_names(tmp_path):
    messages = [
        ("/device_0/Color_0/image/data", 0, raw(RGB, "rgb8")),
        ("/device_0/Color_0/info/camera_info", 0, info()),
        ("/device_0/Depth_0/image/data", 0, raw(depth(1), "mono16")),
        ("/device_0/Depth_0/info/camera_info", 0, info(CAMERA.scaled(0.6, 0.6).matrix)),
    ]
    with pytest.raises(DynvoError, match="is from another camera"):
        open_sequence(write_bag(tmp_path / "a.bag", messages, {topic: "0" for topic, _, _ in messages}))


def test_two_candidates_are_listed(tmp_path):
    path = write_bag(tmp_path / "a.bag", [*rgbd(), ("/camera/rgb/mono", 0, raw(grey(7), "mono8"))])
    with pytest.raises(DynvoError, match=r"--topics /camera/rgb/image_raw,/camera/depth/image or .*/mono,"):
        open_sequence(path)
    assert [
        f.image[0, 0] for f in open_sequence(path, topics=["/camera/rgb/mono", "/camera/depth/image"])
    ] == [7]


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (rgbd()[1:], "no calibration is known"),
        (rgbd()[:2], "found no image with depth.*/camera/rgb/image_raw"),
        (rgbd(raw(RGB, "nv12")), "the encoding 'nv12'"),
        ([("/camera/depth/image", 1, raw(depth(1), "16UC1")), *rgbd()], "the stamps go backwards"),
    ],
)
def test_bad_bags_are_explained(tmp_path, messages, message):
    with pytest.raises(DynvoError, match=f"a.bag.*{message}"):
        list(open_sequence(write_bag(tmp_path / "a.bag", messages)))


@pytest.mark.parametrize("name", ["one.bag", "sqlite/sqlite.db3", "mcap/mcap.mcap"])
def test_a_bag_that_was_cut_off(tmp_path, name):
    write_bag(tmp_path / name.split("/")[0], rgbd())
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:6000])
    with pytest.raises(DynvoError, match="cannot be read as a bag"):
        open_sequence(tmp_path / name)


def rvl_bytes(values):
    """Written from the paper, a nibble at a time."""
    numbers, last, rest = [], 0, list(values)
    while rest:
        zeros = next((n for n, value in enumerate(rest) if value), len(rest))
        run = list(takewhile(bool, rest[zeros:]))
        numbers += [zeros, len(run)]
        for value in run:
            numbers.append(2 * abs(value - last) - (value < last))
            last = value
        rest = rest[zeros + len(run) :]
    digits = ""
    for number in numbers:
        octal = [int(digit) for digit in reversed(f"{number:o}")]
        digits += "".join(f"{digit + 8:x}" for digit in octal[:-1]) + str(octal[-1])
    return b"".join(bytes.fromhex(digits[n : n + 8].ljust(8, "0"))[::-1] for n in range(0, len(digits), 8))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.one_of(st.just(0), st.integers(0, 65535)), min_size=1, max_size=50))
def test_rvl_gives_back_what_was_packed(values):
    assert rvl.decode(np.frombuffer(rvl_bytes(values), np.uint8), len(values)).tolist() == values


def test_rvl_depth_in_a_bag(tmp_path):
    content = bytes(12) + struct.pack("<II", *SHAPE[::-1]) + rvl_bytes(depth(1500).ravel().tolist())
    whole, cut = (
        ("CompressedImage", {"format": "16UC1; compressedDepth rvl", "data": np.frombuffer(data, np.uint8)})
        for data in (content, content[:99])
    )
    later = [(topic, 1, content) for topic, _, content in rgbd(None, cut)]
    sequence = open_sequence(write_bag(tmp_path / "a.bag", rgbd(None, whole) + later))
    assert [(frame.depth == 1.5).all() for frame in sequence] == [True]
    assert "damaged RVL" in sequence.unreadable[0]


def moments(*seconds):
    return [
        (topic, time + n / 100, content) for time in seconds for n, (topic, _, content) in enumerate(rgbd())
    ]


def test_without_header_stamps_the_bags_own_times_are_used(tmp_path):
    sequence = open_sequence(write_bag(tmp_path / "a.bag", moments(0, 0.1, 0.2), arrivals=True))
    assert [frame.time - START for frame in sequence] == pytest.approx([0.01, 0.11, 0.21], abs=1e-6)
    assert "header stamps are empty" in sequence.notes[-1]


def test_a_few_unstamped_or_repeated_messages_are_passed_over(tmp_path):
    unstamped = [(topic, -START, content) for topic, _, content in rgbd()]
    sequence = open_sequence(
        write_bag(tmp_path / "a.bag", unstamped + moments(0, 1, 1) + unstamped + moments(2))
    )
    assert [round(frame.time - START) for frame in sequence] == [0, 1, 2]


def test_the_parts_of_a_split_bag_are_one_run(tmp_path):
    for part in (9, 10):  # only the first has CameraInfo
        messages = [each for each in moments(part, part + 0.5) if part == 9 or "info" not in each[0]]
        write_bag(tmp_path / f"walk_{part}.bag", messages, arrivals=True)
    assert [round(frame.time - START, 1) for frame in open_sequence(tmp_path)] == [9, 9.5, 10, 10.5]
    assert any(
        "walk_10.bag seems to be its next" in note for note in open_sequence(tmp_path / "walk_9.bag").notes
    )
    write_bag(tmp_path / "other.bag", moments(99), arrivals=True)
    with pytest.raises(DynvoError, match="not the parts of one recording"):
        open_sequence(tmp_path)


def test_binning_and_a_region_of_interest(tmp_path):
    """The sensor's pixel (100.5, 50.5) is the middle of the first 2×2 block of the region."""
    kind, fields = info(np.array([[120, 0, 100.5 + 62], [0, 122, 50.5 + 46], [0, 0, 1]]), size=(640, 480))
    window = {"binning_x": 2, "binning_y": 2, "roi": (100, 50, 96, 128)}
    sequence = open_sequence(
        write_bag(tmp_path / "a.bag", [("/camera/rgb/camera_info", 0, (kind, fields | window)), *rgbd()[1:]])
    )
    assert (*sequence.camera.intrinsics, len(list(sequence))) == (60, 61, 31, 23, 1)


@pytest.mark.parametrize(("form", "shape"), [("mono8", SHAPE), ("", (*SHAPE, 3))])
def test_a_bayer_jpeg_may_be_grey_already(tmp_path, form, shape):
    image = compressed(grey(90), f"bayer_rggb8; jpeg compressed {form}")
    assert [frame.image.shape for frame in open_sequence(write_bag(tmp_path / "a.bag", rgbd(image)))] == [
        shape
    ]


def stereo_bag(path, pair, infos, camera="/stereo", encoding="mono8"):
    messages = []
    for side, image, calibration in zip(("left", "right"), pair, infos, strict=True):
        messages += [(f"{camera}/{side}/image_raw", 0, raw(image, encoding))]
        messages += [(f"{camera}/{side}/camera_info", 0, calibration)]
    return open_sequence(write_bag(path, messages))


def wide_info(r=None, x=0.0, k=rigs.WIDE, d=(0,) * 5):
    return info(k, r, rigs.WIDE @ pose((x, 0, 0))[:3], d, size=rigs.WIDE_SIZE)


@pytest.mark.parametrize("camera", ["/zed2", "/front"])
def test_a_zeds_raw_rotation_is_in_body_axes(tmp_path, camera):
    """The right camera looks down by 0.02 and right by 0.03: about y and -z, with x forward and z up."""
    pair = rigs.room_pairs(np.linalg.inv(pose((rigs.BASELINE, 0, 0), (-0.02, 0.03, 0))))[0]
    infos = wide_info(), wide_info(pose(rotation=(0, 0.02, -0.03))[:3, :3], -rigs.BASELINE)
    assert rigs.far_wall(stereo_bag(tmp_path / "a.bag", pair, infos, camera)) == pytest.approx(4, rel=0.04)


def test_rectified_16_bit_images_under_a_raw_name_with_the_wrong_sign(tmp_path):
    lens = {"k": rigs.WIDE * [[1.3], [1.3], [1]], "d": (-0.3, 0.1, 0, 0, 0)}
    infos = wide_info(**lens), wide_info(pose(rotation=(0.02, 0, 0))[:3, :3], rigs.BASELINE, **lens)
    pair = [image.astype(np.uint16) * 16 for image in rigs.room_pairs()[0]]
    sequence = stereo_bag(tmp_path / "a.bag", pair, infos, encoding="16UC1")
    assert (rigs.far_wall(sequence), sequence.rectifier) == (pytest.approx(4, rel=0.04), None)
