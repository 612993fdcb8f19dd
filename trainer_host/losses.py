"""The training objective: LeJEPa's eq. 12-15, and the targets that keep the embedding general."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainer_host.data.beepers import CODE_SIZE
from trainer_host.data.corpus import Corpus
from trainer_host.data.scenes import Batch
from trainer_host.models.network import Encoding
from trainer_host.recipe import Recipe

COSINE_SCALE = 16.0
PRESENT_COSINE, ABSENT_COSINE = 0.45, 0.3
HARDEST_SHARE = 0.03  # of a batch


def cross_entropy(logits: Tensor, presence: Tensor) -> Tensor:
    """Eq. 12. Sounds heard together share the target, and a row of zeros costs nothing."""
    return F.cross_entropy(logits, presence / presence.sum(1, keepdim=True).clamp(min=1))


def presence_loss(logits: Tensor, presence: Tensor) -> Tensor:
    """Asks of each class alone whether it is there, which tells "both" from "either" and from "neither"."""
    each = F.binary_cross_entropy_with_logits(logits - COSINE_SCALE * PRESENT_COSINE, presence, reduction="none")
    return (each.sum(1) * (presence.sum(1) > 0)).mean()


def hard_negative_loss(logits: Tensor, absent: Tensor) -> Tensor:
    """Of all that is `absent` [batch, classes], what the model most believes in, at any hop of the few worst scenes."""
    worst = (F.softplus(logits - COSINE_SCALE * ABSENT_COSINE).amax(1) * absent).amax(1)
    return worst.topk(math.ceil(HARDEST_SHARE * len(worst))).values.mean()


def prediction_loss(encoding: Encoding, frames_ahead: int) -> Tensor:
    """Eq. 13. The target passes no gradient, or a constant latent would be the easy answer."""
    return F.mse_loss(encoding.predictions[:, :-frames_ahead], encoding.latents[:, frames_ahead:].detach())


def participation_ratio(latents: Tensor) -> Tensor:
    """(tr C)^2 / tr(C^2) of their covariance: how many dimensions they use."""
    centred = latents.flatten(0, -2) - latents.flatten(0, -2).mean(0)
    covariance = centred.T @ centred / len(centred)
    return covariance.diagonal().sum().square() / covariance.square().sum().clamp(min=1e-12)


def crag_loss(latents: Tensor) -> Tensor:
    """Eq. 14"""
    return 1 - participation_ratio(latents) / latents.shape[-1]


def latent_losses(encoding: Encoding, recipe: Recipe, epochs_done: float) -> dict[str, Tensor]:
    """Eq. 13 and 14, weighted, with CRAG's warm-up."""
    warmed_up = min(1.0, epochs_done / recipe.crag_warmup_epochs) if recipe.crag_warmup_epochs else 1.0
    return {
        "prediction": recipe.prediction_weight * prediction_loss(encoding, recipe.predict_frames),
        "crag": recipe.crag_weight * warmed_up * crag_loss(encoding.latents[:, :: recipe.predict_frames]),
    }


def distillation_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Eq. 15, from logits."""
    softened = [(logits / temperature).log_softmax(1) for logits in (student, teacher)]
    return F.kl_div(softened[0], softened[1], reduction="batchmean", log_target=True) * temperature**2


def direction_loss(guess: Tensor, target: Tensor) -> Tensor:
    """One minus the cosine to a unit target. A row of zeros costs nothing."""
    return (target.square().sum(1) - (F.normalize(guess, dim=1) * target).sum(1)).mean()


class Objective(nn.Module):
    """Holds the heads that only training needs."""

    alerts: Tensor

    def __init__(self, recipe: Recipe, corpus: Corpus, teacher_size: int) -> None:
        super().__init__()
        self.recipe, num_classes = recipe, len(corpus.classes) + 1
        alerts = [name in corpus.labels and name not in recipe.companions for name in (*corpus.classes, "")]
        self.register_buffer("alerts", torch.tensor(alerts), persistent=False)
        self.project = nn.Linear(2 * recipe.latent, recipe.embedding)
        self.classes = nn.Parameter(torch.randn(num_classes, recipe.embedding) * recipe.embedding**-0.5)
        self.features = nn.Linear(2 * recipe.latent, teacher_size)
        self.codes = nn.Linear(2 * recipe.latent, CODE_SIZE)

    def logits(self, pooled: Tensor) -> Tensor:
        return COSINE_SCALE * F.normalize(self.project(pooled), dim=-1) @ F.normalize(self.classes, dim=1).T

    def forward(self, encoding: Encoding, batch: Batch, epochs_done: float) -> dict[str, Tensor]:
        """Each term, already weighted."""
        recipe, pooled = self.recipe, encoding.pooled[:, -1]
        logits = self.logits(F.dropout(pooled, recipe.dropout, self.training))
        absent = batch.negative & self.alerts & (batch.presence < 0.1)
        return {
            "hard_negatives": recipe.hard_negative_weight * hard_negative_loss(self.logits(encoding.pooled), absent),
            "cross_entropy": cross_entropy(logits, batch.presence),
            "presence": recipe.presence_weight * presence_loss(logits, batch.presence),
            **latent_losses(encoding, recipe, epochs_done),
            "teacher": recipe.teacher_weight * direction_loss(self.features(pooled), batch.features),
            "beepers": recipe.beeper_weight * direction_loss(self.codes(pooled), batch.codes),
        }
