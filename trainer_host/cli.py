"""The host's commands. PyTorch and the converters load only once one of them runs."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import click

from edge_cl.cli import options
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.outputs.jsonl import print_json
from edge_cl.runtime import Recognizer
from trainer_host.data.readers import read_manifest
from trainer_host.progress import T, silent

TRAINING = ("torch", "scipy", "sklearn")
EXPORTING = (*TRAINING, "onnx", "onnxscript", "onnxruntime", "litert_torch", "ai_edge_quantizer")

data = click.option(
    "--data",
    type=options.PATH,
    multiple=True,
    required=True,
    help="A table of clips, a folder with clips.csv or a subfolder per label, ESC-50 or DCASE. Repeatable.",
)


@click.command()
@click.argument("recipe")
@data
@click.option("--out", type=options.PATH, required=True, metavar="RUN", help="The run's folder.")
@click.option("--from", "earlier", type=options.PATH, metavar="RUN", help="Go on from this run or DCASE checkpoint.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a recipe's value. Repeatable.")
@click.option("--cache", type=options.PATH, metavar="DIR", help="For decoded audio. Default: RUN/cache.")
@click.option("--workers", type=click.IntRange(0), default=0, help="Processes that read LeJEPa's clips ahead.")
def train(
    recipe: str,
    data: tuple[Path, ...],
    out: Path,
    earlier: Path | None,
    overrides: tuple[str, ...],
    cache: Path | None,
    workers: int,
) -> None:
    """Train a model. Repeating the command resumes the run.

    RECIPE is a TOML file, or edge, edge-long, lejepa, lejepa-small, lejepa-dcase or replay-esc10.
    """
    _require((*TRAINING, "matplotlib"))
    from trainer_host import train as training
    from trainer_host.recipe_files import load_recipe

    leads = os.environ.get("RANK", "0") == "0"  # under torchrun, the others keep quiet
    logging.getLogger("trainer_host").setLevel(logging.INFO if leads else logging.ERROR)
    settings = load_recipe(recipe, overrides)
    _require(("safetensors", "huggingface_hub") if settings.teacher and not earlier else ())
    _limit_threads((os.cpu_count() or 1) - workers)
    training.train(settings, read_manifest(data), out, cache, workers, _track if leads else silent, earlier)
    if leads:
        from trainer_host.report import write_report

        exporting = f" Next: edge-cl export {out} --out model.bundle" * (settings.model != "snippet")
        click.echo(f"Trained {out}; see {write_report(out)}.{exporting}")


@click.command()
@click.argument("run", type=options.PATH)
@click.argument("folder", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, metavar="FILE", help="The table to write.")
def predict(run: Path, folder: Path, out: Path) -> None:
    """Write a LeJEPa run's class for each clip in FOLDER, as a DCASE submission."""
    _require(TRAINING)
    from trainer_host.predict import submission
    from trainer_host.run import Run

    _refuse_folder(out)
    table = submission(Run.open(run), folder, _track)
    write_whole(out, table.encode())
    click.echo(f"Wrote {out}: {len(table.splitlines())} clips.")


@click.command()
@click.argument("run", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, metavar="BUNDLE", help="The file to write.")
@click.option("--generator/--no-generator", default=True, help="Whether the bundle holds the replay generator.")
def export(run: Path, out: Path, generator: bool) -> None:
    """Quantize and calibrate a trained run, and write its bundle."""
    _require(EXPORTING)
    from trainer_host.export.assemble import export_bundle
    from trainer_host.run import Run

    _refuse_folder(out)
    _limit_threads(1)  # it runs one clip at a time
    bundle = export_bundle(Run.open(run), generator)
    bundle.save(out)
    click.echo(f"Wrote {out}: model {bundle.id}, {len(bundle.labels)} labels, {out.stat().st_size / 1e6:.1f} MB.")


@click.command()
@data
@options.as_json
@click.option("--state", type=options.PATH, metavar="DIR", help="Include what a device learned. Default: nothing.")
@options.model
@options.runtime
def evaluate(
    data: tuple[Path, ...], as_json: bool, state: Path | None, model: Path | None, runtime: str | None
) -> None:
    """Score a bundle. The data's test split is used, or all of it if it has none."""
    import tempfile

    from trainer_host import evaluate as evaluation

    with tempfile.TemporaryDirectory() as fresh:
        result = evaluation.evaluate(Recognizer(state or fresh, model, runtime), read_manifest(data), _track)
    if result["unknown_labels"]:
        click.echo(f"Left out, as unknown to the model: {', '.join(result['unknown_labels'])}", err=True)
    if as_json:
        print_json(result)
        return
    for name, part in result["parts"].items():
        click.echo(f"{name}: {part['accuracy']:.1f}% mean class recall on {part['clips']} clips")
        for label, recall in part["recall"].items():
            click.echo(f"  {label:<24}{recall:5.1f}")


def _refuse_folder(out: Path) -> None:
    if out.is_dir():
        raise EdgeError(f"{out} is a folder; give --out a file name")


def _require(modules: Iterable[str]) -> None:
    for module in modules:
        if not find_spec(module):
            raise EdgeError(f"{module} is missing; in edge-cl's source folder, run `pip install '.[train]'`")


def _limit_threads(most: int) -> None:
    """PyTorch's threads spin while they wait, so one too many makes it several times slower."""
    import torch

    torch.set_num_threads(max(1, min(most, torch.get_num_threads())))


def _track(items: Sequence[T], description: str) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, description, console=console, transient=True) if console.is_terminal else items
