"""Training pairs as the network and the loss take them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import RigidTransform
from torch import Tensor

from dynvo.datasets.pairs import Pair, flow_3d
from dynvo.geometry.se3 import to_field
from dynvo.imaging.filters import fill_holes, invert
from dynvo.imaging.grid import CELL, CENTRE
from dynvo.sceneflow import se3
from dynvo.sceneflow.frames import Prepared, prepare
from dynvo.sceneflow.maps import Encoded
from dynvo.sceneflow.network import Raft3D
from dynvo.scenes.layouts import frame_interval
from dynvo.scenes.mixture import draw_scene
from dynvo.scenes.sensors import Sensor
from dynvo.scenes.textures import texture_bank
from dynvo.training.augmentation import augment
from dynvo.training.settings import Training

TEXTURES = 240


class Sample(NamedTuple):
    """Lengths are at the network's scale. In a batch, each field is a tensor with one more axis."""

    first: Prepared
    second: Prepared
    intrinsics: Tensor
    places: Tensor  # P: those of a cell's 64 pixels that have truth. The first is its centre
    depth: Tensor  # h×w×P, true; 0 where the motion is not known
    field: Tensor  # h×w×P×7, true
    weight: Tensor  # h×w: how much each cell counts
    start: Tensor  # h×w×7: the field to start from


def each_tensor(function: Callable[..., Tensor], *batches: Any) -> Any:
    """A batch of the function's results on the batches' tensors."""
    if isinstance(batches[0], Tensor):
        return function(*batches)
    return type(batches[0])(*(each_tensor(function, *alike) for alike in zip(*batches, strict=True)))


def encoded(network: Raft3D, batch: Sample) -> list[Encoded]:
    """Its first frames and its second ones, from one pass."""
    both = network.encode(
        *each_tensor(lambda *two: torch.cat([t.float() for t in two]), batch.first, batch.second)
    )
    return [Encoded(*half) for half in zip(*(m.chunk(2) for m in both), strict=True)]


def _places(settings: Training, rng: np.random.Generator) -> np.ndarray:
    drawn = rng.permutation(CELL * CELL)[: settings.loss.pixels_per_cell]
    return np.append(CENTRE * CELL + CENTRE, np.sort(drawn))


def _at(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """H×W… to h×w×P…"""
    cells = pixels.reshape(len(pixels) // CELL, CELL, -1, CELL, *pixels.shape[2:]).swapaxes(1, 2)
    return cells[:, :, places // CELL, places % CELL]


def _guess(motions: np.ndarray, depth: float, rng: np.random.Generator) -> np.ndarray:
    """Each part's motion as a tracker might predict it. Part 0 is static."""
    world = motions[0]
    own = RigidTransform.from_matrix(np.linalg.inv(world) @ motions).as_exp_coords()
    own *= (rng.random() < 0.6) * (1 + rng.normal(0, 0.25))  # movers may be new, or have changed speed
    sigma = np.exp(rng.uniform(np.log(0.0004), np.log(0.015)))
    error = rng.normal(0, sigma, 6) * [1, 1, 0.5, *[0.4 * depth] * 3]  # rotation, then translation
    camera = RigidTransform.from_matrix(world).as_exp_coords() * (1 + rng.normal(0, 0.08)) + error
    return (RigidTransform.from_exp_coords(camera) * RigidTransform.from_exp_coords(own)).as_matrix()


def _prepared(
    frames: list[tuple[np.ndarray, np.ndarray]], settings: Training, rng: np.random.Generator
) -> tuple[Prepared, Prepared]:
    """From two images with their inverse depths. The first one's scale is drawn around the usual one."""
    first, second = (prepare(image, inverse_depth, settings.architecture) for image, inverse_depth in frames)
    scale = (settings.scene_scale or first.scale) * np.exp(rng.normal(0, settings.scale_spread))
    # Half precision is finer than an image's noise, and halves what the workers hand over.
    first, second = (
        frame._replace(image=frame.image.astype(np.float16), grey=frame.grey.astype(np.float16))
        for frame in (first, second)
    )
    return first._replace(scale=np.array(scale, np.float32)), second


def _whole_cells(size: tuple[int, int]) -> tuple[int, int]:
    return size[0] // CELL * CELL, size[1] // CELL * CELL


def generated_sample(settings: Training, rng: np.random.Generator) -> Sample:
    street, textures = rng.random() < settings.streets, texture_bank(TEXTURES, photos=settings.photos)
    scene = draw_scene(street, _whole_cells(settings.size), textures, rng)
    views = [scene.render(0), scene.render(frame_interval(street, rng))]
    motions = views[0].motions_to(views[1])
    sensor = Sensor(rng, stereo=street or rng.random() < 0.1)
    sensor.expose(views[0].image)
    sensor.blur *= rng.uniform(0.6, 1)  # halving an image sharpens it
    frames = sensor.record(scene.camera, views)
    if rng.random() < 0.2:  # some sources fill their holes, and do not say where
        frames = [(image, np.abs(fill_holes(inverse_depth))) for image, inverse_depth in frames]
    first, second = _prepared(frames, settings, rng)

    warm = rng.random() < settings.warm_starts
    guess = _guess(motions, views[0].typical_depth, rng) if warm else np.tile(np.eye(4), (len(motions), 1, 1))
    shown = views[rng.integers(2)].parts[CENTRE::CELL, CENTRE::CELL]  # a tracker's outlines lag
    moving = views[0].labels[CENTRE::CELL, CENTRE::CELL] > 0
    weight = 1 + moving * min(settings.loss.mover_boost, 0.5 / max(moving.mean(), 1e-3))
    scale, places = float(first.scale), _places(settings, rng)
    return Sample(
        first,
        second,
        torch.tensor(scene.camera.intrinsics, dtype=torch.float32),
        torch.from_numpy(places),
        torch.from_numpy(_at(views[0].depth, places) * scale),
        torch.from_numpy(to_field(motions, scale).take(_at(views[0].parts, places), 0)),
        torch.tensor(weight / weight.mean(), dtype=torch.float32),
        torch.from_numpy(to_field(guess, scale)[shown]),
    )


def stored_sample(pair: Pair, settings: Training, rng: np.random.Generator) -> Sample:
    """A data set's truth is flow, not rigid motion, so each pixel's motion is a translation.

    As in the paper, it takes the measured point, however wrong its depth, by the true flow and the true
    change of inverse depth. Those two are what is scored.
    """
    pair = augment(pair, _whole_cells(settings.size), settings.augmentation, rng)
    first, second = _prepared(list(zip(pair.images, map(invert, pair.depths), strict=True)), settings, rng)
    inverse_depth = np.abs(first.inverse_depth)
    change = invert(pair.true_depth + pair.flow3d[..., 2]) - invert(pair.true_depth)
    translation = flow_3d(pair.camera, 1 / inverse_depth, pair.flow2d, invert(inverse_depth + change))
    places = _places(settings, rng)
    translation, inverse_depth = _at(translation, places), _at(inverse_depth, places)
    known, scale = np.isfinite(translation).all(-1), float(first.scale)
    field = se3.identity(*known.shape)
    field[..., :3] = torch.from_numpy(np.where(known[..., None], translation * scale, 0))
    cells = known.shape[:2]
    intrinsics = torch.tensor(pair.camera.intrinsics, dtype=torch.float32)
    depth = torch.from_numpy(known * np.float32(scale) / inverse_depth)
    return Sample(
        first,
        second,
        intrinsics,
        torch.from_numpy(places),
        depth,
        field,
        torch.ones(cells),
        se3.identity(*cells),
    )
