"""Scores a bundle on the device runtime."""

from __future__ import annotations

from typing import Any

from edge_cl.errors import EdgeError
from edge_cl.runtime import Recognizer
from trainer_host.data.manifest import Manifest, require_files
from trainer_host.metrics import class_recalls, mean_recall
from trainer_host.progress import Track, silent


def evaluate(recognizer: Recognizer, manifest: Manifest, track: Track = silent) -> dict[str, Any]:
    """Mean class recall in percent, for each set and domain, of the test split or else of all clips."""
    labelled = [clip for clip in manifest if clip.label]
    chosen = [clip for clip in labelled if clip.split == "test"] or labelled
    known = set(recognizer.labels)
    clips = [clip for clip in chosen if clip.label in known]
    if not clips:
        raise EdgeError("no clip has a label that the model knows; `edge-cl status` lists them")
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
