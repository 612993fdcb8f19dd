"""What a change would cost other sounds. Their audio is gone, so embeddings stand in for it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.detect.bank import Bank
from edge_cl.detect.scoring import sudden_scores
from edge_cl.errors import EdgeError
from edge_cl.learn.prototypes import alike, bank_of, joined, likeness
from edge_cl.learn.records import BACKGROUND, Record, taught_labels
from edge_cl.model.model import Model

ELSEWHERE = 0.88  # heard from another spot, even a beeper is only this like its examples
LEANS = (0.0, 0.08, 0.16, 0.24)  # of what is new in a further example, the share that happens to point at a rival
NEIGHBOURS, REPLAYS = 3, 10  # the classes nearest to a lesson, and generated sounds of each
TOLERATED, MASKED = 0.1, 0.5  # shares of a sound's stand-ins that are lost; the first also of a score
NARROWING_STEP, NARROWEST = 0.025, 0.6


class StandIn(NamedTuple):
    label: str
    embedding: Floats


def taught_stand_ins(model: Model, records: list[Record], rival: Floats | None = None) -> list[StandIn]:
    """Further examples of each taught sound; given a `rival`, only of those nearest to it."""
    labels = taught_labels(records, model.bundle.labels)
    lessons = joined(one for one in records if one.kind == "heard" and one.label in labels)
    if rival is not None:
        lessons = sorted(lessons, key=lambda one: -unit(one.total).dot(rival))[: 3 * NEIGHBOURS]
    return [StandIn(one.label, e) for one in lessons for e in _further(unit(one.total), likeness(one), rival)]


def factory_stand_ins(model: Model, rival: Floats) -> list[StandIn]:
    """Of the classes nearest to `rival`: from their prototypes, and from the generator."""
    bundle, found = model.bundle, []
    numbers = [] if bundle.own_labels else np.argsort(-bundle.prototypes.dot(rival).max(0))[:NEIGHBOURS].tolist()
    for number in numbers:
        for vector in np.unique(bundle.prototypes[:, number], axis=0):
            found += [StandIn(bundle.labels[number], one) for one in _further(vector, bundle.scorer.likeness, rival)]
    if bundle.generator and numbers:
        from edge_cl.synth.replay import Replay

        replay = Replay(bundle, np.random.default_rng(0))
        for label in (bundle.labels[number] for number in numbers if bundle.labels[number] in replay.labels):
            found += [StandIn(label, model.embed(replay(replay.labels.index(label)))) for _ in range(REPLAYS)]
    return found


def reported(bank: Bank, stand_ins: list[StandIn], slack: float = 0) -> list[StandIn]:
    return [
        one
        for one in stand_ins
        if sudden_scores(bank, one.embedding).get(one.label, 0) >= bank.scorer.threshold - slack
    ]


def losses(bank: Bank, stand_ins: list[StandIn]) -> dict[str, float]:
    """For each label, the share of its stand-ins that raise no event, if that is more than is tolerated."""
    total, kept = (Counter(one.label for one in own) for own in (stand_ins, reported(bank, stand_ins, TOLERATED)))
    return {label: lost for label, count in total.items() if (lost := 1 - kept[label] / count) > TOLERATED}


def narrowed(
    model: Model, records: list[Record], lesson: Record, others: list[StandIn]
) -> tuple[list[Record], dict[str, float]]:
    """With `lesson` no wider than `others` can bear, but wide enough for its own sound; and what they still lose."""
    bundle, own = model.bundle, unit(lesson.total) * _typical(likeness(lesson))
    own = own if lesson.kind == "ignored" else own * ELSEWHERE**2  # it must be heard early, and from other rooms
    others = [one for one in others if one.label != lesson.label or lesson.kind == "ignored"]
    others = reported(bank_of(bundle, [one for one in records if one.key[1:] != lesson.key[1:]]), others)
    # Migrated lessons share one number, so a lesson is told by its domain and label too.
    lost, offset = losses(bank_of(bundle, records), others), lesson.offset
    while lost and (offset := offset + NARROWING_STEP) < NARROWEST:
        tried = [replace(one, offset=round(offset, 3)) if one.key[1:] == lesson.key[1:] else one for one in records]
        bank = bank_of(bundle, tried)
        heard = {label for label, score in sudden_scores(bank, own).items() if score >= bank.scorer.threshold}
        leader = bank.prototypes[bank.nearest(match := bank.match(own), int(match.similarities.argmax()))]
        if leader.label != lesson.label or (heard - {""} if lesson.kind == "ignored" else lesson.label not in heard):
            break
        if (less := losses(bank, others)) != lost:
            records, lost = tried, less
    return records, lost


def masked_by_noise(records: list[Record], factory_labels: list[str]) -> set[str]:
    """The taught sounds that a place's noise cannot be told from."""
    taught, noises = taught_labels(records, factory_labels), [one for one in records if one.label == BACKGROUND]
    lessons = (one for one in records if one.kind == "heard" and one.label in taught)
    return {lesson.label for lesson in lessons if any(alike(lesson, noise) for noise in noises)}


def refuse_masking(masked: set[str], cause: str) -> None:
    if masked:
        names = ", ".join(f"'{label}'" for label in sorted(masked))
        raise EdgeError(f"{cause} would mask the taught {names}, so nothing was changed; --force does it anyway")


def _typical(alikeness: float) -> float:
    """The cosine between a further example and its sound's mean."""
    return min(math.sqrt(max(alikeness, 0.25)), ELSEWHERE)


def _further(mean: Floats, alikeness: float, rival: Floats | None) -> Iterator[Floats]:
    cosine = _typical(alikeness)
    toward = 0 * mean if rival is None else unit(rival - rival.dot(mean) * mean) * math.sqrt(1 - cosine**2)
    for lean in LEANS[: 1 if rival is None else None]:
        yield (cosine * mean + lean * toward).astype(np.float32)
