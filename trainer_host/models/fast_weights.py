"""LeJEPa's slow encoder and fast-weight readout (eq. 1-6), with finite memory."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from trainer_host.models.streaming import Memory

ETA_RANGE = (0.001, 0.5)


class FastWeights(nn.Module):
    """W_t = W_init + eta * (the last `span` updates u v^T), so W_t z_t needs no matrix per frame."""

    def __init__(self, inputs: int, latent: int, hidden: int, span: int) -> None:
        super().__init__()
        self.span = span
        self.slow = nn.Sequential(nn.Linear(inputs, latent, bias=False), nn.LayerNorm(latent, elementwise_affine=False))
        self.initial = nn.Linear(latent, latent, bias=False)
        self.controller = nn.Sequential(nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, 2 * latent))
        self.raw_eta = nn.Parameter(torch.tensor(0.08))
        nn.init.xavier_uniform_(self.initial.weight)

    @property
    def eta(self) -> Tensor:
        """Clamped, yet with a gradient that can lead it back inside its range."""
        return self.raw_eta + (self.raw_eta.clamp(*ETA_RANGE) - self.raw_eta).detach()

    def updates(self, z: Tensor) -> Tensor:
        """Eq. 3 in low-rank form: u and v side by side, bounded so that no frame can swamp the rest."""
        bounded: Tensor = self.controller(z).tanh()
        return bounded

    def forward(self, features: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """[batch, frames, inputs] -> z_t (eq. 1) and W_t z_t (eq. 2-5), each [batch, frames, latent]"""
        z = self.slow(features)
        frames, latent = z.shape[1:]
        u, v = memory.extend(self.updates(z), self.span - 1).chunk(2, 2)
        moments = torch.arange(frames + self.span - 1, device=z.device)
        age = moments[:frames, None] + self.span - 1 - moments
        remembered = ((age >= 0) & (age < self.span)).to(z) * (self.eta / latent**0.5)
        return z, self.initial(z) + (z @ v.transpose(1, 2) * remembered) @ u


class DenseFastWeights(FastWeights):
    """Eq. 3 and 4 to the letter, with a whole matrix per frame. For whole clips and small sizes: the reference."""

    def __init__(self, inputs: int, latent: int, hidden: int, span: int) -> None:
        super().__init__(inputs, latent, hidden, span)
        self.controller[-1] = nn.Linear(hidden, latent * latent)

    def forward(self, features: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        z = self.slow(features)
        deltas = self.updates(z).unflatten(2, self.initial.weight.shape) / z.shape[2] ** 0.5
        weights = self.initial.weight + self.eta * deltas.cumsum(1)
        return z, (weights @ z.unsqueeze(3)).squeeze(3)


class StaticWeights(FastWeights):
    """W_t = W_init, to measure what the fast weights add."""

    def forward(self, features: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        z = self.slow(features)
        return z, self.initial(z)


READOUTS = {"fast": FastWeights, "dense": DenseFastWeights, "static": StaticWeights}


class WindowPool(nn.Module):
    """Eq. 6 over a sliding window of hops.

    A learned weight per frame stands in for the energy mask. A maximum beside the mean keeps a brief sound visible.
    """

    def __init__(self, latent: int, hop_frames: int, window_hops: int) -> None:
        super().__init__()
        self.hop_frames, self.window_hops = hop_frames, window_hops
        self.gate = nn.Linear(latent, 1)

    def forward(self, y: Tensor, memory: Memory) -> Tensor:
        """[batch, frames, latent] -> [batch, hops, 2 * latent]"""
        weight = self.gate(y).sigmoid() + 0.01
        total, mass, peak = (part.unflatten(1, (-1, self.hop_frames)) for part in (weight * y, weight, y.relu()))
        mean = self._windows(total.sum(2), memory).sum(2) / self._windows(mass.sum(2), memory).sum(2)
        return torch.cat([mean, self._windows(peak.amax(2), memory).amax(2)], 2)

    def _windows(self, hops: Tensor, memory: Memory) -> Tensor:
        joined = memory.extend(hops, self.window_hops - 1)
        return torch.stack([joined[:, at : at + self.window_hops] for at in range(hops.shape[1])], 1)
