"""The one place that touches PortAudio. It runs as a child process, which writes a WAV stream until it is killed.

A frozen sound server hangs every PortAudio call, closing included, and a device plugged in later stays invisible to a
PortAudio that has been initialised. A process can always be killed and started afresh. It imports little.
"""

from __future__ import annotations

import json
import struct
import sys
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from edge_cl.errors import EdgeError

USUAL_RATES = (48_000, 44_100)
MOST_REAL_CHANNELS = 16  # sound servers and ALSA's plug offer more than any array has
NO_PORTAUDIO = "PortAudio is missing; install it (Debian: `sudo apt install libportaudio2`)"
NOTE = "edge-cl:"  # marks our lines on standard error, among ALSA's


class NoMicrophone(EdgeError):
    """There is nothing to capture from."""


@dataclass(frozen=True)
class Microphone:
    index: int
    name: str
    channels: int
    sample_rate: int
    default: bool


@dataclass(frozen=True)
class Request:
    device: str | None  # a number, a name or part of one; else the system's default
    sample_rate: int  # the first to try
    channels: int  # 0 for all
    block_s: float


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
    found = microphones()
    if wanted is None:
        return max(found, key=lambda microphone: microphone.default)
    matches = [m for m in found if wanted in (str(m.index), m.name)]
    if not matches and not wanted.isdigit():
        matches = [m for m in found if wanted.lower() in m.name.lower()]
    if len(matches) != 1:
        raise EdgeError(f"{len(matches) or 'no'} microphones match '{wanted}'; see `edge-cl devices`")
    return matches[0]


def _opened(microphone: Microphone, request: Request) -> Any:
    """All channels are taken, since any of them may be dead."""
    portaudio, failure = _portaudio(), None
    every = microphone.channels if microphone.channels <= MOST_REAL_CHANNELS else 2
    counts = [request.channels] if request.channels else [every, 1]
    for channels, rate in product(counts, [request.sample_rate, microphone.sample_rate, *USUAL_RATES]):
        try:
            return portaudio.RawInputStream(rate, round(request.block_s * rate), microphone.index, channels, "float32")
        except portaudio.PortAudioError as error:
            failure = error
    raise EdgeError(f"cannot open the microphone '{microphone.name}': {failure}")


def require_portaudio() -> None:
    """Without loading it, which can hang. Only Linux's wheels come without it."""
    from ctypes.util import find_library

    if sys.platform == "linux" and not find_library("portaudio"):
        raise NoMicrophone(NO_PORTAUDIO)


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise NoMicrophone(NO_PORTAUDIO) from error
    return sounddevice


def _capture(request: Request) -> None:
    microphone = find_microphone(request.device)
    stream, out = _opened(microphone, request), sys.stdout.buffer
    rate, frame_bytes = round(stream.samplerate), 4 * stream.channels
    print(NOTE, json.dumps(asdict(microphone)), file=sys.stderr, flush=True)
    layout = struct.pack("<IHHIIHH", 16, 3, stream.channels, rate, rate * frame_bytes, frame_bytes, 32)
    out.write(b"RIFF\xff\xff\xff\xffWAVEfmt " + layout + b"data\xff\xff\xff\xff")
    try:
        stream.start()
        while True:
            out.write(stream.read(stream.blocksize)[0])
            out.flush()
    except _portaudio().PortAudioError as error:
        raise EdgeError(f"the microphone '{microphone.name}' stopped; check its connection") from error


if __name__ == "__main__":
    import os

    try:
        _capture(Request(**json.loads(sys.argv[1])))
    except EdgeError as error:
        print(NOTE, json.dumps({"error": str(error)}), file=sys.stderr, flush=True)
    finally:
        os._exit(1)  # PortAudio's own clean-up may hang
