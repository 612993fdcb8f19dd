"""The tables of docs/speed.md. Run it on an idle Linux machine that has PulseAudio and mosquitto.

    python tools/speed.py CORPUS [live|files|learning|host]... [--peer COMMAND] [--backbone BUNDLE] [--repeats N]

CORPUS is the model card's table. The peer is any command that takes `--state DIR listen SOURCE --json`.
"""

from __future__ import annotations

import itertools
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import soundfile
import soxr
from field import RATE, Field
from speed_live import broker, on_a_microphone, on_a_pipe
from usage import EDGE_CL, Usage, usage_of

from edge_cl import Recognizer
from edge_cl.arrays import Floats
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.synth.rooms import room_tone

LIVE_S, MANY_FILES, LONG_HOURS = 30, 5000, 10
PUSHING = """
import sys, soundfile
from edge_cl import Recognizer
listener = Recognizer(sys.argv[2]).listener()
for block in soundfile.blocks(sys.argv[1], 1280, dtype="float32"):
    listener.push(block)
"""
READING = "import os, time\nwhile os.read(0, 1 << 16): time.sleep(0.47)"
Cases = Mapping[str, Callable[[], Usage]]


class Bench:
    """Busy audio is the test clips in a row, in a noisy room. The device has three places enrolled."""

    def __init__(self, corpus: Path, folder: Path, peer: list[str], backbone: Path | None, repeats: int) -> None:
        self._corpus, self._folder, self._repeats = corpus, folder, repeats
        field, self._state = Field(corpus), folder / "state"
        self._places, sounds = field.places(), field.sounds("esc50")
        order = np.random.default_rng(0).permutation(len(sounds))
        self._clips = [self._places[0].hear(sounds[number][1]) for number in order]
        self._busy = np.concatenate(self._clips)
        self._listeners: dict[str, list[object]] = {"edge-cl": [*EDGE_CL, "listen", *self._enrolled("state", None)]}
        if backbone:
            self._listeners["edge-cl on the backbone"] = [*EDGE_CL, "listen", *self._enrolled("other", backbone)]
        if peer:
            self._listeners["The peer"] = [*peer, "--state", folder / "peer", "listen"]

    def live(self) -> None:
        ours, busy = self._listeners["edge-cl"], self._saved("live.wav", self._busy[: LIVE_S * RATE])
        quiet = self._saved("quiet.wav", 0.002 * room_tone(LIVE_S * RATE, RATE, np.random.default_rng(0)))
        (profile := self._folder / "stereo.toml").write_text("capture_rate = 48000\ncapture_channels = 2")
        with broker() as url:
            extras = {
                "ONNX Runtime": ["--runtime=onnx"],
                "MQTT": ["--mqtt", url],
                "the page": ["--web", "--web-port=0"],
            }
            cases = {name: partial(on_a_pipe, [*own, "-", "--json"], busy) for name, own in self._listeners.items()}
            cases |= {f"With {x}": partial(on_a_pipe, [*ours, "-", "--json", *extras[x]], busy) for x in extras}
            cases |= {
                "On a terminal": partial(on_a_pipe, [*ours, "-"], busy, terminal=True),
                "A 48 kHz stereo microphone": partial(on_a_microphone, [*ours, "--json", "--profile", profile], busy),
                "A quiet room": partial(on_a_pipe, [*ours, "-", "--json"], quiet),
                "Python only reading the pipe": partial(on_a_pipe, [sys.executable, "-c", READING], quiet),
            }
            self._table("Live, CPU ms a second", cases, self._repeats, 1000)

    def files(self) -> None:
        ours, short = self._listeners["edge-cl"], self._saved("short.wav", self._busy[:RATE])
        busy, minutes = self._saved("busy.wav", self._busy), round(len(self._busy) / RATE / 60)
        stereo = self._saved("stereo.wav", np.tile(soxr.resample(self._busy, RATE, 48_000)[:, None], 2), 48_000)
        cases = {
            f"{name}, {length}": [*own, file, "--json"]
            for length, file in (("1 s", short), (f"{minutes} minutes", busy))
            for name, own in self._listeners.items()
        }
        cases |= {
            "On ONNX Runtime": [*ours, busy, "--json", "--runtime", "onnx"],
            "In 48 kHz stereo": [*ours, stereo, "--json"],
            "Pushed through the Python API in 80 ms blocks": [sys.executable, "-c", PUSHING, busy, self._state],
        }
        self._table("Files, CPU s", {name: partial(usage_of, words) for name, words in cases.items()}, self._repeats)
        with soundfile.SoundFile(long := self._folder / "long.wav", "w", RATE, 1) as file:
            while file.frames < LONG_HOURS * 3600 * RATE:
                file.write(self._busy)
        clips = [self._saved(f"{number}.wav", clip) for number, clip in enumerate(self._clips)]
        many = itertools.islice(itertools.cycle(clips), MANY_FILES)
        self._commands(
            {
                f"`listen`, {LONG_HOURS} hours": ["listen", long, "--state", self._state],
                "`classify`, one 5 s clip": ["classify", clips[0], "--state", self._state],
                f"`classify`, {MANY_FILES:,} of them": ["classify", *many, "--state", self._state],
            }
        )

    def learning(self) -> None:
        takes = [self._saved(f"take{number}.wav", self._clips[0] / (1 + number)) for number in range(5)]
        short, long = (self._saved(f"{s}s.wav", np.resize(self._places[0].quiet, s * RATE)) for s in (30, 3500))
        embedded = load_bundle(EMBEDDED)
        other = replace(embedded, mel=replace(embedded.mel, floor_db=-105))
        other.identified().save(bundle := self._folder / "other.bundle")
        commands: dict[str, list[object]] = {
            "`teach`, five 5 s clips": ["teach", "new", *takes],
            "`teach`, 33 minutes": ["teach", "long", self._saved("busy.wav", self._busy)],
            "`ignore`, one clip": ["ignore", "other", self._saved("other.wav", self._clips[1]), "--force"],
            "`enroll-domain`, 30 s": ["enroll-domain", "short", "--from", short, "--force"],
            "`enroll-domain`, 58 minutes": ["enroll-domain", "hour", "--from", long, "--force"],
            "`update`": ["update", bundle, "--force"],
            "`undo`": ["undo"],
            "`backup`": ["backup", self._folder / "backup"],
        }
        self._commands({name: [*words, "--state", self._folder / "learning"] for name, words in commands.items()})

    def host(self) -> None:
        """The third run does 100 steps more than the second, on the cache that the first filled."""

        def training(name: str, steps: int) -> list[object]:
            brief = "epochs=1", "crops_per_clip=0.001", "replay=none", "calibration_plays=100"
            settings = (f"--set={setting}" for setting in (*brief, f"least_epoch_crops={128 * steps}"))
            folders = "--out", self._folder / name, "--cache", self._folder / "cache"
            return ["train", "edge", "--data", self._corpus, *folders, *settings]

        self._commands(
            {
                "`train edge`: decoding the corpus, one step and the bank": training("first", 1),
                "The same from a filled cache": training("second", 1),
                "The same with 100 more steps of 128 scenes": training("third", 101),
                "`export`": ["export", self._folder / "third", "--out", self._folder / "third.bundle"],
            }
        )

    def _enrolled(self, name: str, model: Path | None) -> list[object]:
        recognizer = Recognizer(self._folder / name, model)
        for place in self._places:
            recognizer.enroll_domain(place.name, place.quiet)
        return ["--state", recognizer.state]

    def _saved(self, name: str, audio: Floats, rate: int = RATE) -> Path:
        soundfile.write(self._folder / name, audio, rate)
        return self._folder / name

    def _commands(self, commands: Mapping[str, list[object]]) -> None:
        self._table("CPU s", {name: partial(usage_of, [*EDGE_CL, *words]) for name, words in commands.items()}, 1)

    def _table(self, unit: str, cases: Cases, repeats: int, scale: float = 1) -> None:
        """Medians, with the cases taking turns."""
        medians = np.median([[measure() for measure in cases.values()] for _ in range(repeats)], 0)
        print(f"\n| | {unit} | Peak MB |\n|---|---|---|")
        for name, (cpu_s, peak_mb) in zip(cases, medians, strict=True):
            print(f"| {name} | {scale * cpu_s:.3g} | {peak_mb:.1f} |", flush=True)


PARTS = {part.__name__: part for part in (Bench.live, Bench.files, Bench.learning, Bench.host)}


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--peer", default="")
@click.option("--backbone", type=Path, help="A bundle from `import-backbone`.")
@click.option("--repeats", default=5)
def main(corpus: Path, parts: tuple[str, ...], peer: str, backbone: Path | None, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(corpus, Path(folder), shlex.split(peer), backbone, repeats)
        for part in parts or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
