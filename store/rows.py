"""Between the core's objects and the tables' rows."""

from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import orjson

from router.cases.case import CASE_FIELDS, Case, Entry, Missed, Stop
from router.classify.verdict import Verdict
from router.formats.exact_json import trimmed
from router.records import Headers, Outgoing
from schemas.vocabulary import Class, Request, Route, Severity, State
from store.database import Columns
from store.statements import Values, columns

# A case's columns, by how often they change: never, with a routed failure, and with any input.
_FIXED = ["id", "item_key", "previous_id", "opened_at", "workflow", "step", "item_id", "origin"]
_BODY = ["details", "payload", "correlation_id", "setback", "traceparent", "tracestate"]
_PROGRESS = [name for name in CASE_FIELDS if name not in (*_FIXED, *_BODY, "verdict", "original")]
_OUTGOING = ["case_id", "route", "topic", "request", "key", "value", "since"]
BREACH = ["at", "case_id", "revision", "kind", "owner", "workflow", "class_", "category"]

body_fields = attrgetter("verdict", *_BODY)

_CLASSES = {word.value: word for word in Class}
_ROUTES = {word.value: word for word in Route}
_SEVERITIES = {word.value: word for word in Severity}
_STATES = {word.value: word for word in State}
# Latin-1 maps each byte to one character, so any header value survives as JSON.
_pack_headers = partial(orjson.dumps, default=methodcaller("decode", "latin-1"))


def fixed(cases: Sequence[Case]) -> Columns:
    return _attributes(_FIXED, cases)


def progress(cases: Sequence[Case]) -> Columns:
    sizes = [len(c.details) + len(c.payload or b"") + len(c.original or b"") for c in cases]
    verdicts = _attributes(["category", "rule", "fingerprint"], [case.verdict for case in cases])
    return _attributes(_PROGRESS, cases) | verdicts | {"size": sizes}


def body_keys(cases: Sequence[Case]) -> Columns:
    return columns(["opened_at", "case_id"], [(case.opened_at, case.id) for case in cases])


def body(cases: Sequence[Case]) -> Columns:
    verdicts = [trimmed(orjson.dumps(case.verdict._asdict())) for case in cases]
    return _attributes(_BODY, cases) | {"verdict": verdicts}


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


def of_entries(entries: Sequence[Entry]) -> Columns:
    # PostgreSQL's text cannot hold NUL.
    summaries = [entry.summary.replace("\x00", "\\x00") for entry in entries]
    return columns(Entry._fields, entries) | {"summary": summaries}


def of_breach(entry: Entry, case: Case) -> Values:
    its_own = entry.at, entry.case_id, entry.revision, entry.kind, entry.owner
    return *its_own, case.workflow, case.class_, case.verdict.category


def of_outgoing(records: Sequence[Outgoing], now: int) -> Columns:
    headers = [trimmed(_pack_headers(record.headers)) for record in records]
    sizes = [
        len(record.key or b"") + len(record.value or b"") + len(packed)
        for record, packed in zip(records, headers, strict=True)
    ]
    derived: Columns = {"headers": headers, "size": sizes, "created_at": [now] * len(records)}
    return _attributes(_OUTGOING, records) | derived


def to_headers(packed: bytes) -> Headers:
    return [
        (name, None if value is None else value.encode("latin-1"))
        for name, value in orjson.loads(packed)
    ]


def _attributes(names: Sequence[str], objects: Iterable[object]) -> Columns:
    return columns(names, list(map(attrgetter(*names), objects)))
