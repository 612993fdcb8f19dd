"""From embeddings to probabilities: each leading hypothesis's evidence, which the bundle's scorer weighs."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, decibels, logit, sigmoid
from edge_cl.detect.bank import ABSENT, BACKGROUND, IGNORED, Bank, Match
from edge_cl.detect.events import RELEASE
from edge_cl.detect.segmenter import ALIKE
from edge_cl.model.imported import OWN_GAIN, OWN_SLOPE, OWN_THRESHOLD
from edge_cl.model.scorer import log_odds

CANDIDATES = 3  # a sound, and the talk and music that it is heard through
LOUDNESS_SIZE = 7


class Candidates(NamedTuple):
    numbers: list[int]  # of hypotheses, the leading one first
    evidence: Floats  # a row for each
    domain: str  # the place that the embedding points to, if any


class Context:
    """What has been going on in a stream, as far as the scorer is told."""

    def __init__(self, bank: Bank) -> None:
        bundle, nothing = bank.bundle, np.zeros(len(bank.labels) - IGNORED, np.float32)
        nothing[IGNORED] = ABSENT
        self._window, self._hops = bundle.window_hops, 0
        self.recent = deque([nothing] * self._window, self._window)  # the similarities of the last window's hops
        self.usual = nothing  # their mean over the four windows before that
        self._earlier = np.zeros((4 * self._window, len(nothing)), np.float32)
        self._levels: deque[float] = deque(maxlen=3 * self._window)
        self._rises: deque[float] = deque(maxlen=3 * self._window)

    def hear(self, power: float, rise_db: float) -> None:
        """A hop's level, and its rise over the room."""
        for own, value in ((self._levels, decibels(power)), (self._rises, rise_db)):
            own.extend([value] * (1 if own else 3 * self._window))

    def remember(self, similarities: Floats) -> None:
        self._hops += 1
        if (count := self._hops - self._window) > 0:
            self._earlier[count % len(self._earlier)] = self.recent[0]
            self.usual = np.add.reduce(self._earlier) / min(count, len(self._earlier))
        self.recent.append(similarities)

    def loudness(self) -> list[float]:
        """Rises in level: of the window over the two before it, of its newer half over its older, and over the room."""
        rises, window, half = [], self._window, max(1, self._window // 2)
        for own in (list(self._levels), list(self._rises)):
            newest = max(own[-window:])
            rises += [newest - max(own[:-window]), max(own[-half:]) - max(own[-2 * half - 1 : -half]), own[-1] - newest]
        return [math.tanh(rise / 15) for rise in (*rises, newest / 2)]


def candidates(bank: Bank, match: Match, context: Context | None = None) -> Candidates:
    """The best labels, and an ignored sound if it leads. Without a context, only the best label of a whole clip."""
    values, count = match.similarities.tolist(), len(bank.labels)
    order = np.argsort(match.similarities[:IGNORED])[: -CANDIDATES - 1 : -1].tolist()
    leader, (ignored, place, *nothing) = order[0], values[IGNORED:]
    numbers = [*order, *[count] * (ignored > values[leader])] if context else order[:1]
    leading_row, usual = bank.nearest(match, leader), context.usual if context else 0 * match.similarities
    past = [context.recent[age] for age in (-1, -2 % len(context.recent), 0)] if context else [usual] * 3
    shared = [*nothing, *usual[BACKGROUND:].tolist(), usual[:IGNORED].max().item()]
    shared += [*(usual.item(number) for number in bank.companions), 0, 0][:2]
    shared += [max((values[number] for number in bank.companions), default=0)]
    shared = [max(value, 0) for value in shared] + (context.loudness() if context else [0] * LOUDNESS_SIZE)
    lately_ignored = max(own.item(IGNORED) for own in context.recent) if context else ABSENT
    rows = []
    for number in numbers:
        row, own = leading_row if number == leader else bank.nearest(match, number), values[number]
        rival = leader if number != leader else order[1] if len(order) > 1 else BACKGROUND
        # A class that only resembles the leader has little left once the leader is explained away.
        overlap = 0 if number == leader else float(bank.vectors[row].dot(bank.vectors[leading_row]))
        sounds = [
            own,
            bank.cosine(row, own),
            own - max(values[rival], 0),
            own - max(nothing),
            own - overlap * values[leader],
            overlap,
        ]
        flags = [not context, number in bank.companions, rival in bank.companions, rival >= len(bank.bundle.labels)]
        history = [max(earlier.item(number), 0) for earlier in (*past, usual)]
        silencers = [place, *((ignored, lately_ignored) if number < count else (ABSENT, ABSENT))]
        rows.append([*sounds, *history, *shared, *flags, *bank.traits[row].tolist(), *(one - own for one in silencers)])
    quiet_here = place > max(values[leader], ignored, *nothing)
    domain = bank.prototypes[bank.nearest(match, count + 1) if quiet_here else leading_row].domain
    return Candidates(
        numbers, np.array(rows, np.float32), domain if quiet_here or values[leader] > max(nothing) else ""
    )


def scores(bank: Bank, found: Candidates, embedding: Floats | None = None) -> dict[str, float]:
    """By label; an ignored sound's is under the empty one. With an `embedding`, an imported model's own labels too."""
    logits, labels = log_odds(bank.scorer.logit, found.evidence).tolist(), bank.labels
    by_label, surely_ignored = {}, False
    for number, odds, (own, cosine, _, over_noise) in zip(
        found.numbers, logits, found.evidence[:, :4].tolist(), strict=True
    ):
        if number == len(labels):
            surely_ignored = cosine >= ALIKE
        if own > max(-over_noise, 0):  # under half the similarity of plain noise, no fit has seen a sound
            by_label[labels[number] if number < len(labels) else ""] = sigmoid(odds)
    if bank.bundle.own_labels and embedding is not None and not surely_ignored:
        by_label |= {label: max(own, by_label.get(label, 0)) for label, own in _own_scores(bank, embedding).items()}
    return by_label


def _own_scores(bank: Bank, embedding: Floats) -> dict[str, float]:
    """An imported model's own labels are scores already, and do not compete: a bark is an animal, a pet and a dog."""
    roots, least = bank.bundle.prototypes[0].dot(embedding) / OWN_GAIN, math.sqrt(OWN_THRESHOLD)
    numbers = np.flatnonzero(roots >= min(least / 4, roots.max())).tolist()
    return {
        bank.labels[n]: sigmoid(logit(bank.scorer.threshold) + OWN_SLOPE * (roots.item(n) - least)) for n in numbers
    }


def best_guess(bank: Bank, embedding: Floats) -> tuple[str, float]:
    """A clip's label, however unsure, and its probability. A likely lesson comes before imported labels."""
    by_label = scores(bank, found := candidates(bank, bank.match(embedding)))
    if bank.bundle.own_labels and max(by_label.values(), default=0) < RELEASE * bank.scorer.threshold:
        by_label = _own_scores(bank, embedding)
    return max(by_label.items(), key=lambda guess: guess[1], default=(bank.labels[found.numbers[0]], 0.0))


def sudden_scores(bank: Bank, embedding: Floats) -> dict[str, float]:
    """Of a sound that began a moment ago in a quiet room."""
    context, match = Context(bank), bank.match(embedding)
    for power, rise_db in ((1e-5, 3), (1e-3, 30), (1e-3, 30)):
        context.hear(power, rise_db)
    context.remember(match.similarities)
    return scores(bank, candidates(bank, match, context))
