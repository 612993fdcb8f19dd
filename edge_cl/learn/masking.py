"""No change may silence a sound that the user taught, unless it is forced."""

from __future__ import annotations

import math

from edge_cl.arrays import unit
from edge_cl.detect.bank import Bank
from edge_cl.detect.events import DEFAULT_THRESHOLD
from edge_cl.detect.scoring import window_candidates
from edge_cl.errors import EdgeError
from edge_cl.learn.prototypes import likeness
from edge_cl.learn.records import ANYWHERE, BACKGROUND, Record
from edge_cl.model.bundle import Bundle

ELSEWHERE = 0.8  # heard from another spot, even a beeper is only this like its examples
# The cosines from which a taught sound cannot be kept apart. Two beepers of one pitch can be, at up to 0.95.
SAME_AS_IGNORED, SAME_AS_NOISE = 0.96, 0.85
Check = tuple[str, str]  # a taught sound, and what holds of it


def passed_checks(bundle: Bundle, records: list[Record]) -> set[Check]:
    """A taught sound should raise an event with a typical further example, and be unlike all that raises none."""
    bank, passed = Bank(bundle, records), set()
    silencers = [(unit(t.total), SAME_AS_IGNORED) for t in records if t.kind == "ignored"]
    silencers += [(unit(t.total), SAME_AS_NOISE) for t in records if t.label == BACKGROUND]
    for record in records:
        if record.kind == "heard" and (record.domain == ANYWHERE or record.label not in (BACKGROUND, *bundle.labels)):
            mean = unit(record.total)
            scores = window_candidates(bank, mean * _typical_cosine(record)).scores(bank, bundle.calibration)
            if scores.get(record.label, 0) >= DEFAULT_THRESHOLD:
                passed.add((record.label, "raises an event"))
            if all(mean.dot(silencer) < same for silencer, same in silencers):
                passed.add((record.label, "stands apart"))
    return passed


def refuse_masking(before: set[Check], after: set[Check], cause: str) -> None:
    if masked := sorted({label for label, _ in before - after}):
        names = ", ".join(f"'{label}'" for label in masked)
        raise EdgeError(f"{cause} would mask the taught {names}, so nothing was changed; --force does it anyway")


def _typical_cosine(record: Record) -> float:
    return min(math.sqrt(max(likeness(record), 0.25)), ELSEWHERE)
