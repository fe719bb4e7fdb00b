"""Data sets for nerfstudio, COLMAP and Open3D. Poses and points are in the run's world."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dynvo.errors import require_extra
from dynvo.export.photos import Album, Photo, make_album
from dynvo.export.run import Run
from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import inverse
from dynvo.results import files
from dynvo.results.folder import OutputFolder
from dynvo.results.ply import COLOUR, POSITION, columns, ply_bytes

POINTS = "points.ply"
FILES = (
    r"(images|color)/frame_\d+\.jpg|(depth|masks)/frame_\d+(\.jpg)?\.png|points\.ply|trajectory\.log"
    r"|(transforms|intrinsic|trajectory)\.json|sparse/0/(cameras|images|points3D|rigs|frames)\.bin"
)
T_CAMERA_OPENGL = np.diag([1.0, -1, -1, 1])  # OpenGL's y is up, and its z backward
HALF_PIXEL = 0.5  # nerfstudio and COLMAP count from the first pixel's corner, and we from its centre
MOST_SPARSE_POINTS = 100_000


def write_data_set(
    run: Run, tool: str, out: Path, count: int | None, voxel: float | None, overwrite: bool
) -> dict[str, Any]:
    if tool == "colmap":
        require_extra("pycolmap", "export")
    folder = OutputFolder(out)
    folder.check(FILES, FILES, overwrite)
    album = make_album(run, count, voxel)
    described = {"nerfstudio": _nerfstudio, "colmap": _colmap, "open3d": _open3d}[tool](album)
    with folder.locked():
        folder.clear(FILES, FILES, overwrite)
        for number, photo in enumerate(album.photos):
            contents = photo.jpeg, *map(files.png, album.depth_and_mask(number))
            folder.replace(dict(zip(_names(photo, tool), contents, strict=True)))
        folder.replace(
            described | {POINTS: ply_bytes(album.cloud.vertices, f"voxel_size {album.cloud.voxel:.6g}")}
        )
    return {"exported_frames": len(album.photos), "points": len(album.cloud.vertices)}


def _names(photo: Photo, tool: str) -> tuple[str, str, str]:
    """Of the image, the depth and the mask."""
    stem = f"frame_{photo.frame:06d}"
    mask = f"masks/{stem}.jpg.png" if tool == "colmap" else f"masks/{stem}.png"
    return f"{'color' if tool == 'open3d' else 'images'}/{stem}.jpg", f"depth/{stem}.png", mask


def _nerfstudio(album: Album) -> dict[str, bytes]:
    frames = [
        dict(zip(("file_path", "depth_file_path", "mask_path"), _names(photo, "nerfstudio"), strict=True))
        | {"transform_matrix": photo.T_world_camera @ T_CAMERA_OPENGL}
        for photo in album.photos
    ]
    camera = dict(
        zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), (*_from_corner(album), *album.size), strict=True)
    )
    content = {"camera_model": "OPENCV", **camera, "ply_file_path": POINTS, "frames": frames}
    return {"transforms.json": files.json_bytes(content)}


def _colmap(album: Album) -> dict[str, bytes]:
    """A point's track has the first and the last photo whose depth confirms it, at its projections."""
    import pycolmap

    model, cloud = pycolmap.Reconstruction(), album.cloud
    width, height = album.size
    model.add_camera_with_trivial_rig(
        pycolmap.Camera(camera_id=1, model="PINHOLE", width=width, height=height, params=_from_corner(album))
    )
    kept = np.flatnonzero(cloud.witnesses[:, 0] < cloud.witnesses[:, 1])
    kept = np.sort(np.random.default_rng(0).permutation(kept)[:MOST_SPARSE_POINTS])
    points, colours = (columns(cloud.vertices[kept], names) for names in (POSITION, COLOUR))
    witnesses = cloud.witnesses[kept]
    keypoints = np.empty_like(witnesses)  # each observation's place in its image's list
    for number, photo in enumerate(album.photos):
        seen, T_camera_world = np.nonzero(witnesses == number), inverse(photo.T_world_camera)
        keypoints[seen] = np.arange(len(seen[0]))
        pixels = project(album.camera, T_camera_world, points[seen[0]])[:2].T.astype(float) + HALF_PIXEL
        name = Path(_names(photo, "colmap")[0]).name
        image = pycolmap.Image(name=name, keypoints=pixels, camera_id=1, image_id=number + 1)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(T_camera_world[:3]))
    for point, colour, images, places in zip(points, colours, witnesses + 1, keypoints, strict=True):
        model.add_point3D(point, pycolmap.Track(list(map(pycolmap.TrackElement, images, places))), colour)
    model.update_point_3d_errors()
    with TemporaryDirectory() as folder:
        model.write(folder)
        return {f"sparse/0/{path.name}": path.read_bytes() for path in Path(folder).iterdir()}


def _open3d(album: Album) -> dict[str, bytes]:
    """Its JSON stores matrices column by column, and poses as T_camera_world. Its log has T_world_camera."""
    width, height = album.size
    intrinsic = {"width": width, "height": height, "intrinsic_matrix": album.camera.matrix.ravel("F")}
    version, parameters, log = {"version_major": 1, "version_minor": 0}, [], []
    for number, photo in enumerate(album.photos):
        extrinsic = inverse(photo.T_world_camera).ravel("F")
        parameters.append(
            {"class_name": "PinholeCameraParameters", "extrinsic": extrinsic, "intrinsic": intrinsic}
            | version
        )
        log += [
            f"{number} {number} {number + 1}",
            *(" ".join(f"{x:.9g}" for x in row) for row in photo.T_world_camera),
        ]
    trajectory = {"class_name": "PinholeCameraTrajectory", "parameters": parameters} | version
    return {
        "intrinsic.json": files.json_bytes(intrinsic),
        "trajectory.json": files.json_bytes(trajectory),
        "trajectory.log": "\n".join([*log, ""]).encode(),
    }


def _from_corner(album: Album) -> np.ndarray:
    """fx, fy, cx and cy."""
    return np.add(album.camera.intrinsics, [0, 0, HALF_PIXEL, HALF_PIXEL])
