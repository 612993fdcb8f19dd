"""Long recordings with labelled events, cut into clips in each of which the same sounds go on throughout."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge_cl.audio.files import duration_s
from edge_cl.errors import EdgeError
from trainer_host.data.manifest import NO_EVENT, Clip, Manifest, require_files

LONGEST_S = 20.0
SHORTEST_GAP_S, MARGIN_S = 0.5, 0.2  # a label's edges are not exact, so a gap keeps away from them
SLIVER_S = 0.05  # what is left of a sound beside an overlap


def timelines(clips: Manifest) -> dict[Path, Manifest]:
    by_recording = defaultdict(list)
    for clip in clips:
        if clip.span:
            by_recording[clip.path].append(clip)
    return by_recording


def length_s(events: Manifest) -> float:
    """Of their recording, in which they must all begin."""
    require_files(events[:1])
    seconds = duration_s(events[0].path)
    for event in events:
        if event.span and event.label and event.span[0] >= seconds:
            raise EdgeError(
                f"{event.origin}: the onset lies past the recording's {seconds:.1f} s; times are in seconds"
            )
    return seconds


def cut_into_clips(clips: Manifest) -> Manifest:
    """A gap becomes a clip with a span and no label."""
    pieces = (piece for events in timelines(clips).values() for piece in _pieces(events))
    return [*(clip for clip in clips if not clip.span), *pieces]


def _pieces(events: Manifest) -> Iterator[Clip]:
    seconds, sounding = length_s(events), Counter[str]()
    changes: dict[float, Counter[str]] = defaultdict(Counter, {0.0: Counter(), seconds: Counter()})
    for event in events:
        if event.span and event.span != NO_EVENT:
            changes[event.span[0]][event.label] += 1
            changes[min(event.span[1], seconds)][event.label] -= 1
    brief = {event.span for event in events}
    for start, end in pairwise(sorted(changes)):
        sounding.update(changes[start])
        labels = sorted(+sounding)
        if not labels:
            start, end = start + MARGIN_S * (start > 0), end - MARGIN_S * (end < seconds)
        if end - start >= (SLIVER_S if labels else SHORTEST_GAP_S) or (labels and (start, end) in brief):
            for span in pairwise(np.linspace(start, end, math.ceil((end - start) / LONGEST_S) + 1).tolist()):
                for label in labels or [""]:
                    yield replace(events[0], label=label, span=span, beside=tuple(x for x in labels if x != label))
