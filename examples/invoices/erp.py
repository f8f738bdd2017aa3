"""A small ERP on loopback that can be made to misbehave, and a ledger of what it really did."""

import json
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

DISCONTINUED = ("lamp",)


class Trouble(Enum):
    BUSY = auto()
    DOWN = auto()
    # The caller sees the same timeout for both, but only in the second is the work done.
    REQUEST_LOST = auto()
    REPLY_LOST = auto()


class Ledger:
    """By invoice number. It posts whatever it is sent, so a careless retry would show."""

    def __init__(self) -> None:
        self.postings: Counter[str] = Counter()
        self.references: dict[str, str] = {}
        self.entries: defaultdict[str, list[str]] = defaultdict(list)
        self._last_reference = 0

    def post(self, number: str, total: float) -> None:
        self._last_reference += 1
        self.postings[number] += 1
        self.references[number] = f"ERP-{self._last_reference}"
        self.entries[number].append(f"posted {total:.2f}")

    def reverse(self, number: str) -> None:
        del self.references[number]
        self.entries[number].append("reversed")

    def receive(self, number: str, article: str) -> None:
        entries = self.entries[number]
        if entries.count(f"received {article}") == entries.count(f"returned {article}"):
            entries.append(f"received {article}")

    def give_back(self, number: str, article: str) -> None:
        self.entries[number].append(f"returned {article}")


class Erp(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.ledger = Ledger()
        self.troubles: dict[str, list[Trouble]] = {}  # for an invoice's next calls, one each
        self.valid_keys: set[str] = set()
        self.lock = threading.Lock()

    def issue_key(self) -> str:
        self.valid_keys.add(key := secrets.token_hex(8))
        return key

    def expire(self, key: str) -> None:
        self.valid_keys.remove(key)


class _Handler(BaseHTTPRequestHandler):
    """Serves /invoices/NUMBER and /invoices/NUMBER/goods/ARTICLE."""

    server: Erp

    def _serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        number, _, article = self.path.removeprefix("/invoices/").partition("/goods/")
        troubles = self.server.troubles.get(number)
        trouble = troubles.pop(0) if troubles else None

        if self.headers["Authorization"].removeprefix("Bearer ") not in self.server.valid_keys:
            self._reply(HTTPStatus.UNAUTHORIZED)
        elif article in DISCONTINUED:
            self._reply(HTTPStatus.UNPROCESSABLE_ENTITY)
        elif trouble is Trouble.BUSY:
            self._reply(HTTPStatus.TOO_MANY_REQUESTS, retry_after=1)
        elif trouble is Trouble.DOWN:
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE)
        elif trouble is Trouble.REQUEST_LOST:
            self._say_nothing()
        elif trouble is Trouble.REPLY_LOST:
            self._carry_out(number, article, body)
            self._say_nothing()
        else:
            self._reply(HTTPStatus.OK, self._carry_out(number, article, body))

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def _carry_out(self, number: str, article: str, body: bytes) -> str:
        ledger = self.server.ledger
        with self.server.lock:
            match self.command:
                case "POST":
                    ledger.post(number, json.loads(body)["total"])
                case "PUT":
                    ledger.receive(number, article)
                case "DELETE" if article:
                    ledger.give_back(number, article)
                case "DELETE":
                    ledger.reverse(number)
            return ledger.references.get(number, "")

    def _say_nothing(self) -> None:
        self.rfile.read()  # returns when the caller hangs up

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
