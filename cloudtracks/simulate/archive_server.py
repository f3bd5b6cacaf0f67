"""The stand-in archive's HTTP plumbing: a loopback server that sends what a function returns."""

import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Request:
    """Header names are in lower case, and query names have no trailing []."""

    path: str
    query: dict[str, str]
    headers: dict[str, str] = field(repr=False)
    client_port: int


@dataclass(frozen=True)
class Reply:
    """A body given in chunks that falls short of its Content-Length ends in a closed connection."""

    status: int
    body: bytes | Iterable[bytes] = b""
    headers: dict[str, str] = field(default_factory=dict)


class Wire:
    """A link that all connections share. A request costs one round trip, and a new connection two more."""

    def __init__(self, latency_s: float = 0, bits_per_s: float | None = None) -> None:
        self.latency_s, self._bits_per_s = latency_s, bits_per_s
        self._free_at = 0.0
        self._lock = threading.Lock()

    def carry(self, data: bytes) -> bytes:
        """Wait until `data` would have arrived."""
        if self._bits_per_s:
            with self._lock:
                now = time.monotonic()
                arrival = self._free_at = max(self._free_at, now) + 8 * len(data) / self._bits_per_s
            time.sleep(arrival - now)
        return data


class LoopbackServer(ThreadingHTTPServer):
    """Serves on a free port, from creation until `close`."""

    request_queue_size = 64

    def __init__(self, answer: Callable[[Request], Reply], wire: Wire | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.wire = answer, wire or Wire()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), name="archive", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():  # clients keep idle ones open
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: LoopbackServer

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        time.sleep(2 * self.server.wire.latency_s)  # TCP and TLS
        try:
            with suppress(ConnectionError):  # clients may hang up at any time
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        time.sleep(self.server.wire.latency_s)
        address = urlsplit(self.path)
        query = {name.removesuffix("[]"): value for name, value in parse_qsl(address.query)}
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Request(address.path, query, headers, self.client_address[1]))
        length = {"Content-Length": str(len(reply.body))} if isinstance(reply.body, bytes) else {}
        sent_headers = length | reply.headers
        self.send_response(reply.status)
        for name, value in sent_headers.items():
            self.send_header(name, value)
        self.end_headers()
        pieces = [reply.body] if isinstance(reply.body, bytes) else reply.body
        sent = sum(self.wfile.write(self.server.wire.carry(piece)) for piece in pieces)
        if str(sent) != sent_headers.get("Content-Length"):
            self.close_connection = True

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the archive keeps its own log."""
