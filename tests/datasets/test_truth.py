"""Ground truth in the forms in which it comes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from recordings import true_camera
from scipy.spatial.transform import Rotation

from dynvo import DynvoError
from dynvo.datasets.trajectory import read_truth

TIMES, POSES = 1_700_000_000 + np.arange(5) / 10, np.array([true_camera(k + 3) for k in range(5)])
FORMS = {
    "TUM": ("", "{s} {x} {y} {z} {qx} {qy} {qz} {qw}"),
    "ns": ("", "{ns} {x} {y} {z} {qx} {qy} {qz} {qw}"),
    "µs, and a ninth column": ("", "{us} {x} {y} {z} {qx} {qy} {qz} {qw} ok"),
    "w first": ("# ground truth\n# timestamp tx ty tz qw qx qy qz\n", "{s} {x} {y} {z} {qw} {qx} {qy} {qz}"),
    "bare axes": ("t,x,y,z,w,x,y,z\n", "{s},{x},{y},{z},{qw},{qx},{qy},{qz}"),
    "rotation first": ("id;stamp;qx;qy;qz;qw;px;py;pz\n", "7;{s};{qx};{qy};{qz};{qw};{x};{y};{z}"),
    "EuRoC": ("", "{ns},{x},{y},{z},{qw},{qx},{qy},{qz}" + ",0" * 9),
    "TUM-VI": (
        "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], "
        "q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n",
        "{ns},{x},{y},{z},{qw},{qx},{qy},{qz}",
    ),
    "KITTI": ("", "{matrix}"),
    "stamped 4×4": ("", "{s} {matrix} 0 0 0 1"),
}


def write(path, form):
    heading, row = FORMS[form]
    rows = []
    for time, pose in zip(TIMES, POSES, strict=True):
        values = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        cells = dict(zip(("x", "y", "z", "qx", "qy", "qz", "qw"), values, strict=True))
        stamps = {"s": time, "us": round(time * 1e6), "ns": round(time * 1e9)}
        rows.append(row.format(**cells, **stamps, matrix=" ".join(map(str, pose[:3].ravel()))))
    path.write_text(heading + "\n".join(rows))
    return path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_poses(tmp_path, form):
    truth = read_truth(write(tmp_path / "truth.txt", form), TIMES)
    assert_allclose(truth.times, TIMES, rtol=0, atol=1e-6)
    assert_allclose(truth.poses, POSES, atol=1e-9)


def test_kittis_rows_need_times_for_a_part_of_the_recording(tmp_path):
    path = write(tmp_path / "poses.txt", "KITTI")
    with pytest.raises(DynvoError, match="KITTI's format, which has no stamps"):
        read_truth(path, TIMES[::2])
    np.savetxt(tmp_path / "times.txt", TIMES)
    assert_allclose(read_truth(path, TIMES[::2]).times, TIMES, rtol=0, atol=1e-6)
