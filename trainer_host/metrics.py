"""Accuracy as the project reports it, in percent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

Confusion = dict[str, dict[str, int]]  # by true label, how often each label was said
Matrix = Sequence[Sequence[float | None]]  # row t: each task's accuracy after task t


class Answer(NamedTuple):
    domain: str
    truth: str
    said: str


def confusion_of(pairs: Iterable[tuple[str, str]]) -> Confusion:
    counts: Confusion = {}
    for (truth, said), count in sorted(Counter(pairs).items()):
        counts.setdefault(truth, {})[said] = count
    return counts


def confusions(answers: Sequence[Answer]) -> dict[str, Confusion]:
    domains = sorted({answer.domain for answer in answers})
    return {domain: confusion_of((a.truth, a.said) for a in answers if a.domain == domain) for domain in domains}


def recalls_of(confusion: Confusion) -> dict[str, float]:
    return {label: 100 * said.get(label, 0) / sum(said.values()) for label, said in confusion.items()}


def class_recalls(truth: Sequence[str], said: Sequence[str]) -> dict[str, float]:
    """For each label in `truth`."""
    return recalls_of(confusion_of(zip(truth, said, strict=True)))


def mean_recall(truth: Sequence[str], said: Sequence[str]) -> float:
    return fmean(class_recalls(truth, said).values())


def scores_of(confusion: Confusion) -> dict[str, float]:
    """Macro figures are means over the labels that have clips."""
    hits = {label: said.get(label, 0) for label, said in confusion.items()}
    clips = {label: sum(said.values()) for label, said in confusion.items()}
    claims = {label: sum(said.get(label, 0) for said in confusion.values()) for label in confusion}
    return {
        "macro_accuracy": fmean(recalls_of(confusion).values()),
        "micro_accuracy": 100 * sum(hits.values()) / sum(clips.values()),
        "macro_f1": fmean(200 * hits[label] / (clips[label] + claims[label]) for label in confusion),
        "clips": sum(clips.values()),
    }


def task_accuracy(counts: Mapping[str, Confusion], labels: Sequence[str], domains: Sequence[str]) -> float | None:
    """The mean recall in each of a task's domains, or else of its labels; then the mean over the domains.

    A task with no held-out clips at hand is unmeasured.
    """
    recalls = [
        [recall for label, recall in recalls_of(confusion).items() if domains or label in labels]
        for domain, confusion in counts.items()
        if not domains or domain in domains
    ]
    return fmean(map(fmean, filter(None, recalls))) if any(recalls) else None


def falls(accuracy: Matrix) -> list[float | None]:
    """How far each task but the last ends below its best. None unless it was measured at the end, and before."""
    earlier = [
        [score for row in accuracy[task:-1] if (score := row[task]) is not None] for task in range(len(accuracy))
    ]
    return [
        max(*before, last) - last if before and last is not None else None
        for before, last in zip(earlier, accuracy[-1][:-1], strict=False)
    ]


def forgetting(accuracy: Matrix) -> float | None:
    measured = [fall for fall in falls(accuracy) if fall is not None]
    return fmean(measured) if measured else None if len(accuracy) > 1 else 0.0
