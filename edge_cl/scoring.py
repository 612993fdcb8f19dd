"""From embeddings to candidates: a class, and the evidence that calibration turns into its probability."""

from __future__ import annotations

from typing import NamedTuple

from edge_cl.arrays import Floats
from edge_cl.learning.bank import Bank


class Candidate(NamedTuple):
    number: int  # of its class in the bank
    evidence: tuple[float, ...]


class WindowCandidates(NamedTuple):
    leading: Candidate  # may be the background
    second: Candidate  # what else may be sounding
    domain: str


def clip_candidate(bank: Bank, embedding: Floats) -> Candidate:
    """The best class other than the background."""
    similarities, _ = bank.match(embedding)
    number = int(similarities[: bank.background].argmax())
    return Candidate(number, (similarities.item(number), _best_rival(similarities, number)[1]))


def window_candidates(bank: Bank, embedding: Floats) -> WindowCandidates:
    """Remainders are the similarities once the leader is explained away.

    A class that merely resembles the leader has little left, while another sound in the mix keeps its share.
    """
    similarities, nearest = bank.match(embedding)
    leader = bank.class_of[nearest]
    lead = similarities.item(leader)
    rival, rival_similarity = _best_rival(similarities, leader)
    remainders, _ = bank.match(bank.without(embedding, nearest))
    remainders[leader] = -1
    second = int(remainders[: bank.background].argmax())
    remainder = bank.credible(second, remainders.item(second))
    return WindowCandidates(
        Candidate(leader, (bank.credible(leader, lead), rival_similarity, remainders.item(rival))),
        Candidate(second, (remainder, _best_rival(remainders, second)[1], lead)),
        bank.domain(embedding, nearest),
    )


def _best_rival(similarities: Floats, number: int) -> tuple[int, float]:
    others = similarities.copy()
    others[number] = -2
    rival = int(others.argmax())
    return rival, others.item(rival)
