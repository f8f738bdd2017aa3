"""The case register: lock and load items, decide, and write all that results."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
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
from store import changes, gates, notices, rows
from store.database import Database, Upsert
from store.lists import among
from store.statements import Bulk, Values, columns
from store.tables import bodies, breaches, cases, history, items, outbox, successes
from store.tally import MISSED, Tally


def _add_successes(database: Database) -> Upsert:
    insert = database.upsert(successes)
    more = {"count": successes.c["count"] + insert.excluded["count"]}
    return insert.on_conflict_do_update(index_elements=["minute", "workflow"], set_=more)


OWN_BODY = (bodies.c.opened_at == cases.c.opened_at) & (bodies.c.case_id == cases.c.id)
_CASE_COLUMNS = [cases.c[name] if name in cases.c else bodies.c[name] for name in CASE_FIELDS]
_CASES = (
    sa.select(*_CASE_COLUMNS).select_from(cases.join(bodies, OWN_BODY)).where(among(cases.c.id))
)
_NAMES = sa.select(*cases.c["id", *CaseName._fields]).where(among(cases.c.id))
_LATEST = (cases.c.id == items.c.case_id) & cases.c.erased_at.is_(None)
# Locking an item may have made its row.
_IS_KNOWN = items.c.case_id.is_not(None) | items.c.succeeded_at.is_not(None)
_ITEMS = (
    sa.select(*items.c["key", "succeeded_at", "case_id"], *_CASE_COLUMNS)
    .select_from(items.outerjoin(cases, _LATEST).outerjoin(bodies, OWN_BODY))
    .where(among(items.c.key), _IS_KNOWN)
)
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
    before = _load(connection, keys)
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

    changes.save(database, connection, before, after, made.cases.values())
    database.insert(connection, history, rows.of_entries(made.entries))
    database.insert(connection, breaches, columns(rows.BREACH, made.breaches()))
    database.insert(connection, outbox, rows.of_outgoing(made.outgoing, now))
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


def names(connection: sa.Connection, case_ids: Iterable[str]) -> dict[str, CaseName]:
    """Those of the ids that exist. They may come from a sender, so they may be any text."""
    if not (ids := {label(each) for each in case_ids}):
        return {}
    found = connection.execute(_NAMES, {"listed": ids}).all()
    return {row[0]: CaseName._make(row[1:]) for row in found}


def read(connection: sa.Connection, case_ids: Iterable[str]) -> dict[str, Case]:
    given = {"listed": {label(each) for each in case_ids}}
    return {row.id: rows.to_case(row) for row in connection.execute(_CASES, given)}


def _load(connection: sa.Connection, keys: Collection[bytes]) -> dict[bytes, Item]:
    found = connection.execute(_ITEMS, {"listed": keys}).all()
    return {
        key: Item(key, rows.to_case(case), at) if case[0] else Item(key, None, at, gone=case_id)
        for key, at, case_id, *case in found
    }
