"""Scores a bundle's events on long, labelled recordings."""

from __future__ import annotations

from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from edge_cl.recognizer import Recognizer
from trainer_host.data.manifest import Manifest
from trainer_host.data.timelines import length_s, timelines
from trainer_host.progress import Track

EARLY_S, LATE_S = 0.25, 2.0  # a detection may start this long before a sound's onset, or after its offset
MOST_DRAWN = 12
Spans = dict[str, list[tuple[float, float]]]


class Timeline(NamedTuple):
    name: str
    seconds: float
    truth: Spans
    detected: Spans

    def belongs(self, label: str, start: float) -> bool:
        return any(onset - EARLY_S <= start <= offset + LATE_S for onset, offset in self.truth.get(label, []))


def listen_to(recognizer: Recognizer, events: Manifest, track: Track) -> list[Timeline]:
    results = []
    for path, own in track(list(timelines(events).items()), "Listening"):
        timeline, starts = Timeline(path.name, length_s(own), {}, {}), {}
        for clip in own:
            if clip.label and clip.span:
                timeline.truth.setdefault(clip.label, []).append(clip.span)
        for event in recognizer.listen(path):
            if event.type == "start":
                starts[event.label] = event.time
            else:
                timeline.detected.setdefault(event.label, []).append((starts[event.label], event.time))
        results.append(timeline)
    return results


def event_scores(heard: list[Timeline], known: list[str]) -> dict[str, dict[str, Any]]:
    """A sound that falls within an event that is still going on counts as found, but has no delay of its own."""
    hours, scores = sum(timeline.seconds for timeline in heard) / 3600, {}
    for label in sorted({label for timeline in heard for label in (*timeline.truth, *timeline.detected)} & set(known)):
        found, right, delays = [], [], []
        for timeline in heard:
            detected = timeline.detected.get(label, [])
            right += [timeline.belongs(label, start) for start, _ in detected]
            for onset, offset in timeline.truth.get(label, []):
                start = next((start for start, end in detected if start <= offset + LATE_S and end > onset), None)
                found.append(start is not None and timeline.belongs(label, start))
                delays += [max(0, start - onset)] if start is not None and start >= onset - EARLY_S else []
        scores[label] = {
            "events": len(found),
            "recall": 100 * sum(found) / len(found) if found else None,
            "precision": 100 * sum(right) / len(right) if right else None,
            "false_alarms_per_hour": right.count(False) / hours,
            "median_delay_s": median(delays) if delays else None,
        }
    return scores


def draw_timelines(heard: list[Timeline], file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    from trainer_host.plots import plain_text

    colours = {"truth": "#444444", "detected": "#1b7fb8", "false alarm": "#e4572e"}
    shown = [(one, sorted({*one.truth, *one.detected})) for one in heard[:MOST_DRAWN]]
    heights = [0.9 + 0.35 * min(len(labels), 60) for _, labels in shown]
    with plain_text():
        figure = Figure((12, sum(heights) + 0.5), layout="constrained")
        for axes, (timeline, labels) in zip(
            figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0], shown, strict=True
        ):
            for row, label in enumerate(labels):
                bars = [("truth", span) for span in timeline.truth.get(label, [])]
                bars += [
                    ("detected" if timeline.belongs(label, s[0]) else "false alarm", s)
                    for s in timeline.detected.get(label, [])
                ]
                for kind, colour in colours.items():
                    spans = [(start, end - start) for own, (start, end) in bars if own == kind]
                    axes.broken_barh(spans, (row - 0.35 * (kind == "truth"), 0.33), color=colour, linewidth=0.5)
            axes.set(
                title=timeline.name,
                xlim=(0, timeline.seconds),
                ylim=(max(len(labels), 1) - 0.5, -0.5),
                xlabel="Seconds",
            )
            axes.set_yticks(range(len(labels)), labels)
        figure.legend(
            handles=[Patch(color=c, label=kind) for kind, c in colours.items()], loc="outside upper center", ncols=3
        )
        figure.savefig(file, dpi=100, format="png")
