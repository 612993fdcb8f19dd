"""Events as lines for people."""

from __future__ import annotations

from datetime import datetime

from edge_cl.events import Event


def describe(event: Event, now: datetime | None = None) -> str:
    """Stamped with the clock if `now` is given, else with the position in the stream."""
    when = f"{now:%H:%M:%S}" if now else f"{event.time:8.2f} s"
    where = f"  in {event.domain}" if event.domain else ""
    return f"{when}  {event.type:<5}  {event.label}  {event.score:.2f}{where}"
