"""ROS bags, written here by rosbags."""

import struct

import cv2
import numpy as np
import pytest
import rigs
from recordings import CAMERA, SHAPE, depth, grey
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from dynvo import DynvoError, open_sequence

START = 1_700_000_000
RGB = np.full((*SHAPE, 3), (200, 100, 50), np.uint8)


def raw(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    fields = {"height": len(pixels), "width": pixels.shape[1], "encoding": encoding, "step": rows.shape[1]}
    return "Image", fields | {"is_bigendian": int(pixels.dtype.byteorder == ">"), "data": rows.ravel()}


def compressed(pixels, format, header=b""):
    data = header + cv2.imencode(".jpg" if "jpeg" in format else ".png", pixels)[1].tobytes()
    return "CompressedImage", {"format": format, "data": np.frombuffer(data, np.uint8)}


def info(k=CAMERA.matrix, r=None, p=None, d=(0.1, 0, 0, 0, 0), model="plumb_bob", size=SHAPE[::-1]):
    r, p = np.eye(3) if r is None else r, k @ np.eye(3, 4) if p is None else p
    fields = {"width": size[0], "height": size[1], "distortion_model": model, "binning_x": 0, "binning_y": 0}
    return "CameraInfo", fields | {
        name: np.ravel(v).astype(float) for name, v in zip("krpd", (k, r, p, d), strict=True)
    }


def write_bag(path, messages, frames=None):
    """`messages` are (topic, seconds, content), in the order of recording. The suffix picks the storage."""
    one = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if one else Stores.LATEST)
    plugin = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
    connections, types = {}, store.types
    with rosbag1.Writer(path) if one else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for received, (topic, seconds, (kind, fields)) in enumerate(messages):
            name = f"sensor_msgs/msg/{kind}"
            stamp = types["builtin_interfaces/msg/Time"](START + int(seconds), round(seconds % 1 * 1e9))
            header = types["std_msgs/msg/Header"](*[0] * one, stamp, (frames or {}).get(topic, "camera"))
            fields = {key.upper() if one and len(key) == 1 else key: value for key, value in fields.items()}
            if kind == "CameraInfo":
                fields["roi"] = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            serialize = store.serialize_ros1 if one else store.serialize_cdr
            writer.write(
                connections[topic], received + 1, serialize(types[name](header=header, **fields), name)
            )
    return path


def rgbd(image=None, second=None, name="image_raw"):
    return [
        ("/camera/rgb/camera_info", 0, info()),
        (f"/camera/rgb/{name}", 0, image or raw(RGB, "rgb8")),
        ("/camera/depth/image", 0, second or raw(depth(1500), "16UC1")),
    ]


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
