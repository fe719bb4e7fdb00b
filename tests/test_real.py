"""The figures that the manual gives for real sequences hold."""

import numpy as np
import pytest

from dynvo import Odometry, open_sequence
from dynvo.pipeline import track_sequence

pytestmark = pytest.mark.slow


def run(folder, out, start=0, stop=None):
    sequence = open_sequence(folder).select(start, stop)
    movers = []
    summary = track_sequence(
        sequence, Odometry(sequence.camera), out, on_frame=lambda r: movers.append(len(r.objects))
    )
    return summary["scores"], np.array(movers)


def test_desk(shared, tmp_path):
    scores, movers = run(shared / "data/rgbd_dataset_freiburg1_desk", tmp_path)
    assert scores["ate_m"] < 0.012
    assert np.mean(movers > 0) < 0.03


def test_the_busiest_part_of_crowd(shared, tmp_path):
    scores, movers = run(shared / "data/rgbd_bonn_crowd", tmp_path, 400, 750)
    assert scores["ate_m"] < 0.013
    assert np.mean(movers > 0) > 0.8


@pytest.mark.parametrize(("name", "metres"), [("03", 0.078), ("06", 0.04)])
def test_kitti(shared, tmp_path, name, metres):
    assert run(shared / "data/kitti_odometry/sequences" / name, tmp_path)[0]["ate_m"] < metres


def test_the_van_and_the_cyclist(shared, tmp_path):
    scores, _ = run(shared / "data/kitti_raw/2011_09_26/2011_09_26_drive_0005_sync", tmp_path)
    assert scores["object_recall"] > 0.9
    assert scores["object_precision"] > 0.9
    assert scores["object_velocity_m_per_s"] < 0.5
    assert scores["object_switches"] == scores["object_rows_on_parked"] == 0


@pytest.mark.parametrize("start", [580, 584])
def test_a_start_with_three_walkers_before_a_blank_wall(shared, tmp_path, start):
    assert run(shared / "data/rgbd_bonn_crowd", tmp_path, start, start + 30)[0]["ate_m"] < 0.015
