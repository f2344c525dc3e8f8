"""A kernel ridge classifier over unit vectors. Blocking."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

SHARPNESS = 1.0
RIDGE = 0.1


class Head:
    def __init__(self, vectors: Vectors, labels: Sequence[str], ridge: float = RIDGE) -> None:
        self.labels = list(dict.fromkeys(labels))
        self._vectors = vectors
        targets = (np.array(labels)[:, None] == np.array(self.labels)).astype(np.float32)
        self._weights = np.linalg.solve(self._kernel(vectors) + ridge * np.eye(len(labels), dtype=np.float32), targets)

    def scores(self, vectors: Vectors) -> Vectors:
        """A row for each vector and a column for each label: near 1 for its label, and near 0 for the others."""
        return np.asarray(self._kernel(vectors) @ self._weights, np.float32)

    def _kernel(self, vectors: Vectors) -> Vectors:
        return np.asarray(np.exp(2 * SHARPNESS * (vectors @ self._vectors.T - 1)), np.float32)
