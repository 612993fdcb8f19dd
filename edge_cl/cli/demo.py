"""`demo`: the whole story on synthesised audio and a temporary state."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import click
import numpy as np

from edge_cl.arrays import Floats
from edge_cl.cli import options
from edge_cl.model.bundle import EMBEDDED
from edge_cl.outputs.text import describe
from edge_cl.recognizer import Recognizer
from edge_cl.synth.rooms import loudest_rms, recoloured, room_response
from edge_cl.synth.sounds import Beeper

RATE = 16_000
LABEL = "demo_doorbell"
DOORBELL = Beeper((784.0, 622.0), on_s=0.8, off_s=0.0, decay_per_s=3.0, overtones=((2.76, 0.3),))
RINGS_S, SCENE_S = (3, 11, 19), 26
NOISE_LEVEL, RING_LEVEL = 0.005, 0.04


class _Hall:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        ring, room = DOORBELL.play(2, RATE), room_response(RATE, self._rng)
        size = len(ring) + len(room)
        ring = np.fft.irfft(np.fft.rfft(ring, size) * np.fft.rfft(room, size))
        self._ring = ring * RING_LEVEL / loudest_rms(ring, RATE)

    def record(self, seconds: int, rings_s: tuple[int, ...] = ()) -> Floats:
        audio = NOISE_LEVEL * recoloured(self._rng.standard_normal(seconds * RATE), self._rng, -4, 0)
        for start in rings_s:
            audio[start * RATE : start * RATE + len(self._ring)] += self._ring * self._rng.uniform(0.6, 1.4)
        return audio


@click.command()
@options.state
@options.model
@options.runtime
def demo(state: Path | None, model: Path | None, runtime: str | None) -> None:
    """Run the whole story on synthesised audio.

    It listens, teaches, enrols and listens again. Your own state is not touched.
    """
    hall = _Hall()
    scene = hall.record(SCENE_S, RINGS_S)
    with tempfile.TemporaryDirectory() as folder:
        recognizer = Recognizer(folder, model or EMBEDDED, runtime)
        click.echo(f"A synthesised hall, where a doorbell rings at {', '.join(map(str, RINGS_S))} s.")
        click.echo("\n1. listen, fresh from the factory")
        _listen(recognizer, scene)
        click.echo(f"\n2. teach {LABEL}, from three other rings")
        recognizer.teach(LABEL, [hall.record(4, (1,)) for _ in range(3)], RATE)
        click.echo("\n3. enroll-domain hall, from 30 s of its noise")
        recognizer.enroll_domain("hall", [hall.record(30)], sample_rate=RATE)
        click.echo("\n4. listen again")
        _listen(recognizer, scene)


def _listen(recognizer: Recognizer, scene: Floats) -> None:
    began = time.process_time()
    starts = [event for event in recognizer.listen(scene, RATE) if event.type == "start"]
    cpu_ms = 1000 * (time.process_time() - began)
    for event in starts:
        click.echo(describe(event, live=False))
    named = sum(any(event.label == LABEL and 0 <= event.time - ring < 4 for event in starts) for ring in RINGS_S)
    click.echo(f"   Rings named: {named} of {len(RINGS_S)}. Other events: {len(starts) - named}. CPU: {cpu_ms:.0f} ms.")
