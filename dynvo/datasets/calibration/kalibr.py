"""Kalibr's camera chains and IMU files, and EuRoC's sensor.yaml, which has the same names."""

from dataclasses import replace

import numpy as np

from dynvo.camera import Imu
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section

IMU_NOISE = {
    "gyroscope_noise": "gyroscope_noise_density",
    "accelerometer_noise": "accelerometer_noise_density",
    "gyroscope_walk": "gyroscope_random_walk",
    "accelerometer_walk": "accelerometer_random_walk",
}


def recognises(file: Section) -> bool:
    return isinstance(file.get("cam0"), dict) or (file.has("intrinsics") and file.has("resolution"))


def read(file: Section) -> list[Rig]:
    first = file.part("cam0") if file.has("cam0") else file
    T_left_imu = _from_imu(first)
    rig = Rig(
        file.source,
        _optics(first),
        _optics(file.part("cam1")) if file.has("cam1") else None,
        imu=None if T_left_imu is None else Imu(T_left_imu),
        imu_clock_offset=first.number("timeshift_cam_imu", default=0),
    )
    if rig.right and file.part("cam1").has("T_cn_cnm1"):
        rig = rig.with_pose(file.part("cam1").pose("T_cn_cnm1"))
    return [rig]


def describes_imu(file: Section) -> bool:
    return not recognises(file) and file.has("imu0", *IMU_NOISE.values())


def with_imu(rig: Rig, file: Section) -> Rig:
    """Adds an IMU's file to a rig that has the IMU's pose, or that of EuRoC's body."""
    if not rig.imu:
        return rig
    file = file.part("imu0") if file.has("imu0") else file
    noise = {ours: file.number(theirs) for ours, theirs in IMU_NOISE.items() if file.has(theirs)}
    T_body_imu = file.pose("T_BS") if file.has("T_BS") else np.eye(4)
    positive = {name: sigma for name, sigma in noise.items() if sigma > 0}
    return replace(
        rig, imu=Imu(rig.imu.T_camera_imu @ T_body_imu, **positive), imu_topic=file.get("rostopic")
    )


def _optics(camera: Section) -> Optics:
    if (kind := str(camera.get("camera_model") or "pinhole").lower()) != "pinhole":
        raise camera.error(f"the camera model {kind!r} is not supported; use pinhole")
    names = "distortion_coeffs", "distortion_coefficients"
    distortion = camera.array((-1,), *names) if camera.get(*names) else None
    T_camera_imu = _from_imu(camera)
    return Optics.of(
        camera.array((4,), "intrinsics"),
        distortion,
        model=str(camera.get("distortion_model") or "radtan").lower(),
        size=camera.size(),
        T_camera_rig=np.eye(4) if T_camera_imu is None else T_camera_imu,
        is_model_known=camera.has("distortion_model") or distortion is None or len(distortion) != 4,
        topic=str(camera.get("rostopic") or "") or None,
    )


def _from_imu(camera: Section) -> np.ndarray | None:
    if camera.has("T_cam_imu"):
        return camera.pose("T_cam_imu")
    inverses = "T_imu_cam", "T_BS"
    return np.linalg.pinv(camera.pose(*inverses)).round(15) if camera.has(*inverses) else None
