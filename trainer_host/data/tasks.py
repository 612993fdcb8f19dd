"""A run's data as a sequence of tasks, each of which sees only its own classes or domains."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_cl.errors import EdgeError
from trainer_host.data.corpus import Corpora, Corpus, role_of, scored_split
from trainer_host.data.manifest import Clip, Manifest
from trainer_host.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    labels: list[str]  # of which the task has training clips
    domains: list[str]  # empty unless the tasks are domains

    def holds(self, clip: Clip) -> bool:
        return clip.domain in self.domains if self.domains else clip.label in self.labels


@dataclass(frozen=True)
class Task(Plan):
    """Each corpus's `labels` are all that the model knows after this task, the earlier ones first."""

    training: Corpus
    validation: Corpus
    scored: Corpus  # of this task and of the others


def plan_tasks(clips: Manifest, recipe: Recipe, learned_domains: Sequence[str] = ()) -> list[Plan]:
    sounds = [clip for clip in clips if clip.split == "train" and role_of(clip, recipe) == "sounds"]

    def labels_of(own: Manifest) -> list[str]:
        present = {clip.label for clip in own}
        return [label for label in recipe.labels or sorted(present) if label in present]

    present = sorted({clip.domain for clip in sounds})
    domains = [domain for domain in recipe.domains if domain not in learned_domains] or present
    if missing := [domain for domain in domains if domain not in present]:
        raise EdgeError(f"the data has no training clips of domain '{missing[0]}'; --from gives a model that knows it")
    if recipe.domains_per_task and any(domains):
        groups = _in_groups(domains, recipe.domains_per_task)
        plans = [Plan(labels_of([clip for clip in sounds if clip.domain in group]), group) for group in groups]
    else:
        plans = [Plan(group, []) for group in _in_groups(labels_of(sounds), recipe.classes_per_task)]
    order = np.random.default_rng(recipe.task_order).permutation(len(plans))
    return [plans[number] for number in order] if recipe.task_order else plans


def _in_groups(names: list[str], size: int) -> list[list[str]]:
    return [names[at : at + size] for at in range(0, len(names), size)] if size else [names]


def clips_for(plans: list[Plan], clips: Manifest, recipe: Recipe) -> Manifest:
    """Of the tasks that are done, only the clips to score."""
    scored = scored_split(clips, recipe)
    return [
        clip
        for clip in clips
        if role_of(clip, recipe) != "sounds" or clip.split == scored or any(plan.holds(clip) for plan in plans)
    ]


def task_of(plan: Plan, corpora: Corpora, known: list[str]) -> Task:
    labels = known + [label for label in plan.labels if label not in known]

    def only(corpus: Corpus, wanted: Callable[[Clip], bool]) -> Corpus:
        return replace(corpus, labels=labels, sounds=[sound for sound in corpus.sounds if wanted(sound.clip)])

    def is_known(clip: Clip) -> bool:
        return clip.label in labels

    return Task(
        plan.labels,
        plan.domains,
        only(corpora.training, lambda clip: plan.holds(clip) and is_known(clip)),
        only(corpora.validation, lambda clip: is_known(clip) and (plan.holds(clip) or not plan.domains)),
        only(corpora.scored, lambda clip: bool(plan.domains) or is_known(clip)),
    )
