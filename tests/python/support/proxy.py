"""Passes HTTP on to a server on loopback, notes each request, and spoils those that it is told to."""

import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote


@dataclass
class Seen:
    method: str
    key: str
    query: str
    headers: dict[str, str]
    length: int
    fault: object = None

    @property
    def is_data(self) -> bool:
        return bool(self.key) and ".wlrun" not in self.key


class Handler(BaseHTTPRequestHandler):
    server: "Proxy"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def answer(self, status: int, headers: dict[str, str], body: bytes, sent: int | None = None) -> None:
        self.send_response_only(status)
        for name, value in ({"content-length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def pass_on(self, body: bytes, headers: dict[str, str]) -> tuple[HTTPResponse, bytes]:
        """The server's own errors are not those under test, so it is asked again."""
        for _ in range(5):
            upstream = HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, body, headers)
            response = upstream.getresponse()
            answer = response.read()
            upstream.close()
            if response.status < 500:
                break
        return response, answer

    def serve(self) -> None:
        proxy, length = self.server, int(self.headers.get("content-length", 0))
        body, (path, _, query) = self.rfile.read(length), self.path.partition("?")
        if len(body) < length:
            return self.reset()
        seen = Seen(self.command, "/".join(unquote(path).split("/")[3:]), query, dict(self.headers), length)
        with proxy.lock:
            seen.fault = proxy.spoil(seen)
            proxy.seen.append(seen)
        if isinstance(seen.fault, int):
            # As S3 does, it quotes the request.
            code = {503: "SlowDown", 403: "AccessDenied"}.get(seen.fault, "InternalError")
            return self.answer(seen.fault, {}, f"<Error><Code>{code}</Code>{self.headers}</Error>".encode())
        if seen.fault == "stall":
            proxy.closing.wait()
        if seen.fault in ("reset", "stall"):
            return self.reset()
        response, body = self.pass_on(body, seen.headers)
        headers = {name.lower(): value for name, value in response.getheaders()}
        headers = {name: value for name, value in headers.items() if name not in ("connection", "transfer-encoding")}
        if seen.fault == "lost":
            return self.reset()
        self.close_connection = seen.fault in ("short", "drip")
        if seen.fault == "drip":
            self.answer(response.status, headers, body, 0)
            for index in range(len(body)):
                if not proxy.closing.wait(0.2):
                    self.wfile.write(body[index : index + 1])
            return None
        return self.answer(response.status, headers, body, len(body) // 2 if seen.fault == "short" else None)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve


class Proxy(ThreadingHTTPServer):
    """`spoil` gives a status, `reset`, `short`, `stall`, `drip`, `lost` (the answer alone) or None."""

    request_queue_size = 256

    def __init__(self, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.seen: list[Seen] = []
        self.spoil: Callable[[Seen], int | str | None] = lambda _: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """A client may hang up at any time."""

    def data(self, method: str) -> list[Seen]:
        return [seen for seen in self.seen if seen.is_data and seen.method == method]

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
