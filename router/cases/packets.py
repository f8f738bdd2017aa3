"""The records that a case sends."""

from dataclasses import replace

import orjson

from router.cases import actions, explanations, identity, originals
from router.cases.case import Case
from router.records import Outgoing, Record
from router.text import encodable
from router.times import rfc3339
from schemas import headers
from schemas.vocabulary import Route

_ONCE = (headers.TRACEPARENT, headers.TRACESTATE)


def packet(case: Case, topic: str, due_at: int) -> Outgoing:
    """`schemas.packet.Packet`, written directly so that the payload's bytes are never parsed."""
    verdict = case.verdict
    message_id = identity.message_id(case.id, case.revision)
    head = {
        "version": 1,
        "message_id": message_id,
        "case_id": case.id,
        "route": case.route,
        "class": case.class_,
        "category": verdict.category,
        "severity": verdict.severity,
        "rule": verdict.rule,
        "policy_version": case.policy_version,
        "reason": explanations.reason(case),
        "recommendation": explanations.recommendation(case),
        "actions": actions.allowed(case.state, case.held),
        "owner": case.owner,
        "due_at": rfc3339(due_at),
        "fingerprint": verdict.fingerprint,
        "maybe_applied": case.maybe_applied,
        "held": case.held,
        "attempt": case.attempt,
        "max_attempts": case.max_attempts,
        "first_failed_at": rfc3339(case.first_failed_at),
    }
    if case.previous_id:
        head["previous_case_id"] = case.previous_id
    members = [orjson.dumps(head)[1:-1], case.details[1:-1]]
    if case.payload is not None:
        members.append(b'"payload":' + case.payload)
    return Outgoing(
        case_id=case.id,
        route=case.route,
        topic=topic,
        key=case.id.encode(),
        value=b"{" + b",".join(members) + b"}",
        headers=_headers(case, message_id),
        attempt=case.attempt if case.route is Route.RETRY else None,
    )


def as_original(case: Case, retry: Outgoing) -> Outgoing:
    """The case's first record in place of the packet, if the case has kept it."""
    if case.original is None:
        return retry
    key, value, theirs = originals.unpack(case.original)
    ours = dict(retry.headers)
    kept = [(name, content) for name, content in theirs if name not in ours]
    return replace(retry, key=key, value=value, headers=[*kept, *retry.headers])


def dead_letter(case: Case, record: Record) -> Outgoing:
    """An unreadable record as it came, with our headers in place of any that it echoed."""
    theirs = [
        (encodable(name), value)
        for name, value in record.headers
        if not name.lower().startswith(headers.PREFIX) and name not in _ONCE
    ]
    traces = {name: value for name, value in record.headers if name in _ONCE}
    ours = [
        *_headers(case, identity.message_id(case.id, case.revision)),
        (headers.REASON, case.verdict.reason.encode()),
        (headers.SOURCE, f"{record.topic}/{record.partition}/{record.offset}".encode()),
    ]
    return Outgoing(
        case_id=case.id,
        route=Route.DEAD_LETTER,
        topic=Route.DEAD_LETTER,
        key=record.key,
        value=record.value or b"",
        headers=[*theirs, *traces.items(), *ours],
    )


def _headers(case: Case, message_id: str) -> list[tuple[str, bytes]]:
    values = (
        (headers.MESSAGE_ID, message_id),
        (headers.CASE_ID, case.id),
        (headers.WORKFLOW, case.workflow),
        (headers.STEP, case.step),
        (headers.CLASS, case.class_),
        (headers.ATTEMPT, str(case.attempt)),
        (headers.MAX_ATTEMPTS, str(case.max_attempts)),
        (headers.FIRST_FAILED_AT, rfc3339(case.first_failed_at)),
        (headers.TRACEPARENT, case.traceparent),
        (headers.TRACESTATE, case.tracestate),
    )
    return [(name, value.encode()) for name, value in values if value]
