"""How LeJEPa trains on one domain: what is frozen, the losses of eq. 18, and the paper's diagnostics."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainer_host.bank.domains import AT_ONCE, DomainBank, audio_of, pooled_clips
from trainer_host.data.acoustics import Acoustics
from trainer_host.data.cache import Recording
from trainer_host.data.crops import Crops
from trainer_host.data.tasks import Task
from trainer_host.fitting import VALIDATION, Fitter, Losses, Stage
from trainer_host.losses import distillation_loss, latent_losses, participation_ratio
from trainer_host.models.lejepa import LeJepa
from trainer_host.optimiser import Optimiser


class DomainStage(Stage):
    """`teacher` is the network as the last domain left it. `replayed` are sounds of the earlier domains."""

    def __init__(
        self,
        network: LeJepa,
        teacher: LeJepa | None,
        bank: DomainBank,
        replayed: list[Recording],
        task: Task,
        fit: Fitter,
    ) -> None:
        self._network, self._teacher, self._task, self._device = network, teacher, task, fit.device
        self._recipe = recipe = network.recipe
        self._domain = domain = network.num_domains - 1
        self._prototypes = bank.vectors.to(fit.device), bank.labels.to(fit.device)
        self._acoustics = Acoustics(task.training, recipe, fit.device)
        self._crops = [Crops(task.training, fit, 0)]
        self._crops += [Crops(replace(task.training, sounds=replayed), fit, 1)] if replayed else []
        self._freeze()
        self.modules = network
        self.optimiser = Optimiser(network, nn.Identity(), recipe, recipe.task_rate(later=domain > 0))
        self.epochs, self.patience = recipe.task_epochs(later=domain > 0), recipe.patience
        self.steps = recipe.epoch_steps(len(task.training.sounds))
        # The earlier domains that anything trained here can change; each step guards one of them.
        self._exposed = [old for old in range(domain) if network.has_readout(old) or not self._fixed_backbone]

    def _freeze(self) -> None:
        recipe, network, domain = self._recipe, self._network, self._domain
        self._fixed_backbone = recipe.frozen_backbone and domain > 0
        self._norms_learn = not recipe.frozen_norms and (recipe.domain_norms or not self._fixed_backbone)
        network.requires_grad_(False)
        network.backbone.requires_grad_(not self._fixed_backbone)
        for old in range(domain + 1):
            network.norms(old).requires_grad_(old == domain and self._norms_learn)
        if network.readout is not None:
            network.backbone.fc.requires_grad_(False)
            network.readout.requires_grad_(True)
            network.readout.slow.requires_grad_(
                not (recipe.frozen_encoder and domain and network.has_readout(domain - 1))
            )
            network.head(domain).requires_grad_(True)
        self._norms = network.norms(domain)

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        recipe, network, domain = self._recipe, self._network, self._domain
        if not step:
            per_epoch = self.steps * recipe.batches_per_step
            numbers = range(epoch * per_epoch, (epoch + 1) * per_epoch)
            self._batches = zip(*(crops.batches(numbers, self._acoustics) for crops in self._crops), strict=True)
        for _ in range(recipe.batches_per_step):
            (mel, labels), *replayed = next(self._batches)
            network.train()
            self._norms.train(self._norms_learn)
            encoding = network(mel, domain)
            losses = {"cross_entropy": F.cross_entropy(network.logits(encoding.pooled, domain), labels)}  # eq. 12
            if network.has_readout(domain):
                losses |= latent_losses(encoding, recipe, epoch + (step + 0.5) / self.steps)
                if recipe.prototype_weight and len(self._prototypes[1]):
                    rehearsed = F.cross_entropy(network.logits(self._prototypes[0], domain), self._prototypes[1])
                    losses["prototypes"] = recipe.prototype_weight * rehearsed  # eq. 17
            if self._exposed and (replayed or recipe.lwf_weight or recipe.lwf_feature_weight):
                losses |= self._guarding(self._exposed[(epoch * self.steps + step) % len(self._exposed)], mel, replayed)
            yield losses

    def _guarding(self, old: int, mel: Tensor, replayed: list[tuple[Tensor, Tensor]]) -> Losses:
        """Eq. 15 and 16 through an earlier domain's BatchNorm set and head, and the loss on replayed sounds."""
        recipe, student, teacher, count = self._recipe, self._network.eval(), self._teacher, len(mel)
        assert teacher
        mel = torch.cat([mel, *(own for own, _ in replayed)])
        features = student.backbone(mel, student.norm_set(old))
        now, before = student(mel, old, features), teacher(mel, old, features if self._fixed_backbone else None)
        logits, wanted = student.logits(now.pooled, old), teacher.logits(before.pooled, old)
        losses = {
            "lwf": recipe.lwf_weight * distillation_loss(logits[:count], wanted[:count], recipe.lwf_temperature),
            "lwf_features": recipe.lwf_feature_weight * F.mse_loss(now.latents, before.latents),
        }
        for _, labels in replayed:
            # A generated sound has no label, and takes the teacher's opinion instead.
            known = F.one_hot(labels.clamp(min=0), student.num_labels)
            targets = torch.where(labels[:, None] >= 0, known, wanted[count:].softmax(1))
            losses["replay"] = F.cross_entropy(logits[count:], targets)
        return losses

    def measure(self) -> dict[str, float]:
        self._network.eval()
        held_out = self._task.validation.sounds
        figures = self._diagnostics(held_out or self._task.training.sounds)
        return figures | self._validation(held_out) if held_out else figures

    @torch.no_grad()
    def _validation(self, sounds: list[Recording]) -> dict[str, float]:
        """The probability of the right label, as a mean over labels: smoother than accuracy on a few clips."""
        network, domain, labels = self._network, self._domain, self._task.training.labels
        parts = pooled_clips(network, audio_of(sounds), [domain])
        probabilities = torch.cat([network.logits(part[domain], domain).softmax(1).cpu() for part in parts])
        truth = torch.tensor([labels.index(recording.clip.label) for recording in sounds])
        return {VALIDATION: 100 * fmean(float(probabilities[truth == n, n].mean()) for n in truth.unique())}

    @torch.no_grad()
    def _diagnostics(self, sounds: list[Recording]) -> dict[str, float]:
        """Section III C of the paper."""
        network, ahead = self._network, self._recipe.predict_frames
        if network.readout is None:
            return {}
        some = sounds[:: math.ceil(len(sounds) / AT_ONCE)]
        audio = np.stack([recording.read(0, self._recipe.window_samples) * recording.peak for recording in some])
        z, predictions, _ = network(self._acoustics.frontend(torch.from_numpy(audio).to(self._device)), self._domain)
        standing_still, predicting = (F.mse_loss(guess[:, :-ahead], z[:, ahead:]) for guess in (z, predictions))
        return {
            "temporal_variance": float(z.var(1).mean()),
            "participation_ratio": float(participation_ratio(z)),
            "persistence_gap": float(standing_still - predicting),
            "eta": float(network.readout.eta),
        }
