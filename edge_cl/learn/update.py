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
from edge_cl.learn.records import Record
from edge_cl.learn.transfer import Transfer
from edge_cl.model.model import Model
from edge_cl.synth.replay import made_up_sounds

PIECE_S = 4.0
MOST_PIECES = 900  # an hour of given audio; the rest is not read
MADE_UP_SOUNDS = 3500
HELD_OUT_EVERY = 10
LEAST_RECOGNISED = 0.6
NEAREST_SHARE = 0.01  # many made-up sounds are alike, and another model need not tell those apart


@dataclass(frozen=True)
class Migration:
    transfer: Transfer | None  # None if the two models have one embedding
    recognised: float  # the share of held-out sounds whose carried embedding has its own among the nearest new ones

    @classmethod
    def between(cls, old: Model, new: Model, recordings: Iterable[Source]) -> Migration:
        """`recordings` are at the old model's sample rate. It fails if the transfer is poor."""
        if _same_embedding(old, new):
            return cls(None, 1.0)
        pieces = (piece for blocks, _ in recordings for piece in _pieces(blocks, old.sample_rate))
        given = filter(np.any, islice(pieces, MOST_PIECES))
        sounds = chain(given, islice(made_up_sounds([old.bundle, new.bundle], old.sample_rate), MADE_UP_SOUNDS))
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
        return cls(transfer, recognised)

    def carried(self, records: list[Record]) -> list[Record]:
        """A total's length tells how alike its examples were. They count as less alike by what the transfer loses."""
        if not self.transfer or not records:
            return records
        totals, counts = np.stack([record.total for record in records]), np.array([record.count for record in records])
        kept = self.transfer.explained(unit(totals)) ** 2  # once is too hopeful: real sounds lie far from made-up ones
        squares = counts + (np.square(totals).sum(1) - counts) * kept
        moved = self.transfer(unit(totals)) * np.sqrt(squares)[:, None].astype(np.float32)
        return [replace(record, total=total) for record, total in zip(records, moved, strict=True)]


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
