"""Events as lines, for people or for programs."""

from __future__ import annotations

from datetime import datetime

from edge_cl.detect.events import Event
from edge_cl.outputs import Update
from edge_cl.outputs.jsonl import print_json


def describe(event: Event, live: bool) -> str:
    """Stamped with the clock if it is live, else with the position in the stream."""
    when = f"{datetime.now():%H:%M:%S}" if live else f"{event.time:8.2f} s"
    where = f"  in {event.domain}" if event.domain else ""
    return f"{when}  {event.type:<5}  {event.label}  {event.score:.2f}{where}"


class Lines:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def show(self, update: Update) -> None:
        if update.events:
            for event, record in zip(update.events, update.records(), strict=True):
                print_json(record) if self._as_json else print(describe(event, update.live), flush=True)

    def close(self) -> None:
        pass
