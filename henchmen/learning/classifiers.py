"""Rank labels for embedded texts, from examples or from the labels' names alone. Blocking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from henchmen.supervisors.engine.head import Head, Vectors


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
        self._head = Head(vectors, labels)

    def guess(self, vectors: Vectors) -> list[Guess]:
        return _guesses(self._head.labels, self._head.scores(vectors), self.SHORTLIST)

    def held_out(self) -> list[Guess]:
        """For each example, the guess that all the others would give."""
        return _guesses(self._head.labels, self._head.left_out_scores(), self.SHORTLIST)


def _guesses(labels: Sequence[str], scores: Vectors, count: int) -> list[Guess]:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return [
        Guess([labels[at] for at in best], float(row[best[0]] - row[best[1]]))
        for row, best in zip(scores, order, strict=True)
    ]
