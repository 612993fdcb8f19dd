"""Microphones: the one place that touches PortAudio. It captures in a child process, until that is killed.

A frozen sound server hangs every PortAudio call, closing included, and a device plugged in later stays invisible to a
PortAudio that has been initialised. A process can always be killed and started afresh. It imports little.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from edge_cl.audio import child
from edge_cl.errors import EdgeError

USUAL_RATES = (48_000, 44_100)
MOST_REAL_CHANNELS = 16  # sound servers and ALSA's plug offer more than any array has
NO_PORTAUDIO = "PortAudio is missing; install it (Debian: `sudo apt install libportaudio2`)"
UNAVAILABLE = -9985  # paDeviceUnavailable
ALSA_STATUS, ALSA_DEVICES = Path("/proc/asound"), Path("/dev/snd")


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
    least_channels: int = 1


def microphones() -> list[Microphone]:
    portaudio = _portaudio()
    default = portaudio.default.device[0]
    found = [
        Microphone(i, device["name"], device["max_input_channels"], round(device["default_samplerate"]), i == default)
        for i, device in enumerate(portaudio.query_devices())
        if device["max_input_channels"]
    ]
    if not found:
        raise NoMicrophone("no microphone was found; " + (_withheld() or "plug one in, or give an audio file"))
    return found


def find_microphone(wanted: str | None) -> Microphone:
    found = microphones()
    if wanted is None:
        return max(found, key=lambda microphone: microphone.default)
    matches = [m for m in found if wanted in (str(m.index), m.name)]
    if not matches and not wanted.isdigit():
        matches = [m for m in found if wanted.lower() in m.name.lower()]
    if len(matches) != 1:
        advice = (not matches and _withheld()) or "see `edge-cl devices`"
        raise EdgeError(f"{len(matches) or 'no'} microphones match '{wanted}'; {advice}")
    return matches[0]


def _withheld() -> str | None:
    """PortAudio leaves out an ALSA device that it cannot open, and does not say why."""
    for status in sorted(ALSA_STATUS.glob("card[0-9]*/pcm*c/sub*/status")):
        with suppress(OSError, IndexError):
            pid, program = status.read_text().split("owner_pid")[1].split()[1], "another program"
            with suppress(OSError):
                program = Path("/proc", pid, "comm").read_text().strip()
            card = (status.parents[2] / "id").read_text().strip()
            return f"'{card}' is busy with {program} (process {pid}): stop that, or choose the sound server's device"
    if not all(os.access(device, os.R_OK | os.W_OK) for device in ALSA_DEVICES.glob("pcm*c")):
        return "this user may not open the sound cards: add it to the group `audio`"
    return None


def _opened(microphone: Microphone, request: Request) -> Any:
    """All channels are taken, since any of them may be dead."""
    portaudio, failures = _portaudio(), []
    every = microphone.channels if microphone.channels <= MOST_REAL_CHANNELS else max(2, request.least_channels)
    counts = [request.channels] if request.channels else [every, 1]
    for channels, rate in product(counts, [request.sample_rate, microphone.sample_rate, *USUAL_RATES]):
        try:
            return portaudio.RawInputStream(rate, round(request.block_s * rate), microphone.index, channels, "float32")
        except portaudio.PortAudioError as error:
            failures.append(error)
    busy = any(UNAVAILABLE in error.args for error in failures)
    cause = _withheld() or "it is busy with another program" if busy else failures[0]
    raise EdgeError(f"cannot open the microphone '{microphone.name}': {cause}")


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
    except Exception as error:  # the import starts PortAudio, and takes its own error's class with it when that fails
        raise NoMicrophone(f"PortAudio cannot start; check that the sound server runs ({error})") from error
    return sounddevice


def _capture(**settings: Any) -> None:
    request = Request(**settings)
    stream = _opened(microphone := find_microphone(request.device), request)
    child.note(name=microphone.name)
    child.begin(round(stream.samplerate), stream.channels)
    try:
        stream.start()
        while True:
            data, overflowed = stream.read(stream.blocksize)
            if overflowed:
                child.note(overflow=True)
            child.write(data)
    except _portaudio().PortAudioError as error:
        raise EdgeError(f"the microphone '{microphone.name}' stopped; check its connection") from error


if __name__ == "__main__":
    child.main(_capture)
