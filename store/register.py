"""The case register: lock and load items, decide, and write all that results."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from router.cases.case import CASE_FIELDS, Case, Entry, Item, Notice
from router.cases.decide import decide, gates_for
from router.cases.identity import CaseName
from router.cases.inputs import Decision, Input, sent_at
from router.gates.breaker import Trial
from router.gates.gate import Gate
from router.policy.policy import Policy
from router.records import Outgoing
from router.text import label
from schemas.durations import MINUTE
from store import gates, notices, rows
from store.database import Database, Upsert
from store.statements import Bulk, Values
from store.tables import bodies, breaches, cases, history, items, outbox, successes
from store.tally import MISSED, Tally


def _upsert_item(database: Database) -> Upsert:
    insert = database.upsert(items)
    latest = {"case_id": insert.excluded.case_id, "succeeded_at": insert.excluded.succeeded_at}
    return insert.on_conflict_do_update(index_elements=["key"], set_=latest)


def _add_successes(database: Database) -> Upsert:
    insert = database.upsert(successes)
    more = {"count": successes.c["count"] + insert.excluded["count"]}
    return insert.on_conflict_do_update(index_elements=["minute", "workflow"], set_=more)


OWN_BODY = (bodies.c.opened_at == cases.c.opened_at) & (bodies.c.case_id == cases.c.id)
_CASE_COLUMNS = [cases.c[name] if name in cases.c else bodies.c[name] for name in CASE_FIELDS]
_UPDATE_CASE = cases.update().where(cases.c.id == sa.bindparam("stored_id"))
_UPDATE_BODY = bodies.update().where(
    bodies.c.opened_at == sa.bindparam("stored_at"), bodies.c.case_id == sa.bindparam("stored_id")
)

_SET_ITEM = Bulk(["key", "case_id", "succeeded_at"], _upsert_item)
_ADD_CASE = Bulk([*rows.FIXED, *rows.PROGRESS], lambda _: cases.insert())
_ADD_BODY = Bulk(["opened_at", "case_id", "original", *rows.BODY], lambda _: bodies.insert())
_SET_PROGRESS = Bulk(["stored_id", *rows.PROGRESS], lambda _: _UPDATE_CASE)
_SET_BODY = Bulk(["stored_at", "stored_id", *rows.BODY], lambda _: _UPDATE_BODY)
_ADD_ENTRY = Bulk(rows.ENTRY, lambda _: history.insert())
_SET_NEXT = Bulk(["stored_id", "next_id"], lambda _: _UPDATE_CASE)
_ADD_BREACH = Bulk(rows.BREACH, lambda _: breaches.insert())
_ADD_OUTGOING = Bulk(rows.OUTGOING, lambda _: outbox.insert())
_ADD_SUCCESSES = Bulk(["minute", "workflow", "count"], _add_successes)


def apply(
    database: Database,
    connection: sa.Connection,
    inputs: Sequence[tuple[bytes, Input]],
    policy: Policy,
    *,
    read_to: int = 0,
    tending: Collection[str] = (),
) -> Tally:
    """Applies each input to the item with that key, in order. Every decision takes this path.

    `tending` names gates to bring up to date even if no case comes to them.
    """
    tally = Tally()
    if not inputs and not tending:
        return tally
    keys = {key for key, _ in inputs}
    database.lock_items(connection, keys)
    before = _load(database, connection, keys)
    passing = {gate for key, happening in inputs for gate in gates_for(before.get(key), happening)}
    locked = gates.Locked(database, connection, {*passing, *tending})
    now = database.now(connection)
    consulted = locked.consult(policy, now, read_to)

    after = dict(before)
    made = _Made()
    for key, happening in inputs:
        item = after.get(key) or Item(key)
        decision = decide(item, happening, policy, now, consulted)
        after[key] = decision.item
        made.add(item, happening, decision)
        tally.count(decision)

    _save(database, connection, before, after, made.cases.values())
    _ADD_ENTRY.run(database, connection, [rows.of_entry(entry) for entry in made.entries])
    _ADD_BREACH.run(database, connection, made.breaches())
    _ADD_OUTGOING.run(database, connection, [rows.of_outgoing(r, now) for r in made.outgoing])
    tally.breakers += locked.save(consulted, tending)
    # Last, since every router's batches want these few rows. Sorted, as such rows must always be.
    tally.breakers += _tell_breakers(database, connection, made.trials, policy)
    minute = now - now % MINUTE
    _ADD_SUCCESSES.run(
        database, connection, [(minute, *n) for n in sorted(made.untroubled.items())]
    )
    notices.add(database, connection, made.notices, policy.owners.pace)
    return tally


@dataclass(slots=True)
class _Made:
    """What a batch's decisions leave to be written."""

    cases: dict[str, Case] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    outgoing: list[Outgoing] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    untroubled: Counter[str] = field(default_factory=Counter)

    def add(self, item: Item, happening: Input, decision: Decision) -> None:
        if (case := decision.item.case) and case is not item.case:
            self.cases[case.id] = case
        self.entries += decision.entries
        self.notices += decision.notices
        for record in decision.outgoing:
            record.since = record.since or sent_at(happening)
            self.outgoing.append(record)
        if decision.trial:
            self.trials.append(decision.trial)
        if decision.untroubled:
            self.untroubled[decision.untroubled] += 1

    def breaches(self) -> list[Values]:
        missed = (each for each in self.entries if each.kind in MISSED)
        return [rows.of_breach(each, self.cases[each.case_id]) for each in missed]


