"""Accuracy as the project reports it."""

from __future__ import annotations

from collections.abc import Sequence


def class_recalls(truth: Sequence[str], said: Sequence[str]) -> dict[str, float]:
    """In percent, for each label in `truth`."""
    hits: dict[str, list[bool]] = {}
    for label, answer in zip(truth, said, strict=True):
        hits.setdefault(label, []).append(label == answer)
    return {label: 100 * sum(right) / len(right) for label, right in sorted(hits.items())}


def mean_recall(truth: Sequence[str], said: Sequence[str]) -> float:
    recalls = class_recalls(truth, said)
    return sum(recalls.values()) / len(recalls)
