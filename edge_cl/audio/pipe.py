"""Raw PCM or a streamed WAV on a pipe."""

from __future__ import annotations

import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import HELD_BACK_S, converted
from edge_cl.errors import EdgeError

SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
NATIVE = {"PCM_16": "<i2", "FLOAT": "<f4"}
PIPE_BYTES = 1 << 16  # what a Linux pipe holds before its writer blocks
LONGEST_HEADER = 1 << 20
UNKNOWN_SIZE = 0x7F000000  # programs that stream a WAV announce zero bytes, or at least this many
EARLY_S = 0.01


@dataclass(frozen=True)
class PcmFormat:
    sample_rate: int
    channels: int
    subtype: str = "PCM_16"
    num_bytes: float = math.inf

    @property
    def frame_bytes(self) -> int:
        return self.channels * SAMPLE_BYTES[self.subtype]

    def decode(self, data: bytes) -> Floats:
        if dtype := NATIVE.get(self.subtype):
            return np.ndarray((len(data) // self.frame_bytes, self.channels), dtype, data)
        import soundfile

        raw = {"samplerate": self.sample_rate, "channels": self.channels, "subtype": self.subtype, "endian": "LITTLE"}
        return np.asarray(soundfile.read(io.BytesIO(data), dtype="float32", format="RAW", **raw)[0])


def stream_pipe(pipe: io.BufferedReader, raw: PcmFormat, sample_rate: int, hop_s: float) -> Iterator[Floats]:
    """Mono blocks at `sample_rate`. A WAV header overrides `raw`. With a `hop_s` of 0, it never sleeps."""
    first = pipe.read(4)
    if len(first) < 4:
        raise EdgeError("standard input holds no audio")
    if first in (b"fLaC", b"OggS", b"ID3\x03", b"ID3\x04"):
        raise EdgeError("standard input takes raw PCM or WAV; give a compressed file by its path")
    pcm, first = (wav_format(pipe), b"") if first == b"RIFF" else (raw, first)
    lag_s = 0 if pcm.sample_rate == sample_rate else HELD_BACK_S
    yield from converted(_blocks(pipe, first, pcm, hop_s, lag_s), pcm.sample_rate, sample_rate)


def _blocks(pipe: io.BufferedReader, pending: bytes, pcm: PcmFormat, hop_s: float, lag_s: float) -> Iterator[Floats]:
    """Waking for each small write of a live source would cost as much as the model, so sleep until a hop is due."""
    frame_bytes = pcm.frame_bytes
    bytes_per_s = pcm.sample_rate * frame_bytes
    hop_bytes, received, last_read = round(hop_s * bytes_per_s), len(pending), time.monotonic()
    while data := pipe.read1(int(min(PIPE_BYTES, pcm.num_bytes - received))):
        now = time.monotonic()
        live = len(data) < min(2 * (now - last_read) * bytes_per_s, 0.75 * PIPE_BYTES)
        received, last_read, pending = received + len(data), now, pending + data
        if whole := len(pending) - len(pending) % frame_bytes:
            yield pcm.decode(pending[:whole])
            pending = pending[whole:]
        if live and hop_bytes:
            missing = min(hop_bytes - (received - round(lag_s * bytes_per_s)) % hop_bytes, PIPE_BYTES // 2)
            time.sleep(max(0, now + missing / bytes_per_s - EARLY_S - time.monotonic()))


def wav_format(pipe: io.BufferedReader) -> PcmFormat:
    """Reads a header from after its first four bytes."""
    import soundfile

    header = b"RIFF" + pipe.read(8)
    while True:
        chunk = pipe.read(8)
        header, size = header + chunk, int.from_bytes(chunk[4:], "little")
        if chunk[:4] == b"data":
            break
        if len(chunk) < 8 or len(header) + size > LONGEST_HEADER:
            raise EdgeError("the WAV header on standard input is damaged")
        header += pipe.read(size + size % 2)
    try:
        info = soundfile.info(io.BytesIO(header))
    except soundfile.LibsndfileError as error:
        raise EdgeError("the WAV header on standard input is damaged") from error
    if info.subtype not in SAMPLE_BYTES:
        raise EdgeError(f"standard input holds {info.subtype} audio; send PCM, or give the file by its path")
    return PcmFormat(info.samplerate, info.channels, info.subtype, size if 0 < size < UNKNOWN_SIZE else math.inf)
