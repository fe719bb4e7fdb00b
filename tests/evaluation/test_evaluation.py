import re
import sys
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from evo.core import metrics
from evo.core.trajectory import PosePath3D
from PIL import Image
from recordings import STEP, live_result, pose, true_camera, true_mover

from dynvo.datasets.truth import BOX, Truth, object_table
from dynvo.evaluation import evaluate
from dynvo.evaluation.camera import compare_paths
from dynvo.evaluation.flow import count_outliers
from dynvo.evaluation.hota import hota
from dynvo.results import ResultWriter, load_results
from dynvo.results.folder import OutputFolder

ELSEWHERE = pose((3, -2, 7), (0.4, 2.0, -1.0))  # truth has a world of its own
COUNT = 11
TIMES = np.arange(COUNT) * STEP


def compare(estimate, truth):
    times = np.arange(len(truth)) * STEP
    return compare_paths(times, np.array(estimate), Truth(times + 0.015, ELSEWHERE @ np.array(truth)))


def test_ate_agrees_with_evos_own_alignment():
    random = np.random.default_rng(0)
    truth = [true_camera(k) for k in range(40)]
    estimate = [camera @ pose(random.normal(0, 0.05, 3)) for camera in truth]
    reference, aligned = PosePath3D(poses_se3=truth), PosePath3D(poses_se3=[p.copy() for p in estimate])
    aligned.align(reference)
    ape = metrics.APE()
    ape.process_data((reference, aligned))
    assert compare(estimate, truth).scores["ate_m"] == pytest.approx(ape.get_all_statistics()["rmse"])


def test_a_straight_path_that_is_two_percent_too_long():
    found = compare([pose((0, 0, 1.02 * k)) for k in range(301)], [pose((0, 0, k)) for k in range(301)])
    assert found.scores["ate_m"] == pytest.approx(0.02 * np.arange(301).std())
    assert (found.scores["rpe_m"], found.scores["rpe_over_s"]) == pytest.approx((0.2, 1))
    assert found.scores["segment_percent"] == pytest.approx(2, abs=0.021)  # a segment ends one frame past
    assert found.truth[0, :3, :3] == pytest.approx(np.eye(3), abs=1e-4)


