"""`doctor`: whether this machine, its microphone and the model suit each other."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import version
from itertools import chain, islice
from typing import NamedTuple

import click
import numpy as np

from edge_cl import cost
from edge_cl.arrays import Floats, decibels
from edge_cl.audio.feed import FULL_SCALE
from edge_cl.cli import options
from edge_cl.cli.recording import live_audio
from edge_cl.errors import EdgeError
from edge_cl.learn import guidance
from edge_cl.model.runtimes import package_of
from edge_cl.outputs.jsonl import print_json
from edge_cl.profiles import Profile, profile_of_this_machine
from edge_cl.recognizer import Recognizer

LISTENING_S = 3.0
MOST_CLIPPED = 0.001
SILENT_DB = -85.0


class Check(NamedTuple):
    check: str
    ok: bool
    detail: str
    value: float | None = None


@click.command()
@options.as_json
@options.device
@options.channel
@options.with_recognizer
def doctor(recognizer: Recognizer, as_json: bool, device: str | None, channel: int | None) -> int:
    """Check the runtime, the microphone, and speed and memory against the profile."""
    failed = False
    for check in chain(_machine(recognizer), _microphone(recognizer, device, channel)):
        failed |= not check.ok
        if as_json:
            print_json(check._asdict())
        else:
            click.echo(f"{'ok' if check.ok else 'FAILED':<8}{check.check:<18}{check.detail}")
    return int(failed)


def _machine(recognizer: Recognizer) -> Iterator[Check]:
    model = recognizer.model
    profile = model.profile if model.profile.name else profile_of_this_machine()
    package = str(package_of(model.runtime)).replace("_", "-")
    yield Check("profile", True, profile.name or "none fits this machine, so there is no budget; see --profile")
    yield Check("runtime", True, f"{package} {version(package)}, model {model.bundle.id}")
    yield from (Check("state", False, warning) for warning in recognizer.warnings)
    measured = cost.measure(recognizer.model_file, model.runtime, profile, recognizer.state)
    for quantity, value in {"bundle_mb": recognizer.model_file.stat().st_size / 1e6, **measured._asdict()}.items():
        yield _budgeted(profile, quantity, value)


def _microphone(recognizer: Recognizer, device: str | None, channel: int | None) -> Iterator[Check]:
    try:
        with live_audio(recognizer, device, channel) as (blocks, feed):
            audio = np.concatenate(list(islice(blocks, round(LISTENING_S / guidance.BLOCK_S))))
    except EdgeError as error:
        yield Check("microphone", False, str(error))
        return
    level_db = decibels(float(audio.var()))
    clipped = float(np.mean(np.abs(audio) >= FULL_SCALE))
    silent = level_db < SILENT_DB
    yield Check("microphone", not silent, f"{level_db:.0f} dBFS" + "; unmute it, or raise its gain" * silent, level_db)
    advice = "; lower the gain" * (clipped > MOST_CLIPPED)
    yield Check("clipping", not advice, f"{clipped:.1%} of the samples{advice}", clipped)
    if feed:
        yield Check("channels", True, _mix(feed.mixer.weights), len(feed.mixer.weights))
        overflows = feed.origin.overflows
        yield Check(
            "overflows", not overflows, f"{overflows}" + "; this machine is too busy" * bool(overflows), overflows
        )


def _mix(weights: Floats) -> str:
    fates = {1: "used", -1: "used inverted", 0: "left out"}
    return ", ".join(f"{number} {fates[int(sign)]}" for number, sign in enumerate(np.sign(weights), 1))


def _budgeted(profile: Profile, quantity: str, value: float) -> Check:
    ok, most = profile.allows(quantity, value), profile.most(quantity)
    detail = f"{value:.3g}" + f", of at most {most:g}" * bool(most) + "; use a smaller model" * (not ok)
    return Check(quantity, ok, detail, value)
