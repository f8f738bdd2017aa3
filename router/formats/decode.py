"""From one record to what it holds: reports, or the reason that there are none."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from router import times
from router.formats import exact_json, native, values
from router.records import Record
from router.text import encodable
from schemas import headers
from schemas.event import Event
from schemas.limits import MAX_EVENT_BYTES

_MAX_ENCODINGS = 4
_KINDS = {str: "a string", list: "a list", bool: "true or false", type(None): "null"}


@dataclass(slots=True)
class Report:
    """One event, with what its record adds to it."""

    event: Event
    members: native.Members  # the same event as JSON values, for rules and packets
    record: Record
    index: int  # its place among the record's events
    original: bytes
    occurred_at: int
    attempt: int | None  # the highest that the event or its headers state
    case_ids: list[str]  # echoed, in a header or in the event
    first_failed_at: int | None  # echoed in a header


@dataclass(slots=True)
class Unreadable:
    record: Record
    reason: str


@dataclass(slots=True)
class Skipped:
    why: str


Decoded = Report | Unreadable | Skipped


def decode(record: Record, *, now: int, workflow: str | None = None) -> list[Decoded]:
    """One entry for each event in the record, and at least one. `workflow` is the default."""
    try:
        _check(record)
        found = list(_unwrap(exact_json.decode_text(record.value or b""), _MAX_ENCODINGS))
    except ValueError as problem:
        return [Unreadable(record, f"The record cannot be read: {problem}.")]
    if not found:
        return [Skipped("the record holds no event")]

    decoded: list[Decoded] = []
    for index, given in enumerate(found):
        try:
            if not isinstance(given, dict):
                kind = _KINDS.get(type(given), "a number")
                raise native.NotAnEventError(f"it is {kind}, not a JSON object")
            members = native.clean(given, now=now, workflow=workflow)
        except native.NotAnEventError as problem:
            subject = "The event" if len(found) == 1 else f"Event {index + 1} of {len(found)}"
            decoded.append(Unreadable(record, f"{subject} cannot be read: {problem}."))
        else:
            original = record.value if len(found) == 1 and record.value else exact_json.dumps(given)
            decoded.append(_report(members, record, index, original, now))
    return decoded


def _check(record: Record) -> None:
    size = len(record.value or b"")
    if size > MAX_EVENT_BYTES:
        raise ValueError(f"its size of {size:,} bytes is over the limit of {MAX_EVENT_BYTES:,}")
    if any(encodable(name) != name for name, _ in record.headers):
        raise ValueError("one of its header names is not valid UTF-8")


def _unwrap(text: str, encodings_left: int) -> Iterator[Any]:
    """Opens lists of events, and JSON that was encoded more than once."""
    for value in exact_json.values(text):
        for item in value if isinstance(value, list) else [value]:
            inner = [item]
            if isinstance(item, str) and item.strip() and encodings_left > 1:
                with suppress(exact_json.JsonError):
                    inner = list(_unwrap(item, encodings_left - 1))
            yield from inner


def _report(
    members: native.Members, record: Record, index: int, original: bytes, now: int
) -> Report:
    event = Event.model_validate(members)
    if event.occurred_at:
        occurred_at = times.from_datetime(event.occurred_at)
    else:
        stamped = record.timestamp
        occurred_at = min(stamped, now) if stamped and stamped >= times.EARLIEST else now
        members["occurred_at"] = times.rfc3339(occurred_at)

    attempts = _echoed(record, headers.ATTEMPT, values.attempt)
    case_ids = _echoed(record, headers.CASE_ID, values.name)[-1:]
    return Report(
        event=event,
        members=members,
        record=record,
        index=index,
        original=original,
        occurred_at=occurred_at,
        attempt=max([*attempts, event.attempt or 0]) or None,
        case_ids=[*case_ids, event.case_id] if event.case_id else case_ids,
        first_failed_at=min(_echoed(record, headers.FIRST_FAILED_AT, values.instant), default=None),
    )


def _echoed(record: Record, name: str, read: Callable[[str], Any]) -> list[Any]:
    """A header's values, less the garbled ones."""
    found = []
    for value in record.header_values(name) if record.headers else ():
        # Some frameworks JSON-encode header values.
        with suppress(ValueError):
            found.append(read(value.strip('"')))
    return found
