"""Everything that can happen to a case, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from router.cases.case import Entry, Item
from router.formats.decode import Report, Unreadable
from router.records import Outgoing
from schemas.vocabulary import Result


@dataclass(slots=True)
class Reported:
    """A failure or an outcome."""

    report: Report
    event_key: bytes
    echo: str | None = None  # the case id that it echoes, if that is one of this item's cases


@dataclass(slots=True)
class Garbled:
    unreadable: Unreadable
    event_key: bytes


@dataclass(slots=True)
class TimerDue:
    pass


@dataclass(slots=True)
class RetryPublished:
    case_id: str
    attempt: int


Input = Reported | Garbled | TimerDue | RetryPublished


@dataclass(slots=True)
class Decision:
    item: Item  # the one passed in, if nothing changed
    result: Result | None = None  # for an event
    entries: Sequence[Entry] = ()
    outgoing: Sequence[Outgoing] = ()
