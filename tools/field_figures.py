"""The figures of docs/learning.md, each on the test split of CORPUS, the model card's table.

python tools/field_figures.py ablation|hum|reliability|scale CORPUS [--model BUNDLE]
python tools/field_figures.py update CORPUS OTHER_BUNDLE [--model BUNDLE]
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import soundfile
from field import ALERTS, RATE, SHOTS, Field, Place, Sound, endless
from matplotlib.figure import Figure
from usage import EDGE_CL, Usage, usage_of

from edge_cl import Recognizer
from edge_cl.arrays import Floats, unit
from edge_cl.detect.scoring import best_guess
from edge_cl.learn.enrolment import place_records
from edge_cl.learn.prototypes import bank_of
from edge_cl.learn.records import Record
from edge_cl.model.bundle import EMBEDDED, Bundle, load_bundle
from edge_cl.model.model import Model
from edge_cl.state.store import Store
from trainer_host.metrics import mean_recall

STEADY = ("engine", "rain", "wind", "washing_machine", "crickets", "vacuum_cleaner")
scratch = tempfile.TemporaryDirectory()
corpus = click.argument("corpus", type=Path)
model_option = click.option("--model", type=Path, default=EMBEDDED)


def fresh(model: Path) -> Recognizer:
    return Recognizer(tempfile.mkdtemp(dir=scratch.name), model)


def accuracy(recognizer: Recognizer, sounds: list[Sound]) -> float:
    return mean_recall([label for label, _ in sounds], [recognizer.classify(audio).label for _, audio in sounds])


def starts(recognizer: Recognizer, audio: Floats) -> list[str]:
    return [event.label for event in recognizer.listen(audio) if event.type == "start"]


def shots_and_tests(field: Field, model: Path) -> tuple[dict[str, list[Floats]], list[Sound]]:
    """Of the home's sounds that the model has no label for."""
    known, shots, tests = load_bundle(model).labels, {}, []
    sounds = [sound for sound in field.sounds("home") if sound[0] not in known]
    for label in dict(sounds):
        clips = [clip for name, clip in sounds if name == label]
        chosen = range(0, len(clips), len(clips) // SHOTS)[:SHOTS]
        shots[label] = [clips[number] for number in chosen]
        tests += [(label, clip) for number, clip in enumerate(clips) if number not in chosen]
    return shots, tests


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@corpus
@model_option
def ablation(corpus: Path, model: Path) -> None:
    """Accuracy in three places, of the ten classes that get labelled clips and of the other forty."""
    field, running = Field(corpus), Model(load_bundle(model), "litert")
    bundle, places = running.bundle, field.places()
    heard = [(label, running.embed(p.hear(audio))) for p in places for label, audio in field.sounds("esc50")]
    replay = [t for p in places for t in place_records(p.name, [([p.quiet], p.name)], running)]
    shots = [
        Record.of(p.name, label, [running.embed(p.hear(audio)) for audio in field.shots(label)])
        for p in places
        for label in ALERTS
    ]

    def plain(records: Iterable[Record]) -> Bundle:
        """With each record's mean as one more prototype, and nothing shifted."""
        sets = {place.name: bundle.prototypes[0].copy() for place in places}
        for record in records:
            sets[record.domain][bundle.labels.index(record.label)] = unit(record.total)
        return replace(bundle, prototypes=np.concatenate([bundle.prototypes, np.stack(list(sets.values()))]))

    banks = {
        "One clean prototype a class": (replace(bundle, prototypes=bundle.prototypes[:1]), []),
        "Factory": (bundle, []),
        "Replay, no SDC": (plain(record for record in replay if record.kind == "wet"), []),
        "Replay and SDC": (bundle, replay),
        "Labels, no SDC": (plain(shots), []),
        "Labels and SDC": (bundle, shots),
        "Labels, replay and SDC": (bundle, replay + shots),
    }
    for name, parts_of_bank in banks.items():
        bank = bank_of(*parts_of_bank, for_clips=True)
        said = [(label, best_guess(bank, embedding)[0]) for label, embedding in heard]
        parts = [[pair for pair in said if (pair[0] in ALERTS) == side] for side in (True, False)] + [said]
        print(f"| {name} | " + " | ".join(f"{mean_recall(*zip(*part, strict=True)):.1f}" for part in parts) + " |")


@main.command()
@corpus
@model_option
def hum(corpus: Path, model: Path) -> None:
    """Places whose noise is a steady ESC-50 clip: its first half is enrolled, and its second half is heard."""
    field, rng, factory = Field(corpus), np.random.default_rng(0), fresh(model)
    alerts, rooms = field.sounds("esc50", ALERTS), field.places()
    false, found, places = np.zeros(2, int), np.zeros(2, int), 0
    for _, clip in field.sounds("esc50", STEADY):
        halves = [endless(half, 30 * RATE, rng) for half in np.array_split(clip, 2)]
        place = Place("place", rooms[places % len(rooms)].room, np.concatenate(halves), 15, (60, 7500))
        idle = [place.hear(np.zeros(10 * RATE)) for _ in range(6)]
        if not any(starts(factory, audio) for audio in idle):
            continue
        enrolled, places = fresh(model), places + 1
        enrolled.enroll_domain(place.name, place.quiet)
        scenes = [
            (alerts[i][0], place.hear(np.pad(alerts[i][1], (4 * RATE, RATE)))) for i in rng.choice(len(alerts), 20)
        ]
        for side, recognizer in enumerate((factory, enrolled)):
            false[side] += sum(len(starts(recognizer, audio)) for audio in idle)
            found[side] += sum(label in starts(recognizer, audio) for label, audio in scenes)
    print(f"{places} places. Before and after: events from their noise {false}, alerts found {found} of {20 * places}")


@main.command()
@corpus
@model_option
def reliability(corpus: Path, model: Path) -> None:
    """Scores against how often they are right, in three places where the home's unknown sounds were taught."""
    field, rows = Field(corpus), dict[str, list[tuple[float, bool]]]()
    shots, later = shots_and_tests(field, model)
    for place in field.places():
        recognizer = fresh(model)
        for label, clips in shots.items():
            recognizer.teach(label, [place.hear(np.pad(clip, RATE)) for clip in clips[:3]])
        for label, clip in field.sounds("esc50") + later:
            guess = recognizer.classify(place.hear(clip))
            events = recognizer.listen(place.hear(np.pad(clip, (4 * RATE, 2 * RATE))))
            said = [
                ("clips", guess.label, guess.score),
                *(("events", e.label, e.score) for e in events if e.type == "start"),
            ]
            for kind, name, score in said:
                rows.setdefault(f"{'taught' if name in shots else 'factory'} {kind}", []).append((score, name == label))
    figure = Figure((5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, own in sorted(rows.items()):
        scores, right = np.array(own).T
        bins = np.array_split(np.argsort(scores), 6)
        means = np.array([(scores[one].mean(), right[one].mean()) for one in bins])
        error = np.abs(means[:, 0] - means[:, 1]).mean()
        axes.plot(*means.T, "o-", label=f"{name}: error {error:.3f}")
        print(f"| {name} | {len(own)} | {scores.mean():.2f} | {right.mean():.2f} | {error:.3f} |")
    axes.set(xlabel="Score", ylabel="Share that was right")
    axes.legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "pictures" / "reliability.png", dpi=100)


@main.command()
@corpus
@click.argument("other", type=Path)
@model_option
def update(corpus: Path, other: Path, model: Path) -> None:
    """Accuracy on sounds taught to --model, once the state has moved to OTHER."""
    field = Field(corpus)
    shots, tests = shots_and_tests(field, model)

    def taught(bundle: Path) -> Recognizer:
        recognizer = fresh(bundle)
        for label, clips in shots.items():
            recognizer.teach(label, clips)
        return recognizer

    print(f"Taught again: {accuracy(taught(other), tests):.1f}")
    recognizer = taught(model)
    print(f"Before the update: {accuracy(recognizer, tests):.1f}")
    for name, recordings in (("replay alone", []), ("400 unrelated clips", field.paths("pool", "train")[::6])):
        recognised = recognizer.update(other, recordings)
        print(f"With {name}: {accuracy(recognizer, tests):.1f} (held-out sounds recognised: {recognised:.2f})")
        recognizer.undo()


@main.command()
@corpus
@model_option
def scale(corpus: Path, model: Path) -> None:
    """A device with 20 places, then 200 taught sounds too, beside a fresh one. Run it on an idle machine."""
    field, full = Field(corpus), fresh(model)
    state, clean, places = Path(full.status()["state"]), field.sounds("esc50"), field.places(20)

    def usage(*words: object) -> Usage:
        return usage_of([*EDGE_CL, *words, "--model", model])

    def saved(name: str, audio: Floats) -> Path:
        soundfile.write(Path(scratch.name, name), audio, RATE)
        return Path(scratch.name, name)

    for place in places[1:]:
        full.enroll_domain(place.name, place.quiet, force=True)
    print(f"Clean accuracy, fresh and with places: {accuracy(fresh(model), clean):.1f}, {accuracy(full, clean):.1f}")
    for number, path in enumerate(field.paths("pool", "train")[::11][:200]):
        full.teach(f"sound {number}", [path])
    enrolling = ("enroll-domain", "last", "--from", saved("quiet.wav", places[0].quiet), "--force", "--state", state)
    print("Enrolling: {:.2f} CPU s, {:.0f} MB".format(*usage(*enrolling)))
    print(f"{len(Store(state).read().records)} records in {(state / 'state.sqlite').stat().st_size / 1e6:.1f} MB")
    busy = saved("busy.wav", np.concatenate([places[0].hear(audio) for _, audio in clean]))
    ratios = [
        usage("listen", busy, "--state", state)[0] / usage("listen", busy, "--state", state / "none")[0]
        for _ in range(3)
    ]
    print(f"CPU of `listen` on a file, against a fresh device's: {np.median(ratios):.2f}")


if __name__ == "__main__":
    main()
