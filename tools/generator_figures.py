"""Whether a bundle's generator makes its classes, and whether it copies its training clips.

    python tools/generator_figures.py BUNDLE JUDGE CORPUS PICTURE

JUDGE is the bundle of a separately trained model. CORPUS is the model card's table; its ESC-50 clips are used.
"""

from __future__ import annotations

import math
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from pictures import real_beside_generated
from torch import Tensor

from edge_cl import Recognizer
from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file
from edge_cl.model.bundle import load_bundle
from edge_cl.model.model import Model
from edge_cl.synth.replay import Replay
from edge_cl.synth.vocoder import RANGE_DECADES
from trainer_host.data.readers import read_manifest
from trainer_host.metrics import mean_recall
from trainer_host.models.frontend import Frontend, relative_levels
from trainer_host.replay.memory import Examples

SAMPLES_PER_LABEL = 8
SHIFT_STEPS = 2  # between the stretches of a training clip that a spectrogram is compared with


def loudest_window(audio: Floats, span: int) -> Floats:
    """Placed as the generator's training examples are."""
    return np.pad(audio, span)[int(np.abs(audio).argmax()) + span - span // 3 :][:span]


def nearest_distances(queries: Tensor, clips: list[Tensor]) -> Tensor:
    """From each spectrogram to the nearest stretch of any clip's mel power: the root mean square, in dB."""
    steps, best = queries.shape[1], torch.full((len(queries),), torch.inf)
    for power in clips:
        padded = torch.nn.functional.pad(power, (0, 0, steps // 3, steps - steps // 3))
        stretches = relative_levels(padded.unfold(0, steps, SHIFT_STEPS).mT)
        best = torch.minimum(best, torch.cdist(queries.flatten(1), stretches.flatten(1)).amin(1))
    return 10 * RANGE_DECADES * best / math.sqrt(queries[0].numel())


def spread(values: Tensor) -> str:
    return "least {:.2f}, 5th percentile {:.2f}, median {:.2f}".format(*np.percentile(values, [0, 5, 50]))


@click.command(help=__doc__)
@click.argument("bundle_file", type=Path)
@click.argument("judge", type=Path)
@click.argument("corpus", type=Path)
@click.argument("picture", type=Path)
def main(bundle_file: Path, judge: Path, corpus: Path, picture: Path) -> None:
    bundle, clips = load_bundle(bundle_file), [clip for clip in read_manifest([corpus]) if clip.set == "esc50"]
    rate, span, frontend = bundle.mel.sample_rate, bundle.window_hops * bundle.hop_samples, Frontend(bundle.mel)
    labels, replay = sorted({clip.label for clip in clips}), Replay(bundle, np.random.default_rng(0))
    training = [(clip.label, read_file(clip.path, rate)) for clip in clips if clip.split == "train"]
    sides = {
        "Generated": [(x, replay(bundle.labels.index(x))) for x in labels for _ in range(SAMPLES_PER_LABEL)],
        "Unseen real": [(c.label, loudest_window(read_file(c.path, rate), span)) for c in clips if c.split == "test"],
    }
    model, examples = Model(load_bundle(judge), "litert"), {}
    known = np.stack([model.embed(audio) for _, audio in training])
    powers = [frontend.power(torch.from_numpy(audio)) for _, audio in training]
    for name, sounds in sides.items():
        truth, audio = [label for label, _ in sounds], [audio for _, audio in sounds]
        with tempfile.TemporaryDirectory() as state:
            recognizer = Recognizer(state, judge)
            print(f"{name}: {mean_recall(truth, [recognizer.classify(one).label for one in audio]):.1f}% recognised")
        spectrograms = relative_levels(frontend.power(torch.from_numpy(np.stack(audio))))
        examples[name] = Examples(spectrograms, torch.tensor([labels.index(label) for label in truth]))
        own = [(spectrograms[examples[name].labels == n], label) for n, label in enumerate(labels)]
        distances = [
            nearest_distances(q, [p for p, (x, _) in zip(powers, training, strict=True) if x == label])
            for q, label in own
        ]
        print(f"  dB from the nearest training spectrogram of its class: {spread(torch.cat(distances))}")
        cosines = np.stack([model.embed(one) for one in audio]) @ known.T
        print(
            f"  1 - cosine to the nearest training clip, for the judge: {spread(torch.from_numpy(1 - cosines.max(1)))}"
        )
    real_beside_generated(labels, examples["Unseen real"], examples["Generated"], picture)


if __name__ == "__main__":
    main()
