"""The tables of docs/lejepa.md: every method on three seeds, and the ablations on one.

    python tools/lejepa_table.py DATA WORK [--jobs N] [--set KEY=VALUE]...

DATA comes from stand_in.py. Runs go to WORK, where finished ones are found again. Methods that learn D1 alike share
that run, and go on from it with no D1 training clip.
"""

from __future__ import annotations

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from trainer_host.data.manifest import Manifest
from trainer_host.data.readers import read_manifest
from trainer_host.recipe_files import load_recipe
from trainer_host.train import train

SEEDS = 3
DOMAINS = ("D1", "D2", "D3")
# A short schedule, and no calibration, since none of these runs is exported.
COMMON = ["optimiser=muon", "learning_rate=0.004", "epochs=30", "crops_per_clip=1", "calibration_plays=0"]
FIRSTS = {
    "replay": ["replay=ae_gmm", "generator_epoch_ratio=0.15"],
    "rehearsal": ["replay=rehearsal"],
    "joint": ["domains_per_task=3"],
    "plain": ["readout=none", "answers_by=heads", "lwf_weight=0", "lwf_feature_weight=0"],
    "lejepa": [],
    "static": ["readout=static"],
    "no-crag": ["crag_weight=0"],
}
UNFROZEN, ONE_SET, GENTLY = "frozen_backbone=false", "domain_norms=false", "later_rate_share=0.1"


class Method(NamedTuple):
    first: str
    later: tuple[str, ...] | None  # None if the first run learns every domain
    seeds: int = SEEDS


METHODS = {
    "Fine-tuning": Method("plain", (UNFROZEN, ONE_SET)),
    "The challenge's baseline": Method("plain", ()),
    "LeJEPa": Method("lejepa", (GENTLY,)),
    "LeJEPa, domains averaged": Method("lejepa", (GENTLY, "answers_by=average")),
    "LeJEPa with generative replay": Method("replay", (GENTLY,)),
    "LeJEPa with rehearsal, convolutions unfrozen": Method("rehearsal", (UNFROZEN,)),
    "Joint training": Method("joint", None),
    "LeJEPa, first seed": Method("lejepa", (GENTLY,), 1),
    "Without fast weights": Method("static", (GENTLY,), 1),
    "Without SDC": Method("lejepa", (GENTLY, "sdc=false"), 1),
    "Without CRAG": Method("no-crag", (GENTLY,), 1),
    "Without per-domain BatchNorm": Method("lejepa", (GENTLY, ONE_SET), 1),
}


def trained(folder: Path, settings: list[str], clips: Manifest, earlier: Path | None = None) -> Path:
    if not (folder / "metrics.json").exists():
        train(load_recipe("lejepa-small", settings), clips, folder, folder.with_name("cache"), earlier=earlier)
    return folder


def figures(run: Path) -> list[float]:
    """Each domain at the end, their mean, D1's fall, and what D2 and D3 gained by being learned."""
    tasks: list[Any] = json.loads((run / "metrics.json").read_text())["tasks"]
    after = np.array([[task["scores"][domain]["macro_accuracy"] for domain in DOMAINS] for task in tasks])
    if len(after) == 1:
        return [*after[-1], after[-1].mean()]
    return [*after[-1], after[-1].mean(), after[:, 0].max() - after[-1, 0], *np.diff(after, axis=0).diagonal(1)]


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("work", type=Path)
@click.option("--jobs", default=1, help="Runs at a time. One GPU serves many.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
def main(data: Path, work: Path, jobs: int, overrides: tuple[str, ...]) -> None:
    clips = read_manifest([data])
    early, late = (
        [c for c in clips if c.split == "test" or (c.domain == DOMAINS[0]) == side] for side in (True, False)
    )
    runs = {(m.first, seed, m.later) for m in METHODS.values() for seed in range(m.seeds)}

    def settings(first: str, seed: int) -> list[str]:
        return [*COMMON, *FIRSTS[first], f"seed={seed}", *overrides]

    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool, ThreadPoolExecutor(100) as waiting:
        firsts = {
            (first, seed): pool.submit(trained, work / f"{first}-{seed}", settings(first, seed), own)
            for first, own in ((first, clips if first == "joint" else early) for first in FIRSTS)
            for seed in range(max((method.seeds for method in METHODS.values() if method.first == first), default=0))
        }

        def finish(first: str, seed: int, later: tuple[str, ...] | None) -> Path:
            earlier = firsts[first, seed].result()
            if later is None:
                return earlier
            folder = work / "-".join([earlier.name, "then", *later])
            return pool.submit(trained, folder, [*settings(first, seed), *later], late, earlier).result()

        results = {run: waiting.submit(finish, *run) for run in runs}
        print("| Method | D1 | D2 | D3 | Mean | D1's fall | D2's gain | D3's gain |\n" + "|---" * 8 + "|")
        for name, (first, later, seeds) in METHODS.items():
            rows = np.array([figures(results[first, seed, later].result()) for seed in range(seeds)])
            cells = [f"{c.mean():.1f}" + (f" ± {c.std(ddof=1):.1f}" if seeds > 1 else "") for c in rows.T]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
