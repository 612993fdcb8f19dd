"""The training loop. From a filled cache it needs only PyTorch, NumPy and SciPy."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from edge_cl.errors import EdgeError
from trainer_host.data.corpus import Corpus, load_corpora, usable_clips
from trainer_host.data.manifest import Manifest
from trainer_host.data.scenes import Batch, Scenes
from trainer_host.losses import Objective
from trainer_host.metrics import mean_recall
from trainer_host.models.frontend import Frontend
from trainer_host.models.network import Network
from trainer_host.optimiser import Optimiser
from trainer_host.progress import Track, silent
from trainer_host.recipe import Recipe
from trainer_host.run import Run
from trainer_host.teacher import Teacher
from trainer_host.teacher_features import TeacherFeatures

log = logging.getLogger(__name__)
VALIDATION_HOPS = 24  # at most this much of each validation clip is scored after an epoch


def train(
    recipe: Recipe,
    manifest: Manifest,
    folder: Path,
    cache: Path | None = None,
    workers: int = 0,
    track: Track = silent,
) -> None:
    """Train into `folder`, resuming from its checkpoint if it has one."""
    run = Run(folder, recipe, usable_clips(manifest, recipe), cache or folder / "cache")
    run.begin()
    corpus, validation = load_corpora(run.clips, recipe, run.cache, track)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    teacher = None
    if recipe.teacher:
        teacher = Teacher(corpus, TeacherFeatures(recipe.teacher, recipe.teacher_layers, device), track)
    trainer = Trainer(Scenes(corpus, recipe, teacher), device, workers)
    history: list[dict[str, float]] = []
    if checkpoint := run.load_checkpoint():
        history = checkpoint["history"]
        for name, part in trainer.parts.items():
            part.load_state_dict(checkpoint[name])
        log.info("Resuming after epoch %d of %d.", len(history), recipe.epochs)
    for epoch in range(len(history), recipe.epochs):
        losses = trainer.epoch(epoch, track)
        if not math.isfinite(sum(losses.values())):
            raise EdgeError(f"training diverged in epoch {epoch + 1}; lower learning_rate")
        history.append(losses | {"validation_accuracy": trainer.accuracy(validation)})
        run.save_checkpoint({"history": history} | {name: part.state_dict() for name, part in trainer.parts.items()})
        log.info("Epoch %d: %s", epoch + 1, ", ".join(f"{name} {value:.3f}" for name, value in history[-1].items()))
    metrics = {"accuracy": [[history[-1]["validation_accuracy"]]], "forgetting": 0.0, "epochs": history}
    run.write_json("metrics.json", metrics)


class Trainer:
    def __init__(self, scenes: Scenes, device: torch.device, workers: int) -> None:
        self._scenes, self._device, self._workers = scenes, device, workers
        recipe, corpus = scenes.recipe, scenes.corpus
        self._recipe = recipe
        torch.manual_seed(recipe.seed)
        self._network = Network(recipe).to(device)
        self._objective = Objective(recipe, len(corpus.labels) + 1, scenes.feature_size).to(device)
        self._optimiser = Optimiser(self._network, self._objective, recipe)
        crops = recipe.crops_per_clip * (len(corpus.sounds) + len(corpus.unlabelled))
        self._steps = math.ceil(crops / (recipe.batch_size * recipe.batches_per_step))
        self._batches: Iterator[Batch] | None = None

    @property
    def parts(self) -> dict[str, nn.Module | Optimiser]:
        """What a checkpoint holds."""
        return {"network": self._network, "objective": self._objective, "optimiser": self._optimiser}

    def epoch(self, epoch: int, track: Track) -> dict[str, float]:
        """The mean of each loss. Everything random follows from the seed and the epoch, so a resumed run is exact."""
        recipe, per_epoch = self._recipe, self._steps * self._recipe.batches_per_step
        if self._batches is None:
            numbers = range(epoch * per_epoch, recipe.epochs * per_epoch)
            self._batches = iter(DataLoader(self._scenes, None, sampler=numbers, num_workers=self._workers))
        torch.manual_seed(recipe.seed + epoch)
        self._network.train()
        totals: dict[str, torch.Tensor] = defaultdict(lambda: torch.zeros((), device=self._device))
        for step in track(range(self._steps), f"Epoch {epoch + 1}/{recipe.epochs}"):
            epochs_done = epoch + (step + 0.5) / self._steps
            for _ in range(recipe.batches_per_step):
                batch = Batch(*(tensor.to(self._device) for tensor in next(self._batches)))
                losses = self._objective(self._network(batch.mel), batch, epochs_done)
                torch.autograd.backward(list(losses.values()))
                for name, loss in losses.items():
                    totals[name] += loss.detach()
            self._optimiser.step(epochs_done / recipe.epochs)
        return {name: float(total) / per_epoch for name, total in totals.items()}

    @torch.no_grad()
    def accuracy(self, validation: Corpus) -> float:
        """Mean class recall of the training head on clean clips: a guide to progress, not the bundle's score."""
        self._network.eval()
        frontend, hop, said = Frontend(self._recipe.mel), self._recipe.hop_samples, []
        for recording in validation.sounds:
            audio = recording.read(0, min(-(-recording.num_samples // hop), VALIDATION_HOPS) * hop) * np.float32(0.3)
            pooled = self._network(frontend(torch.from_numpy(audio))[None].to(self._device)).pooled[0]
            said.append(validation.labels[int(self._objective.logits(pooled.mean(0))[:-1].argmax())])
        return mean_recall([recording.clip.label for recording in validation.sounds], said)
