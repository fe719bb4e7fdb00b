"""Each data set is read back as its tool reads it, and held to the scene that was rendered."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from dynvo.errors import InputError, OutputError
from dynvo.export import export
from dynvo.results.ply import NORMAL, POSITION, columns, read_ply

pytestmark = pytest.mark.slow


def floating(room, points):
    """The share of these world points that some view of the scene sees through, by over a tenth."""
    through = np.zeros(len(points), bool)
    for view, pose in zip(room.views, room.poses, strict=True):
        x, y, z = room.camera.matrix @ ((points - pose[:3, 3]) @ pose[:3, :3]).T
        u, v = np.rint([x / z, y / z]).astype(int)
        seen = (z > 0) & (u >= 0) & (u < 160) & (v >= 0) & (v < 120)
        through[seen] |= cv2.erode(view.depth, np.ones((5, 5)))[v[seen], u[seen]] > 1.1 * z[seen]
    return through.mean()


def test_the_map_is_upright_with_normals_and_has_no_ghosts(room):
    cloud = pytest.importorskip("open3d").io.read_point_cloud(room.folder / "map.ply")
    T_map_world = np.array(json.loads((room.folder / "summary.json").read_text())["map"]["T_map_world"])
    points, normals = np.asarray(cloud.points), np.asarray(cloud.normals)
    floor = np.abs(points[:, 2] - (T_map_world @ np.linalg.inv(room.views[0].pose))[2, 3]) < 0.01
    assert floor.mean() > 0.03 and np.median(normals[floor, 2]) > 0.99
    assert np.median(cloud.compute_nearest_neighbor_distance()) == pytest.approx(0.05, abs=0.015)
    assert floating(room, (points - T_map_world[:3, 3]) @ T_map_world[:3, :3]) < 0.001


def test_nerfstudio_gets_sharp_straight_frames_and_masks_that_hide_whole_movers(room, tmp_path):
    export(room.folder, "nerfstudio", tmp_path, room.sequence, frames=7)
    meta = json.loads((tmp_path / "transforms.json").read_text())
    numbers = [int(frame["file_path"][-10:-4]) for frame in meta["frames"]]
    assert len(numbers) == 7 and not np.any(np.mod(numbers, 3)) and np.diff(numbers).max() <= 9
    vertices = read_ply(tmp_path / meta["ply_file_path"])
    points, hidden, shown = columns(vertices, POSITION), [], []
    for frame, view in zip(meta["frames"], (room.views[k] for k in numbers), strict=True):
        image, depth, mask = (
            cv2.imread(tmp_path / frame[f"{key}path"], -1) for key in ("file_", "depth_file_", "mask_")
        )
        assert (mask.dtype, depth.dtype, mask.shape) == (np.uint8, np.uint16, (meta["h"], meta["w"]))
        assert np.abs(image[..., ::-1] - view.image.astype(float))[mask > 0].mean() < 4
        assert np.median(np.abs(depth / 1000 - view.depth)[mask > 0]) < 0.005 and not depth[mask == 0].any()
        hidden += [*(mask[90:][view.labels[90:] > 0] == 0)]
        shown.append(mask[view.labels == 0].mean() / 255)
        # Its camera looks along -z with y up, and the first pixel's centre is at 0.5.
        pose = np.array(frame["transform_matrix"])
        x, y, z = ((points - pose[:3, 3]) @ pose[:3, :3]).T
        u, v = np.floor([meta["cx"] - meta["fl_x"] * x / z, meta["cy"] + meta["fl_y"] * y / z]).astype(int)
        seen = (u >= 0) & (u < meta["w"]) & (v >= 0) & (v < meta["h"])
        assert np.median(np.abs(view.depth[v[seen], u[seen]] + z[seen])) < 0.01
    assert [meta["cx"], meta["cy"]] == [80, 60]
    assert len(hidden) > 200 and np.mean(hidden) > 0.9 and np.mean(shown) > 0.4
    assert np.linalg.norm(columns(vertices, NORMAL), axis=1) == pytest.approx(1, abs=1e-5)


def test_colmap_reads_a_model_whose_points_project_onto_their_pixels(room, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    export(room.folder, "colmap", tmp_path, room.sequence, frames=5)
    model = pycolmap.Reconstruction(tmp_path / "sparse/0")
    assert model.num_reg_images() == 5 and model.num_points3D() > 1000
    assert model.compute_mean_reprojection_error() < 0.01
    for image in model.images.values():
        view, observed = room.views[int(image.name[6:12])], image.get_observation_points2D()
        assert (tmp_path / "images" / image.name).is_file() and (
            tmp_path / f"masks/{image.name}.png"
        ).is_file()
        if observed:
            u, v = np.array([point.xy for point in observed], int).T
            points = [model.points3D[point.point3D_id] for point in observed]
            depths = (image.cam_from_world() * np.array([point.xyz for point in points]))[:, 2]
            assert np.median(np.abs(view.depth[v, u] - depths)) < 0.01
            assert (
                np.median(np.abs(view.image[v, u] - np.array([point.color for point in points], float))) < 8
            )


def test_open3d_fuses_a_room_with_no_legs(room, tmp_path):
    open3d = pytest.importorskip("open3d")
    export(room.folder, "open3d", tmp_path, room.sequence, frames=12)
    io, integration = open3d.io, open3d.pipelines.integration
    cameras, logged = (
        io.read_pinhole_camera_trajectory(tmp_path / f"trajectory.{kind}").parameters
        for kind in ("json", "log")
    )
    assert [camera.extrinsic for camera in logged] == pytest.approx(
        np.array([camera.extrinsic for camera in cameras]), abs=1e-6
    )
    assert io.read_pinhole_camera_intrinsic(tmp_path / "intrinsic.json").intrinsic_matrix == pytest.approx(
        room.camera.matrix
    )
    volume = integration.UniformTSDFVolume(
        8, 100, 0.16, integration.TSDFVolumeColorType.RGB8, np.array([-4.0, -4, 0])
    )
    for camera, *paths in zip(
        cameras, *(sorted((tmp_path / kind).iterdir()) for kind in ("color", "depth")), strict=True
    ):
        pair = open3d.geometry.RGBDImage.create_from_color_and_depth(
            *map(io.read_image, paths), 1000, 10, False
        )
        volume.integrate(pair, camera.intrinsic, camera.extrinsic)
    points = np.asarray(volume.extract_point_cloud().points)
    assert len(points) > 1500 and floating(room, points) < 0.001


def test_an_export_replaces_only_an_export_and_needs_the_same_recording(room, tmp_path):
    export(room.folder, "open3d", tmp_path, room.sequence, frames=2)
    with pytest.raises(OutputError, match="--overwrite"):
        export(room.folder, "nerfstudio", tmp_path, room.sequence)
    (tmp_path / "color/mine.jpg").touch()
    export(room.folder, "nerfstudio", tmp_path, room.sequence, frames=2, overwrite=True)
    assert [path.name for path in (tmp_path / "color").iterdir()] == ["mine.jpg"]
    others = {
        "has no frame at": room.sequence.select(stop=3),
        "but the run had": replace(room.sequence, camera=room.camera),
    }
    for message, other in others.items():
        with pytest.raises(InputError, match=message):
            export(room.folder, "nerfstudio", tmp_path, other, overwrite=True)
    assert len(list((tmp_path / "images").iterdir())) == 2
