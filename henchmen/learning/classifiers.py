"""Rank labels for embedded texts, from examples or from the labels' names alone. Blocking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from henchmen.supervisors.engine.head import Head, Vectors

SHRINKAGE = 10
RIDGE = 0.05
FOLDS = 10


class Guess(NamedTuple):
    labels: list[str]  # the likeliest few, best first
    margin: float  # the first one's lead over the second


class ByName:
    SHORTLIST = 15

    def __init__(self, labels: Sequence[str], vectors: Vectors) -> None:
        self._labels, self._names = labels, vectors

    def guess(self, vectors: Vectors) -> list[Guess]:
        return _guesses(self._labels, vectors @ self._names.T, self.SHORTLIST)


class Learnt:
    SHORTLIST = 5

    def __init__(self, labels: Sequence[str], vectors: Vectors) -> None:
        _, kinds = np.unique(labels, return_inverse=True)
        centres = np.stack([vectors[kinds == kind].mean(axis=0) for kind in range(kinds.max() + 1)])
        # The directions in which texts of one label differ say least about the label, so they are shrunk.
        spread = vectors - centres[kinds]
        variances, axes = np.linalg.eigh(spread.T @ spread / len(spread))
        self._mean, self._axes = vectors.mean(axis=0), axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-6)
        self._head = Head(self._turned(vectors), labels, RIDGE)

    def guess(self, vectors: Vectors) -> list[Guess]:
        return _guesses(self._head.labels, self._head.scores(self._turned(vectors)), self.SHORTLIST)

    def _turned(self, vectors: Vectors) -> Vectors:
        turned = (vectors - self._mean) @ self._axes
        return np.asarray(turned / np.maximum(np.linalg.norm(turned, axis=1, keepdims=True), 1e-9), np.float32)


def held_out(labels: Sequence[str], vectors: Vectors, count: int) -> list[Guess]:
    """For each of the first `count` examples, the guess of a classifier that did not learn from it."""
    guesses: dict[int, Guess] = {}
    for fold in range(min(FOLDS, count)):
        held = range(fold, count, FOLDS)
        rest = [at for at in range(len(labels)) if at not in held]
        guesses |= zip(held, Learnt([labels[at] for at in rest], vectors[rest]).guess(vectors[held]), strict=True)
    return [guesses[at] for at in range(count)]


def _guesses(labels: Sequence[str], scores: Vectors, count: int) -> list[Guess]:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return [
        Guess([labels[at] for at in best], float(row[best[0]] - row[best[1]]))
        for row, best in zip(scores, order, strict=True)
    ]
