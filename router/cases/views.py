"""A case and its history as people are shown them, with what the policy hides left out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from router.cases import packets
from router.cases.case import Case, Entry
from router.formats import exact_json
from router.formats.drafts import Members
from router.policy.policy import Policy
from router.redaction.redaction import Screen
from router.times import rfc3339

_TIMES = ("opened_at", "ended_at", "acknowledge_by", "review_at", "erased_at")
_PLAIN = (
    *("state", "revision", "acknowledged_by"),
    *("duplicate_effect", "partial_effect", "automation_wrong"),
)


def summary(case: Case, policy: Policy) -> Members:
    """`schemas.answers.CaseSummary`."""
    more = {"reference": case.reference, "root_cause": case.root_cause}
    packet = packets.packet(case, policy, packets.next_due(case), more)
    shown: Members = exact_json.loads(policy.redaction.packet(packet, for_people=True))
    standing = {name: getattr(case, name) for name in _PLAIN} | {"next_case_id": case.next_id}
    times = {name: rfc3339(at) for name in _TIMES if (at := getattr(case, name))}
    return _given(standing) | {"overdue": case.missed is not None} | times | shown


def in_full(case: Case, entries: Sequence[Entry], policy: Policy) -> Members:
    """`schemas.answers.CaseInFull`."""
    return summary(case, policy) | {"history": history(case, entries, policy)}


def history(case: Case, entries: Sequence[Entry], policy: Policy) -> list[Members]:
    """`schemas.answers.HistoryEntry`s."""
    screen = _screen(case, entries, policy)
    return [_entry(entry, screen) for entry in entries]


def event(case: Case, entries: Sequence[Entry], policy: Policy) -> bytes | None:
    """The last entry's event as it was sent, less what is hidden. None if that cannot be told."""
    return _screen(case, entries, policy).event(entries[-1].event or b"")


def _screen(case: Case, entries: Sequence[Entry], policy: Policy) -> Screen:
    """A summary or an event may quote a hidden field of a payload that has since been replaced."""
    now = exact_json.loads(packets.packet(case, policy, None))
    return policy.redaction.screen(now, *(each for entry in entries for each in _sources(entry)))


def _sources(entry: Entry) -> Iterator[Members]:
    if entry.detail:
        detail = exact_json.loads(entry.detail)
        yield from (detail[name] for name in ("before", "after") if name in detail)
    with suppress(ValueError):
        if isinstance(sent := exact_json.only_value(entry.event or b""), dict):
            yield sent


def _entry(entry: Entry, screen: Screen) -> Members:
    detail = exact_json.loads(entry.detail) if entry.detail else {}
    for name in detail.keys() & {"before", "after"}:
        detail[name] = screen.members(detail[name])
    if "ai" in detail:
        detail["ai"] = screen.members({"ai": detail["ai"]})["ai"]
    for name in detail.keys() & {"note", "reference", "root_cause"}:
        detail[name] = screen.text(detail[name])
    said = {
        "revision": entry.revision,
        "at": rfc3339(entry.at),
        "kind": entry.kind,
        "state": entry.state,
        "owner": entry.owner,
        "summary": screen.text(entry.summary),
        "policy_version": entry.policy_version,
        "actor": entry.actor or "router",
    }
    if entry.event is not None:
        said["event_url"] = f"/api/v1/cases/{entry.case_id}/history/{entry.revision}/event"
    return said | detail


def _given(members: Members) -> Members:
    return {name: value for name, value in members.items() if value is not None}
