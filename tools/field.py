"""The corpus's test clips, and simulated places to hear them in."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy import signal

from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file
from edge_cl.synth.rooms import loudest_rms, recoloured, rms
from trainer_host.data.readers import read_manifest

RATE, SHOTS, NOISE_LEVEL = 16_000, 5, 0.005
ALERTS = (
    "dog", "cat", "crying_baby", "glass_breaking", "door_wood_knock",
    "siren", "clock_alarm", "car_horn", "coughing", "toilet_flush",
)  # fmt: skip
MICROPHONES = ((15, (60, 7500)), (10, (200, 7000)), (20, (300, 3400)))  # dB over the noise, and the pass band in Hz
Sound = tuple[str, Floats]


class Place:
    """The first half of its noise is for enrolment, and the second half lies under what it hears."""

    def __init__(self, name: str, room: Floats, noise: Floats, snr_db: float, band_hz: tuple[int, int]) -> None:
        self.name, self.room, self._level = name, room, NOISE_LEVEL * 10 ** (snr_db / 20)
        self._filter, self._rng = signal.butter(4, band_hz, "band", fs=RATE, output="sos"), np.random.default_rng(0)
        first, self._noise = np.array_split(noise * NOISE_LEVEL / rms(noise), 2)
        self.quiet = self._microphone(first)

    def hear(self, sound: Floats) -> Floats:
        wet = signal.fftconvolve(sound, self.room)[: len(sound)]
        noise = np.resize(np.roll(self._noise, self._rng.integers(len(self._noise))), len(wet))
        return self._microphone(noise + wet * self._level / loudest_rms(wet, RATE))

    def _microphone(self, audio: Floats) -> Floats:
        return np.asarray(signal.sosfilt(self._filter, audio), np.float32)


class Field:
    def __init__(self, corpus: Path) -> None:
        self._clips = read_manifest([corpus])

    def paths(self, name: str, split: str = "test") -> list[Path]:
        return [clip.path for clip in self._clips if (clip.set, clip.split) == (name, split)]

    def sounds(self, name: str, labels: Collection[str] = ()) -> list[Sound]:
        own = (clip for clip in self._clips if (clip.set, clip.split) == (name, "test"))
        return [(clip.label, read_file(clip.path, RATE)) for clip in own if not labels or clip.label in labels]

    def shots(self, label: str) -> list[Floats]:
        own = [clip.path for clip in self._clips if (clip.set, clip.split, clip.label) == ("esc50", "train", label)]
        return [read_file(path, RATE) for path in own[:: len(own) // SHOTS][:SHOTS]]

    def places(self, count: int = 3) -> list[Place]:
        """Once every noise has had its turn, the noises are recoloured."""
        rooms, noises = ([audio for _, audio in self.sounds(name)] for name in ("rooms", "background"))
        rng, places = np.random.default_rng(0), []
        for n in range(count):
            noise = noises[n % len(noises)]
            noise = noise if n < len(noises) else recoloured(noise, rng, rng.normal(0, 2), 4)
            places.append(Place(f"place {n}", rooms[4 * n % len(rooms)], noise, *MICROPHONES[n % len(MICROPHONES)]))
        return places


def endless(audio: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Random one-second stretches of a steady sound, cross-faded."""
    fade, out = np.sqrt(np.hanning(RATE)), np.zeros(count + 2 * RATE)
    for at in range(0, count + RATE, RATE // 2):
        start = rng.integers(len(audio) - RATE)
        out[at : at + RATE] += fade * audio[start : start + RATE]
    return out[RATE : RATE + count]
