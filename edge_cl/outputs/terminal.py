"""What a person at a terminal sees: the live level and best guesses above the event log, and recording progress."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from edge_cl.arrays import Floats, decibels
from edge_cl.events import Event
from edge_cl.listener import Listener
from edge_cl.outputs.text import describe

BAR_CELLS = 30
QUIETEST_DB = -80
GUESSES = 2
LOG_LINES = 1000


def bar(title: str, fraction: float, figure: str, style: str) -> Text:
    cells = round(BAR_CELLS * min(max(fraction, 0), 1))
    return Text.assemble(f"{title[:20]:<21}", ("#" * cells, style), ("-" * (BAR_CELLS - cells), "dim"), f" {figure}")


def level_bar(level_db: float) -> Text:
    return bar("level", 1 - level_db / QUIETEST_DB, f"{level_db:.0f} dBFS", "red" if level_db > -6 else "green")


class LiveView:
    """Redraws once a hop, from the listening thread. The log stays on the screen afterwards."""

    def __init__(self) -> None:
        self._live = Live(auto_refresh=False, transient=True)
        self._log: deque[Text] = deque(maxlen=LOG_LINES)
        self._drawn_s = -1.0

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        for line in self._log:
            self._live.console.print(line)

    def show(self, listener: Listener, events: list[Event]) -> None:
        if listener.time == self._drawn_s and not events:
            return
        self._drawn_s = listener.time
        self._log.extend(Text(describe(e, datetime.now()), "bold" if e.type == "start" else "dim") for e in events)
        guesses = [bar(label, score, f"{score:.2f}", "cyan") for label, score in listener.scores.items()]
        guesses += [Text()] * (GUESSES - len(guesses))
        head = [level_bar(listener.level_db), *guesses, Text()]
        room = max(1, self._live.console.height - len(head) - 2)
        self._live.update(Text("\n", no_wrap=True).join([*head, *list(self._log)[-room:]]), refresh=True)


def metered(blocks: Iterable[Floats], title: str, num_samples: int, sample_rate: int) -> Iterator[Floats]:
    """Passes on the first `num_samples`, showing the level and the time left on standard error."""
    left = num_samples
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        for block in blocks:
            yield block[:left]
            left -= len(block)
            if left <= 0:
                return
            progress = bar(title, 1 - left / num_samples, f"{left / sample_rate:.0f} s left", "cyan")
            level = level_bar(decibels(float(block.dot(block)) / max(len(block), 1)))
            live.update(Text("\n").join([progress, level]), refresh=True)
