"""No change may silence a sound that the user taught, unless it is forced."""

from __future__ import annotations

import math

from edge_cl.arrays import Floats, unit
from edge_cl.errors import EdgeError
from edge_cl.events import DEFAULT_THRESHOLD
from edge_cl.learning.bank import Bank
from edge_cl.learning.knowledge import ANYWHERE, BACKGROUND, IGNORED, Tally
from edge_cl.learning.prototypes import likeness
from edge_cl.model.bundle import Bundle
from edge_cl.scoring import window_candidates

ELSEWHERE = 0.8  # heard from another spot, even a beeper is only this like its examples
TOO_CLOSE = 0.85  # the cosine to an ignored sound or a place's noise from which the two cannot be kept apart


def audible(bundle: Bundle, tallies: list[Tally]) -> set[str]:
    """The taught sounds that would raise an event: those for which a typical further example does."""
    bank, found = Bank(bundle, tallies), set()
    silencers = [unit(tally.total) for tally in tallies if tally.kind in IGNORED or tally.label == BACKGROUND]
    for tally in tallies:
        if tally.kind == "heard" and (tally.domain == ANYWHERE or tally.label not in (BACKGROUND, *bundle.labels)):
            mean = unit(tally.total)
            scores = window_candidates(bank, mean * _typical_cosine(tally)).scores(bank, bundle.calibration)
            if scores.get(tally.label, 0) >= DEFAULT_THRESHOLD and not _is_near(mean, silencers):
                found.add(tally.label)
    return found


def refuse_masking(before: set[str], after: set[str], cause: str) -> None:
    if masked := sorted(before - after):
        names = ", ".join(f"'{label}'" for label in masked)
        raise EdgeError(f"{cause} would mask the taught {names}, so nothing was changed; --force does it anyway")


def _typical_cosine(tally: Tally) -> float:
    return min(math.sqrt(max(likeness(tally), 0.25)), ELSEWHERE)


def _is_near(mean: Floats, silencers: list[Floats]) -> bool:
    return any(mean.dot(silencer) >= TOO_CLOSE for silencer in silencers)
