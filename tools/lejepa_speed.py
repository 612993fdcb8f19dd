"""Clips per second and peak GPU memory of a LeJEPa recipe, in each domain's last epoch.

python tools/lejepa_speed.py DATA [--recipe lejepa] [--workers N] [--set KEY=VALUE]...
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import torch

from trainer_host.data.readers import read_manifest
from trainer_host.progress import T
from trainer_host.recipe_files import load_recipe
from trainer_host.train import train

EPOCHS = 2  # the first warms the caches


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--recipe", "name", default="lejepa")
@click.option("--workers", default=0)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
def main(data: Path, name: str, workers: int, overrides: tuple[str, ...]) -> None:
    recipe, cuda = load_recipe(name, [f"epochs={EPOCHS}", "calibration_plays=0", *overrides]), torch.cuda.is_available()

    def timed(items: Sequence[T], description: str) -> Iterable[T]:
        began = time.perf_counter()
        yield from items
        if description.endswith(f"epoch {EPOCHS}/{EPOCHS}"):
            if cuda:
                torch.cuda.synchronize()
            clips_per_s = len(items) * recipe.batch_size * recipe.batches_per_step / (time.perf_counter() - began)
            print(f"{description}: {clips_per_s:.0f} clips a second", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        train(recipe, read_manifest([data]), Path(folder), workers=workers, track=timed)
    if cuda:
        print(f"{torch.cuda.get_device_name()}: {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB at the peak")


if __name__ == "__main__":
    main()
