"""Figure 5 of the generative-replay paper: every method, on five task orders split by ESC fold and one split at random.

    python tools/replay_esc10.py ESC-50 WORK PICTURES [--set KEY=VALUE]...

Runs go to WORK, where finished ones are found again. It prints the table of docs/replay.md.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from matplotlib.figure import Figure
from pictures import real_beside_generated

from edge_cl.arrays import Floats
from trainer_host.data.corpus import load_corpora
from trainer_host.data.manifest import Manifest
from trainer_host.data.readers import read_manifest
from trainer_host.data.snippets import Grain, snippets
from trainer_host.progress import silent
from trainer_host.recipe_files import load_recipe
from trainer_host.replay.methods import MEMORIES
from trainer_host.run import Run
from trainer_host.train import train

# The paper's 300 and 1,700 epochs of Adam would take days on a CPU.
SHORT_SCHEDULE = (
    "optimiser=muon", "epochs=20", "learning_rate=0.005", "generator_epoch_ratio=1", "generator_learning_rate=0.005",
    "generator_optimiser=muon",
)  # fmt: skip
METHODS = {
    "None": ["replay=none"],
    **{f"Rehearsal {p}%": ["replay=rehearsal", f"rehearsal_share={p / 100}"] for p in (5, 10, 20, 100)},
    "VAE": ["replay=vae"],
    "Plain AE+GMM": ["replay=ae_gmm", "replay_grain=0", "label_spread=0", "latent_noise=0"],
    "AE+GMM": ["replay=ae_gmm"],
}
BY_FOLD = [[f"task_order={order}", f"seed={order}"] for order in range(5)]
AT_RANDOM = ["scored_on=snippets"]


def folder_of(work: Path, method: str, split: list[str]) -> Path:
    return work / "-".join([method, split[0]]).replace(" ", "-")


def metrics_of(manifest: Manifest, work: Path, method: str, split: list[str], overrides: tuple[str, ...]) -> Any:
    folder = folder_of(work, method, split)
    recipe = load_recipe("replay-esc10", [*SHORT_SCHEDULE, *METHODS[method], *split, *overrides])
    train(recipe, manifest, folder, work / "cache")
    return json.loads((folder / "metrics.json").read_text())


def curve(metrics: Any) -> list[float]:
    """Accuracy on all classes so far, after each task."""
    return [float(np.mean(row)) for row in metrics["accuracy"]]


def draw_curves(by_fold: dict[str, Floats], at_random: dict[str, list[float]], file: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    tasks = np.arange(1, 6)
    for number, (method, curves) in enumerate(by_fold.items()):
        style = "--" if "Rehearsal" in method else "-"
        left.errorbar(tasks + 0.03 * (number - 3), curves.mean(0), curves.std(0), ls=style, marker=".", capsize=2)
        right.plot(tasks, at_random[method], style, marker=".", label=method)
    left.set(title="Split by ESC fold: five orders", ylabel="Snippets right, % (classes so far)")
    right.set(title="Snippets split at random: one order")
    for axes in (left, right):
        axes.set(xlabel="Task", xticks=tasks, ylim=(0, 100))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(file, dpi=90)


def draw_samples(run: Run, file: Path) -> None:
    torch.manual_seed(0)
    learned = run.learned()
    real = snippets(load_corpora(run.clips, run.recipe, run.cache, silent)[0].sounds, learned.labels, run.recipe)
    real = real.take(torch.randperm(len(real.labels)))
    made = MEMORIES[run.recipe.replay](run.recipe, learned.memory).sample(4 * len(learned.labels))
    # Another square root shows the quiet detail.
    made = made._replace(spectrograms=Grain(run.recipe)(made.spectrograms).sqrt())
    real_beside_generated(learned.labels, real._replace(spectrograms=real.spectrograms.sqrt()), made, file)


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("work", type=Path)
@click.argument("pictures", type=Path)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
def main(data: Path, work: Path, pictures: Path, overrides: tuple[str, ...]) -> None:
    manifest, by_fold, at_random = read_manifest([data]), {}, {}
    print("| Method | Kept, % of the data | By fold, last task | By fold, mean of tasks | At random, last task |")
    print("|---|---|---|---|---|")
    for method in METHODS:
        runs = [metrics_of(manifest, work, method, split, overrides) for split in BY_FOLD]
        by_fold[method] = curves = np.array([curve(run) for run in runs])
        at_random[method] = curve(metrics_of(manifest, work, method, AT_RANDOM, overrides))
        kept = 100 * runs[0]["tasks"][-1]["memory_size"] / max(1, sum(task["data_size"] for task in runs[0]["tasks"]))
        last = f"{curves[:, -1].mean():.1f} ± {curves[:, -1].std():.1f}"
        print(f"| {method} | {kept:.2f} | {last} | {curves.mean():.1f} | {at_random[method][-1]:.1f} |", flush=True)
    pictures.mkdir(parents=True, exist_ok=True)
    draw_curves(by_fold, at_random, pictures / "replay-accuracy.png")
    draw_samples(Run.open(folder_of(work, "AE+GMM", BY_FOLD[0])), pictures / "replay-snippets.jpg")


if __name__ == "__main__":
    main()
