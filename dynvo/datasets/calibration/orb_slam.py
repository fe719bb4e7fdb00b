"""The settings files of ORB-SLAM2 and ORB-SLAM3."""

from dataclasses import replace

import numpy as np

from dynvo.camera import Imu
from dynvo.datasets.calibration import named
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section

IMU_NOISE = {
    "gyroscope_noise": "IMU.NoiseGyro",
    "accelerometer_noise": "IMU.NoiseAcc",
    "gyroscope_walk": "IMU.GyroWalk",
    "accelerometer_walk": "IMU.AccWalk",
}
DEPTH_SCALE, LEFT_FROM_RIGHT = ("DepthMapFactor", "RGBD.DepthMapFactor"), ("Tlr", "Stereo.T_c1_c2")


def recognises(file: Section) -> bool:
    return file.has("Camera.fx", "Camera1.fx")


def read(file: Section) -> list[Rig]:
    rig = Rig(file.source, _optics(file, "Camera1." if file.has("Camera1.fx") else "Camera."))
    if file.has(*DEPTH_SCALE):  # its baseline is then a made-up one
        rig = replace(rig, depth_scale=file.number(*DEPTH_SCALE) or 1)
    elif file.has("LEFT.K"):
        rig = Rig(file.source, _unrectified(file, "LEFT."), _unrectified(file, "RIGHT."))
    elif file.has(*LEFT_FROM_RIGHT):
        rig = replace(rig, right=_optics(file, "Camera2.")).with_pose(
            np.linalg.pinv(file.pose(*LEFT_FROM_RIGHT))
        )
    elif file.has("Camera.bf", "Stereo.b"):
        # The size is left out: ORB-SLAM2 never reads it, and its own file for KITTI 04 to 12 has it wrong.
        baseline = file.number("Stereo.b", default=0) or file.number("Camera.bf") / rig.camera.fx
        rig = Rig(file.source, replace(rig.left, size=None)).with_baseline(baseline)
    if file.has("Tbc", "IMU.T_b_c1"):
        noise = {ours: file.number(theirs) for ours, theirs in IMU_NOISE.items() if file.has(theirs)}
        rig = replace(rig, imu=Imu(np.linalg.pinv(file.pose("Tbc", "IMU.T_b_c1")), **noise))
    return [rig]


def _optics(file: Section, prefix: str) -> Optics:
    is_fisheye = file.get("Camera.type") == "KannalaBrandt8"
    return replace(named.optics(file, prefix, is_fisheye), size=file.size("Camera."))


def _unrectified(file: Section, prefix: str) -> Optics:
    raw = Optics(
        file.array((3, 3), prefix + "K"), "radtan", file.array((-1,), prefix + "D"), file.size(prefix)
    )
    return raw.with_rectification(file.array((3, 3), prefix + "R"), file.array((3, 4), prefix + "P"))
