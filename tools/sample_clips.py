"""Writes a generated clip of every fourth class to FOLDER/clips, and all of them in a row to FOLDER/row.wav."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import soundfile

from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.synth.replay import Replay
from edge_cl.synth.rooms import room_tone


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    replay, row = Replay(load_bundle(EMBEDDED), rng), []
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    for number in range(0, len(replay.labels), 4):
        soundfile.write(folder / "clips" / f"{number}.wav", clip := replay(number), replay.sample_rate)
        row.append(np.pad(clip, (3 * replay.sample_rate, 0)))
    audio = np.concatenate(row)
    soundfile.write(
        folder / "row.wav", audio + 1e-3 * room_tone(len(audio), replay.sample_rate, rng), replay.sample_rate
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
