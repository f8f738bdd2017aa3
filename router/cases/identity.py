"""Which event is which, and which case it belongs to.

Ids are derived from their inputs, so that replaying the input repeats them.
"""

from typing import NamedTuple

from router.cases.case import Case
from router.formats.decode import Report, Unreadable
from router.records import Record
from router.text import digest, label


class CaseName(NamedTuple):
    """The parts of a case that never change, and so can be read before it is locked."""

    item_key: bytes
    workflow: str
    step: str | None
    item_id: str | None


def event_key(arrival: Report | Unreadable) -> bytes:
    """Never from content alone, since a real second failure can look like the first."""
    if isinstance(arrival, Unreadable):
        return digest("unreadable", *_place(arrival.record))
    event = arrival.event
    if event.id is None:
        return digest("place", *_place(arrival.record), arrival.index)
    return digest(
        "event",
        event.workflow,
        event.step,
        event.id,
        event.outcome,
        arrival.attempt,
        *_scope(arrival),
    )


def item_key(report: Report) -> bytes:
    event = report.event
    for kind, name in (("item", event.item_id), ("run", event.run_id)):
        if name is not None:
            return digest("item", event.workflow, event.step, kind, name)
    if event.id is not None:
        return digest("item", event.workflow, event.step, "event", event.id, *_scope(report))
    return event_key(report)


def agrees(report: Report, case: CaseName) -> bool:
    """Whether an echoed case id is to be believed. A name left out does not disagree."""
    event = report.event
    pairs = (
        (event.workflow, case.workflow),
        (event.step, case.step),
        (event.item_id, case.item_id),
    )
    return all(stated is None or label(stated) == known for stated, known in pairs)


def case_id(item: bytes, first_event: bytes, previous_id: str | None) -> str:
    return digest("case", item.hex(), first_event.hex(), previous_id).hex()


def message_id(case: Case) -> str:
    """Of the record that it is sending. Not by its revision, which a replay would not repeat."""
    return digest("message", case.id, case.state, case.attempt, case.told).hex()


def _scope(report: Report) -> tuple[str, ...]:
    return (report.id_scope,) if report.id_scope else ()


def _place(record: Record) -> tuple[object, ...]:
    # The timestamp tells a re-created topic's records from the old ones at the same offsets.
    return record.topic, record.partition, record.offset, record.timestamp
