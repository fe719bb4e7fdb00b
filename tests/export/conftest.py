"""A run of the demo's room with true poses, whose labels miss the lower part of every mover."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from recordings import ScriptedOdometry, live_result

from dynvo import Config
from dynvo.datasets import Frame, Sequence
from dynvo.imaging.lens import Lens
from dynvo.pipeline import track_sequence
from dynvo.result import Mask
from dynvo.scenes import demo_scene

SIZE, COUNT, STEP = (120, 160), 30, 0.15
MOUNT = [[0, 0, 1, 0.5], [-1, 0, 0, 0], [0, -1, 0, 0.2], [0, 0, 0, 1]]


@pytest.fixture(scope="session")
def room(tmp_path_factory):
    """The recording has a bent lens, and two frames in three are blurred. `views` are sharp and straight."""
    scene = demo_scene(size=SIZE)
    views, camera = (
        [scene.render(k * STEP) for k in range(COUNT)],
        replace(scene.camera, distortion=[0.2, 0, 0, 0]),
    )
    pixels = np.indices(SIZE[::-1], np.float32).T.reshape(-1, 1, 2)
    places = cv2.undistortPoints(pixels, camera.matrix, np.array(camera.distortion), P=camera.matrix)

    def bent(values, interpolation=cv2.INTER_NEAREST):
        return cv2.remap(values, places.reshape(*SIZE, 2), None, interpolation)

    frames = [
        Frame(
            100 + k * STEP,
            cv2.blur(bent(view.image, cv2.INTER_CUBIC), (5, 5) if k % 3 else (1, 1)),
            bent(view.depth),
        )
        for k, view in enumerate(views)
    ]
    T_world_scene = np.linalg.inv(views[0].pose)
    poses, lens = T_world_scene @ [view.pose for view in views], Lens(camera, SIZE, 90_000)

    class Perfect(ScriptedOdometry):
        def result(self, k, time, shape):
            labels, T_world_walker = (
                bent(views[k].labels.astype(np.uint16)),
                T_world_scene @ views[k].movers[1],
            )
            labels[90:] = 0
            walker = replace(
                live_result(1).objects[0], id=1, centre=T_world_walker[:3, 3], axes=T_world_walker[:3, :3]
            )
            seen = {"objects": [walker], "depth": lens.depth(frames[k].depth), "mask": Mask.encode(labels)}
            robot = {
                "odom_pose": live_result(k).pose,
                "twist": np.array([0, 0, 1.5, 0, -0.2, 0]),
                "gravity": T_world_scene[:3, 1],
            }
            return replace(live_result(k, time), pose=poses[k], **seen, **robot)

        def poses(self):
            return poses

        def describe(self):
            return super().describe() | {"settings": self.config.model_dump()}

    folder, sequence = tmp_path_factory.mktemp("room"), Sequence("room", camera, frames)
    track_sequence(
        sequence, Perfect(config=Config(camera_to_body=MOUNT)), folder, static_map=True, voxel=0.05
    )
    return SimpleNamespace(folder=folder, sequence=sequence, views=views, poses=poses, camera=scene.camera)
