"""Capture through PortAudio."""

from __future__ import annotations

import logging
import queue
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

from edge_cl.arrays import Floats
from edge_cl.audio.convert import HELD_BACK_S, converted
from edge_cl.errors import EdgeError

log = logging.getLogger(__name__)
QUEUE_S = 10.0
STALL_S = 5.0


class NoMicrophone(EdgeError):
    """There is nothing to capture from."""


@dataclass(frozen=True)
class Microphone:
    index: int
    name: str
    channels: int
    sample_rate: int
    default: bool


def microphones() -> list[Microphone]:
    portaudio = _portaudio()
    default = portaudio.default.device[0]
    found = [
        Microphone(i, device["name"], device["max_input_channels"], round(device["default_samplerate"]), i == default)
        for i, device in enumerate(portaudio.query_devices())
        if device["max_input_channels"]
    ]
    if not found:
        raise NoMicrophone("no microphone was found; plug one in, or give an audio file")
    return found


def find_microphone(wanted: str | None) -> Microphone:
    """By number, name or part of a name; else the system's default."""
    found = microphones()
    if wanted is None:
        return max(found, key=lambda microphone: microphone.default)
    matches = [m for m in found if wanted in (str(m.index), m.name)]
    if not matches and not wanted.isdigit():
        matches = [m for m in found if wanted.lower() in m.name.lower()]
    if len(matches) != 1:
        raise EdgeError(f"{len(matches) or 'no'} microphones match '{wanted}'; see `edge-cl devices`")
    return matches[0]


def stream_microphone(microphone: Microphone, sample_rate: int, block_s: float) -> Generator[Floats]:
    """Mono blocks at `sample_rate` until the generator is closed."""
    portaudio = _portaudio()
    rate = sample_rate
    try:
        portaudio.check_input_settings(microphone.index, 1, "float32", samplerate=rate)
    except portaudio.PortAudioError:
        # With whole hops, the little that the resampler holds back would make each decision a hop late.
        rate, block_s = microphone.sample_rate, min(block_s, HELD_BACK_S)
    captured = _Captured(round(QUEUE_S / block_s))
    try:
        with portaudio.InputStream(rate, round(block_s * rate), microphone.index, 1, "float32", callback=captured.put):
            yield from converted(captured.blocks(microphone.name), rate, sample_rate)
    except portaudio.PortAudioError as error:
        raise EdgeError(f"cannot open the microphone '{microphone.name}': {error}; see `edge-cl devices`") from error


class _Captured:
    def __init__(self, capacity: int) -> None:
        self._queue: queue.Queue[Floats] = queue.Queue(capacity)
        self._drops = 0

    def put(self, block: Floats, *_: object) -> None:
        try:
            self._queue.put_nowait(block.copy())
        except queue.Full:
            self._drops += 1

    def blocks(self, name: str) -> Iterator[Floats]:
        reported = 0
        while True:
            try:
                yield self._queue.get(timeout=STALL_S)
            except queue.Empty:
                raise EdgeError(f"the microphone '{name}' stopped delivering audio; check its connection") from None
            if self._drops > reported:
                reported = self._drops
                log.warning("Fell behind the microphone: %d blocks dropped so far.", reported)


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise NoMicrophone("PortAudio is missing; install it (Debian: `sudo apt install libportaudio2`)") from error
    return sounddevice
