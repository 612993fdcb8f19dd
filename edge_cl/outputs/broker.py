"""The connection to an MQTT broker, and events that wait for it."""

from __future__ import annotations

import logging
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edge_cl.errors import EdgeError

log = logging.getLogger(__name__)
PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S, LONGEST_RETRY_S = 15, 4
LATEST_S = 300.0  # an event waits this long for the broker, and is then no news
CLOSING_S = 2.0


class Held(NamedTuple):
    since: float
    record: dict[str, Any]


class Broker:
    """The library's own thread connects, reconnects and writes, so a dead broker costs listening nothing.

    What is written to a frozen broker is lost, or comes out at any later time, and so does what QoS 1 sends again.
    An event therefore leaves only once the broker has answered a request, and is kept until it has answered the next.
    The callbacks run with `lock` held, and so must every method but `connect` and `close`.
    """

    def __init__(
        self, client: Client, host: str, port: int, greet: Callable[[], None], deliver: Callable[[Held], None]
    ) -> None:
        self._client, self._host, self._port, self._greet, self._deliver = client, host, port, greet, deliver
        self.lock = threading.Condition()
        self.connected = self._asking = self._closed = False
        self.fault: str | None = None
        self.waiting: deque[Held] = deque()
        self._unconfirmed: list[Held] = []
        self._said, self._lost = set[str](), 0  # during this outage
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_unsubscribe = self._on_answer
        client.on_connect_fail = lambda *_: self._lose(_cause(sys.exception()))  # it is called while that is handled

    def connect(self) -> None:
        self._client.connect_async(self._host, self._port, keepalive=KEEPALIVE_S)
        self._client.loop_start()

    def publish(self, topic: str, payload: str, retain: bool = False) -> None:
        """For states, which are all published again on each connection."""
        if self.connected:
            self._client.publish(topic, payload, retain=retain)

    def send(self, held: Held) -> None:
        self._expire()
        self.waiting.append(held)
        self._ask()

    def close(self) -> None:
        """Waits a little for the broker to confirm the events."""
        with self.lock:
            self.lock.wait_for(lambda: self.fault or not (self.waiting or self._unconfirmed), CLOSING_S)
            self._closed, self._lost = True, self._lost + len(self.waiting) + len(self._unconfirmed)
            self._report_lost()

    def _ask(self) -> None:
        """Leaving a topic that we never joined changes nothing, and every broker must answer it."""
        if self.connected and not self._asking:
            self._asking = True
            self._client.unsubscribe("edge-cl/ping")

    def _on_answer(self, *_: object) -> None:
        with self.lock:
            self._expire()
            if self._lost:  # so the states that they would have changed are out of date
                self._report_lost()
                self._greet()
            self._asking, self._unconfirmed = False, list(self.waiting)
            self.waiting.clear()
            for held in self._unconfirmed:
                self._deliver(held)
            if self._unconfirmed:
                self._ask()
            self.lock.notify_all()

    def _expire(self) -> None:
        while self.waiting and time.monotonic() - self.waiting[0].since > LATEST_S:
            self.waiting.popleft()
            self._lost += 1

    def _report_lost(self) -> None:
        if self._lost:
            log.warning("Events that did not reach the MQTT broker: %d.", self._lost)
        self._lost = 0

    def _on_connect(self, client: Client, _: object, flags: object, reason: Any, properties: object) -> None:
        if reason.is_failure:
            self._lose(f"refused us ({reason})")
            return
        log.info("Connected to the MQTT broker %s.", self._host)
        with self.lock:
            self.connected, self.fault, self._said = True, None, set()
            self._expire()
            self._report_lost()
            self._greet()
            self._ask()

    def _on_disconnect(self, client: Client, _: object, flags: object, reason: Any, properties: object) -> None:
        if not self.fault:  # a refusal also ends in this
            self._lose("does not answer" if reason == "Keep alive timeout" else "closed the connection")

    def _lose(self, how: str) -> None:
        with self.lock:
            self.connected = self._asking = False
            self.waiting.extendleft(reversed(self._unconfirmed))
            self._unconfirmed, self.fault = [], f"The MQTT broker {self._host} {how}."
            if how not in self._said and not self._closed:
                log.warning("%s Listening goes on, and so do the attempts.", self.fault)
            self._said.add(how)
            self.lock.notify_all()


def _cause(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({error.verify_message.rstrip('.')}); see --mqtt-ca"
    if isinstance(error, ssl.SSLError):
        return f"does not speak TLS with us ({error.reason or 'it hung up'}); check the port"
    if isinstance(error, OSError):
        return f"cannot be reached ({error.strerror or 'timed out'})"
    return "cannot be reached"


def client_for(url: str, password: str | None, authority: Path | None, name: str) -> tuple[Client, str, int]:
    """A client with its credentials and TLS, the host and the port. No message repeats the URL."""
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        host, port = parts.hostname, parts.port or PORTS[parts.scheme]
        if (
            not host
            or not host.encode("idna")
            or parts.scheme not in PORTS
            or parts.path.strip("/")
            or parts.query
            or parts.fragment
        ):
            raise ValueError("more or less than an address")
    except (ValueError, KeyError):
        raise EdgeError("the broker's address takes the form mqtt://USER@HOST:PORT, or mqtts:// for TLS") from None
    client = Client(CallbackAPIVersion.VERSION2, name)
    if parts.username:
        client.username_pw_set(unquote(parts.username), password or (parts.password and unquote(parts.password)))
    elif password:
        raise EdgeError("an MQTT password needs a user: mqtt://USER@HOST")
    if parts.scheme == "mqtts":
        client.tls_set_context(_trusting(authority))
    elif authority:
        raise EdgeError("a certificate authority needs TLS; give an mqtts:// address")
    return client, host, port


def _trusting(authority: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise EdgeError(f"cannot read the certificate {authority}: {error.strerror}") from error
    if authority:
        # Python 3.13 demands extensions that `openssl req -x509` leaves out. Signatures, dates and names still count.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
