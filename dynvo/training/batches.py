"""The stream of batches. A pair depends on the seed and its number alone.

A resumed run therefore sees the same pairs, and so does a run on any number of processes.
"""

import os
import re
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from threading import Timer

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from dynvo.datasets import flyingthings, kitti_scene_flow
from dynvo.datasets.text import read_lines
from dynvo.errors import ConfigError, DynvoError, InputError
from dynvo.training.samples import Sample, each_tensor, generated_sample, stored_sample
from dynvo.training.settings import Training

LAG = 100  # steps between the uses of a pair
CPU = torch.device("cpu")
GRACE = 10.0  # seconds that a worker has after SIGTERM, to hand over the batch that the trainer waits for


class Batches(Dataset):
    """One process's share of each step's batch."""

    def __init__(self, settings: Training, rank: int = 0, processes: int = 1) -> None:
        if settings.batch % (processes * settings.reuse):
            raise ConfigError(
                f"a batch of {settings.batch} cannot be split over {processes} processes "
                f"and a reuse of {settings.reuse}"
            )
        share = settings.batch // processes // settings.reuse
        self.settings, self.share = settings, range(rank * share, (rank + 1) * share)
        self.stored = _stored_pairs(settings)

    def sample(self, number: int) -> Sample:
        rng = np.random.default_rng([self.settings.seed, number])
        if not self.stored:
            return generated_sample(self.settings, rng)
        epoch, place = divmod(number, len(self.stored))
        order = np.random.default_rng([self.settings.seed, epoch, 1]).permutation(len(self.stored))
        return stored_sample(self.stored[order[place]].read(), self.settings, rng)

    def __getitem__(self, step: int) -> Sample | Exception:
        """The pairs that are new in this step."""
        first = step * self.settings.batch // self.settings.reuse
        try:
            return default_collate([self.sample(first + n) for n in self.share])
        except (DynvoError, OSError) as error:
            return error  # raised in a worker, it would arrive with a traceback in its message

    def starting_at(self, start: int, device: torch.device = CPU) -> Iterator[Sample]:
        """With `reuse`, a batch also has the pairs of some earlier steps (data echoing)."""
        settings, kept = self.settings, dict[int, Sample]()
        steps = range(start, settings.steps)
        parts = [[(step - n * LAG) % (step + 1) for n in range(settings.reuse)] for step in steps]
        order = list(dict.fromkeys(chain(*parts)))
        loader = DataLoader(
            self,
            None,
            sampler=order,
            num_workers=settings.workers,
            worker_init_fn=_begin_worker,
            pin_memory=device.type == "cuda",
        )
        made = zip(order, loader, strict=True)
        for step, wanted in zip(steps, parts, strict=True):
            while not all(number in kept for number in wanted):
                number, pairs = next(made)
                if isinstance(pairs, Exception):
                    raise pairs
                kept[number] = each_tensor(lambda tensor: tensor.to(device, non_blocking=True), pairs)
            yield each_tensor(lambda *tensors: torch.cat(tensors), *(kept[number] for number in wanted))
            kept.pop(step - (settings.reuse - 1) * LAG, None)


def _begin_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # These reach the whole process group. The trainer finishes its step, saves, and then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _end_later)


def _end_later(*_: object) -> None:
    """SIGTERM cannot be ignored: Python sends it to the workers that are left at exit, and waits for them."""
    timer = Timer(GRACE, os._exit, [0])
    timer.daemon = True
    timer.start()


def _stored_pairs(settings: Training) -> Sequence[flyingthings.PairFiles | kitti_scene_flow.Scene]:
    if not settings.folder:
        return []
    folder = Path(settings.folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if settings.data == "flyingthings3d":
        return _without_excluded(flyingthings.find_pairs(folder, "TRAIN"), settings.exclude)
    disparities = Path(settings.disparities).expanduser() if settings.disparities else None
    if not (scenes := kitti_scene_flow.find_scenes(folder, disparities)):
        raise InputError(f"{folder}: is not KITTI 2015: it has no training/image_2/000000_10.png")
    kitti_scene_flow.require_files(scenes, truth=True)
    return scenes


def _without_excluded(
    pairs: list[flyingthings.PairFiles], exclude: str | None
) -> list[flyingthings.PairFiles]:
    """No pair starts from a scene's first or last frame, or from one that the file `exclude` lists."""
    excluded = set()
    for line in read_lines(Path(exclude).expanduser()) if exclude else ():
        if not re.fullmatch(r"(TRAIN|TEST)/\w+/\d+/(left|right)/\d+\.png", line.text):
            raise line.error("should name a frame, such as TRAIN/A/0026/left/0006.png")
        excluded.add(line.text)
    sources = [
        (pair.frames, f"{pair.scene.as_posix()}/{pair.side}/{pair.numbers[0]:04d}.png") for pair in pairs
    ]
    neighbours = Counter(sources)
    chosen = [
        pair
        for pair, source in zip(pairs, sources, strict=True)
        if neighbours[source] == 2 and source[1] not in excluded
    ]
    if not chosen:
        raise InputError(f"{pairs[0].root}: has no frame with two neighbours that is not excluded")
    return chosen
