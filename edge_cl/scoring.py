"""From embeddings to candidates: a class, and the evidence that calibration turns into its probability."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.learning.bank import Bank
from edge_cl.learning.knowledge import ANYWHERE

HISTORY_HOPS = 8


class Candidate(NamedTuple):
    number: int  # of its class in the bank
    evidence: tuple[float, ...]


def clip_candidate(bank: Bank, embedding: Floats) -> Candidate:
    """The best class other than the background."""
    similarities, _ = bank.match(embedding)
    number = int(similarities[: bank.background].argmax())
    return Candidate(number, _standing(similarities, number))


class WindowScorer:
    """Finds the leading class of each window of a stream, and a second one that sounds at the same time."""

    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._history = np.zeros((HISTORY_HOPS, bank.background + 1), np.float32)  # oldest first
        self._average = np.append(np.full(HISTORY_HOPS - 1, 1 / (HISTORY_HOPS - 1)), 0).astype(np.float32)
        self.domain = ANYWHERE  # of the last learned prototype that was the nearest

    def push(self, embedding: Floats) -> tuple[Candidate, Candidate]:
        bank, history = self._bank, self._history
        similarities, nearest = bank.match(embedding)
        leader = bank.class_of[nearest]
        self.domain = bank.domain_of[nearest] or self.domain
        # A class that merely resembles the leader has little left here; another sound in the mix keeps its share.
        remainders, _ = bank.match(bank.without(embedding, nearest))
        remainders[leader] = -1
        second = int(remainders[: bank.background].argmax())
        lasting = self._average.dot(history)
        leading_evidence = self._evidence(similarities, lasting, leader)
        second_evidence = (*self._evidence(remainders, lasting, second), float(similarities[second]))
        history[:-1] = history[1:]
        history[-1] = similarities
        return Candidate(leader, leading_evidence), Candidate(second, second_evidence)

    def _evidence(self, similarities: Floats, lasting: Floats, number: int) -> tuple[float, ...]:
        """How the class stands now, how it stood in the seconds before, and its similarity one hop ago."""
        return (*_standing(similarities, number), *_standing(lasting, number), float(self._history[-1, number]))


def _standing(similarities: Floats, number: int) -> tuple[float, float]:
    """A class's similarity, and that of its best rival."""
    rivals = similarities.tolist()
    return rivals.pop(number), max(rivals)
