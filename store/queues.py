"""Finding cases: a filter as SQL, and the pages of those that meet it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from router.cases.case import Case
from router.text import label
from router.times import from_datetime
from schemas.orders import Filter
from schemas.vocabulary import OPEN_STATES, State
from store import register
from store.database import Database
from store.tables import cases

IS_OPEN = cases.c.ended_at.is_(None)

_PAGE_BYTES = 8 * 1024 * 1024
_BY_VALUE = (
    *("class_", "severity", "owner", "workflow", "step", "item_id"),
    *("dependency", "fingerprint", "category", "rule"),
)


class Place(NamedTuple):
    """A case's place in the order of age."""

    opened_at: int
    case_id: str


class Page(NamedTuple):
    cases: list[Case]
    next: Place | None


def conditions(wanted: Filter, now: int) -> Iterator[sa.ColumnElement[bool]]:
    for name in _BY_VALUE:
        if values := getattr(wanted, name):
            yield cases.c[name].in_([label(each) for each in values])
    if wanted.case_id:
        yield cases.c.id.in_([label(each) for each in wanted.case_id])
    if wanted.state:
        yield from _in_states({s for each in wanted.state for s in _states(each)})
    if wanted.held is not None:
        yield cases.c.held == wanted.held
    overdue = IS_OPEN & cases.c.missed.is_not(None)
    review_due = (cases.c.state == State.CONTAINED.value) & (cases.c.review_at <= now)
    for flag, condition in ((wanted.overdue, overdue), (wanted.review_due, review_due)):
        if flag is not None:
            yield condition if flag else ~condition
    if wanted.since:
        yield cases.c.opened_at >= from_datetime(wanted.since)
    if wanted.until:
        yield cases.c.opened_at < from_datetime(wanted.until)


def page(
    database: Database, wanted: Filter, *, after: Place | None, limit: int, newest_first: bool
) -> Page:
    """Fewer than `limit` where the cases are large."""
    with database.reading() as connection:
        query = in_order(
            sa.select(cases.c.opened_at, cases.c.id, cases.c.size), after, newest_first
        ).where(*conditions(wanted, database.now(connection)))
        found = connection.execute(query.limit(limit + 1)).all()
        taken, room = [], _PAGE_BYTES
        for opened_at, case_id, size in found[:limit]:
            taken.append(Place(opened_at, case_id))
            if (room := room - size) <= 0:
                break
        read = register.read(database, connection, [each.case_id for each in taken])
    listed = [read[each.case_id] for each in taken if each.case_id in read]
    return Page(listed, taken[-1] if len(found) > len(taken) else None)


def in_order(
    query: "sa.Select[*tuple[Any, ...]]", after: Place | None, newest_first: bool = False
) -> "sa.Select[*tuple[Any, ...]]":
    keys: Sequence[sa.Column[Any]] = (cases.c.opened_at, cases.c.id)
    if after:
        here, mark = sa.tuple_(*keys), sa.tuple_(*map(sa.literal, after))
        query = query.where(here < mark if newest_first else here > mark)
    return query.order_by(*(key.desc() if newest_first else key for key in keys))


def _states(word: str) -> Sequence[State]:
    return OPEN_STATES if word == "open" else [State(word)]


def _in_states(states: set[State]) -> Iterator[sa.ColumnElement[bool]]:
    yield cases.c.state.in_(sorted(each.value for each in states))
    if states <= set(OPEN_STATES):
        yield IS_OPEN  # which lets the planner use the index of open cases
