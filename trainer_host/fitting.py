"""The one training loop. Classifiers and generators are stages that it runs."""

from __future__ import annotations

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from edge_cl.errors import EdgeError
from trainer_host.optimiser import Optimiser
from trainer_host.progress import Track
from trainer_host.run import CHECKPOINT, Run

log = logging.getLogger(__name__)
CHECKPOINT_EVERY_S = 20.0
Losses = dict[str, Tensor]
History = list[dict[str, float]]


class Stage(Protocol):
    modules: nn.Module  # all that it trains
    optimiser: Optimiser
    epochs: int
    steps: int  # of the optimiser, in an epoch

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        """The weighted terms of each batch of one step."""


@dataclass(frozen=True)
class Fitter:
    """Runs the stages of one task, from where their checkpoint left off."""

    run: Run
    task: int
    device: torch.device
    track: Track
    workers: int = 0  # processes that make batches, for a stage that can use them

    def __call__(self, name: str, stage: Stage) -> History:
        """Each epoch's mean losses. Everything random follows from the seed and the epoch, so resuming is exact."""
        saved = self.run.load(CHECKPOINT) or {}
        stages = saved["stages"] if saved.get("task") == self.task else {}
        history: History = []
        if name in stages:
            history = stages[name]["history"]
            stage.modules.load_state_dict(stages[name]["modules"])
            stage.optimiser.load_state_dict(stages[name]["optimiser"])
            log.info("Resuming the %s after epoch %d of %d.", name, len(history), stage.epochs)
        saved_at = time.monotonic()
        for epoch in range(len(history), stage.epochs):
            title = f"Task {self.task + 1}, {name}, epoch {epoch + 1}/{stage.epochs}"
            torch.manual_seed(self.run.recipe.seed + epoch)
            history.append(self._epoch(stage, epoch, title))
            if epoch + 1 == stage.epochs or time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
                parts = {"modules": stage.modules.state_dict(), "optimiser": stage.optimiser.state_dict()}
                self.run.save(CHECKPOINT, {"task": self.task, "stages": stages | {name: parts | {"history": history}}})
                log.info("%s: %s", title, ", ".join(f"{key} {value:.3f}" for key, value in history[-1].items()))
                saved_at = time.monotonic()
        return history

    def _epoch(self, stage: Stage, epoch: int, title: str) -> dict[str, float]:
        totals: Losses = defaultdict(lambda: torch.zeros((), device=self.device))
        batches = 0
        for step in self.track(range(stage.steps), title):
            for losses in stage.losses(epoch, step):
                torch.stack(list(losses.values())).sum().backward()
                batches += 1
                for key, loss in losses.items():
                    totals[key] += loss.detach()
            stage.optimiser.step((epoch + (step + 0.5) / stage.steps) / stage.epochs)
        means = {key: float(total) / batches for key, total in totals.items()}
        if not math.isfinite(sum(means.values())):
            raise EdgeError(f"training diverged ({title.lower()}); lower its learning rate")
        return means
