"""/metrics, /healthz and /readyz, served from a thread so that they answer under any load."""

import selectors
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import socket, socketpair
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from consumers import listening
from consumers.health import Health, Part
from consumers.settings import Address


class _Server(ThreadingHTTPServer):
    timeout = 0  # of `handle_request`

    def __init__(self, listener: socket, health: Health, registry: CollectorRegistry) -> None:
        super().__init__(listening.address(listener), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.health, self.registry = listener, health, registry

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is not worth a traceback among the JSON logs."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        health = self.server.health
        match self.path.partition("?")[0]:
            case "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._reply(HTTPStatus.OK, encode(self.server.registry), content_type)
            case "/healthz":
                self._verdict(health.alive, {"alive": health.alive})
            case "/readyz":
                self._verdict(health.ready, {p.value: health.problem(p) or "ok" for p in Part})
            case _:
                self._reply(
                    HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n", "text/plain"
                )

    def _verdict(self, good: bool, body: object) -> None:
        status = HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE
        self._reply(
            status, orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE), "application/json"
        )

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_arguments: Any) -> None:
        """Probes are not logged."""


@contextmanager
def serving(address: str, health: Health, registry: CollectorRegistry) -> Iterator[Address]:
    """Yields the address bound, which tells the port when 0 was asked for."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    server = _Server(listening.on(address, "EXR_METRICS_ADDRESS"), health, registry)
    stop, stopped = socketpair()
    thread = threading.Thread(target=_serve, args=(server, stopped), daemon=True)
    thread.start()
    try:
        yield listening.address(server.socket)
    finally:
        stop.close()
        thread.join()
        server.server_close()


def _serve(server: _Server, stopped: socket) -> None:
    """Unlike `serve_forever`, it does not wake to see if it should stop."""
    with stopped, selectors.DefaultSelector() as selector:
        selector.register(server, selectors.EVENT_READ)
        selector.register(stopped, selectors.EVENT_READ)
        while all(key.fileobj is server for key, _ in selector.select()):
            server.handle_request()
