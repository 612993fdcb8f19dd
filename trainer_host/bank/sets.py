"""A LeJEPa network and its prototypes, in the form that the device runs."""

from __future__ import annotations

from itertools import chain, product

import numpy as np
from torch import nn

from edge_cl.arrays import Floats, unit
from trainer_host.bank.domains import DomainBank
from trainer_host.bank.factory import Factory, stacked
from trainer_host.models.lejepa import LeJepa, Sliding


class _Unprojected(Factory):
    def embed(self, pooled: Floats) -> Floats:
        return unit(pooled)

    def layer(self) -> nn.Module:
        return nn.Identity()


def streaming(network: LeJepa, bank: DomainBank) -> tuple[Sliding, Factory]:
    """With no backgrounds yet. A label that only a given first domain knows has a prototype of zeros."""
    sliding = Sliding(network, bank.learned()).eval()
    sets = [network.norm_set(domain) for domain in sliding.domains]
    # A set's part of the embedding has a length of 1 / sqrt(sets), which the prototypes make up for.
    parts = np.sqrt(len(sets)) * np.eye(len(sets), dtype=np.float32)
    by_label: list[dict[int, list[Floats]]] = [{} for _ in range(network.num_labels)]
    for vector, label, domain in zip(bank.vectors.numpy(), bank.labels.tolist(), bank.domains.tolist(), strict=True):
        by_label[label].setdefault(domain, []).append(np.kron(parts[sets.index(network.norm_set(domain))], vector))
    if network.recipe.answers_by == "average":
        rows = [[np.mean(one_each, 0) for one_each in product(*own.values()) if own] for own in by_label]
    else:
        rows = [list(chain(*own.values())) for own in by_label]
    nothing = np.zeros(len(sets) * bank.vectors.shape[1])
    prototypes = stacked([own or [nothing] for own in rows]).astype(np.float32)
    return sliding, _Unprojected(np.zeros(0), np.zeros(0), prototypes, np.zeros(0))
