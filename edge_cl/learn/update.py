"""Carries what was learned over to another model, by letting both hear the same audio."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.audio.convert import converted
from edge_cl.audio.inputs import Source
from edge_cl.errors import EdgeError
from edge_cl.learn import guards
from edge_cl.learn.prototypes import bank_of, likeness
from edge_cl.learn.records import Record, folded, taught_labels
from edge_cl.learn.transfer import Transfer
from edge_cl.model.model import Model
from edge_cl.synth.replay import made_up_sounds

PIECE_S = 4.0
MOST_PIECES = 900  # an hour of given audio; the rest is not read
MADE_UP_SOUNDS = 3500
HELD_OUT_EVERY = 10
LEAST_RECOGNISED = 0.6
LEAST_EXPLAINED = 0.47  # of a lesson. Under that, its cosine to the same lesson taught again is below 0.7
NEAREST_SHARE = 0.01  # many made-up sounds are alike, and another model need not tell those apart


@dataclass(frozen=True)
class Migration:
    transfer: Transfer | None  # None if the two models have one embedding
    recognised: float  # the share of held-out sounds whose carried embedding has its own among the nearest new ones

    @classmethod
    def between(cls, old: Model, new: Model, recordings: Iterable[Source]) -> Migration:
        """`recordings` are at the old model's sample rate. They are not needed if the new model brings a map."""
        if _same_embedding(old, new):
            return cls(None, 1.0)
        if shipped := new.bundle.maps.get(old.bundle.id):
            return cls(Transfer(shipped.matrix), shipped.recognised)
        pieces = (piece for blocks, _ in recordings for piece in _pieces(blocks, old.sample_rate))
        given = filter(np.any, islice(pieces, MOST_PIECES))
        sounds = chain(given, islice(made_up_sounds([old.bundle, new.bundle], old.sample_rate), MADE_UP_SOUNDS))
        return cls(*fitted_transfer(old, new, sounds))

    def carried(self, records: list[Record]) -> list[Record]:
        """A carried mean misses the true one, which lowers every cosine to it. Its offset makes up for that."""
        if not self.transfer or not records:
            return records
        totals = np.stack([record.total for record in records])
        moved = self.transfer(unit(totals)) * np.linalg.norm(totals, axis=1, keepdims=True)
        misses = (1 - np.sqrt(self.transfer.explained(unit(totals)).clip(LEAST_EXPLAINED))).tolist()
        return [
            replace(
                one,
                total=total.astype(np.float32),
                offset=round(one.offset - miss * likeness(one) * (not one.of_place), 3),
            )
            for one, total, miss in zip(records, moved, misses, strict=True)
        ]

    def lost(self, old: Model, records: list[Record], new: Model, carried: list[Record]) -> set[str]:
        """The taught sounds of which too little crosses, and those that the new model would no longer report."""
        taught = taught_labels(records, old.bundle.labels)
        lessons = [one for one in records if one.kind == "heard" and one.label in taught]
        heard = {folded(one.label) for one in guards.reported(bank_of(old.bundle, records), _stand_ins(lessons))}
        # The new model may have a label of the same name as a sound of the user's, in another letter case.
        after = _stand_ins([one for one in carried if one.kind == "heard" and folded(one.label) in heard])
        lost = {
            label
            for label, share in guards.losses(bank_of(new.bundle, carried), after).items()
            if share >= guards.MASKED
        }
        if self.transfer and lessons:
            shares = self.transfer.explained(unit(np.stack([one.total for one in lessons])))
            lost |= {one.label for one, share in zip(lessons, shares, strict=True) if share < LEAST_EXPLAINED}
        return lost


def _stand_ins(lessons: list[Record]) -> list[guards.StandIn]:
    return [guards.StandIn(one.label, guards.ELSEWHERE * unit(one.total)) for one in lessons]


def fitted_transfer(old: Model, new: Model, sounds: Iterable[Floats]) -> tuple[Transfer, float]:
    """And the share of held-out sounds that it recognises. It fails if that is poor."""
    pairs = [_heard_by_both(sound, old, new) for sound in sounds]
    fitted = [pair for number, pair in enumerate(pairs) if number % HELD_OUT_EVERY]
    transfer = Transfer.fit(*(np.concatenate(side) for side in zip(*fitted, strict=True)))
    before, after = (np.stack([rows[0] for rows in side]) for side in zip(*pairs[::HELD_OUT_EVERY], strict=True))
    cosines = transfer(before) @ after.T
    ranks = (cosines >= cosines.diagonal()[:, None]).sum(1)
    recognised = float(np.mean((ranks > 0) & (ranks <= math.ceil(NEAREST_SHARE * len(ranks)))))
    if not recognised >= LEAST_RECOGNISED:
        raise EdgeError(
            f"the transfer to model {new.bundle.id} is poor (it recognises {recognised:.0%} of held-out sounds, "
            f"and needs {LEAST_RECOGNISED:.0%}), so nothing was changed; try again with more audio in --from"
        )
    return transfer, recognised


def _same_embedding(old: Model, new: Model) -> bool:
    """An imported graph is followed by a projection of its own."""
    ours, theirs = old.bundle, new.bundle
    same_graph = ours.mel == theirs.mel and any(theirs.graphs.get(key) == graph for key, graph in ours.graphs.items())
    return same_graph and not (ours.imported or theirs.imported)


def _pieces(blocks: Iterable[Floats], sample_rate: int) -> Iterator[Floats]:
    size, rest = round(PIECE_S * sample_rate), np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) >= 1.5 * size:
            yield rest[:size]
            rest = rest[size:]
    yield rest


def _heard_by_both(sound: Floats, old: Model, new: Model) -> tuple[Floats, Floats]:
    """Each model's embedding of the whole sound, then those of its windows that end at about the same times."""
    ours, theirs = (
        list(model.encoder().windows(converted([sound], old.sample_rate, model.sample_rate))) for model in (old, new)
    )
    matching = [theirs[min(max(round(n * old.hop_s / new.hop_s), 1), len(theirs)) - 1] for n in range(1, len(ours) + 1)]
    return (
        np.stack([old.summary(ours).embedding, *(window.embedding for window in ours)]),
        np.stack([new.summary(theirs).embedding, *(window.embedding for window in matching)]),
    )
