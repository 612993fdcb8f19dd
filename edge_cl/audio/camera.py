"""RTSP cameras, read by PyAV in a child process.

A password may stand anywhere in a URL, so only the host is ever shown, and none of FFmpeg's own words.
"""

from __future__ import annotations

import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from edge_cl.audio import child
from edge_cl.errors import EdgeError

CONNECTING_S = 5.0
PORTS = {"rtsp": 554, "rtsps": 322}
# Every track is set up, as some cameras send nothing otherwise; the video is neither analysed nor decoded.
OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1", "probesize": "32"}
ANSWERS = {
    "401": "refused the user name or the password",
    "403": "forbids this user that stream",
    "404": "has no stream at that path",
    "453": "has no bandwidth left for another client",
    "461": "offers its stream over neither TCP nor UDP",
    "503": "is too busy for another client",
}


class Address(NamedTuple):
    url: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Address:
        scheme, _, rest = url.partition("://")
        if (scheme := scheme.lower()) not in PORTS or not url.isprintable():
            raise EdgeError(
                "only rtsp:// and rtsps:// URLs are read; pipe others: ffmpeg -i URL -f wav - | edge-cl listen -"
            )
        host = re.match(r"(?:[^/]*@)?([\w.\-]+|\[[\w:]+\])(?::(\d+))?(?:[/?]|$)", rest)
        if not host or "@" in rest[host.end() :].partition("?")[0] or int(host[2] or 0) > 65_535:
            raise EdgeError("the camera's URL is malformed; in a password, write / as %2F, ? as %3F and # as %23")
        return cls(f"{scheme}://{rest}", host[1].strip("[]"), int(host[2] or PORTS[scheme]))

    @property
    def secure(self) -> bool:
        return self.url.startswith("rtsps")

    @property
    def name(self) -> str:
        return f"the camera {self.host}"


def tls_context(trusted: str | None) -> ssl.SSLContext:
    """It checks the chain; the name is FFmpeg's to check."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(trusted) if trusted else context.load_default_certs()
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise EdgeError(f"cannot trust {trusted}: {cause}") from error
    return context


def _reached(address: Address, trusted: str | None) -> dict[str, str]:
    """A first connection of our own, since FFmpeg gives one error for most causes. Returns FFmpeg's TLS options."""
    try:
        with socket.create_connection((address.host, address.port), CONNECTING_S) as connection:
            return _verified(connection, address, trusted) if address.secure else {}
    except ssl.SSLCertVerificationError as error:
        cause = f"has a certificate that is not trusted ({error.verify_message}); see --camera-ca"
    except ssl.SSLError:
        cause = "agrees on no TLS at that port"
    except (socket.gaierror, UnicodeError):
        cause = "has no known address"
    except ConnectionRefusedError:
        cause = "refused the connection"
    except TimeoutError:
        cause = "does not answer"
    except OSError as error:
        cause = f"cannot be reached ({error.strerror})"
    raise EdgeError(f"{address.name} {cause}")


def _verified(connection: socket.socket, address: Address, trusted: str | None) -> dict[str, str]:
    """A camera's own certificate seldom bears its address. If it is itself what is trusted, any name on it will do."""
    with tls_context(trusted).wrap_socket(connection, server_hostname=address.host) as tls:
        fields: Any = tls.getpeercert()
        own = "".join(ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True) or b"").split())
    options = {"tls_verify": "1"}
    if store := trusted or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = store
    if trusted and own in "".join(Path(trusted).read_text(errors="replace").split()):
        names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
        names += [name for part in fields["subject"] for kind, name in part if kind == "commonName"]
        options["verifyhost"] = next(iter(names), address.host).replace("*", "any")
    return options


def _capture(url: str, trusted: str | None, sample_rate: int) -> None:
    import av

    address = Address.of(url)
    options = OPTIONS | _reached(address, trusted)
    av.logging.set_level(av.logging.ERROR)
    with av.logging.Capture(local=False) as logs:
        try:
            container = av.open(address.url, "r", container_options=options)
        except av.FFmpegError as error:
            raise EdgeError(f"{address.name} {_refusal(''.join(line for *_, line in logs))}") from error
    av.logging.set_level(None)
    if not container.streams.audio:
        raise EdgeError(f"{address.name} has no audio track; turn its microphone on, or choose another stream")
    if not (audio := container.streams.audio[0]).codec_context:
        raise EdgeError(f"{address.name} sends audio in no known codec; choose AAC or G.711 in its settings")
    child.begin(sample_rate, channels := audio.codec_context.channels or 1)
    resampler = av.AudioResampler("flt", f"{channels}c", sample_rate)
    with suppress(av.FFmpegError):
        for packet in container.demux(audio):
            with suppress(av.InvalidDataError):
                for frame in (even for raw in packet.decode() for even in resampler.resample(raw)):
                    child.write(bytes(frame.planes[0])[: 4 * channels * frame.samples])
    raise EdgeError(f"{address.name} hung up")


def _refusal(log: str) -> str:
    if status := re.search(r"method \w+ failed: (\d{3})", log):
        return ANSWERS.get(status[1], f"answered with RTSP error {status[1]}")
    if "certificate" in log:
        return "has a certificate that is not made out to that address; trust the certificate itself with --camera-ca"
    return "hung up, or speaks no RTSP at that port"


if __name__ == "__main__":
    child.main(_capture)
