"""A run's data as a sequence of tasks, each of which sees only its own classes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from trainer_host.data.corpus import Corpus
from trainer_host.recipe import Recipe


@dataclass(frozen=True)
class Task:
    """Both corpora's `labels` are all that the model knows after this task, the earlier ones first."""

    training: Corpus
    scored: Corpus  # every clip held out, of this task's labels and of earlier ones
    labels: list[str]  # of which it has training clips


def split_into_tasks(training: Corpus, scored: Corpus, known: list[str], recipe: Recipe) -> list[Task]:
    """`known` are the labels of the run that this one continues."""
    present = {recording.clip.label for recording in training.sounds}
    labels = [label for label in recipe.labels or training.labels if label in present]
    size = recipe.classes_per_task or len(labels)
    groups = [labels[at : at + size] for at in range(0, len(labels), size)]
    if recipe.task_order:
        groups = [groups[i] for i in np.random.default_rng(recipe.task_order).permutation(len(groups))]
    tasks = []
    for group in groups:
        known = known + [label for label in group if label not in known]
        tasks.append(Task(_only(training, group, known), _only(scored, known, known), group))
    return tasks


def _only(corpus: Corpus, wanted: list[str], labels: list[str]) -> Corpus:
    return replace(corpus, labels=labels, sounds=[sound for sound in corpus.sounds if sound.clip.label in wanted])
