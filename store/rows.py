"""Between the core's objects and the tables' rows."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import orjson

from router.cases.case import CASE_FIELDS, Case, Entry, Missed, Stop
from router.classify.verdict import Verdict
from router.records import Headers, Outgoing
from schemas.vocabulary import Class, Request, Route, Severity, State
from store.statements import Values

# A case's columns, by how often they change: never, with any input, and with a routed failure.
FIXED = ["id", "item_key", "previous_id", "opened_at", "workflow", "step", "item_id", "origin"]
_STORED_BODY = ["details", "payload", "correlation_id", "setback", "traceparent", "tracestate"]
BODY = ["verdict", *_STORED_BODY]
_STORED_PROGRESS = [name for name in CASE_FIELDS if name not in (*FIXED, *BODY, "original")]
PROGRESS = [*_STORED_PROGRESS, "category", "rule", "fingerprint", "size"]
ENTRY = ["summary", *(name for name in Entry._fields if name != "summary")]
BREACH = ["at", "case_id", "revision", "kind", "owner", "workflow", "class_", "category"]
_AS_GIVEN = ["case_id", "route", "topic", "request", "key", "value", "since"]
OUTGOING = [*_AS_GIVEN, "headers", "size", "created_at"]

fixed = attrgetter(*FIXED)
body_fields = attrgetter(*BODY)
_progress = attrgetter(*_STORED_PROGRESS, "verdict.category", "verdict.rule", "verdict.fingerprint")
_rest_of_body = attrgetter(*_STORED_BODY)
_rest_of_entry = attrgetter(*ENTRY[1:])
_start_of_outgoing = attrgetter(*_AS_GIVEN)

_CLASSES = {word.value: word for word in Class}
_ROUTES = {word.value: word for word in Route}
_SEVERITIES = {word.value: word for word in Severity}
_STATES = {word.value: word for word in State}


def progress(case: Case) -> Values:
    size = len(case.details) + len(case.payload or b"") + len(case.original or b"")
    return *_progress(case), size


def body(case: Case) -> Values:
    return orjson.dumps(case.verdict._asdict()), *_rest_of_body(case)


def to_case(values: Sequence[Any]) -> Case:
    """From the columns in the order of the case's fields."""
    stored: Any = Case(*values)
    verdict = orjson.loads(stored.verdict)
    verdict["class_"], verdict["route"] = _CLASSES[verdict["class_"]], _ROUTES[verdict["route"]]
    verdict["severity"] = _SEVERITIES[verdict["severity"]]

    case: Case = stored
    case.verdict, case.state = Verdict(**verdict), _STATES[case.state]
    case.severity, case.stop = _SEVERITIES[case.severity], case.stop and Stop(case.stop)
    case.asked, case.missed = (
        case.asked and Request(case.asked),
        case.missed and Missed(case.missed),
    )
    case.class_, case.route = _CLASSES[case.class_], _ROUTES[case.route]
    return case


def of_entry(entry: Entry) -> Values:
    # PostgreSQL's text cannot hold NUL.
    return entry.summary.replace("\x00", "\\x00"), *_rest_of_entry(entry)


def of_breach(entry: Entry, case: Case) -> Values:
    its_own = entry.at, entry.case_id, entry.revision, entry.kind, entry.owner
    return *its_own, case.workflow, case.class_, case.verdict.category


def of_outgoing(record: Outgoing, now: int) -> Values:
    # Latin-1 maps each byte to one character, so any header value survives as JSON.
    headers = orjson.dumps(
        [
            (name, None if value is None else value.decode("latin-1"))
            for name, value in record.headers
        ]
    )
    size = len(record.key or b"") + len(record.value or b"") + len(headers)
    return *_start_of_outgoing(record), headers, size, now


def to_headers(packed: bytes) -> Headers:
    return [
        (name, None if value is None else value.encode("latin-1"))
        for name, value in orjson.loads(packed)
    ]
