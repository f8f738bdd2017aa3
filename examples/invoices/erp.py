"""A small ERP on loopback that has a bad day, and a ledger of what it really posted."""

import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

VALID_KEY = "current-key"
SLOW_REPLY_SECONDS = 3.0


class Erp(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.postings: list[str] = []
        self.calls: Counter[str] = Counter()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A caller that timed out has hung up by the time of the reply."""


class _Handler(BaseHTTPRequestHandler):
    server: Erp

    def do_POST(self) -> None:
        invoice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        company = invoice["company"]
        self.server.calls[company] += 1
        if self.headers["Authorization"] != f"Bearer {VALID_KEY}":
            self._reply(HTTPStatus.UNAUTHORIZED)
        elif company == "busy" and self.server.calls[company] == 1:
            self._reply(HTTPStatus.TOO_MANY_REQUESTS, retry_after=1)
        elif company == "down":
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE)
        else:
            self.server.postings.append(invoice["number"])
            reference = f"ERP-{len(self.server.postings)}"
            if company == "slow":
                time.sleep(SLOW_REPLY_SECONDS)
            self._reply(HTTPStatus.CREATED, reference)

    def _reply(self, status: HTTPStatus, body: str = "", retry_after: int | None = None) -> None:
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_arguments: Any) -> None:
        """The worker says what happens."""


@contextmanager
def serving() -> Iterator[Erp]:
    with Erp() as erp:
        threading.Thread(target=erp.serve_forever, daemon=True).start()
        try:
            yield erp
        finally:
            erp.shutdown()
