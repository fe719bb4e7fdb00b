"""Open3D's JSON. Its matrix is written column by column."""

from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section


def recognises(file: Section) -> bool:
    return isinstance(_camera(file).get("intrinsic_matrix"), list) and _camera(file).has("width")


def read(file: Section) -> list[Rig]:
    camera = _camera(file)
    matrix = camera.array((3, 3), "intrinsic_matrix")
    by_rows = matrix.T if matrix[2, :2].any() else matrix  # other tools borrow the name, and write rows
    scale = file.number("depth_scale") if file.has("depth_scale") else None
    return [Rig(file.source, Optics(by_rows, size=camera.size()), depth_scale=scale)]


def _camera(file: Section) -> Section:
    return file.part("intrinsic") if isinstance(file.get("intrinsic"), dict) else file