def test_segment_rotation_drift():
    estimate = [pose((0, 0, 1.01 * k), (0, 0, np.radians(0.01 * k))) for k in range(150)]
    scores = compare(estimate, [pose((0, 0, 1.01 * k)) for k in range(150)]).scores
    assert scores["segment_deg_per_m"] == pytest.approx(0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_a_still_camera(jitter):
    scores = compare([pose((jitter * (-1) ** k, 0, 0)) for k in range(6)], [pose()] * 6).scores
    assert (scores["ate_m"], scores["rpe_m"], scores["rpe_deg"]) == pytest.approx(
        (jitter, 2 * jitter, 0), abs=1e-6
    )
    assert "segment_percent" not in scores


def test_truth_on_another_clock_gives_no_scores():
    poses = np.array([pose()] * COUNT)
    assert compare_paths(TIMES, poses, Truth(TIMES + 100, poses)) is None


def scored(folder, change=lambda k, mover: [mover], plots=False, error=lambda k: pose(), late=0):
    """A perfect run past a mover and a parked object, with `change` applied to what it reports."""
    cameras = np.array([true_camera(k) for k in range(COUNT)])
    rows = [
        (TIMES[k], id, id == 1, box, np.linalg.inv(cameras[k]) @ place)
        for k in range(COUNT)
        for id, box, place in ((1, (8, 0, 32, 48), true_mover(k)), (2, (40, 0, 60, 48), pose((2, 0, 5))))
    ]
    with OutputFolder(folder).locked() as locked:
        writer = ResultWriter(locked, {})
        writer.keep_truth(
            Truth(TIMES + late, ELSEWHERE @ cameras, object_table(*map(np.array, zip(*rows, strict=True))))
        )
        for k in range(COUNT):
            result = live_result(k, error=error)
            movers = [new for old in result.objects for new in change(k, old)]
            writer.add([replace(result, objects=movers)], [""])
    return evaluate(folder, plots=plots)


@pytest.mark.slow
def test_a_perfect_run_scores_zero_and_is_plotted(tmp_path):
    scores = scored(tmp_path, plots=True)
    assert load_results(tmp_path).summary["scores"] == scores
    assert (scores.pop("object_recall"), scores.pop("object_precision"), scores.pop("matched")) == (
        1,
        1,
        COUNT,
    )
    overlap = 20 * 44 / (24 * 48)  # enough for 15 of HOTA's 19 thresholds; and the first frame is missed
    assert overlap > 0.75 and scores.pop("hota") == pytest.approx(15 / 19 * 10 / 11)
    for key in (
        "rpe_over_s",
        "rpe_over_frames",
        "hota_detection",
        "hota_association",
        "object_recall_per_object",
    ):
        del scores[key]
    assert len(scores) == 9 and max(scores.values()) < 1e-3
    for name in ("path", "errors", "objects"):
        assert np.array(Image.open(tmp_path / f"plot_{name}.png")).std() > 10
        assert (tmp_path / f"plot_{name}.pdf").read_bytes().startswith(b"%PDF")


def test_object_errors_have_their_known_size(tmp_path):
    def change(k, mover):
        wrong = replace(
            mover, velocity=np.add(mover.velocity, (0, 0.3, 0.4)), motion=pose((0.02, 0, 0)) @ mover.motion
        )
        parked = replace(mover, id=9, box=np.array([41.0, 1, 59, 47]))
        return [] if k <= 2 else [replace(wrong, id=7 + (k > 6))] + [parked] * (k >= 9)

    scores = {key[7:]: value for key, value in scored(tmp_path, change).items() if key.startswith("object_")}
    expected = {"recall": 0.8, "precision": 0.8, "switches": 1, "rows_on_parked": 2, "velocity_m_per_s": 0.5}
    assert scores == pytest.approx(
        expected | {"motion_m": 0.02, "motion_deg": 0, "recall_per_object": 0.8}, abs=1e-3
    )
    (each,) = pd.read_csv(tmp_path / "object_scores.csv").itertuples(index=False)
    assert each == pytest.approx((1, 7, 2, 11, 10, 0.8, 0, 0.02, 0, 0.5), abs=1e-3)


@pytest.mark.slow
def test_evos_commands_in_the_manual_give_our_figures(tmp_path, monkeypatch, capsys):
    """The truth is stamped 15 ms late, which evo alone would not pair, and the run's poses are noisy."""
    random = np.random.default_rng(0)
    scores = scored(tmp_path, error=lambda k: pose(*random.normal(0, 0.02, (2, 3))), late=0.015)
    scores |= pd.read_csv(tmp_path / "object_scores.csv").iloc[0].to_dict()
    page = (Path(__file__).parents[2] / "docs/scores.md").read_text("utf-8")
    commands = re.findall(r"^(evo_\w+) (.*)  # (\w+)$", page, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    for program, arguments, key in commands:
        monkeypatch.setattr(sys, "argv", [program, *arguments.split()])
        entry_points(group="console_scripts")[program].load()()
        rmse = float(re.search(r"rmse\s+(\S+)", capsys.readouterr().out)[1])
        assert rmse == pytest.approx(scores[key], abs=2e-6) and rmse > 0.001
    assert len(commands) == 5


def test_a_hidden_mover_counts_only_where_the_truth_has_it(tmp_path):
    def change(k, mover):
        return [replace(mover, visible=False), replace(mover, id=9, box=mover.box + 100, visible=k == 1)]

    scores = scored(tmp_path, change)
    assert (scores["object_recall"], scores["object_precision"]) == pytest.approx((1, 10 / 11))


def test_a_run_that_finds_nothing_has_no_recall(tmp_path):
    scores = scored(tmp_path, lambda k, mover: [])
    assert scores["object_recall"] == 0 and "object_precision" not in scores


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_hota_agrees_with_trackeval(seed):
    """Six boxes wander through each other. They are found roughly, with gaps, phantoms and changing ids."""
    trackeval, random = pytest.importorskip("trackeval"), np.random.default_rng(seed)
    corners = random.uniform(0, 60, (6, 2)) + random.normal(0, 3, (40, 6, 2)).cumsum(0)
    truth = pd.DataFrame({"frame": np.arange(40).repeat(6), "id": np.tile(np.arange(6), 40)})
    truth[BOX] = np.hstack([corners.reshape(-1, 2), corners.reshape(-1, 2) + 30])
    found = truth.assign(id=(truth.id + truth.frame // 15 * (truth.id > 2)) % 9 + 10 * (truth.id == 5))
    found[BOX] += random.normal(0, 4, (len(found), 4))
    found = found.sample(frac=0.8, random_state=seed).query("frame != 7").drop_duplicates(["frame", "id"])
    truth = truth.sample(frac=0.9, random_state=seed + 9).query("frame != 9")

    data = {"num_gt_dets": len(truth), "num_tracker_dets": len(found), "similarity_scores": []}
    for name, table in (("gt", truth), ("tracker", found)):
        ids = np.unique(table.id, return_inverse=True)[1]
        data |= {f"num_{name}_ids": ids.max() + 1, f"{name}_ids": [ids[table.frame == k] for k in range(40)]}
    for k in range(40):
        boxes = (table[table.frame == k][BOX].to_numpy() for table in (truth, found))
        data["similarity_scores"].append(
            trackeval.datasets.Kitti2DBox._calculate_box_ious(*boxes, "x0y0x1y1")
        )
    theirs = trackeval.metrics.HOTA().eval_sequence(data)
    assert list(hota(found, truth).values()) == pytest.approx(
        [theirs[key].mean() for key in ("HOTA", "DetA", "AssA")]
    )
    assert 0.2 < theirs["HOTA"].mean() < 0.7


def test_an_outlier_is_over_three_pixels_and_over_five_percent():
    first, second = np.array([[[10.0], [100], [100], [np.nan]]]), np.full((1, 4, 1), 10.0)
    flow = np.zeros((1, 4, 2))
    estimate = [first + np.array([[2.9], [4.9], [5.1], [0]]), second, flow + np.array([[2.5], [2], [0], [9]])]
    assert count_outliers(estimate, [first, second, flow]).tolist() == [[1, 3], [0, 4], [2, 4], [2, 3]]
