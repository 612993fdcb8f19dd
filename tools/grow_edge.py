"""Grows the edge model from 40 to 50 ESC-50 classes with the old data out of reach, beside three baselines.

    python tools/grow_edge.py CORPUS WORK

CORPUS is the model card's table. Runs and bundles go to WORK, where finished ones are found again.
It prints the table of docs/replay.md: each bundle's accuracy on fold 5, on the device runtime.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import click

from edge_cl import Recognizer
from trainer_host.data.manifest import Manifest
from trainer_host.data.readers import read_manifest
from trainer_host.evaluate import evaluate
from trainer_host.export.assemble import export_bundle
from trainer_host.recipe_files import load_recipe
from trainer_host.run import Run
from trainer_host.train import train

# The supporting sets are left out, as they hold some of the classes that are to be new.
SETS = ("esc50", "speech", "music", "pool", "rooms", "background")
MODEL = ["seed=1", "teacher=openai/whisper-small"]
SHORT = [*MODEL, "epochs=8", "crag_warmup_epochs=1"]
GROWN = {"ae_gmm": [], "none": ["replay=none"], "frozen": ["frozen_backbone=true", "replay=none"]}


def trained(folder: Path, settings: list[str], clips: Manifest, cache: Path, earlier: Path | None = None) -> Path:
    bundle = folder.with_suffix(".bundle")
    if not bundle.exists():
        train(load_recipe("edge", settings), clips, folder, cache, earlier=earlier)
        export_bundle(Run.open(folder)).save(bundle)
    return bundle


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
@click.argument("work", type=Path)
def main(corpus: Path, work: Path) -> None:
    logging.basicConfig()
    manifest = read_manifest([corpus])
    tests = [clip for clip in manifest if (clip.set, clip.split) == ("esc50", "test")]
    classes = sorted({clip.label for clip in tests})
    new = classes[4::5]
    clips = [
        replace(clip, split="validation") if clip.set == "esc50" and clip.path.name.startswith("4-") else clip
        for clip in manifest
        if clip.set in SETS and clip.split == "train"
    ]
    old_clips, new_clips = ([clip for clip in clips if (clip.label in new) == side] for side in (False, True))

    def report(bundle: Path) -> None:
        with TemporaryDirectory() as state:
            recalls = evaluate(Recognizer(state, bundle), tests)["parts"]["esc50"]["recall"]
        groups = [label for label in classes if label not in new], new, classes
        scores = [fmean(own) if (own := [recalls[x] for x in group if x in recalls]) else None for group in groups]
        print(f"| {bundle.stem} | " + " | ".join("" if s is None else f"{s:.1f}" for s in scores) + " |", flush=True)

    print("| Model | Old 40 | New 10 | All |\n|---|---|---|---|")
    report(trained(work / "old", [*SHORT, "generator_epoch_ratio=2"], old_clips, work / "cache"))
    report(trained(work / "joint", [*SHORT, "replay=none"], clips, work / "cache"))
    for name, settings in GROWN.items():
        report(trained(work / name, [*MODEL, *settings], new_clips, work / "new-cache", work / "old"))


if __name__ == "__main__":
    main()
