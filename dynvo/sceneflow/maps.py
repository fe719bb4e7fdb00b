"""What the network gives: tensors, or arrays where it runs without torch."""

from typing import Any, NamedTuple

import numpy as np

Map = Any  # a tensor or an array
IDENTITY = np.array([0, 0, 0, 0, 0, 0, 1], np.float32)  # a field's row


class Encoded(NamedTuple):
    """A batch of `Prepared` frames, with all that the network draws from one frame alone."""

    image: Map
    grey: Map
    inverse_depth: Map
    scale: Map
    features: Map  # B×h×w×C
    trunk: Map  # B×h×w×C: the encoder's last map before the features


class Step(NamedTuple):
    """One iteration's outcome: B×h×w×C maps on the coarse grid, at the network's scale."""

    field: Map  # takes frame 1's points into frame 2's camera
    target: Map  # (x, y, 1/Z) in frame 2, with x and y in cells
    confidence: Map  # the target's weights
    embedding: Map  # two cells move as one by σ(−|difference|²)
    hidden: Map

    def by_cell(self) -> list[np.ndarray]:
        """The field, target, confidence and embedding as N×C arrays."""
        arrays = (m if isinstance(m, np.ndarray) else m.numpy(force=True) for m in self[:4])
        return [array.reshape(-1, array.shape[-1]) for array in arrays]
