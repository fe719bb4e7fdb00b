"""The camera's error on sequences with ground truth, with one part of the odometry taken out at a time.

python pipelines/ablation.py SEQUENCE...
"""

import argparse
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np

from dynvo import Config, Odometry, open_sequence
from dynvo.evaluation.camera import compare_paths
from dynvo.segmentation.clusters import Clusters
from dynvo.segmentation.evidence import Evidence
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.static import UNSEEN


def one_cluster(flow: Flow, expected: np.ndarray) -> Clusters:
    everywhere = np.ones(len(flow.field), np.float32)
    return Clusters(flow.fit(expected, everywhere)[None], everywhere[None])


class NoEvidence(Evidence):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.residual_norm[:] = self.moves[:] = 0


# What is replaced, and by what.
ABLATIONS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "scene flow's labels": {  # every cell moves with the world
        "dynvo.segmentation.segmenter.rigid_clusters": one_cluster,
        "dynvo.segmentation.static.Evidence": NoEvidence,
        "dynvo.objects.tracker.moving_cells": lambda log_odds, *_: np.zeros(len(log_odds), bool),
    },
    "the memory": {
        "dynvo.segmentation.static.first_belief": lambda frame: np.full(
            len(frame.points), UNSEEN, np.float32
        ),
        "dynvo.segmentation.static.StaticMemory.update": lambda *_: None,
    },
    "keyframes": {},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sequences", nargs="+")
    for sequence in map(open_sequence, parser.parse_args().sequences):
        frames, truth = list(sequence), sequence.truth()
        for name, replacements in ABLATIONS.items():
            with ExitStack() as patches:
                for target, replacement in replacements.items():
                    patches.enter_context(patch(target, replacement))
                odometry = Odometry(sequence.camera, Config(keyframes=name != "keyframes"))
                for frame in frames:
                    odometry.track(frame.image, frame.depth, frame.right, frame.time)
            found = truth and compare_paths(np.array([f.time for f in frames]), odometry.poses(), truth)
            if not found:
                parser.error(f"{sequence.name}: has no ground truth")
            print(f"| {sequence.name} | without {name} | {100 * found.scores['ate_m']:.1f} cm |", flush=True)
