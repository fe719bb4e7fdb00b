"""A saved map's file: NumPy's .npz, which has a checksum for each array and is read without pickle."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from dynvo.errors import InputError, OutputError
from dynvo.geometry.se3 import from_vector, to_vector
from dynvo.mapping.saved_map import SavedMap
from dynvo.runtime.files import replace

FORMAT, FORMAT_KEY = 1, "dynvo_map"
# Each array's type and shape. Rows are keyframes, links, samples or corners.
LAYOUT: dict[str, tuple] = {
    "T_world_keyframe": ("<f8", "K", 4, 4),
    "submaps": ("<i8", "K"),
    "inverse_depths": ("<f8", "K"),
    "downs": ("<f8", "K", 3),
    "sample_counts": ("<i8", "K"),
    "corner_counts": ("<i8", "K"),
    "link_pairs": ("<i8", "L", 2),
    "link_poses": ("<f8", "L", 4, 4),
    "link_informations": ("<f8", "L", 6, 6),
    "sample_points": ("<f4", "S", 3),
    "sample_values": ("<f2", "S", 5),
    "corner_points": ("<f4", "C", 3),
    "corner_descriptors": ("u1", "C", 32),
}


def is_map(path: Path) -> bool:
    """Of any format, and perhaps damaged."""
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return f"{FORMAT_KEY}.npy" in archive.namelist()
    return False


def write_map(path: Path, saved: SavedMap) -> None:
    try:
        _check(saved)
    except ValueError as error:
        raise OutputError(f"{path}: not written, since it could not be read back ({error})") from None
    content = BytesIO()
    np.savez(content, allow_pickle=False, **{FORMAT_KEY: FORMAT}, **saved._asdict())
    replace({path: content.getvalue()}, durable=True)


def read_map(path: Path) -> SavedMap:
    try:
        with ZipFile(path) as archive:
            if f"{FORMAT_KEY}.npy" not in archive.namelist():
                raise InputError(f"{path}: this is not a dynvo map")
            if (version := int(_read(archive, FORMAT_KEY))) > FORMAT:
                raise InputError(f"{path}: the map has format {version}, which needs a newer dynvo")
            saved = SavedMap(*(_read(archive, name) for name in SavedMap._fields))
        _check(saved)
    except InputError:
        raise
    except Exception as error:  # damage to a zip's or an array's header raises a dozen kinds
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{path}: {error.strerror}") from None
        raise InputError(f"{path}: the map is damaged, or is no dynvo map ({error})") from None
    return saved


def _read(archive: ZipFile, name: str) -> np.ndarray:
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type != ZIP_STORED:  # so that it cannot take more memory than the file's size
        raise ValueError(f"{name} is compressed")
    return np.lib.format.read_array(BytesIO(archive.read(entry)), allow_pickle=False)


def _check(saved: SavedMap) -> None:
    """Raises ValueError unless the arrays fit each other, as the kernels and the solver take for granted."""
    from scipy.sparse import coo_array, csgraph  # slow to load

    def require(name: str, sound: bool | np.bool_) -> None:
        if not sound:
            raise ValueError(f"{name} is unsound")

    rows = {"S": saved.sample_counts.sum(), "C": saved.corner_counts.sum()}
    for name, array in saved._asdict().items():
        dtype, kind, *shape = LAYOUT[name]
        require(name, array.dtype == dtype and array.shape == (rows.setdefault(kind, len(array)), *shape))
        require(name, np.isfinite(array).all() and (dtype != "<i8" or (array >= 0).all()))
    for name in ("T_world_keyframe", "link_poses"):
        require(name, np.allclose(from_vector(to_vector(poses := getattr(saved, name))), poses, atol=1e-3))
    require("inverse_depths", (saved.inverse_depths > 0).all())
    require("link_informations", (np.linalg.eigvalsh(saved.link_informations) > 0).all())
    (first, second), count = saved.link_pairs.T, len(saved.submaps)
    require("link_pairs", (first < second).all() and (second < count).all())
    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    parts = csgraph.connected_components(graph, directed=False)[0]
    require("submaps", np.array_equal(np.unique(saved.submaps), np.arange(max(parts, 1))))
    require("submaps", (saved.submaps[first] == saved.submaps[second]).all())
