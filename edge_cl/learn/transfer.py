"""From one model's embeddings to another's, given the same audio heard by both."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.learn.drift import compensate

RIDGE = 0.02  # of the mean variance


@dataclass(frozen=True)
class Transfer:
    """A fitted linear map, then semantic drift compensation for what the map leaves."""

    matrix: Floats
    anchors: tuple[Floats, Floats] | None = None  # through the map, and as the new model heard them

    @classmethod
    def fit(cls, old: Floats, new: Floats) -> Transfer:
        scatter, cross = (old.T @ old).astype(np.float64), (old.T @ new).astype(np.float64)
        ridge = RIDGE * np.trace(scatter) / len(scatter)
        # Where the anchors say little, the map falls back on the best rotation, which keeps every angle.
        left, _, right = np.linalg.svd(cross, full_matrices=False)
        matrix = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), cross + ridge * left @ right).astype(
            np.float32
        )
        return cls(matrix, (unit(old @ matrix), new))

    def explained(self, vectors: Floats) -> Floats:
        """The share of each unit row that the map can account for. The rest is lost."""
        return np.asarray(np.square(vectors @ self.matrix).sum(1).clip(max=1))

    def __call__(self, vectors: Floats) -> Floats:
        """Unit rows in, unit rows out."""
        mapped = unit(vectors @ self.matrix)
        return compensate(mapped, *self.anchors) if self.anchors else mapped
