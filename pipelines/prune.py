"""Prune lite's weights, so that they run faster on the CPU. It takes about a minute.

python pipelines/prune.py out/lite/weights.safetensors pruned.safetensors
"""

import argparse
from pathlib import Path

from dynvo.sceneflow import weights
from dynvo.training.batches import Batches
from dynvo.training.pruning import prune
from dynvo.training.settings import Training
from dynvo.yaml_files import read_yaml

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--config", default="lite_more", help="the training settings that give the pairs")
    parser.add_argument("--batches", type=int, default=100)
    args = parser.parse_args()
    network, (tensors, record) = weights.load(args.weights), weights.read_tensors(args.weights)
    if not network.architecture.traits.cpu_graphs:
        parser.error("only lite's weights can be pruned")
    settings = read_yaml(args.config, Training, "training")
    batches = Batches(settings.model_copy(update={"architecture": network.architecture}))
    pairs = batches.starting_at(settings.steps - args.batches)
    for name, count in (used := prune(network, settings, pairs)).items():
        print(f"{name} reads {count} channels")
    weights.save(network.to(next(iter(tensors.values())).dtype), args.out, record | {"pruned": used})
