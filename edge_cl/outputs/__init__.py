"""Where `listen` sends what it hears. No output may keep it waiting."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from edge_cl.arrays import Floats
    from edge_cl.detect.events import Event
    from edge_cl.detect.listener import Listener


class Update(NamedTuple):
    """What one block of audio brought. While a live source is down, there is an empty one every second or two."""

    listener: Listener
    audio: Floats
    events: list[Event]
    device: str  # the name of this listener
    live: bool
    trouble: str | None = None  # why nothing is heard
    dropped_s: float = 0.0
    warnings: tuple[str, ...] = ()  # what else keeps a wanted sound from being reported, for as long as it does

    def records(self) -> Iterator[dict[str, Any]]:
        """The events, as programs get them."""
        for event in self.events:
            record = asdict(event) | {"device": self.device, "model": self.listener.setup.model.bundle.id}
            if self.live:
                record["timestamp"] = datetime.now().astimezone().isoformat(timespec="milliseconds")
            yield record


class Output(Protocol):
    def show(self, update: Update) -> None: ...

    def close(self) -> None: ...
