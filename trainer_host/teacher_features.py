"""What each pretrained teacher hears in each segment of a recording, computed once and cached."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from edge_cl.arrays import Floats
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import bundle_path, load_bundle
from edge_cl.model.model import Model
from edge_cl.model.runtimes import LiteRtGraph
from trainer_host.backbones.description import load_description
from trainer_host.backbones.surgery import trimmed
from trainer_host.data.cache import Recording
from trainer_host.models.whisper import POSITION_SAMPLES, SAMPLE_RATE, WhisperLayers
from trainer_host.recipe import names_a_bundle

SEGMENT_SAMPLES = 16 * POSITION_SAMPLES
PIECE_SEGMENTS = 20  # Whisper hears long recordings in pieces of at most this many segments
LEVEL = 0.5
Hear = Callable[[Floats], Floats]  # [segments, samples] -> [segments, features]


def whisper(source: str, layers: list[int], device: torch.device) -> Hear:
    model = WhisperLayers(source, layers, device)

    def hear(segments: Floats) -> Floats:
        pieces = torch.from_numpy(segments).tensor_split(-(-len(segments) // PIECE_SEGMENTS))
        positions = torch.cat([model(piece.flatten()) for piece in pieces])
        return np.asarray(positions.unflatten(0, (len(segments), -1)).mean(1))

    return hear


def yamnet(file: Path) -> Hear:
    """The root of its embedding, for a window around each segment."""
    description = load_description("yamnet-tflite", ())
    model, window = trimmed(file, [description.features]), description.window_samples
    graph, (scale, zero) = LiteRtGraph(model.graph), model.scales[1]
    if [port.shape for port in graph.inputs] != [(window,)]:
        raise EdgeError(f"the teacher {file} is not YAMNet's classification model")

    def hear(segments: Floats) -> Floats:
        audio = np.pad(segments.ravel(), (window - SEGMENT_SAMPLES) // 2)
        windows = np.lib.stride_tricks.sliding_window_view(audio, window)[::SEGMENT_SAMPLES]
        steps = np.stack([graph(one)[0].ravel() for one in windows]).astype(np.float32)
        return np.asarray(np.sqrt(scale * (steps - zero)))

    return hear


def earlier_model(file: Path) -> Hear:
    """A bundle's embedding of the window that lies around each segment."""
    model = Model(load_bundle(file))
    if model.sample_rate != SAMPLE_RATE:
        raise EdgeError(f"the teacher {file} does not take {SAMPLE_RATE} Hz")

    def hear(segments: Floats) -> Floats:
        windows = list(model.encoder().windows([np.pad(segments.ravel(), (0, model.bundle.hop_samples))]))
        ends_s = (np.arange(len(segments)) + 0.5) * SEGMENT_SAMPLES / SAMPLE_RATE + 0.4 * model.window_s
        return np.stack(
            [windows[at - 1].embedding for at in np.rint(ends_s / model.hop_s).astype(int).clip(1, len(windows))]
        )

    return hear


class TeacherFeatures:
    """`source` is YAMNet's .tflite file, a .bundle or `embedded`, or else a Whisper."""

    def __init__(self, source: str, layers: list[int], device: torch.device) -> None:
        self._source, self._layers, self._device = source, layers, device
        self._is_bundle = names_a_bundle(source)
        name = load_bundle(bundle_path(source)).id if self._is_bundle else source
        self._key = hashlib.sha256(f"{name}{layers}".encode()).hexdigest()[:8]

    @cached_property
    def _hear(self) -> Hear:
        if self._source.endswith(".tflite"):
            return yamnet(Path(self._source))
        if self._is_bundle:
            return earlier_model(bundle_path(self._source))
        return whisper(self._source, self._layers, self._device)

    def __call__(self, recording: Recording) -> Floats:
        """[segments, features], float16"""
        file = recording.file.with_suffix(f".{self._key}.npy")
        if not file.exists():
            count = -(-recording.num_samples // SEGMENT_SAMPLES)
            segments = (recording.read(0, count * SEGMENT_SAMPLES) * LEVEL).reshape(count, -1)
            np.save(buffer := io.BytesIO(), self._hear(segments).astype(np.float16))
            write_whole(file, buffer.getvalue())
        features: Floats = np.load(file)
        return features
