"""The one training loop. Classifiers and generators are stages that it runs."""

from __future__ import annotations

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from edge_cl.errors import EdgeError
from trainer_host.optimiser import Optimiser
from trainer_host.progress import Track
from trainer_host.run import CHECKPOINT, Run
from trainer_host.team import Team

log = logging.getLogger(__name__)
CHECKPOINT_EVERY_S = 20.0
VALIDATION = "validation"
Losses = dict[str, Tensor]
History = list[dict[str, float]]


class Stage:
    modules: nn.Module  # all that it trains
    optimiser: Optimiser
    epochs: int
    steps: int  # of the optimiser, in an epoch
    patience = 0  # epochs with no better VALIDATION, after which it ends with its best weights; 0 never ends early

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        """The weighted terms of each batch of one step."""
        raise NotImplementedError

    def measure(self) -> dict[str, float]:
        """Figures to record after an epoch."""
        return {}


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy, on the CPU."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in module.state_dict().items()}


@dataclass(frozen=True)
class Fitter:
    """Runs the stages of one task, from where their checkpoint left off."""

    run: Run
    task: int
    team: Team
    track: Track
    workers: int = 0  # processes that read clips, for a stage that streams them

    @property
    def device(self) -> torch.device:
        return self.team.device

    def __call__(self, name: str, stage: Stage) -> History:
        """Each epoch's figures. Everything random follows from the seed and the epoch, so resuming is exact."""
        saved = self.team.from_leader(lambda: self.run.load(CHECKPOINT)) or {}
        stages: dict[str, Any] = saved["stages"] if saved.get("task") == self.task else {}
        history: History = []
        best = None
        if name in stages:
            history, best = stages[name]["history"], stages[name]["best"]
            stage.modules.load_state_dict(stages[name]["modules"])
            stage.optimiser.load_state_dict(stages[name]["optimiser"])
            log.info("Resuming the %s after epoch %d of %d.", name, len(history), stage.epochs)
        saved_at = time.monotonic()
        while not _finished(history, stage):
            title = f"Task {self.task + 1}, {name}, epoch {len(history) + 1}/{stage.epochs}"
            losses, measured = self._epoch(stage, len(history), title), self.team.from_leader(stage.measure)
            history.append(losses | measured)
            if stage.patience and not _epochs_since_best(history):
                best = weights_of(stage.modules)
            due = _finished(history, stage) or time.monotonic() - saved_at >= CHECKPOINT_EVERY_S
            if due and self.team.leads:
                own: dict[str, Any] = {"modules": stage.modules.state_dict(), "optimiser": stage.optimiser.state_dict()}
                own |= {"history": history, "best": best}
                self.run.save(CHECKPOINT, {"task": self.task, "stages": stages | {name: own}})
                saved_at = time.monotonic()
            if due or measured:
                log.info("%s: %s", title, ", ".join(f"{key} {value:.3f}" for key, value in history[-1].items()))
        if best:
            stage.modules.load_state_dict(best)
        return history

    def _epoch(self, stage: Stage, epoch: int, title: str) -> dict[str, float]:
        torch.manual_seed(self.run.recipe.seed + epoch)
        totals: Losses = defaultdict(lambda: torch.zeros((), device=self.device))
        batches, parameters = 0, list(stage.modules.parameters())
        for step in self.track(range(stage.steps), title):
            for losses in stage.losses(epoch, step):
                torch.stack(list(losses.values())).sum().backward()
                batches += 1
                for key, loss in losses.items():
                    totals[key] += loss.detach()
            self.team.average(parameter.grad for parameter in parameters if parameter.grad is not None)
            stage.optimiser.step((epoch + (step + 0.5) / stage.steps) / stage.epochs)
        self.team.average([*totals.values(), *filter(Tensor.is_floating_point, stage.modules.buffers())])
        means = {key: float(total) / batches for key, total in totals.items()}
        if not math.isfinite(sum(means.values())):
            raise EdgeError(f"training diverged ({title.lower()}); lower its learning rate")
        return means


def _epochs_since_best(history: History) -> int:
    scores = [figures.get(VALIDATION, epoch) for epoch, figures in enumerate(history)]
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def _finished(history: History, stage: Stage) -> bool:
    return len(history) >= stage.epochs or 0 < stage.patience <= _epochs_since_best(history)
