"""A case, and the item that it is about."""

from dataclasses import dataclass, fields
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from router.classify.verdict import Verdict
from schemas.vocabulary import OPEN_STATES, Class, Route, State


class Stop(StrEnum):
    """Why a case that would have been retried is with a person."""

    UNSAFE = "unsafe"
    ATTEMPTS_SPENT = "attempts_spent"
    TOO_OLD = "too_old"
    SHARED_TOPIC = "shared_topic"
    SILENCE = "silence"
    UNMATCHED_FAILURE = "unmatched_failure"
    CONFLICTING_REPORTS = "conflicting_reports"


@dataclass(slots=True)
class Case:
    id: str
    item_key: bytes
    previous_id: str | None
    opened_at: int

    # Labels, for look-up. The names as sent are in `details`.
    workflow: str
    step: str | None
    item_id: str | None

    verdict: Verdict  # on the last failure that was routed
    policy_version: str
    class_: Class
    route: Route
    first_failed_at: int
    last_failed_at: int

    revision: int = 0  # the number of entries in its history
    state: State = State.NEEDS_REVIEW
    stop: Stop | None = None
    owner: str = ""
    due_at: int | None = None  # when its timer next fires; None once it has ended
    deadline: int | None = None  # when its owner should have resolved it
    reference: str | None = None

    idempotent: bool | None = None  # the sender's word
    doubted_at: int | None = None  # when an attempt last may have applied, until that is ruled out
    held: bool = False

    attempt: int = 1  # the last one made or released
    max_attempts: int = 1
    not_before: int = 0  # the floor that `retry_after` set
    released_at: int | None = None  # set while a retry is in flight
    published_at: int | None = None
    failed_since_release: bool = False

    details: bytes = b"{}"  # a JSON object: the members that packets repeat from the event
    payload: bytes | None = None  # JSON
    traceparent: str | None = None
    tracestate: str | None = None
    original: bytes | None = None  # its first record, as `originals` packs it
    origin: str | None = None  # the topic that a dead letter was first read from

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def maybe_applied(self) -> bool:
        return self.doubted_at is not None

    def copy(self) -> "Case":
        return Case(*_field_values(self))


CASE_FIELDS = [field.name for field in fields(Case)]
_field_values = attrgetter(*CASE_FIELDS)


class Item(NamedTuple):
    """One step of one workflow for one item. It outlives its cases, and is what gets locked."""

    key: bytes
    case: Case | None = None  # its latest
    succeeded_at: int | None = None


class Entry(NamedTuple):
    """One line of a case's history."""

    opened_at: int
    case_id: str
    revision: int
    at: int
    kind: str
    state: State
    summary: str
    policy_version: str
    event: bytes | None  # the input that caused it, as it was sent
