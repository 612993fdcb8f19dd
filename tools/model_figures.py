"""The model card's figures that the commands alone cannot give: both runtimes, and invariance.

    python tools/model_figures.py BUNDLE DATA

DATA is anything `--data` reads; its test split is scored.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edge_cl import Recognizer
from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file
from edge_cl.model.bundle import load_bundle
from edge_cl.model.runtimes import GRAPHS
from edge_cl.synth.rooms import loudest_rms, recoloured
from trainer_host.data.readers import read_manifest
from trainer_host.metrics import mean_recall


def conditions(rate: int) -> dict[str, Callable[[Floats], Floats]]:
    rng = np.random.default_rng(0)

    def at(level_db: float, clip: Floats) -> Floats:
        """As 16-bit samples would carry it."""
        scaled = clip * 10 ** (level_db / 20) / loudest_rms(clip, rate)
        return np.asarray(np.round(scaled.clip(-1, 1) * 32768) / 32768)

    def in_room_tone(clip: Floats, pad_s: int) -> Floats:
        padded = np.pad(at(-20, clip), pad_s * rate)
        return np.asarray(padded + 1e-3 * recoloured(rng.standard_normal(len(padded)), rng, -3, 0))

    return {
        "at -6 dBFS": lambda clip: at(-6, clip),
        "at -28 dBFS": lambda clip: at(-28, clip),
        "at -50 dBFS": lambda clip: at(-50, clip),
        "digital silence trimmed": lambda clip: np.trim_zeros(np.where(np.abs(clip) < 2**-16, 0, clip)),
        "the loudest half second alone": lambda clip: np.roll(clip, rate // 8 - int(np.abs(clip).argmax()))[
            : rate // 2
        ],
        "0.24 s later": lambda clip: np.pad(clip, (round(0.24 * rate), 0)),
        "over room tone 40 dB down": lambda clip: in_room_tone(clip, 0),
        "the same, with 10 s more on each side": lambda clip: in_room_tone(clip, 10),
    }


def main(bundle: Path, data: Path) -> None:
    rate = load_bundle(bundle).sample_rate
    tests = [clip for clip in read_manifest([data]) if clip.split == "test"]
    truth, clips = [clip.label for clip in tests], [read_file(clip.path, rate) for clip in tests]

    def report(name: str, said: list[str]) -> None:
        print(f"{name}: {mean_recall(truth, said):.2f}", flush=True)

    with tempfile.TemporaryDirectory() as state:
        for runtime in GRAPHS:
            recognizer = Recognizer(state, bundle, runtime)
            report(f"int8 on {runtime}", [recognizer.classify(clip).label for clip in clips])
        recognizer = Recognizer(state, bundle)
        for name, change in conditions(rate).items():
            report(name, [recognizer.classify(change(clip)).label for clip in clips])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
