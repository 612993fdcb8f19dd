"""A run, task by task. From a filled cache it needs only PyTorch, NumPy, SciPy and scikit-learn."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from edge_cl.errors import EdgeError
from trainer_host.data.corpus import load_corpora, usable_clips
from trainer_host.data.manifest import Manifest
from trainer_host.data.tasks import Task, split_into_tasks
from trainer_host.fitting import Fitter
from trainer_host.learners.edge import EdgeLearner
from trainer_host.learners.interface import Learner
from trainer_host.learners.snippet import SnippetLearner
from trainer_host.metrics import forgetting, task_scores
from trainer_host.progress import Track, silent
from trainer_host.recipe import INHERITED, Recipe
from trainer_host.replay.methods import MEMORIES
from trainer_host.run import CHECKPOINT, MODEL, Learned, Run

log = logging.getLogger(__name__)
LEARNERS: dict[str, Callable[[Task, dict[str, Any] | None, Fitter], Learner]] = {
    "edge": EdgeLearner,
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
    start, fingerprint = _inheritance(earlier, recipe, folder) if earlier else (Learned(), "")
    clips = usable_clips(manifest, recipe, start.labels)
    run = Run(folder, recipe, clips, cache or folder / "cache", fingerprint)
    run.begin()
    tasks = split_into_tasks(*load_corpora(clips, recipe, run.cache, track, start.labels), start.labels, recipe)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    learned = Learned(**saved) if (saved := run.load(MODEL)) else start
    for task in tasks[len(learned.tasks) - len(start.tasks) :]:
        learned = _learn(task, learned, Fitter(run, len(learned.tasks), device, track, workers))
        run.save(MODEL, vars(learned) | {"finished": task is tasks[-1]})
        scores = ", ".join("unmeasured" if score is None else f"{score:.1f}%" for score in learned.accuracy[-1])
        log.info("After task %d, each task scores: %s.", len(learned.tasks), scores)
    metrics = {"accuracy": learned.accuracy, "forgetting": forgetting(learned.accuracy), "tasks": learned.tasks}
    run.write_json("metrics.json", metrics)
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _learn(task: Task, before: Learned, fit: Fitter) -> Learned:
    recipe, labels = fit.run.recipe, task.training.labels
    torch.manual_seed(recipe.seed + fit.task)
    memory = MEMORIES[recipe.replay](recipe, before.memory if recipe.replay != "none" else {})
    learner = LEARNERS[recipe.model](task, before.model, fit)
    history = learner.learn(memory)
    torch.manual_seed(recipe.seed + fit.task)
    examples = learner.examples()
    memory.learn(examples, len(before.labels) / (len(before.labels) + len(task.labels)), fit, learner.critic)
    record = {
        "labels": task.labels,
        "data_size": examples.spectrograms.numel(),
        "memory_size": memory.size,
        "epochs": history,
    }
    tasks = [*before.tasks, record]
    sources = {clip.set for clip in fit.run.clips} | ({recipe.teacher} if not before.tasks else set())
    credits = [credit for source, credit in recipe.credits.items() if source in sources]
    return Learned(
        labels=labels,
        model=learner.state(),
        memory=memory.kept,
        tasks=tasks,
        accuracy=[*before.accuracy, task_scores(learner.recalls(), [one["labels"] for one in tasks])],
        credits=list(dict.fromkeys(before.credits + credits)),
    )


def _inheritance(earlier: Path, recipe: Recipe, folder: Path) -> tuple[Learned, str]:
    if earlier.resolve() == folder.resolve():
        raise EdgeError("--out must differ from --from; the earlier run is left as it is")
    run = Run.open(earlier)
    theirs, ours = asdict(run.recipe), asdict(recipe)
    for key in (*INHERITED, *(["replay"] if recipe.replay != "none" else [])):
        if theirs[key] != ours[key]:
            raise EdgeError(f"{earlier} was trained with {key} = {theirs[key]!r}; give its recipe, or --set that too")
    return run.learned(), run.fingerprint()
