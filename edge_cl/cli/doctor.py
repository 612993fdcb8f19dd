"""`doctor`: whether this machine, its microphone and the model suit each other."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import NamedTuple

import click
import numpy as np

from edge_cl import cost
from edge_cl.arrays import decibels
from edge_cl.cli import options
from edge_cl.cli.recording import live_audio
from edge_cl.errors import EdgeError
from edge_cl.learn import guidance
from edge_cl.learn.examples import FULL_SCALE
from edge_cl.learn.summaries import SILENT_DB
from edge_cl.model.runtimes import package_of
from edge_cl.outputs.jsonl import print_json
from edge_cl.profiles import Profile, profile_of_this_machine
from edge_cl.recognizer import Recognizer

LISTENING_S = 3.0
MOST_CLIPPED = 0.001


class Check(NamedTuple):
    check: str
    ok: bool
    detail: str
    value: float | None = None


@click.command()
@options.as_json
@options.device
@options.with_recognizer
def doctor(recognizer: Recognizer, as_json: bool, device: str | None) -> int:
    """Check the runtime, the microphone, and speed and memory against the profile."""
    failed = False
    for check in _checks(recognizer, device):
        failed |= not check.ok
        if as_json:
            print_json(check._asdict())
        else:
            click.echo(f"{'ok' if check.ok else 'FAILED':<8}{check.check:<18}{check.detail}")
    return int(failed)


def _checks(recognizer: Recognizer, device: str | None) -> Iterator[Check]:
    model = recognizer.model
    profile = model.profile if model.profile.name else profile_of_this_machine()
    package = str(package_of(model.runtime)).replace("_", "-")
    yield Check("profile", True, profile.name or "none fits this machine, so there is no budget; see --profile")
    yield Check("runtime", True, f"{package} {version(package)}, model {model.bundle.id}")
    measured = cost.measure(recognizer.model_file, model.runtime, profile, recognizer.state)
    for quantity, value in {"bundle_mb": recognizer.model_file.stat().st_size / 1e6, **measured._asdict()}.items():
        yield _budgeted(profile, quantity, value)
    try:
        with live_audio(recognizer, device) as blocks:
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


def _budgeted(profile: Profile, quantity: str, value: float) -> Check:
    ok, most = profile.allows(quantity, value), profile.most(quantity)
    detail = f"{value:.3g}" + f", of at most {most:g}" * bool(most) + "; use a smaller model" * (not ok)
    return Check(quantity, ok, detail, value)
