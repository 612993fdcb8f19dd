"""Three domains made from ESC-50, as a stand-in for DCASE 2026 Task 7.

    python tools/stand_in.py CORPUS OUT [--test-fold 4]

CORPUS is the model card's table. D1 is clean, D2 reverberant, D3 noisy and narrow-band. D2 and D3 each get one of the
folds before the test fold, and D1 the rest. The test fold is heard in all three, in rooms and noise of its own.
"""

from __future__ import annotations

import csv
from pathlib import Path

import click
import numpy as np
import soundfile
from scipy import signal

from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file
from edge_cl.synth.rooms import loudest_rms, rms
from trainer_host.data.readers import read_manifest

RATE, SNR_DB, BAND_HZ = 16_000, (0, 10), (300, 3400)
DOMAINS = ("D1", "D2", "D3")


def heard_in(domain: str, audio: Floats, room: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
    level, heard = loudest_rms(audio, RATE), audio
    if domain == "D2":
        heard = signal.fftconvolve(audio, room)[: len(audio)]
    if domain == "D3":
        under = np.resize(np.roll(noise, rng.integers(len(noise))), len(audio))
        noisy = audio + under * level / rms(under) * 10 ** (-rng.uniform(*SNR_DB) / 20)
        heard = signal.sosfilt(signal.butter(4, BAND_HZ, "band", fs=RATE, output="sos"), noisy)
    return np.asarray(heard * min(level / loudest_rms(heard, RATE), 0.99 / np.abs(heard).max()))


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
@click.argument("out", type=Path)
@click.option("--test-fold", type=click.IntRange(4, 5), default=5, help="4 is for tuning, and opens no test audio.")
def main(corpus: Path, out: Path, test_fold: int) -> None:
    manifest, rng = read_manifest([corpus]), np.random.default_rng(0)

    def material(name: str, split: str) -> list[Floats]:
        if test_fold == 5:
            return [read_file(clip.path, RATE) for clip in manifest if (clip.set, clip.split) == (name, split)]
        own = [clip for clip in manifest if (clip.set, clip.split) == (name, "train")]
        return [read_file(clip.path, RATE) for n, clip in enumerate(own) if (n % 3 == 0) == (split == "test")]

    rooms, noises = ({split: material(name, split) for split in ("train", "test")} for name in ("rooms", "background"))
    out.mkdir(parents=True, exist_ok=True)
    with open(out / "clips.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "split", "group", "domain"])
        for clip in (clip for clip in manifest if clip.set == "esc50" and int(clip.path.name[0]) <= test_fold):
            folds_before = test_fold - int(clip.path.name[0])
            split, audio = "train" if folds_before else "test", read_file(clip.path, RATE)
            for domain in [DOMAINS[max(0, 3 - folds_before)]] if folds_before else DOMAINS:
                room, noise = (own[split][rng.integers(len(own[split]))] for own in (rooms, noises))
                name = f"{domain}-{clip.path.stem}.wav"
                soundfile.write(out / name, heard_in(domain, audio, room, noise, rng), RATE)
                table.writerow([name, clip.label, split, clip.group, domain])


if __name__ == "__main__":
    main()
