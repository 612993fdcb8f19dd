"""The first layers of a pretrained Whisper encoder, run on short clips as a teacher."""

from __future__ import annotations

import json
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from edge_cl.errors import EdgeError
from edge_cl.model.frontend import MelSettings

SAMPLE_RATE = 16_000
POSITION_SAMPLES = 320


class WhisperLayers:
    """`source` is a Hugging Face model name, or a folder with the same three files."""

    def __init__(self, source: str, layers: list[int], device: torch.device) -> None:
        from safetensors import safe_open

        self._layers = layers
        self._heads = json.loads(_fetch(source, "config.json").read_text())["encoder_attention_heads"]
        bands = json.loads(_fetch(source, "preprocessor_config.json").read_text())["feature_size"]
        mel = MelSettings(SAMPLE_RATE, 400, 160, bands, 0, SAMPLE_RATE / 2, scale="slaney")
        self._filters = torch.from_numpy(mel.filters().T).to(device)
        with safe_open(_fetch(source, "model.safetensors"), "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith("model.encoder.")]
            self._weights = {n.removeprefix("model.encoder."): file.get_tensor(n).float().to(device) for n in names}

    @torch.inference_mode()
    def __call__(self, audio: Tensor) -> Tensor:
        """[samples] -> the chosen layers' outputs side by side: [positions, layers * width]"""
        audio = audio.to(self._filters.device)
        spectrum = torch.stft(audio, 400, 160, window=torch.hann_window(400, device=audio.device), return_complex=True)
        mel = (self._filters @ spectrum[:, :-1].abs().square()).clamp(min=1e-10).log10()
        x = (mel.clamp(min=mel.max() - 8) + 4) / 4
        x = F.gelu(F.conv1d(x, *self._pair("conv1"), padding=1))
        x = F.gelu(F.conv1d(x, *self._pair("conv2"), padding=1, stride=2)).T
        x = x + self._weights["embed_positions.weight"][: len(x)]
        outputs = []
        for layer in range(max(self._layers)):
            x = self._layer(x, f"layers.{layer}.")
            outputs.append(F.layer_norm(x, x.shape[-1:]))
        return torch.cat([outputs[layer - 1] for layer in self._layers], 1).cpu()

    def _layer(self, x: Tensor, prefix: str) -> Tensor:
        h = F.layer_norm(x, x.shape[-1:], *self._pair(prefix + "self_attn_layer_norm"))
        projections = (F.linear(h, *self._pair(f"{prefix}self_attn.{name}_proj")) for name in "qkv")
        query, key, value = (p.unflatten(1, (self._heads, -1)).transpose(0, 1)[None] for p in projections)
        h = F.scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        x = x + F.linear(h, *self._pair(prefix + "self_attn.out_proj"))
        h = F.layer_norm(x, x.shape[-1:], *self._pair(prefix + "final_layer_norm"))
        return x + F.linear(F.gelu(F.linear(h, *self._pair(prefix + "fc1"))), *self._pair(prefix + "fc2"))

    def _pair(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[name + ".weight"], self._weights.get(name + ".bias")


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except (OSError, ValueError) as error:
        raise EdgeError(f"cannot download the teacher {source}; give a folder, or --set teacher=''") from error
