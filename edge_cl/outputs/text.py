"""Events as lines on standard output, and warnings on standard error. Neither waits for its reader."""

from __future__ import annotations

import json
import logging
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from typing import NamedTuple, TextIO

import click

from edge_cl.detect.events import Event
from edge_cl.outputs import Backlog, Output, Patience, Update, sentence

log = logging.getLogger(__name__)
MOST_WAITING = 10_000  # lines of a live source; a file has an end, so all of its lines can wait


class Spool:
    """Writes to a standard stream from a thread.

    It opens the descriptor anew: Python could not exit while a blocked thread held the lock of `sys.stdout`.
    """

    def __init__(self, stream: TextIO | None, live: bool, patient: Patience) -> None:
        target, encoding = (stream.fileno(), stream.encoding) if stream else (os.devnull, None)
        self._file = open(target, "w", encoding=encoding, errors="backslashreplace", closefd=not stream)  # noqa: SIM115
        self._patient, self.is_terminal = patient, self._file.isatty()
        self._error: OSError | None = None
        self.backlog = Backlog(self._write_now, MOST_WAITING if live else math.inf)

    def write(self, text: str) -> None:
        self.backlog.put(text)

    def check(self) -> None:
        """Raises what an earlier write has met."""
        if self._error:
            raise self._error

    def close(self) -> None:
        if self.backlog.finish(self._patient):
            with suppress(OSError):
                self._file.close()

    def _write_now(self, text: str) -> None:
        try:
            click.echo(text, self._file, nl=False)
        except OSError as error:
            self._error = error


class Streams(NamedTuple):
    out: Spool
    err: Spool


@contextmanager
def spooled(live: bool, patient: Patience) -> Iterator[Streams]:
    """Meanwhile the log goes through `err`. Streams that lead to one place share a spool, which keeps their order."""
    with ExitStack() as stack:
        out = err = stack.enter_context(closing(Spool(sys.stdout, live, patient)))
        if not (sys.stdout and sys.stderr and _same_place(sys.stdout, sys.stderr)):
            err = stack.enter_context(closing(Spool(sys.stderr, live, patient)))
        for handler in logging.getLogger("edge_cl").handlers:
            if isinstance(handler, logging.StreamHandler):
                stack.callback(handler.setStream, handler.setStream(err))
        yield Streams(out, err)
    out.check()


def _same_place(one: TextIO, other: TextIO) -> bool:
    """Windows numbers neither pipes nor consoles, so there they would all seem to be one file."""
    if os.fstat(one.fileno()).st_ino:
        return os.path.sameopenfile(one.fileno(), other.fileno())
    return one.isatty() and other.isatty()


def log_changes(before: tuple[str, ...], now: tuple[str, ...]) -> None:
    for warning in before:
        if warning not in now:
            log.info("Cleared: %s", sentence(warning))
    for warning in now:
        if warning not in before:
            log.warning("Warning: %s", sentence(warning))


def describe(event: Event, live: bool) -> str:
    """Stamped with the clock if it is live, else with the position in the stream."""
    when = f"{datetime.now():%H:%M:%S}" if live else f"{event.time:8.2f} s"
    where = f"  in {event.domain}" if event.domain else ""
    return f"{when}  {event.type:<5}  {event.label}  {event.score:.2f}{where}"


class Lines(Output):
    def __init__(self, out: Spool, as_json: bool) -> None:
        self._out, self._as_json = out, as_json

    def show(self, update: Update) -> None:
        self._out.check()
        self._write(update)
        if self._out.backlog.overflowed and not self.fault:
            self.fault = f"Standard output is {MOST_WAITING} lines behind, and misses the newer ones."
            log.warning(self.fault)
        elif not self._out.backlog.overflowed:
            self.fault = None

    def _write(self, update: Update) -> None:
        if update.events:
            for event, record in zip(update.events, update.records(), strict=True):
                self._out.write(f"{json.dumps(record) if self._as_json else describe(event, update.live)}\n")
