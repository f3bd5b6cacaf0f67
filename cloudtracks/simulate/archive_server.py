"""The stand-in archive's HTTP plumbing: a loopback server that sends what a function returns."""

import socket
import threading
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


class LoopbackServer(ThreadingHTTPServer):
    """Serves on a free port, from creation until `close`."""

    request_queue_size = 64

    def __init__(self, answer: Callable[[Request], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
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
        try:
            with suppress(ConnectionError):  # clients may hang up at any time
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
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
        sent = sum(map(self.wfile.write, [reply.body] if isinstance(reply.body, bytes) else reply.body))
        if str(sent) != sent_headers.get("Content-Length"):
            self.close_connection = True

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the archive keeps its own log."""
