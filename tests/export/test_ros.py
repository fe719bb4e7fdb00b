from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from recordings import live_result, pose
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from dynvo.errors import OutputError
from dynvo.export import export

pytestmark = pytest.mark.slow
ROS_FROM_SCENE = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # the scene's y is down


def read_bag(path):
    """With the definitions that the bag itself carries."""
    found = defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            found[connection.topic].append(reader.deserialize(data, connection.msgtype))
    return found


def xyz(value):
    return np.array([value.x, value.y, value.z])


def matrix(translation, rotation):
    return pose(xyz(translation), Rotation.from_quat([*xyz(rotation), rotation.w]).as_rotvec())


def links(*messages):
    return {
        (link.header.frame_id, link.child_frame_id): matrix(
            link.transform.translation, link.transform.rotation
        )
        for message in messages
        for link in message.transforms
    }


def test_a_bag_has_the_robots_frames_its_movers_and_the_map(room, tmp_path):
    export(room.folder, "mcap", tmp_path)
    bag = read_bag(tmp_path)
    counts = {topic: len(messages) for topic, messages in bag.items()}
    assert counts == {"/tf_static": 1, "/static_map": 1, "/tf": 30, "/odom": 30, "/movers": 30}
    chain, scenes = ["map", "odom", "base_link", "camera_link", "camera_optical_frame"], []
    for k in (0, 17):
        tree, odometry = links(bag["/tf_static"][0], bag["/tf"][k]), bag["/odom"][k]
        steps = [tree[pair] for pair in pairwise(chain)]
        assert steps[2] == pytest.approx(pose((0.5, 0, 0.2)))
        assert matrix(odometry.pose.pose.position, odometry.pose.pose.orientation) == pytest.approx(steps[1])
        assert odometry.header.stamp.sec + odometry.header.stamp.nanosec / 1e9 == pytest.approx(
            100 + 0.15 * k
        )
        T_odom_camera = np.linalg.multi_dot(steps[1:])
        scenes.append(
            (
                np.linalg.multi_dot(steps) @ np.linalg.inv(room.views[k].pose),
                T_odom_camera @ np.linalg.inv(live_result(k).pose),
            )
        )
    assert np.array(scenes[0]) == pytest.approx(np.array(scenes[1]), abs=1e-6)
    T_map_scene = scenes[0][0]
    assert T_map_scene[:3, 1] == pytest.approx([0, 0, -1], abs=1e-6)
    # The camera goes forward at 1.5 m/s and turns left at 0.2 rad/s, so the base behind it slides right.
    assert [*xyz(odometry.twist.twist.linear), *xyz(odometry.twist.twist.angular)] == pytest.approx(
        [1.5, -0.1, 0, 0, 0, 0.2]
    )

    clear, box, _, name = bag["/movers"][17].markers
    assert (clear.action, box.type, box.id, box.header.frame_id, name.text) == (3, 1, 1, "map", "1: 1.1 m/s")
    walker = T_map_scene @ room.views[17].movers[1]
    walker[:3, :3] = walker[:3, :3] @ ROS_FROM_SCENE.T
    assert matrix(box.pose.position, box.pose.orientation) == pytest.approx(walker, abs=1e-4)
    assert xyz(box.scale) == pytest.approx([0.3, 0.5, 1.5])

    (cloud,) = bag["/static_map"]
    heights = cloud.data.view("<f4").reshape(cloud.width, -1)[:, 2]
    assert np.mean(np.abs(heights - T_map_scene[2, 3]) < 0.02) > 0.05  # the floor


def test_mcaps_own_reader_takes_the_single_file_and_only_that_is_replaced(room, tmp_path):
    for overwrite in (False, True):
        export(room.folder, "mcap", tmp_path / "run.mcap", overwrite=overwrite)
    with (tmp_path / "run.mcap").open("rb") as file:
        reader = pytest.importorskip("mcap.reader").make_reader(file, validate_crcs=True)
        kinds = [(schema.name, channel.message_encoding) for schema, channel, _ in reader.iter_messages()]
    assert kinds.count(("nav_msgs/msg/Odometry", "cdr")) == 30
    (tmp_path / "run.mcap").write_text("mine")
    with pytest.raises(OutputError, match="was not written by dynvo"):
        export(room.folder, "mcap", tmp_path / "run.mcap", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_results_of_format_1_make_a_bag(shared, tmp_path):
    report = export(shared / "released/b7c1daa/results", "mcap", tmp_path)
    bag = read_bag(tmp_path)
    assert "no /static_map" in report["notes"][0] and len(bag["/odom"]) == 40
    assert 0.05 < np.linalg.norm(xyz(bag["/odom"][20].twist.twist.linear)) < 2
