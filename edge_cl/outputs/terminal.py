"""What a person at a terminal sees: the live level and best guesses under the event log, and recording progress."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Sequence
from typing import Self

import click

from edge_cl.outputs import Update
from edge_cl.outputs.text import Lines, Spool, describe

BAR_CELLS = 30
QUIETEST_DB = -80
GUESSES = 2


def bar(title: str, fraction: float, figure: str, colour: str) -> str:
    cells = round(BAR_CELLS * min(max(fraction, 0), 1))
    return (
        f"{title[:20]:<21}{click.style('#' * cells, colour)}{click.style('-' * (BAR_CELLS - cells), dim=True)} {figure}"
    )


def level_bar(level_db: float) -> str:
    return bar("level", 1 - level_db / QUIETEST_DB, f"{level_db:.0f} dBFS", "red" if level_db > -6 else "green")


class Panel:
    """A few lines that are redrawn in place. A layout library would cost as much as the model does.

    The cursor rests at the panel's start, so whatever else is printed takes its place, and it moves down.
    """

    def __init__(self, write: Callable[[str], None], shown: bool = True) -> None:
        self._write, self._shown = write, shown
        for handler in logging.getLogger("edge_cl").handlers:
            handler.addFilter(self._make_way)

    def draw(self, lines: Sequence[str], above: Sequence[str] = ()) -> None:
        text = "".join(f"{line}\n" for line in above)
        if self._shown:
            # Erase below; turn wrapping off around the panel, so that its height is known; go back up.
            panel = "".join(f"{line}\n" for line in lines)
            text = f"\x1b[J{text}" + f"\x1b[?7l{panel}\x1b[?7h\x1b[{len(lines)}A" * bool(lines)
        self._write(text)

    def _make_way(self, record: logging.LogRecord) -> bool:
        self.draw([])
        return True


class LiveView(Lines):
    def __init__(self, out: Spool) -> None:
        super().__init__(out, as_json=False)
        self._panel = Panel(out.write)
        self._drawn: object = None

    def close(self) -> None:
        self._panel.draw([])

    def _write(self, update: Update) -> None:
        listener, now = update.listener, (update.listener.time, update.trouble, update.warnings)
        if update.events or (now != self._drawn and not self._out.backlog.behind):
            self._drawn = now
            best = sorted(listener.scores.items(), key=lambda guess: -guess[1])[:GUESSES]
            guesses = [bar(label, score, f"{score:.2f}", "cyan") for label, score in best]
            state = click.style(update.trouble, "red") if update.trouble else level_bar(listener.level_db)
            warnings = [click.style(line, "yellow") for warning in update.warnings for line in warning.splitlines()]
            log = [click.style(describe(e, True), bold=e.type == "start", dim=e.type == "end") for e in update.events]
            self._panel.draw([*warnings, state, *guesses, *[""] * (GUESSES - len(guesses))], log)


class TerminalGuide:
    def __init__(self) -> None:
        self._panel = Panel(lambda text: click.echo(text, nl=False, err=True), sys.stderr.isatty())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._panel.draw([])

    def say(self, cue: str) -> None:
        self._panel.draw([], [cue])

    def meter(self, step: str, done: float, left_s: float, level_db: float) -> None:
        self._panel.draw([bar(step, done, f"{left_s:.0f} s left", "cyan"), level_bar(level_db)] * (done < 1))
