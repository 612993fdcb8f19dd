"""Accuracy as the project reports it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean


def class_recalls(truth: Sequence[str], said: Sequence[str]) -> dict[str, float]:
    """In percent, for each label in `truth`."""
    hits: dict[str, list[bool]] = {}
    for label, answer in zip(truth, said, strict=True):
        hits.setdefault(label, []).append(label == answer)
    return {label: 100 * sum(right) / len(right) for label, right in sorted(hits.items())}


def mean_recall(truth: Sequence[str], said: Sequence[str]) -> float:
    recalls = class_recalls(truth, said)
    return sum(recalls.values()) / len(recalls)


def task_scores(recalls: Mapping[str, float], tasks: Sequence[Sequence[str]]) -> list[float | None]:
    """The mean recall of each task's labels. A task with no held-out clips at hand is unmeasured."""
    measured = [[recalls[label] for label in labels if label in recalls] for labels in tasks]
    return [fmean(scores) if scores else None for scores in measured]


def forgetting(accuracy: Sequence[Sequence[float | None]]) -> float | None:
    """How far the earlier tasks end below their best, on average. None if none of them was measured at the end."""
    drops = [
        max((score for row in accuracy[task:-1] if (score := row[task]) is not None), default=last) - last
        for task, last in enumerate(accuracy[-1][:-1])
        if last is not None
    ]
    return fmean(drops) if drops else None if len(accuracy) > 1 else 0.0
