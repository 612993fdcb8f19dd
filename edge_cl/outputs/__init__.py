"""Where `listen` sends what it hears. No output may keep it, and so the other outputs, waiting."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

if TYPE_CHECKING:
    from edge_cl.arrays import Floats
    from edge_cl.detect.events import Event
    from edge_cl.detect.listener import Listener

Item = TypeVar("Item")
Patience = Callable[[], bool]  # whether there is still time to wait for an output that is behind
TICK_S = 0.2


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
        return (self._stamped(asdict(event)) for event in self.events)

    def health(self) -> dict[str, Any]:
        """The trouble and the warnings, as programs get them."""
        status = "deaf" if self.trouble else "warning" if self.warnings else "ok"
        return self._stamped(
            {"type": "health", "status": status, "trouble": self.trouble, "warnings": [*self.warnings]}
        )

    def _stamped(self, record: dict[str, Any]) -> dict[str, Any]:
        record |= {"device": self.device, "model": self.listener.setup.model.bundle.id}
        if self.live:
            record["timestamp"] = datetime.now().astimezone().isoformat(timespec="milliseconds")
        return record


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


class Output:
    fault: str | None = None  # why events do not get through here; the other outputs say it as a warning

    def show(self, update: Update) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class Backlog(Generic[Item]):
    """Work that may block, done in order by a thread that sleeps while there is none."""

    def __init__(self, work: Callable[[Item], None], most: float) -> None:
        self._work, self._most = work, most
        self._waiting: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self.overflowed = False  # from the first item that is left out, until the rest is done
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def behind(self) -> bool:
        return not self._waiting.empty()

    def put(self, item: Item) -> None:
        if self._waiting.qsize() < self._most:
            self._waiting.put(item)
        else:
            self.overflowed = True

    def finish(self, patient: Patience) -> bool:
        """Whether all was done in time."""
        self._waiting.put(None)
        self._thread.join(TICK_S)
        while self._thread.is_alive() and patient():
            self._thread.join(TICK_S)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while (item := self._waiting.get()) is not None:
            self._work(item)
            self.overflowed = self.overflowed and self.behind
