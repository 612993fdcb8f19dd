"""The page's HTTP interface, and who may use it. The browser asks; nothing is pushed, so no browser can hold us up."""

from __future__ import annotations

import hmac
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from edge_cl.audio.sharing import Lender
from edge_cl.errors import EdgeError
from edge_cl.recognizer import Recognizer
from edge_cl.web.actions import Actions
from edge_cl.web.moments import Moment
from edge_cl.web.view import View

log = logging.getLogger(__name__)
SHORTEST_TOKEN = 12
LARGEST_BODY = 4096
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def serve(recognizer: Recognizer, lender: Lender, host: str, port: int, token: str | None) -> View:
    """From threads that end with the process."""
    if not token and not _is_loopback(host):
        raise EdgeError(f"serving the page on '{host}' needs a token; set web_token in --config, or EDGE_CL_WEB_TOKEN")
    if token and not (
        len(token) >= SHORTEST_TOKEN and token.isascii() and token.isprintable() and token == token.strip()
    ):
        raise EdgeError(f"the page's token needs at least {SHORTEST_TOKEN} printable ASCII characters")
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise EdgeError(f"cannot serve the page on {host}, port {port}: {error.strerror}; see --web-port") from error
    view = View()
    logging.getLogger("waitress").setLevel(logging.ERROR)
    limits: dict[str, Any] = {"max_request_body_size": LARGEST_BODY, "channel_timeout": 30, "asyncore_loop_timeout": 30}
    server = create_server(_app(view, Actions(recognizer, lender), token), sockets=[listening], **limits)
    threading.Thread(target=server.run, daemon=True).start()
    log.info("The page is at http://%s:%d/", f"[{host}]" if ":" in host else host, listening.getsockname()[1])
    return view


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _guard(token: str | None) -> None:
    """Another site's page can send no header of its own choice without our consent, which we never give.

    It could still point a name of its own at loopback, so without a token only loopback's own names are served.
    """
    if not token and not _is_loopback(urlsplit(f"//{request.host}").hostname):
        abort(403, "open this page as localhost")
    if request.path.startswith("/api/"):
        origin = request.headers.get("Origin")
        if "X-Edge-Cl" not in request.headers or (origin and not token and urlsplit(origin).netloc != request.host):
            abort(403, "only the listener's own page may ask this")
        if token and not hmac.compare_digest(request.headers["X-Edge-Cl"].encode(), token.encode()):
            abort(401, "the token is missing or wrong")


def _field(name: str, kind: type) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or type(body.get(name)) is not kind:
        abort(400, f"the request needs a '{name}'")
    return body[name]


def _app(view: View, actions: Actions, token: str | None) -> Flask:
    app = Flask(__name__, "", Path(__file__).with_name("page"))

    def moment() -> Moment:
        return view.moment(_field("moment", int)) or abort(404, "that sound is no longer in memory")

    changes: dict[str, Callable[[], str]] = {
        "name": lambda: actions.name(moment(), _field("name", str)),
        "ignore": lambda: actions.ignore(moment()),
        "teach": lambda: actions.teach(_field("name", str)),
        "enrol": lambda: actions.enrol(_field("name", str)),
        "forget": lambda: actions.forget(_field("name", str)),
        "cancel": actions.cancel,
        "undo": actions.undo,
    }
    app.before_request(lambda: _guard(token))
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/api/learned", "learned", actions.learned)

    @app.get("/api/now")
    def now() -> dict[str, Any]:
        return view.snapshot(request.args.get("after", 0, int)) | {
            "recording": actions.recording and actions.recording.shown
        }

    @app.post("/api/<name>")
    def change(name: str) -> dict[str, str]:
        return {"message": (changes.get(name) or abort(404))()}

    @app.errorhandler(EdgeError)
    @app.errorhandler(HTTPException)
    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        if isinstance(error, HTTPException):
            return {"message": str(error.description)}, error.code or 500
        return {"message": str(error)}, 422

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app
