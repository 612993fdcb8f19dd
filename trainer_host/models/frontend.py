"""The device's log-mel front end, batched in PyTorch."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from edge_cl.model.frontend import LOG_OFFSET, LOG_SCALE, MelSettings
from edge_cl.synth.vocoder import RANGE_DECADES


class Frontend(nn.Module):
    taper: Tensor
    filters: Tensor

    def __init__(self, settings: MelSettings, centred: bool = False) -> None:
        """A `centred` frame lies around the start of its step, as librosa's does. The device's ends with its step."""
        super().__init__()
        self.settings, self._centred = settings, centred
        self.register_buffer("taper", torch.from_numpy(settings.taper()), persistent=False)
        self.register_buffer("filters", torch.from_numpy(settings.filters()), persistent=False)

    def power(self, audio: Tensor) -> Tensor:
        """[..., samples] -> [..., steps, bands]"""
        half, past = self.settings.frame_samples // 2, self.settings.overlap_samples
        if self._centred:
            padded = torch.cat([audio[..., 1 : half + 1].flip(-1), audio, audio[..., -half:-1].flip(-1)], -1)
        else:
            padded = torch.cat([audio[..., :1].expand(*audio.shape[:-1], past), audio], -1)
        spectrum = torch.fft.rfft(
            padded.unfold(-1, self.settings.frame_samples, self.settings.step_samples) * self.taper
        )
        power: Tensor = (spectrum.real.square() + spectrum.imag.square()) @ self.filters
        return power

    def compress(self, power: Tensor) -> Tensor:
        return ((power + self.settings.floor).log() + LOG_OFFSET) * LOG_SCALE

    def forward(self, audio: Tensor) -> Tensor:
        return self.compress(self.power(audio))


def relative_levels(power: Tensor) -> Tensor:
    """[..., steps, bands] of mel power, on the scale of `edge_cl.synth.vocoder`."""
    peak = power.amax((-2, -1), keepdim=True) + 1e-20
    return (1 + (power / peak).log10() / RANGE_DECADES).clamp(min=0)
