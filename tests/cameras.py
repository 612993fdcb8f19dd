"""An RTSP camera on loopback with the habits that real ones have, and certificates for it."""

import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rigs import program

SESSION = ["v=0", "o=- 1 1 IN IP4 127.0.0.1", "s=fussy", "c=IN IP4 127.0.0.1", "t=0 0"]
VIDEO = ["m=video 0 RTP/AVP 96", "a=rtpmap:96 H264/90000", "a=control:video"]
AUDIO = ["m=audio 0 RTP/AVP 97", "a=rtpmap:97 L16/8000/1", "a=control:audio"]


def certificate(stem, name, authority=None):
    """A PEM file with its key beside it: self-signed, or signed by `authority`."""
    path = stem.with_suffix(".pem")
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    if authority:
        command += ["-CA", authority, "-CAkey", authority.with_suffix(".key"), "-addext", "basicConstraints=CA:FALSE"]
        command += ["-addext", f"subjectAltName={'IP' if name[0].isdigit() else 'DNS'}:{name}"]
    subprocess.run([*command, "-keyout", stem.with_suffix(".key"), "-out", path], check=True, capture_output=True)
    return path


@dataclass
class FussyCamera:
    """It loops one second of 8 kHz `audio`."""

    audio: np.ndarray
    needs_video: bool = False
    tcp: bool = True
    waking_s: float = 0
    seconds: float = 600
    status: str = "200 OK"
    audio_track: bool = True
    certificate: Path | None = None

    def __enter__(self):
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda peer, *_: self._serve(peer))
        self._server.daemon_threads, self._open = True, True
        self.url = f"rtsp{'s' * bool(self.certificate)}://127.0.0.1:{self._server.server_address[1]}/live"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, peer):
        with suppress(OSError):
            if self.certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate, self.certificate.with_suffix(".key"))
                peer = context.wrap_socket(peer, server_side=True)
            with peer, peer.makefile() as lines:
                self._converse(peer, lines)

    def _converse(self, peer, lines):
        transports = {}
        for request in lines:
            method, url = request.split()[:2]
            fields = dict(line.rstrip().split(": ", 1) for line in iter(lines.readline, "\n"))
            transport = fields.get("Transport", "")
            status = "461 Unsupported Transport" if "TCP" in transport and not self.tcp else self.status
            if transport and status == "200 OK":
                transports[url.rpartition("/")[2]] = dict(part.partition("=")[::2] for part in transport.split(";"))
            body = "\r\n".join([*SESSION, *VIDEO, *AUDIO * self.audio_track, ""]) * (method == "DESCRIBE")
            reply = [f"RTSP/1.0 {status}", f"CSeq: {fields['CSeq']}", "Session: 7", f"Content-Length: {len(body)}"]
            peer.sendall("\r\n".join([*reply, *[f"Transport: {transport}"] * bool(transport), "", body]).encode())
            if method == "PLAY" and ("video" in transports or not self.needs_video):
                return self._play(peer, transports["audio"]) if self.audio_track else None

    def _play(self, peer, transport):
        time.sleep(self.waking_s)
        payloads = np.round(self.audio * 32767).astype(">i2").reshape(25, 320)
        with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            for number in range(round(25 * self.seconds)):
                packet = struct.pack(">BBHII", 0x80, 97, number, 320 * number, 9) + payloads[number % 25].tobytes()
                if not self._open:
                    return
                if self.tcp:
                    peer.sendall(struct.pack(">cBH", b"$", int(transport["interleaved"][0]), len(packet)) + packet)
                else:
                    datagrams.sendto(packet, ("127.0.0.1", int(transport["client_port"].split("-")[0])))
                time.sleep(1 / 25)
