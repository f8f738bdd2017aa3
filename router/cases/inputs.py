"""Everything that can happen to a case, and what comes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from router.cases.authority import Actor
from router.cases.case import Entry, Item, Notice
from router.cases.refusal import RefusedError
from router.formats.decode import Report, Unreadable
from router.gates.breaker import Trial
from router.records import Outgoing
from schemas.orders import Order
from schemas.policy import Source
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
    turn: str | None = None  # the gate at which its turn has come, if that is what woke it


@dataclass(slots=True)
class Restored:
    """The store has forgotten a stretch of time, in which anything may have been sent."""


@dataclass(slots=True)
class Unreachable:
    """No channel took a message to this owner."""

    owner: str


@dataclass(slots=True)
class Acted:
    """A person's action."""

    case_id: str
    order: Order
    actor: Actor
    revision: int | None  # that they saw; None if it does not matter
    bulk_id: str | None = None
    sources: Mapping[str, Source] = field(default_factory=dict)  # to read a record again


Input = Reported | Garbled | TimerDue | Restored | Unreachable | Acted


def sent_at(happening: Input) -> int | None:
    """The timestamp of the record behind it, if there is one."""
    if isinstance(happening, Reported):
        return happening.report.record.timestamp
    return happening.unreadable.record.timestamp if isinstance(happening, Garbled) else None


@dataclass(slots=True)
class Decision:
    item: Item  # the one passed in, if nothing changed
    result: Result | None = None  # for an event
    entries: Sequence[Entry] = ()
    outgoing: Sequence[Outgoing] = ()
    notices: Sequence[Notice] = ()
    refusal: RefusedError | None = None  # of an action
    reread: Sequence[Report] = ()  # from a record that was unreadable: for intake
    trial: Trial | None = None  # for its dependency's breaker
    deferred: bool = False  # a bulk action's request, which a gate does not let through yet
    untroubled: str | None = None  # the workflow, for a success that needed no case
