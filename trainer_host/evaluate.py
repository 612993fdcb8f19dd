"""Scores a bundle on the device runtime."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.recognizer import Recognizer
from trainer_host.data.manifest import Manifest, require_files
from trainer_host.metrics import class_recalls, mean_recall
from trainer_host.progress import Track, silent

EVENT_TITLES = ("events", "recall %", "precision %", "false alarms/h", "delay s")


def scored_clips(manifest: Manifest) -> Manifest:
    usable = [clip for clip in manifest if clip.label or clip.span]
    return [clip for clip in usable if clip.split == "test"] or usable


def evaluate(recognizer: Recognizer, manifest: Manifest, track: Track = silent) -> dict[str, Any]:
    """Mean class recall in percent, for each set and domain, of the test split or else of all clips."""
    chosen = [clip for clip in scored_clips(manifest) if clip.label]
    known = set(recognizer.labels)
    clips = [clip for clip in chosen if clip.label in known]
    if (chosen and not clips) or not scored_clips(manifest):
        raise EdgeError("no clip has a label that the model knows; `edge-cl status` lists them")
    clips = [clip for clip in clips if not clip.span]
    require_files(clips)
    parts: dict[str, tuple[list[str], list[str]]] = {}
    for clip in track(clips, "Classifying"):
        truth, said = parts.setdefault("/".join(filter(None, (clip.set, clip.domain))) or "all", ([], []))
        truth.append(clip.label)
        said.append(recognizer.classify(clip.path).label)
    return {
        "parts": {
            name: {"clips": len(truth), "accuracy": mean_recall(truth, said), "recall": class_recalls(truth, said)}
            for name, (truth, said) in parts.items()
        },
        "unknown_labels": sorted({clip.label for clip in chosen} - known),
    }


def as_text(result: dict[str, Any]) -> Iterator[str]:
    for name, part in result["parts"].items():
        yield f"{name}: {part['accuracy']:.1f}% mean class recall on {part['clips']} clips"
        yield from (f"  {label:<24}{recall:5.1f}" for label, recall in part["recall"].items())
    if "events" in result:
        yield f"{'':<24}" + "".join(f"{title:>16}" for title in EVENT_TITLES)
        for label, scores in result["events"].items():
            count, *figures = scores.values()
            yield f"{label:<24}{count:>16}" + "".join(f"{'-' if x is None else f'{x:.1f}':>16}" for x in figures)
