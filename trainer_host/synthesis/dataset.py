"""A folder of made-up training clips, with its table."""

from __future__ import annotations

import csv
import io
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from edge_cl.audio.files import read_file
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from trainer_host.data.manifest import Manifest
from trainer_host.progress import Track
from trainer_host.synthesis.devices import KINDS, RATE, SECONDS, random_device
from trainer_host.synthesis.voices import revoiced

SPEECH = "speech"


def write_dataset(folder: Path, count: int, data: Manifest, track: Track) -> int:
    """`count` clips of each device, and as many voices if `data` has speech. Gives how many it wrote."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EdgeError(f"{folder} exists; give --out a new or an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    speech = [clip for clip in data if (clip.label, clip.split, clip.span) == (SPEECH, "train", None)]
    sizes = np.array([clip.path.stat().st_size for clip in speech])
    labels, rows = [*KINDS, *[SPEECH] * bool(speech)], [("path", "set", "label", "group")]
    for kind, number in track(list(np.ndindex(len(labels), count)), "Synthesising"):
        label, rng = labels[kind], np.random.default_rng([kind, number])
        name = f"{label}-{number}.wav"
        if label == SPEECH:
            source = speech[rng.choice(len(speech), p=sizes / sizes.sum())]
            audio = revoiced(np.resize(read_file(source.path, RATE), SECONDS * RATE), RATE, rng)[: SECONDS * RATE]
            rows.append((name, "revoiced", label, source.group))  # so that a split keeps it with its speaker
        else:
            audio = random_device(label, rng)
            rows.append((name, "devices", label, name))
        wavfile.write(folder / name, RATE, np.round(audio * (30_000 / np.abs(audio).max())).astype(np.int16))
    csv.writer(table := io.StringIO()).writerows(rows)
    write_whole(folder / "clips.csv", table.getvalue().encode())
    return len(rows) - 1
