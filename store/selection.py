"""Which cases a bulk action is to act on."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import orjson
import sqlalchemy as sa

from router.cases import actions
from router.cases.authority import Actor
from router.cases.refusal import Ground, RefusedError
from router.policy.policy import Policy
from schemas.limits import MAX_BULK_CASES
from schemas.orders import BulkOrder
from schemas.vocabulary import Action
from store import queues
from store.database import Database
from store.tables import cases

Member = tuple[str, int]  # a case's id, and its revision when it was selected

_PART_CASES = 500
_PART_BYTES = 4 * 1024 * 1024
_SAMPLE = 10
_COLUMNS = (
    *("id", "revision", "size", "owner", "last_failed_at", "payload_revision"),
    *actions.Stored.__annotations__,
    "rule",
)


@dataclass
class Selection:
    matched: int = 0
    selected: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by ground
    sample: list[str] = field(default_factory=list)
    parts: list[bytes] = field(default_factory=list)  # each a JSON list of members
    mark: str = ""  # with `as_of`: it changes if other cases are selected, or they say otherwise


def select(
    database: Database, order: BulkOrder, actor: Actor, policy: Policy, as_of: int | None = None
) -> Selection:
    """In one statement, so that it is of one moment. Raises RefusedError.

    `as_of` leaves out the cases that have opened, or come to their owner, since that time.
    """
    _check(order)
    selection, mark = Selection(), blake2b(digest_size=16)
    part: list[Member] = []
    room = _PART_BYTES
    with database.reading() as connection:
        wanted = list(queues.conditions(order.filter, actor, database.now(connection)))
        if as_of is not None:
            wanted.append(sa.func.coalesce(cases.c.assigned_at, cases.c.opened_at) <= as_of)
        beyond = sa.select(cases.c.id).where(*wanted).offset(MAX_BULK_CASES).limit(1)
        if connection.scalar(beyond):
            said = f"More than {MAX_BULK_CASES:,} cases match. Narrow the filter, say with `until`."
            raise RefusedError(Ground.INVALID, said)
        query = queues.in_order(sa.select(*(cases.c[name] for name in _COLUMNS)), None)
        case: Any
        for case in connection.execute(query.where(*wanted).execution_options(yield_per=2000)):
            selection.matched += 1
            if ground := _why_not(order.action, case, actor, policy):
                selection.skipped[ground.value] += 1
                continue
            selection.selected += 1
            if len(selection.sample) < _SAMPLE:
                selection.sample.append(case.id)
            part.append((case.id, case.revision))
            if as_of is not None:  # not the revision, which a passing deadline also raises
                mark.update(orjson.dumps([case.id, case.last_failed_at, case.payload_revision]))
            if (room := room - case.size) <= 0 or len(part) == _PART_CASES:
                selection.parts.append(orjson.dumps(part))
                part, room = [], _PART_BYTES
    selection.parts += [orjson.dumps(part)] if part else []
    selection.mark = mark.hexdigest()
    return selection


def _why_not(action: Action, case: Any, actor: Actor, policy: Policy) -> Ground | None:
    if not actor.acts_for(case.owner):
        return Ground.NO_AUTHORITY
    obstacle = actions.obstacle(action, actions.standing(case, policy))
    return obstacle[0] if obstacle else None


def _check(order: BulkOrder) -> None:
    if not order.filter.model_dump(exclude_defaults=True):
        problem = 'The filter is empty. For every open case, say `"state": "open"`.'
    elif order.action is Action.CONFIRM_APPLIED:
        problem = "`confirm_applied` takes each case's own reference, so it is done one by one."
    elif order.payload is not None:
        problem = "One `payload` cannot serve many cases. Use `changes` to set a part of each."
    else:
        if not order.dry_run:  # a preview comes before the note is written
            actions.check_order(order)
        return
    raise RefusedError(Ground.INVALID, problem)
