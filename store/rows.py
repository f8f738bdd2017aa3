"""Between the core's objects and the tables' rows."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import orjson

from router.cases.case import Case, Entry, Item, Stop
from router.classify.verdict import Verdict
from router.records import Headers, Outgoing
from schemas.vocabulary import Class, Route, Severity, State
from store.tables import cases, history

Row = dict[str, Any]

_CASE_COLUMNS = cases.columns.keys()
_ENTRY_COLUMNS = history.columns.keys()
_case_values = attrgetter(*_CASE_COLUMNS)
_entry_values = attrgetter(*_ENTRY_COLUMNS)


def of_item(item: Item) -> Row:
    case_id = item.case.id if item.case else None
    return {"key": item.key, "case_id": case_id, "succeeded_at": item.succeeded_at}


def of_case(case: Case) -> Row:
    row = dict(zip(_CASE_COLUMNS, _case_values(case), strict=True))
    row["verdict"] = orjson.dumps(case.verdict)
    return row


def to_case(values: Sequence[Any]) -> Case:
    row = dict(zip(_CASE_COLUMNS, values, strict=True))
    verdict = orjson.loads(row["verdict"])
    for each in (row, verdict):
        each["class_"], each["route"] = Class(each["class_"]), Route(each["route"])
    verdict["severity"] = Severity(verdict["severity"])
    row["verdict"] = Verdict(**verdict)
    row["state"], row["stop"] = State(row["state"]), row["stop"] and Stop(row["stop"])
    return Case(**row)


def of_entry(entry: Entry) -> Row:
    row = dict(zip(_ENTRY_COLUMNS, _entry_values(entry), strict=True))
    row["summary"] = entry.summary.replace("\x00", "\\x00")  # PostgreSQL's text cannot hold NUL
    return row


def of_outgoing(record: Outgoing, now: int) -> Row:
    # Latin-1 maps each byte to one character, so any header value survives as JSON.
    headers = orjson.dumps(
        [
            (name, None if value is None else value.decode("latin-1"))
            for name, value in record.headers
        ]
    )
    return {
        "case_id": record.case_id,
        "route": record.route,
        "topic": record.topic,
        "attempt": record.attempt,
        "size": len(record.key or b"") + len(record.value) + len(headers),
        "created_at": now,
        "key": record.key,
        "headers": headers,
        "value": record.value,
    }


def to_headers(packed: bytes) -> Headers:
    return [
        (name, None if value is None else value.encode("latin-1"))
        for name, value in orjson.loads(packed)
    ]
