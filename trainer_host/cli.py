"""The host's commands. PyTorch and the converters load only once one of them runs."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from edge_cl.cli import options
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import Bundle, bundle_path, load_bundle
from edge_cl.outputs.jsonl import print_json
from edge_cl.profiles import load_profile
from edge_cl.recognizer import Recognizer
from trainer_host.data.readers import read_manifest
from trainer_host.progress import T, silent

TRAINING = ("torch", "scipy", "sklearn")
EXPORTING = (*TRAINING, "safetensors", "onnx", "onnxscript", "onnxruntime", "litert_torch", "ai_edge_quantizer")

data = click.option(
    "--data",
    type=options.PATH,
    multiple=True,
    required=True,
    help="A table, Audacity labels, a subfolder per label, ESC-50 or DCASE. Repeatable.",
)


@click.command()
@click.argument("recipe")
@data
@click.option("--out", type=options.PATH, required=True, metavar="RUN", help="The run's folder.")
@click.option(
    "--from", "earlier", type=options.PATH, metavar="RUN", help="Go on from this run, bundle or DCASE checkpoint."
)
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

    RECIPE is a TOML file, or edge, home, lejepa, lejepa-small, lejepa-dcase or replay-esc10.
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
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="A new folder, for `train --data`.")
@click.option("--data", type=options.PATH, multiple=True, help="As for `train`. Its `speech` is given new voices.")
@click.option("--count", type=click.IntRange(1, 100_000), default=600, show_default=True, help="Clips of each label.")
def synthesise(out: Path, data: tuple[Path, ...], count: int) -> None:
    """Make training clips of smoke alarms, doorbells, appliance beeps, telephones and acted voices."""
    _require(["scipy"])
    from trainer_host.synthesis.dataset import write_dataset

    click.echo(f"Wrote {write_dataset(out, count, read_manifest(data), _track)} clips to {out}.")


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
@click.option(
    "--false-alarms",
    type=click.FloatRange(0, 3600),
    metavar="PER_HOUR",
    help="That talk and music may raise, over all labels. It sets the threshold.",
)
@click.option("--replaces", type=options.PATH, multiple=True, metavar="BUNDLE", help="Ship a map from it. Repeatable.")
@options.profile
def export(
    run: Path, out: Path, generator: bool, false_alarms: float | None, replaces: tuple[Path, ...], profile: str | None
) -> None:
    """Quantize a trained run, fit its decisions, and write its bundle."""
    _require(EXPORTING)
    wanted, earlier = load_profile(profile) if profile else None, [load_bundle(bundle_path(path)) for path in replaces]
    from trainer_host.decisions.fit import FALSE_ALARMS_PER_HOUR
    from trainer_host.export.assemble import export_bundle
    from trainer_host.run import Run

    _refuse_folder(out)
    _limit_threads(1)  # it runs one clip at a time
    logging.getLogger("trainer_host.decisions").setLevel(logging.INFO)
    budget = FALSE_ALARMS_PER_HOUR if false_alarms is None else false_alarms
    _write(export_bundle(Run.open(run), generator, wanted, budget, earlier, _track), out)


@click.command()
@click.argument("bundle", type=options.PATH)
@data
@click.option("--out", type=options.PATH, required=True, metavar="RUN", help="The run's folder.")
@click.option("--cache", type=options.PATH, metavar="DIR", help="For decoded audio. Default: RUN/cache.")
def refit(bundle: Path, data: tuple[Path, ...], out: Path, cache: Path | None) -> None:
    """Make a run of BUNDLE, or of `embedded`, with its bank fitted afresh. `export` then refits its decisions."""
    _require((*TRAINING, "safetensors"))
    from trainer_host import refit as refitting
    from trainer_host.export.weights import learned_in

    _limit_threads(1)
    refitting.refit(*learned_in(bundle_path(bundle)), read_manifest(data), out, cache, _track)
    click.echo(f"Refitted {bundle} into {out}. Next: edge-cl export {out} --out model.bundle")


@click.command("import-backbone")
@click.argument("file", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, metavar="BUNDLE", help="The file to write.")
@click.option("--preset", metavar="NAME", help="yamnet-tflite, yamnet-onnx, or a TOML file that describes the model.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a preset's value. Repeatable.")
@click.option("--data", type=options.PATH, multiple=True, help="As for `train`. Default: the model's own labels.")
@click.option("--generator/--no-generator", default=True, help="Reuse the embedded one, which is non-commercial.")
def import_backbone(
    file: Path, out: Path, preset: str | None, overrides: tuple[str, ...], data: tuple[Path, ...], generator: bool
) -> None:
    """Build a bundle on an ONNX or TFLite embedding model."""
    _require((*TRAINING, "onnx", "onnxruntime") if file.suffix.lower() == ".onnx" else TRAINING)
    from trainer_host.backbones.build import imported_bundle
    from trainer_host.backbones.description import load_description

    _refuse_folder(out)
    _limit_threads(1)
    _write(imported_bundle(file, load_description(preset, overrides), read_manifest(data), generator, _track), out)


@click.command()
@data
@options.as_json
@click.option(
    "--picture", type=options.PATH, default="edge-cl-events.png", show_default=True, help="Of long recordings."
)
@click.option("--state", type=options.PATH, metavar="DIR", help="Include what a device learned. Default: nothing.")
@options.model
@options.runtime
def evaluate(data: tuple[Path, ...], as_json: bool, picture: Path, state: Path | None, **choices: Any) -> None:
    """Score a bundle. The data's test split is used, or all of it if it has none."""
    import tempfile

    from trainer_host import evaluate as evaluation
    from trainer_host.evaluate_events import draw_timelines, event_scores, listen_to

    manifest = read_manifest(data)
    with tempfile.TemporaryDirectory() as fresh:
        recognizer = Recognizer(state or fresh, **choices)
        result = evaluation.evaluate(recognizer, manifest, _track)
        if events := [clip for clip in evaluation.scored_clips(manifest) if clip.span]:
            _require(["matplotlib"])
            heard = listen_to(recognizer, events, _track)
            draw_timelines(heard, picture)
            result["events"] = event_scores(heard, recognizer.labels)
            click.echo(f"Drew the detections against the truth in {picture}.", err=True)
    if result["unknown_labels"]:
        click.echo(f"Left out, as unknown to the model: {', '.join(result['unknown_labels'])}", err=True)
    print_json(result) if as_json else click.echo("\n".join(evaluation.as_text(result)))


