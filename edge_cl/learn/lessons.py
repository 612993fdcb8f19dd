"""What the user should know about a sound just learned."""

from __future__ import annotations

from dataclasses import dataclass

from edge_cl.arrays import unit
from edge_cl.learn.examples import Example
from edge_cl.learn.prototypes import Prototypes
from edge_cl.learn.records import Record
from edge_cl.model.bundle import Bundle

CONFUSABLE_COSINE = 0.6


@dataclass(frozen=True)
class Lesson:
    examples: int
    clipped: bool  # a recording was too loud for its microphone
    resembles: str | None  # the known or ignored sound with which it is easily confused


def lesson_of(learned: Record, examples: list[Example], bundle: Bundle, earlier: list[Record]) -> Lesson:
    prototypes, mean = Prototypes(bundle, earlier), unit(learned.total)
    others = [one for one in (*prototypes.everywhere(), *prototypes.ignored) if one.label != learned.label]
    cosine, label = max((float(one.vector.dot(mean)), one.label) for one in others)
    clipped = any(example.clipped for example in examples)
    return Lesson(len(examples), clipped, label if cosine >= CONFUSABLE_COSINE else None)
