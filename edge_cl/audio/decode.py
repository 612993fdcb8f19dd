"""Any recording to samples, by its content. PyAV decodes; it is not even imported for a WAV of plain samples."""

from __future__ import annotations

import io
import logging
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import Piece
from edge_cl.audio.pcm import WAV, Bytes, Wav
from edge_cl.errors import EdgeError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

log = logging.getLogger(__name__)
SLACK_S = 0.3  # by which an encoder's padding can make a whole recording differ from its header
TAG_BYTES = 1 << 10  # may follow the audio unread
# No protocol is allowed, so a playlist leads to no other file or address. A pipe is not kept waiting for analysis.
OPTIONS = {"protocol_whitelist": "none", "analyzeduration": "100000"}
SIGNATURE = re.compile(
    rb"RIFF|RIFX|RF64|BW64|riff|FORM|caff|\.snd|fLaC|OggS|ID3[\x02-\x04]|\x1aE\xdf\xa3|....(ftyp|styp|moov|mdat|wide)"
    rb"|#!AMR|FLV\x01|0&\xb2u|wvpk|MAC |TTA1|nut/|NIST",
    re.DOTALL,
)
FRAME_SYNC = re.compile(
    rb"\xff[\xe0-\xfd]|\x0bw|\0\0\x01\xba|G.{187}G.{187}G", re.DOTALL
)  # MP3, AAC; AC-3; MPEG-PS, TS


def is_recording(stream: Bytes) -> bool:
    """Or else raw samples, which can begin like a format that has no signature: those must also decode."""
    if SIGNATURE.match(stream.peek(8)):
        return True
    return bool(FRAME_SYNC.match(stream.peek(377))) and decodes(Bytes([stream.peek(1 << 13)], stream.title))


def decodes(stream: Bytes, file: io.FileIO | None = None) -> bool:
    try:
        return bool(next(_Decoder(stream, file).pieces(), None))
    except EdgeError:
        return False


def decoded(stream: Bytes, file: io.FileIO | None = None) -> Iterator[Piece]:
    """All that can be read, and a warning of what cannot. `file` is the stream's own, for formats that must seek."""
    decoder, heard_s, name = _Decoder(stream, file), 0.0, stream.title
    for piece in decoder.pieces():
        heard_s += piece.seconds
        yield piece
    if not heard_s:
        raise EdgeError(f"{name} holds no audio{decoder.advice}")
    if decoder.lost_s > SLACK_S:
        log.warning("%s is damaged or cut short: %.1f s read, about %.1f s left out.", name, heard_s, decoder.lost_s)
    if decoder.unread_bytes > TAG_BYTES and not decoder.file:  # a pipe may never end, so the rest is not counted
        raise EdgeError(f"{name} cannot be decoded past {heard_s:.1f} s; the rest was left out")
    if decoder.unread_bytes > TAG_BYTES:
        log.warning("%s cannot be decoded past %.1f s: %.0f kB left out.", name, heard_s, decoder.unread_bytes / 1000)


class _Decoder:
    def __init__(self, stream: Bytes, file: io.FileIO | None) -> None:
        self._stream, self.file = stream, file if file and file.seekable() else None
        self.advice = "" if self.file else "; some compressed files, such as most M4As, must be given by their path"
        self.lost_s, self.unread_bytes = 0.0, 0  # on the way; after the end
        self._broken_at: int | None = None  # the byte at which the container stopped making sense

    def pieces(self) -> Iterator[Piece]:
        stream = self._stream
        if not stream.peek(1):
            raise EdgeError(f"{stream.title} holds no audio: it is empty")
        if WAV.match(stream.peek(12)):
            yield from self._wavs()
        elif self.file:
            yield from self._container(nameless := _Nameless(self.file))
            self.unread_bytes = self.file.seek(0, os.SEEK_END) - (self._broken_at or nameless.furthest)
        else:
            yield from self._container(stream)
            self.unread_bytes = stream.position - (self._broken_at or stream.position) + len(stream.peek(TAG_BYTES + 1))

    def _wavs(self) -> Iterator[Piece]:
        stream = self._stream
        while WAV.match(stream.peek(12)):
            wav = Wav(stream)
            if wav.pcm:
                yield from wav.pcm.pieces(wav.data())
            else:
                yield from self._container(Bytes(chain([wav.header], wav.data()), stream.title), ignore_length="1")
            self.lost_s += wav.missing_s
        if stream.peek(3) != b"ID3":
            self.unread_bytes = sum(map(len, iter(stream.read, b""))) if self.file else len(stream.peek(TAG_BYTES + 1))

    def _container(self, source: Bytes | _Nameless, **options: str) -> Iterator[Piece]:
        import av

        name = self._stream.title
        # PyAV 18, the last with a wheel for armv7, would refuse a file for a tag that is not UTF-8.
        lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
        try:
            container = av.open(source, "r", container_options=OPTIONS | options, **lenient)
        except av.FFmpegError as error:
            raise EdgeError(f"cannot decode {name}: it is damaged, or in no known format{self.advice}") from error
        with container:
            if not container.streams.audio:
                raise EdgeError(f"{name} holds no audio")
            if not container.streams.audio[0].codec_context:
                raise EdgeError(f"cannot decode {name}: its audio is in no known codec")
            yield from self._frames(container)

    def _frames(self, container: InputContainer) -> Iterator[Piece]:
        """A bad packet is passed over. The header, the timestamps and the bad packets' size each tell of a loss."""
        import av

        audio = container.streams.audio[0]
        announced_s = (container.duration or 0) / av.time_base * (len(container.streams) == 1)
        if audio.duration and audio.time_base:
            announced_s = float(audio.duration * audio.time_base)
        announced_bytes = announced_s * (audio.codec_context.bit_rate or 0) / 8
        heard_s, gaps_s, due_s, good_bytes, bad_bytes, position = 0.0, 0.0, np.inf, 1, 0, 1
        try:
            for packet in container.demux(audio):
                position = max(position, (packet.pos or 0) + packet.size)
                try:
                    pieces, good_bytes = [_piece(frame) for frame in packet.decode()], good_bytes + packet.size
                except av.FFmpegError:
                    bad_bytes += packet.size
                    continue
                seconds = sum(piece.seconds for piece in pieces)
                if seconds and packet.pts is not None:
                    at_s = packet.pts * float(packet.time_base)
                    gaps_s, due_s = gaps_s + (at_s - due_s if at_s - due_s > SLACK_S else 0), at_s + seconds
                heard_s += seconds
                yield from pieces
        except av.FFmpegError:
            self._broken_at = position
        if bad_bytes and not heard_s:
            raise EdgeError(f"cannot decode {self._stream.title}: its audio is damaged{self.advice}")
        # Where no header gives a duration, FFmpeg guesses one from the size; then no bytes are missing.
        short_s = announced_s - heard_s if abs(announced_bytes / (good_bytes + bad_bytes) - 1) > 0.01 else 0
        self.lost_s += max(short_s, gaps_s, bad_bytes * heard_s / good_bytes)


class _Nameless:
    """A file without the name from which FFmpeg would guess its format."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self.furthest, self.tell = file, file.seek(0), file.tell

    def read(self, size: int) -> bytes:
        if data := self._file.read(size):
            self.furthest = max(self.furthest, self.tell())
        return data

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:  # a header may point anywhere
            return -1


def _piece(frame: AudioFrame) -> Piece:
    samples: Floats = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    return Piece((samples ^ 0x80).view(np.int8) if samples.dtype == np.uint8 else samples, frame.sample_rate)
