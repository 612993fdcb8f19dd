"""What the teacher hears in each segment of a recording, computed once and cached."""

from __future__ import annotations

import hashlib
import io
from functools import cached_property

import numpy as np
import torch

from edge_cl.arrays import Floats
from edge_cl.disk import write_whole
from trainer_host.data.cache import Recording
from trainer_host.models.whisper import POSITION_SAMPLES, WhisperLayers

SEGMENT_POSITIONS = 16
SEGMENT_SAMPLES = SEGMENT_POSITIONS * POSITION_SAMPLES
PIECE_SEGMENTS = 20  # long recordings are heard in pieces of at most this many segments
LEVEL = 0.5


class TeacherFeatures:
    def __init__(self, source: str, layers: list[int], device: torch.device) -> None:
        self._source, self._layers, self.device = source, layers, device
        self._key = hashlib.sha256(f"{source}{layers}".encode()).hexdigest()[:8]

    @cached_property
    def _model(self) -> WhisperLayers:
        return WhisperLayers(self._source, self._layers, self.device)

    def __call__(self, recording: Recording) -> Floats:
        """[segments, features], float16"""
        file = recording.file.with_suffix(f".{self._key}.npy")
        if not file.exists():
            count = -(-recording.num_samples // SEGMENT_SAMPLES)
            segments = torch.from_numpy(recording.read(0, count * SEGMENT_SAMPLES) * LEVEL).view(count, -1)
            pieces = segments.tensor_split(-(-count // PIECE_SEGMENTS))
            positions = torch.cat([self._model(piece.flatten()) for piece in pieces])
            buffer = io.BytesIO()
            np.save(buffer, positions.unflatten(0, (count, -1)).mean(1).half().numpy())
            write_whole(file, buffer.getvalue())
        features: Floats = np.load(file)
        return features
