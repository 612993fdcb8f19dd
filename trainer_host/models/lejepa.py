"""The LeJEPa paper's model: MCnn14, the fast-weight readout and a linear head for each domain."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge_cl.model.frontend import LOG_OFFSET, LOG_SCALE
from trainer_host.models.fast_weights import READOUTS
from trainer_host.models.mcnn14 import MCnn14
from trainer_host.models.network import Encoding
from trainer_host.models.streaming import Memory
from trainer_host.recipe import Recipe

NEVER = -20.0  # the logit of a label that came after a head was trained
WINDOWS_AT_ONCE = 16


class LeJepa(nn.Module):
    """Domains are numbered as they were learned. If the first was `given`, it answers through the backbone's head."""

    def __init__(self, recipe: Recipe, num_labels: int, num_domains: int, given: bool = False) -> None:
        super().__init__()
        self.recipe, self.given, self.num_labels, self.num_domains = recipe, given, num_labels, num_domains
        sets = num_domains if recipe.domain_norms else 1
        self.backbone = MCnn14(recipe.bands, recipe.width, recipe.time_pools, recipe.dropout, sets, num_labels)
        self.readout, self.heads = None, nn.ModuleList()
        if recipe.readout != "none":
            self.readout = READOUTS[recipe.readout](recipe.width, recipe.latent, recipe.controller, recipe.fast_frames)
            self.heads.extend(nn.Linear(recipe.latent, num_labels) for _ in range(num_domains))

    @classmethod
    def from_state(cls, state: dict[str, Any], recipe: Recipe, num_domains: int) -> LeJepa:
        network = cls(recipe, len(state["network"]["backbone.fc.bias"]), num_domains, state["given"])
        network.load_state_dict(state["network"])
        return network.eval()

    @torch.no_grad()
    def grown(self, num_labels: int) -> LeJepa:
        """With one more domain, whose BatchNorm set and head begin as the last one's."""
        grown, new = LeJepa(self.recipe, num_labels, self.num_domains + 1, self.given), self.num_domains
        own = grown.state_dict()
        for head in (grown.backbone.fc, *grown.heads):
            head.weight.zero_()
            head.bias.fill_(NEVER)
        for name, tensor in self.state_dict().items():
            own[name][tuple(map(slice, tensor.shape))] = tensor
        for part in (grown.norms, grown.head) if grown.has_readout(new - 1) else (grown.norms,):
            part(new).load_state_dict(part(new - 1).state_dict())
        grown.head(new).bias[self.num_labels :] = 0
        return grown

    def norm_set(self, domain: int) -> int:
        return domain if self.recipe.domain_norms else 0

    def norms(self, domain: int) -> nn.Module:
        return self.backbone.norms(self.norm_set(domain))

    def has_readout(self, domain: int) -> bool:
        return self.readout is not None and not (self.given and domain == 0)

    def head(self, domain: int) -> nn.Linear:
        head = self.heads[domain] if self.has_readout(domain) else self.backbone.fc
        assert isinstance(head, nn.Linear)
        return head

    def forward(self, mel: Tensor, domain: int, features: Tensor | None = None) -> Encoding:
        """One pooled vector for each row. `features` are the backbone's, if they are at hand."""
        features = self.backbone(mel, self.norm_set(domain)) if features is None else features
        if self.readout is None or not self.has_readout(domain):
            return Encoding(features, features, features.amax(1) + features.mean(1))
        latents, predictions = self.readout(features, Memory())
        weights = self._sounding(mel, features.shape[1])
        return Encoding(latents, predictions, (weights * predictions).sum(1) / weights.sum(1))  # eq. 6

    def logits(self, pooled: Tensor, domain: int) -> Tensor:
        """The readout's heads take directions only, so that they can be shown prototypes (eq. 17)."""
        if self.has_readout(domain):
            pooled = F.normalize(pooled, dim=1) * pooled.shape[1] ** 0.5
        logits: Tensor = self.head(domain)(pooled)
        return logits

    def _sounding(self, mel: Tensor, frames: int) -> Tensor:
        """[batch, frames, 1]: one where the loudest band is within `mask_db` of the clip's, else zero."""
        per_frame = 2**self.recipe.time_pools
        peaks = mel[:, : frames * per_frame].reshape(len(mel), frames, -1).amax(2, keepdim=True)
        return (peaks >= peaks.amax(1, keepdim=True) - self.recipe.mask_db * math.log(10) / 10 * LOG_SCALE).float()


class Sliding(nn.Module):
    """LeJEPa on a stream: after every hop, the newest window through each BatchNorm set (eq. 19).

    The sets' unit vectors lie side by side. A prototype that is zero outside its own set's part then meets only that
    set's vector, and the device's bank, which takes each class's best prototype, computes eq. 20 and 21.
    """

    def __init__(self, network: LeJepa, domains: list[int]) -> None:
        super().__init__()
        self.network, self.domains = network, list({network.norm_set(domain): domain for domain in domains}.values())

    def forward(self, mel: Tensor, memory: Memory | None = None) -> Encoding:
        recipe = self.network.recipe
        silence = (math.log(recipe.mel.floor) + LOG_OFFSET) * LOG_SCALE  # a new stream's state is zeros
        joined = (memory or Memory()).extend(mel - silence, recipe.example_steps - recipe.hop_steps) + silence
        starts = range(0, mel.shape[1], recipe.hop_steps)
        windows = torch.stack([joined[:, at : at + recipe.example_steps] for at in starts], 1).flatten(0, 1)
        parts = [
            torch.cat([F.normalize(self.network(part, domain).pooled, dim=1) for domain in self.domains], 1)
            for part in (windows[at : at + WINDOWS_AT_ONCE] for at in range(0, len(windows), WINDOWS_AT_ONCE))
        ]
        pooled = torch.cat(parts).unflatten(0, (len(mel), -1))
        return Encoding(pooled, pooled, pooled)