def _write(bundle: Bundle, out: Path) -> None:
    bundle.save(out)
    click.echo(f"Wrote {out}: model {bundle.id}, {len(bundle.labels)} labels, {out.stat().st_size / 1e6:.1f} MB.")


def _refuse_folder(out: Path) -> None:
    if out.is_dir():
        raise EdgeError(f"{out} is a folder; give --out a file name")


def _require(modules: Iterable[str]) -> None:
    for module in modules:
        if module == "litert_torch" and not find_spec(module):
            raise EdgeError(
                "export needs LiteRT's converter, "
                "which `pip install '.[train]'` brings on x86-64 Linux and Apple silicon only"
            )
        if not find_spec(module):
            raise EdgeError(f"{module} is missing; in edge-cl's source folder, run `pip install '.[train]'`")


def _limit_threads(most: int) -> None:
    """PyTorch's threads spin while they wait, so one too many makes it several times slower."""
    import torch

    torch.set_num_threads(max(1, min(most, torch.get_num_threads())))


def _track(items: Sequence[T], description: str) -> Iterable[T]:
    if not sys.stderr.isatty():
        yield from items
        return
    with click.progressbar(items, label=description, file=sys.stderr, update_min_steps=1 + len(items) // 200) as bar:
        yield from bar
    click.echo("\x1b[A\x1b[K", nl=False, err=True)  # a thousand epochs leave no thousand bars
