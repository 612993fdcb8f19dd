"""A run, task by task. From a filled cache it needs only PyTorch, NumPy, SciPy and scikit-learn."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from edge_cl.errors import EdgeError
from edge_cl.model.bundle import bundle_path, load_bundle
from trainer_host.data.corpus import load_corpora, scored_split, usable_clips
from trainer_host.data.manifest import Manifest
from trainer_host.data.tasks import Task, clips_for, plan_tasks, task_of
from trainer_host.fitting import Fitter
from trainer_host.inheritance import inheritance
from trainer_host.learners.edge import EdgeLearner
from trainer_host.learners.interface import Learner
from trainer_host.learners.lejepa import LeJepaLearner
from trainer_host.learners.snippet import SnippetLearner
from trainer_host.metrics import confusions, falls, forgetting, scores_of, task_accuracy
from trainer_host.progress import Track, silent
from trainer_host.recipe import Recipe
from trainer_host.replay.methods import MEMORIES
from trainer_host.run import CHECKPOINT, METRICS, MODEL, Learned, Run
from trainer_host.team import joined_team

log = logging.getLogger(__name__)
LEARNERS: dict[str, Callable[[Task, dict[str, Any] | None, Fitter], Learner]] = {
    "edge": EdgeLearner,
    "lejepa": LeJepaLearner,
    "snippet": SnippetLearner,
}


def train(
    recipe: Recipe,
    manifest: Manifest,
    folder: Path,
    cache: Path | None = None,
    workers: int = 0,
    track: Track = silent,
    earlier: Path | None = None,
) -> None:
    """Train into `folder`, resuming if it was interrupted. With `earlier`, go on from that run without its data."""
    with joined_team() as team:
        if recipe.batch_size % team.size:
            raise EdgeError(f"{team.size} processes cannot share a batch of {recipe.batch_size}; --set batch_size")
        start, fingerprint = team.from_leader(lambda: inheritance(earlier, recipe, folder))
        clips = usable_clips(manifest, recipe, start.labels, start.domains)
        plans = plan_tasks(clips, recipe, start.domains)
        run = Run(folder, recipe, clips, cache or folder / "cache", fingerprint)
        learned = team.from_leader(run.begin) or start
        if plans := plans[len(learned.tasks) - len(start.tasks) :]:
            corpora = load_corpora(clips_for(plans, clips, recipe), recipe, run.cache, track, learned.labels)
        for plan in plans:
            fit = Fitter(run, len(learned.tasks), team, track, workers)
            own = replace(_learn(task_of(plan, corpora, learned.labels), learned, fit), finished=plan is plans[-1])
            learned = team.shared(replace(own, data=corpora.digest(learned.data)))
            if team.leads:
                run.save(MODEL, vars(learned))
            scores = ", ".join("unmeasured" if score is None else f"{score:.1f}%" for score in learned.accuracy[-1])
            log.info("After task %d, each task scores: %s.", len(learned.tasks), scores)
        if team.leads:
            metrics = {"accuracy": learned.accuracy, "forgetting": forgetting(learned.accuracy)}
            details = {"forgetting_by_task": falls(learned.accuracy), "scored_on": scored_split(clips, recipe)}
            run.write_json(METRICS, metrics | details | {"tasks": learned.tasks})
            (folder / CHECKPOINT).unlink(missing_ok=True)


def _learn(task: Task, before: Learned, fit: Fitter) -> Learned:
    recipe = fit.run.recipe
    torch.manual_seed(recipe.seed + fit.task)
    memory = MEMORIES[recipe.replay](recipe, before.memory if recipe.replay != "none" else {})
    learner = LEARNERS[recipe.model](task, before.model, fit)
    history, data_size = learner.learn(memory), 0
    if recipe.replay != "none":
        torch.manual_seed(recipe.seed + fit.task)
        examples = learner.examples()
        data_size = examples.spectrograms.numel()
        memory.learn(examples, len(before.labels) / (len(before.labels) + len(task.labels)), fit, learner.critic)
    counts = confusions(learner.answers())
    record = {
        "labels": task.labels,
        "domains": task.domains,
        "scores": {domain: scores_of(confusion) for domain, confusion in counts.items()},
        "confusions": counts,
        "data_size": data_size,
        "memory_size": memory.size,
        "epochs": history,
    }
    tasks = [*before.tasks, record]
    sources = {clip.set for clip in fit.run.clips} | set(recipe.teacher_names if not before.tasks else ())
    credits = [credit for source, credit in recipe.credits.items() if credit and source in sources]
    credits += (
        []
        if before.tasks
        else [credit for name in recipe.parent_bundles for credit in load_bundle(bundle_path(name)).credits]
    )
    return Learned(
        labels=task.training.labels,
        model=learner.state(),
        memory=memory.kept,
        tasks=tasks,
        accuracy=[*before.accuracy, [task_accuracy(counts, one["labels"], one["domains"]) for one in tasks]],
        credits=list(dict.fromkeys(before.credits + credits)),
    )
