"""Bytes from a file or a pipe, and the samples that need no decoder: raw PCM, and the chunks of a WAV."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_cl.audio.convert import MOST_CHANNELS, Piece
from edge_cl.errors import EdgeError

BLOCK_BYTES = 1 << 18
DTYPES = {(1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4", (3, 64): "<f8"}  # by a WAV's format tag and bits
EXTENSIBLE = 0xFFFE
LONGEST_CHUNK = 1 << 24  # of those that hold no audio
UNKNOWN_SIZE = 0x7F000000  # programs that stream a WAV announce zero bytes, or at least this many
WAV = re.compile(rb"RIFF....WAVE", re.DOTALL)
CHUNK = re.compile(rb"[A-Za-z_][\w ]{3}...\0", re.DOTALL)


class Bytes:
    """A stream that can be looked into. `read` never waits for more than the first byte."""

    def __init__(self, chunks: Iterable[bytes], name: str) -> None:
        self._chunks, self._ahead, self.title = iter(chunks), b"", name
        self.position = 0

    @classmethod
    def of(cls, file: io.FileIO, name: str) -> Bytes:
        return cls(iter(lambda: file.read(BLOCK_BYTES), b""), name)

    def peek(self, size: int) -> bytes:
        while len(self._ahead) < size and (more := next(self._chunks, b"")):
            self._ahead += more
        return self._ahead[:size]

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        self.peek(min(size, 1))
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        self.position += len(data)
        return data

    def take(self, size: int) -> bytes:
        self.peek(size)
        return self.read(size)


class Pcm(NamedTuple):
    sample_rate: int
    channels: int
    dtype: str = "<i2"

    def pieces(self, chunks: Iterable[bytes]) -> Iterator[Piece]:
        pending, frame_bytes = b"", self.channels * np.dtype(self.dtype).itemsize
        for chunk in chunks:
            pending += chunk
            if frames := len(pending) // frame_bytes:
                yield Piece(np.ndarray((frames, self.channels), self.dtype, pending), self.sample_rate)
                pending = pending[frames * frame_bytes :]


class Wav:
    """One WAV of a stream. Its header's length is a hint: recorders write it early, late or never."""

    def __init__(self, stream: Bytes) -> None:
        self._stream, layout = stream, b""
        start, damaged = stream.take(12), EdgeError(f"cannot decode {stream.title}: its WAV header is damaged")
        while (head := stream.take(8))[:4] != b"data":
            if len(head) < 8 or not any(head[:4]) or _size(head) > LONGEST_CHUNK:
                raise damaged
            body = stream.take(_size(head) + _size(head) % 2)
            layout = head + body if head[:4] == b"fmt " else layout
        if len(layout) < 24:
            raise damaged
        tag, channels, rate, self._bytes_per_s, _, bits = struct.unpack_from("<HHIIHH", layout, 8)
        if not (0 < channels <= MOST_CHANNELS and rate):
            raise damaged
        dtype = DTYPES.get((int.from_bytes(layout[32:34], "little") if tag == EXTENSIBLE else tag, bits))
        self.pcm = Pcm(rate, channels, dtype) if dtype else None
        self.header = start + layout + b"data\xff\xff\xff\xff"  # for a decoder
        self._announced, self.missing_s = _size(head), 0.0

    def data(self) -> Iterator[bytes]:
        """Up to the stream's end, or the next WAV in it."""
        stream, left = self._stream, self._announced
        while left and (data := stream.read(min(left, BLOCK_BYTES))):
            left -= len(data)
            yield data
        if self._announced < UNKNOWN_SIZE and self._bytes_per_s:
            self.missing_s = left / self._bytes_per_s
        padding = int(self._announced % 2 and stream.peek(1) == b"\0")
        following = stream.peek(padding + 12)[padding:]
        if following and not (WAV.match(following) or CHUNK.match(following) or following[:3] in (b"ID3", b"TAG")):
            yield from iter(stream.read, b"")
        stream.take(padding)
        while not WAV.match(stream.peek(12)) and CHUNK.match(stream.peek(8)):
            size = _size(stream.take(8))
            stream.take(size + size % 2)


def _size(head: bytes) -> int:
    return int.from_bytes(head[4:8], "little")
