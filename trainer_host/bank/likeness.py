"""How alike a model finds two clips of one class. It tells the general scorer how to read that model's cosines."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edge_cl.arrays import Floats
from trainer_host.bank.factory import Factory
from trainer_host.bank.recordings import Player
from trainer_host.data.corpus import varied_sounds
from trainer_host.recipe import Recipe

CLIPS_PER_LABEL = 6


def outcomes_of(
    player: Player, factory: Factory, recipe: Recipe, earlier: dict[str, Any] | None = None
) -> dict[str, Tensor]:
    """Each label's mean cosine between validation clips, after those of the `earlier` tasks."""
    embeddings: dict[str, dict[str, Floats]] = {}
    for number, recording in enumerate(varied_sounds(player.corpus, recipe, CLIPS_PER_LABEL, player.rng)):
        heard = (player.in_a_room if number % 2 else player.as_is)("", player.excerpt(recording))
        own = embeddings.setdefault(recording.clip.label, {})
        own[recording.clip.group] = factory.clip_embedding(heard, recipe.window_hops)
    stacks = [np.stack(list(groups.values())) for groups in embeddings.values() if len(groups) > 1]
    likeness = torch.tensor([float((stack @ stack.T)[np.triu_indices(len(stack), 1)].mean()) for stack in stacks])
    return {
        "likeness": torch.cat([earlier["outcomes"].get("likeness", likeness[:0]), likeness]) if earlier else likeness
    }


def mean_likeness(outcomes: dict[str, Tensor]) -> float:
    """One, if no label has two groups to compare."""
    return round(float(outcomes["likeness"].mean().nan_to_num(1).clamp(0.05, 1)), 4)
