"""ROS bags, written by rosbags."""

import cv2
import numpy as np
from recordings import CAMERA, SHAPE, depth
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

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


def write_bag(path, messages, frames=None, arrivals=False):
    """`messages` are (topic, seconds, content), in the order of recording. The suffix picks the storage.

    With `arrivals`, the seconds are when the bag received them, and the headers have no stamps.
    """
    one = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if one else Stores.LATEST)
    plugin = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
    connections, types = {}, store.types
    with rosbag1.Writer(path) if one else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for received, (topic, seconds, (kind, fields)) in enumerate(messages):
            name = f"{'tf2' if kind == 'TFMessage' else 'sensor'}_msgs/msg/{kind}"
            nanoseconds = START * 10**9 + round(seconds * 1e9)
            stamp = types["builtin_interfaces/msg/Time"](*divmod(0 if arrivals else nanoseconds, 10**9))
            header = types["std_msgs/msg/Header"](*[0] * one, stamp, (frames or {}).get(topic, "camera"))
            fields = {key.upper() if one and len(key) == 1 else key: value for key, value in fields.items()}
            if kind == "CameraInfo":
                fields["roi"] = types["sensor_msgs/msg/RegionOfInterest"](*fields.get("roi", [0] * 4), False)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            message = types[name](**fields | ({} if kind == "TFMessage" else {"header": header}))
            serialize = store.serialize_ros1 if one else store.serialize_cdr
            writer.write(
                connections[topic], nanoseconds if arrivals else received + 1, serialize(message, name)
            )
    return path


def rgbd(image=None, second=None, name="image_raw"):
    return [
        ("/camera/rgb/camera_info", 0, info()),
        (f"/camera/rgb/{name}", 0, image or raw(RGB, "rgb8")),
        ("/camera/depth/image", 0, second or raw(depth(1500), "16UC1")),
    ]
