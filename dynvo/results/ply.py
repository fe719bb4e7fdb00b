"""Point clouds as binary PLY files."""

import re
from pathlib import Path

import numpy as np

from dynvo.errors import OutputError

POSITION, NORMAL, COLOUR = ["x", "y", "z"], ["nx", "ny", "nz"], ["red", "green", "blue"]
TYPES = {"float": "<f4", "uchar": "u1"}
PROPERTIES = [
    *(("float", name) for name in POSITION),
    *(("uchar", name) for name in COLOUR),
    *(("float", name) for name in NORMAL),
]
VERTEX = np.dtype([(name, TYPES[kind]) for kind, name in PROPERTIES])


def as_vertices(points: np.ndarray, normals: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """From three N×3 arrays."""
    return np.rec.fromarrays([*points.T, *np.rint(colours.T), *normals.T], VERTEX)


def columns(vertices: np.ndarray, names: list[str]) -> np.ndarray:
    return np.column_stack([vertices[name] for name in names])


def ply_bytes(vertices: np.ndarray, *comments: str) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    lines += [f"element vertex {len(vertices)}", *(f"property {kind} {name}" for kind, name in PROPERTIES)]
    return "\n".join([*lines, "end_header\n"]).encode() + vertices.tobytes()


def read_ply(path: Path) -> np.ndarray:
    """A map that dynvo wrote. That of format 1 has no normals."""
    heading, _, body = path.read_bytes().partition(b"end_header\n")
    found = re.findall(r"^property (\S+) (\S+)$", heading.decode("latin-1"), re.MULTILINE)
    if b"binary_little_endian" in heading and found in (PROPERTIES, PROPERTIES[:6]):
        vertex = np.dtype([(name, TYPES[kind]) for kind, name in found])
        if f"element vertex {len(body) / vertex.itemsize:.15g}\n".encode() in heading:
            return np.frombuffer(body, vertex)
    raise OutputError(f"{path}: is not the map that dynvo wrote")