def _tell_breakers(
    database: Database, connection: sa.Connection, trials: Sequence[Trial], policy: Policy
) -> list[Gate]:
    if not trials:
        return []
    locked = gates.Locked(database, connection, {trial.gate for trial in trials})
    consulted = locked.consult(policy, database.now(connection))
    consulted.hear(trials)
    return locked.save(consulted)


def names(
    database: Database, connection: sa.Connection, case_ids: Iterable[str]
) -> dict[str, CaseName]:
    """Those of the ids that exist. They may come from a sender, so they may be any text."""
    columns = (cases.c.id, cases.c.item_key, cases.c.workflow, cases.c.step, cases.c.item_id)
    return {
        case_id: CaseName(*name)
        for wanted in database.among(cases.c.id, {label(each) for each in case_ids})
        for case_id, *name in connection.execute(sa.select(*columns).where(wanted))
    }


def read(database: Database, connection: sa.Connection, case_ids: Iterable[str]) -> dict[str, Case]:
    query = sa.select(*_CASE_COLUMNS).select_from(cases.join(bodies, OWN_BODY))
    return {
        row.id: rows.to_case(row)
        for wanted in database.among(cases.c.id, {label(each) for each in case_ids})
        for row in connection.execute(query.where(wanted))
    }


def _load(
    database: Database, connection: sa.Connection, keys: Collection[bytes]
) -> dict[bytes, Item]:
    latest = (cases.c.id == items.c.case_id) & cases.c.erased_at.is_(None)
    query = sa.select(items.c.key, items.c.succeeded_at, items.c.case_id, *_CASE_COLUMNS)
    query = query.select_from(items.outerjoin(cases, latest).outerjoin(bodies, OWN_BODY))
    return {
        key: Item(key, rows.to_case(case), at) if case[0] else Item(key, None, at, gone=case_id)
        for wanted in database.among(items.c.key, keys)
        for key, at, case_id, *case in connection.execute(query.where(wanted)).all()
    }


def _save(
    database: Database,
    connection: sa.Connection,
    before: Mapping[bytes, Item],
    after: Mapping[bytes, Item],
    changed: Iterable[Case],
) -> None:
    """Writes only the parts that differ from what was loaded."""
    pointers = [
        (key, *pointer)
        for key, item in after.items()
        if (pointer := _pointer(item)) != _pointer(before.get(key))
    ]
    stored = {item.case.id: item.case for item in before.values() if item.case}
    new, new_bodies, progressed, rewritten, followed = [], [], [], [], []
    for case in changed:
        if (old := stored.get(case.id)) is None:
            new.append(rows.fixed(case) + rows.progress(case))
            new_bodies.append((case.opened_at, case.id, case.original, *rows.body(case)))
            if case.previous_id:
                followed.append((case.previous_id, case.id))
            continue
        progressed.append((case.id, *rows.progress(case)))
        if rows.body_fields(case) != rows.body_fields(old):
            rewritten.append((case.opened_at, case.id, *rows.body(case)))
    _SET_ITEM.run(database, connection, pointers)
    _ADD_CASE.run(database, connection, new)
    _ADD_BODY.run(database, connection, new_bodies)
    _SET_PROGRESS.run(database, connection, progressed)
    _SET_BODY.run(database, connection, rewritten)
    _SET_NEXT.run(database, connection, followed)


def _pointer(item: Item | None) -> tuple[str | None, int | None]:
    return (item.case.id if item.case else item.gone, item.succeeded_at) if item else (None, None)
