"""A case's first record, kept so that `send: original` can send it again."""

from base64 import b64decode, b64encode

import orjson

from router.formats.dead_letters import HEADER_PREFIXES
from router.formats.decode import Report
from router.records import Headers
from schemas import headers


def pack(report: Report) -> bytes:
    """Without the headers that a framework or the router added, so that trips do not grow it."""
    record = report.record
    value = record.value if report.dead_letter else report.original
    theirs = [
        (name, _encoded(content))
        for name, content in record.headers
        if not name.startswith(HEADER_PREFIXES) and not name.lower().startswith(headers.PREFIX)
    ]
    return orjson.dumps({"key": _encoded(record.key), "value": _encoded(value), "headers": theirs})


def unpack(packed: bytes) -> tuple[bytes | None, bytes | None, Headers]:
    """The key, the value and the headers."""
    kept = orjson.loads(packed)
    theirs = [(name, _decoded(content)) for name, content in kept["headers"]]
    return _decoded(kept["key"]), _decoded(kept["value"]), theirs


def _encoded(content: bytes | None) -> str | None:
    return None if content is None else b64encode(content).decode()


def _decoded(content: str | None) -> bytes | None:
    return None if content is None else b64decode(content)
