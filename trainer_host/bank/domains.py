"""LeJEPa's prototypes on the host, and how it answers with no domain given (eq. 19-22)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_cl.arrays import Floats
from edge_cl.learn.drift import compensate
from trainer_host.data.cache import Recording
from trainer_host.models.frontend import Frontend
from trainer_host.models.lejepa import LeJepa

AT_ONCE = 64  # clips, and then windows


def audio_of(recordings: Iterable[Recording]) -> Iterator[Floats]:
    return (recording.read() * recording.peak for recording in recordings)


@torch.no_grad()
def pooled_clips(network: LeJepa, clips: Iterable[Floats], domains: Sequence[int]) -> Iterator[dict[int, Tensor]]:
    """For a few clips at a time, their vectors in each domain. A long clip's is its windows' mean, by loudness."""
    recipe, device, remaining = network.recipe, next(network.parameters()).device, iter(clips)
    frontend, span = Frontend(recipe.mel, recipe.centred_frames).to(device), recipe.window_samples
    while some := [_windows(clip, span) for clip in islice(remaining, AT_ONCE)]:
        sums: dict[int, list[Tensor]] = {domain: [] for domain in domains}
        windows = torch.from_numpy(np.concatenate(some))
        for audio in windows.split(AT_ONCE):
            mel = frontend(audio.to(device))
            sets = {network.norm_set(domain) for domain in domains}
            features = {norm_set: network.backbone(mel, norm_set) for norm_set in sets}
            for domain in domains:
                sums[domain].append(network(mel, domain, features[network.norm_set(domain)]).pooled)
        levels = (windows.std(1) + 1e-9).split([len(own) for own in some])
        weights = torch.block_diag(*(own / own.sum() for own in levels)).to(device)
        yield {domain: weights @ torch.cat(parts) for domain, parts in sums.items()}


def _windows(clip: Floats, span: int) -> Floats:
    padded = np.pad(clip, (0, max(0, span - len(clip))))
    return np.stack(
        [padded[at : at + span] for at in np.linspace(0, len(padded) - span, -(-len(padded) // span), dtype=int)]
    )


def embeddings(network: LeJepa, recordings: Sequence[Recording], domain: int) -> Iterator[Tensor]:
    for pooled in pooled_clips(network, audio_of(recordings), [domain]):
        yield from F.normalize(pooled[domain], dim=1).cpu()


@dataclass(frozen=True)
class DomainBank:
    vectors: Tensor  # [prototypes, embedding], unit
    labels: Tensor
    domains: Tensor  # each was made, and is matched, with this domain's BatchNorm set

    @classmethod
    def empty(cls) -> DomainBank:
        return cls(torch.zeros(0), torch.zeros(0, dtype=torch.long), torch.zeros(0, dtype=torch.long))

    def learned(self) -> list[int]:
        return sorted(set(self.domains.tolist()))

    def extended(self, network: LeJepa, sounds: list[Recording], labels: list[str], domain: int) -> DomainBank:
        """With each label's mean; with one for each of the data's domains, if several are learned at once."""
        sums: dict[tuple[str, str], Tensor] = {}
        for recording, embedding in zip(sounds, embeddings(network, sounds, domain), strict=True):
            key = recording.clip.domain, recording.clip.label
            sums[key] = sums.get(key, 0) + embedding
        return DomainBank(
            torch.cat([self.vectors, F.normalize(torch.stack(list(sums.values())), dim=1)]),
            torch.cat([self.labels, torch.tensor([labels.index(label) for _, label in sums])]),
            torch.cat([self.domains, torch.full((len(sums),), domain)]),
        )

    def compensated(self, teacher: LeJepa, student: LeJepa, anchors: list[Recording]) -> DomainBank:
        """Eq. 7-11, for each domain's prototypes through that domain's BatchNorm set."""
        vectors = self.vectors.clone()
        for domain in self.learned():
            old, new = (
                torch.stack(list(embeddings(network, anchors, domain))).numpy() for network in (teacher, student)
            )
            own = self.domains == domain
            vectors[own] = torch.from_numpy(compensate(vectors[own].numpy(), old, new, student.recipe.sdc_reach))
        return replace(self, vectors=vectors)

    def similarities(self, pooled: dict[int, Tensor], num_labels: int, average: bool = False) -> Tensor:
        """[clips, labels]: the best of the domains that know a label (eq. 20 and 21), or their average."""
        best = torch.full((len(self.learned()), len(next(iter(pooled.values()))), num_labels), -torch.inf)
        for row, domain in zip(best, self.learned(), strict=True):
            own = self.domains == domain
            cosines = F.normalize(pooled[domain], dim=1).cpu() @ self.vectors[own].T
            row.scatter_reduce_(1, self.labels[own].expand_as(cosines), cosines, "amax")
        return best.nan_to_num(neginf=torch.nan).nanmean(0).nan_to_num(-torch.inf) if average else best.amax(0)


@torch.no_grad()
def classified(network: LeJepa, bank: DomainBank, clips: Iterable[Floats]) -> Iterator[int]:
    """Label numbers. Where several answer, the bank or heads, the one with the lowest entropy is believed."""
    recipe, domains = network.recipe, range(network.num_domains)
    by_head = [domain for domain in domains if recipe.answers_by == "heads" or domain not in bank.learned()]
    for pooled in pooled_clips(network, clips, domains):
        logits = [network.logits(pooled[domain], domain).cpu() for domain in by_head]
        if len(by_head) < len(domains):
            similarities = bank.similarities(pooled, network.num_labels, recipe.answers_by == "average")
            logits.append(similarities / recipe.ncm_temperature)  # eq. 22
        probabilities = torch.stack(logits).softmax(2)
        surest = torch.special.entr(probabilities).sum(2).argmin(0)
        yield from probabilities.argmax(2).gather(0, surest[None])[0].tolist()
