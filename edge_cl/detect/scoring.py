"""From embeddings to candidates: a class, and the evidence that calibration turns into its probability."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from edge_cl.arrays import Floats
from edge_cl.detect.bank import ABSENT, Bank
from edge_cl.detect.surroundings import Context
from edge_cl.model.calibration import Calibration, probability

NO_CONTEXT = Context()
# A taught sound resembles its rival by nature, so part of what it explains away casts no doubt; but a tie stays one.
KINSHIP, KINSHIP_PER_MARGIN = 0.5, 4.0
LEAST_SIMILARITY = 0.1  # less is no sound at all, whatever a calibration from few clips makes of it
IGNORED_REACH, HOLDING_BACK = 0.06, 0.12
SURELY_IGNORED = 0.8
CLOSE_MATCH = 0.6  # a taught sound this near is not explained away by the factory class that it belongs to


class Candidate(NamedTuple):
    number: int  # of its class in the bank
    evidence: tuple[float, ...]


Weighted = tuple[Candidate, list[float]]


class WindowCandidates(NamedTuple):
    leading: Candidate  # may be the background, or an ignored sound
    second: Candidate  # what else may be sounding
    domain: str
    similarities: Floats
    silenced: str  # if an ignored sound surely leads, the class that it would be taken for

    def scores(self, bank: Bank, calibration: Calibration) -> dict[str, float]:
        """By label."""
        pairs = ((self.leading, calibration.leading), (self.second, calibration.second))
        return {
            bank.labels[candidate.number]: probability(weights, candidate.evidence)
            for candidate, weights in (self._independent(bank, calibration, pairs) if bank.own_labels else pairs)
            if candidate.number < bank.background and candidate.evidence[0] >= LEAST_SIMILARITY
        }

    def _independent(self, bank: Bank, calibration: Calibration, pairs: Iterable[Weighted]) -> Iterator[Weighted]:
        """An imported model's own labels do not compete: a bark is an animal, a pet and a dog, unless it is ignored."""
        yield from (pair for pair in pairs if pair[0].number >= bank.first_taught)
        if self.similarities[bank.ignored :].max() < SURELY_IGNORED:
            for number in (self.similarities[: bank.first_taught] >= LEAST_SIMILARITY).nonzero()[0].tolist():
                yield Candidate(number, (self.similarities.item(number), 0, 0)), calibration.second


def clip_candidate(bank: Bank, embedding: Floats) -> Candidate:
    """The best class that is neither the background nor ignored."""
    similarities = bank.match(embedding).similarities
    number = int(similarities[: bank.background].argmax())
    return Candidate(number, (similarities.item(number), _best_rival(bank, similarities, number)[1]))


def window_candidates(bank: Bank, embedding: Floats, context: Context = NO_CONTEXT) -> WindowCandidates:
    """Remainders are the similarities once the leader is explained away.

    A class that merely resembles the leader has little left, while another sound in the mix keeps its share.
    """
    match = bank.match(embedding, context.stands_out)
    similarities, leader, domain = match[:3]
    lead = similarities.item(leader)
    rival, rival_similarity = _best_rival(bank, similarities, leader, context.beginning)
    remainders = bank.remainders(match)
    remainders[leader] = ABSENT
    if leader < bank.first_taught <= rival < bank.background and rival_similarity >= CLOSE_MATCH:
        remainders[rival] = rival_similarity
    second = int(remainders[: bank.background].argmax())
    if leader >= bank.first_taught:
        remainders[rival] = max(remainders.item(rival), 0)  # less is only a taught or ignored rival's handicap
        explained = rival_similarity - remainders.item(rival)
        rival_similarity -= min(KINSHIP * explained, KINSHIP_PER_MARGIN * (lead - rival_similarity))
    return WindowCandidates(
        Candidate(leader, (lead, rival_similarity, remainders.item(rival))),
        Candidate(second, (remainders.item(second), _best_rival(bank, remainders, second)[1], lead)),
        domain,
        similarities,
        bank.mistaken_for(match) if leader == bank.ignored and lead >= SURELY_IGNORED else "",
    )


def _best_rival(bank: Bank, similarities: Floats, number: int, beginning: bool = False) -> tuple[int, float]:
    """Ignored sounds cast doubt on a factory class only from close by: ignoring one dog must not dull the rest.

    All beepers of one pitch begin alike. So while a sound is `beginning`, what is ignored holds it back from further
    off; after that, an onset casts no doubt on a taught sound.
    """
    others = similarities.copy()
    others[number] = ABSENT
    if beginning:
        others[bank.ignored :] += HOLDING_BACK
    elif number >= bank.first_taught:
        others[bank.onset] = ABSENT
    ignored = max(others.item(bank.ignored), others.item(bank.onset))
    if number < bank.first_taught and ignored < similarities.item(number) - IGNORED_REACH:
        others[bank.ignored :] = ABSENT
    rival = int(others.argmax())
    return rival, others.item(rival)
