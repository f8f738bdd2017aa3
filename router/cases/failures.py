"""What a failure does to its item's case."""

import math

import orjson

from router.cases import details, identity, originals, packets, releases, setbacks
from router.cases.case import Case, Item, Stop
from router.cases.change import Change
from router.cases.inputs import Decision, Garbled, Reported
from router.classify import verdict as verdicts
from router.classify.verdict import Verdict, classify
from router.formats.decode import Report
from router.policy.policy import Policy
from router.text import label
from router.times import CLOCK_SLACK
from schemas.event import Event
from schemas.vocabulary import Class, Request, Result, Route, State

_SUCCEEDED = (State.COMPLETED, State.COMPLETED_VIA_FALLBACK)


def on_failure(item: Item, failure: Reported, policy: Policy, now: int) -> Decision:
    report, case = failure.report, item.case
    if _is_superseded(item, failure):
        change = _superseded(item, failure, policy, now)
        result = Result.JOINED
    elif case and (case.is_open or _reopens(case, failure, policy)):
        change = Change(case.copy(), policy, now, report.original)
        result = _another_failure(change, failure)
    else:
        change = _open_case(item, failure, policy, now)
        _route_new_case(change, item, failure)
        result = Result.ROUTED
    return change.decision(item, result)


def _route_new_case(change: Change, item: Item, failure: Reported) -> None:
    case, previous, occurred_at = change.case, item.case, failure.report.occurred_at
    belated = dropped = item.gone in failure.report.case_ids
    if previous:
        belated = failure.echo is not None or _precedes_the_end(previous, occurred_at)
        dropped = previous.state not in (*_SUCCEEDED, State.UNCONFIRMED)
        # Either no one said what became of the earlier action, or this is about work that went
        # on to be done.
        if previous.held or (belated and not dropped):
            change.doubt(max(occurred_at, previous.doubted_at or 0))
            case.released_at = previous.released_at if change.unsafe else None
    if belated and dropped:
        # Work that was rejected, cancelled or undone must not come back as a retry.
        change.assign(Stop.ENDED_BEFORE if case.route is Route.RETRY else None)
        change.announce()
    else:
        change.route()


def _precedes_the_end(case: Case, occurred_at: int) -> bool:
    """By the router's clock, which needs slack, or by the sender's own, which does not."""
    ended_at = case.ended_at or 0
    return occurred_at + CLOCK_SLACK < ended_at or occurred_at <= case.last_failed_at < ended_at


def on_garbled(item: Item, garbled: Garbled, policy: Policy, now: int) -> Decision:
    if item.case:
        # The very same record, read again after its key has left the deduplication window.
        return Decision(item, Result.DUPLICATE)
    record = garbled.unreadable.record
    verdict = verdicts.unreadable(garbled.unreadable.reason)
    case = _new_case(item, garbled.event_key, Event(workflow=""), verdict, policy, now)
    case.details = orjson.dumps({"workflow": ""} | details.source(record))
    case.original = originals.pack_whole(record, is_payload=False)
    change = Change(case, policy, now, record.value)
    change.assign(None)
    change.note("routed", f"Sent to {case.route} for {case.owner}. {verdict.reason}")
    change.outgoing.append(packets.dead_letter(case, record))
    return change.decision(item, Result.UNREADABLE)


def _is_superseded(item: Item, failure: Reported) -> bool:
    """Whether the step is known to have succeeded since this failure."""
    report, case = failure.report, item.case
    if item.succeeded_at is not None and report.occurred_at < item.succeeded_at:
        return True
    return (
        case is not None
        and case.state in _SUCCEEDED
        and failure.echo == case.id
        and (report.attempt or case.attempt) < case.attempt
    )


def _superseded(item: Item, failure: Reported, policy: Policy, now: int) -> Change:
    summary = "This failure is older than a known success, so nothing is retried."
    if item.case is None:
        change = _open_case(item, failure, policy, now)
        change.weigh(None)
        change.end(State.COMPLETED)
        change.note("ended", summary)
    else:
        change = Change(item.case.copy(), policy, now, failure.report.original)
        _count_against_silence(change)
        change.note("failure", summary)
    return change


def _reopens(case: Case, failure: Reported, policy: Policy) -> bool:
    if case.state is not State.UNCONFIRMED:
        return False
    budget = policy.budget(policy.step(case.workflow, case.step), case.rule)
    within_age = failure.report.occurred_at <= case.first_failed_at + budget.max_age
    return within_age or failure.echo == case.id


def _new_case(
    item: Item, event_key: bytes, event: Event, verdict: Verdict, policy: Policy, now: int
) -> Case:
    previous_id = item.case.id if item.case else None
    return Case(
        id=identity.case_id(item.key, event_key, previous_id or item.gone),
        item_key=item.key,
        previous_id=previous_id,
        opened_at=now,
        workflow=label(event.workflow),
        step=event.step and label(event.step),
        item_id=event.item_id and label(event.item_id),
        verdict=verdict,
        policy_version=policy.version,
        class_=verdict.class_,
        route=verdict.route,
        severity=verdict.severity,
        first_failed_at=now,
        last_failed_at=now,
    )


def _open_case(item: Item, failure: Reported, policy: Policy, now: int) -> Change:
    report, event, members = failure.report, failure.report.event, failure.report.members
    if item.case and failure.echo:
        event, members = details.with_earlier(report, item.case)
    attempt = max(report.attempt or 1, report.tries)
    verdict = classify(event, members, attempt, policy)
    case = _new_case(item, failure.event_key, event, verdict, policy, now)
    case.attempt = attempt
    case.first_failed_at = case.last_failed_at = report.occurred_at
    if report.first_failed_at and item.case is None:
        # With no case in the store, the headers alone carry the budget.
        case.first_failed_at = min(case.first_failed_at, report.first_failed_at)
    change = Change(case, policy, now, report.original)
    if (earlier := item.case) and failure.echo and not report.dead_letter:
        # A worker's report on a retry is not the record that the retry was of.
        case.original, case.origin = earlier.original, earlier.origin
        case.payload, case.details = earlier.payload, earlier.details
        case.payload_revision = earlier.payload_revision
    elif report.dead_letter or policy.may_send_original(change.settings):
        case.original, case.origin = originals.pack(report), report.origin
    details.keep(case, members, report.record, change.settings.dependency)
    _take_in(change, report, verdict)
    return change


def _another_failure(change: Change, failure: Reported) -> Result:
    case, report = change.case, failure.report
    # An attempt number counted in another of this item's cases says nothing about this one.
    ours = failure.echo in (None, case.id)
    answers = ours and _answers_last_attempt(case, report)
    attempt = max(case.attempt, report.attempt or 1, report.tries) if ours else case.attempt
    event, members = details.with_earlier(report, case)
    verdict = classify(event, members, attempt, change.policy)

    _take_in(change, report, verdict)
    if setbacks.answers(change, failure):
        setbacks.on_setback(change, verdict.reason)
        return Result.ROUTED
    _count_against_silence(change)
    same_dependency = label(event.dependency or case.dependency or "") == case.dependency
    if answers and verdict.class_ is Class.TRANSIENT and same_dependency:
        change.trial = releases.trial(case, failed_at=report.occurred_at)
    case.attempt, decided = attempt, case.asked in (Request.APPROVE, Request.FALLBACK)
    if answers and case.asked is not Request.COMPENSATE:
        case.released_at = None
        case.asked = case.asked if verdict.maybe_applied else None

    retrying = case.state in (State.RETRY_SCHEDULED, State.AWAITING_OUTCOME)
    if not (answers and retrying) and not _is_worse(change, verdict):
        if case.state is State.RETRY_SCHEDULED:
            case.due_at = max(case.due_at or 0, case.not_before)
        change.note("failure", f"Another failure joined the case. {verdict.reason}")
        return Result.JOINED

    case.verdict, case.policy_version = verdict, change.policy.version
    details.keep(case, members, report.record, change.settings.dependency)
    case.setback = None
    if verdict.route is not Route.RETRY:
        change.hand_over(None)
    elif not (answers and retrying):
        # What brought it to a person still stands once this doubt is lifted.
        change.hand_over(None if change.with_a_person else Stop.UNSAFE)
    elif decided:
        # A retry would run the step as it was, which is not what was decided.
        change.hand_over(Stop.DECISION_FAILED)
    else:
        change.route()
    return Result.ROUTED


def _answers_last_attempt(case: Case, report: Report) -> bool:
    if case.released_at is None:
        # With no retry in flight, only a later attempt, made by the workflow itself, is news.
        return report.attempt is not None and report.attempt > case.attempt
    if report.attempt is None:
        return report.occurred_at >= case.released_at
    return report.attempt >= case.attempt


def _is_worse(change: Change, verdict: Verdict) -> bool:
    """Whether a person must hear of a failure that schedules nothing. A repeat is not worse."""
    case = change.case
    if case.state is State.COMPENSATING:
        return False  # the work is being undone, whatever else was wrong with it
    if change.unsafe and not case.held:
        return True
    if verdict.route is Route.RETRY:
        return False
    known = case.state in (State.NEEDS_REVIEW, State.RECONCILING)
    return not known or _gist(verdict) != _gist(case.verdict)


def _gist(verdict: Verdict) -> tuple[object, ...]:
    return verdict.class_, verdict.route, verdict.severity, verdict.fingerprint


def _take_in(change: Change, report: Report, verdict: Verdict) -> None:
    """What every failure teaches its case, whether or not it is routed."""
    case, event = change.case, report.event
    case.last_failed_at = max(case.last_failed_at, report.occurred_at)
    if verdict.maybe_applied:
        change.doubt(report.occurred_at)
    if event.idempotent is False or case.idempotent is False:
        case.idempotent = False
    elif event.idempotent or event.idempotency_key:
        case.idempotent = True
    for error in event.error.chain() if event.error else ():
        if error.retry_after:
            case.not_before = max(case.not_before, change.now + math.ceil(error.retry_after * 1000))


def _count_against_silence(change: Change) -> None:
    """A case with any failure since its last release must not end `unconfirmed`."""
    case = change.case
    case.failed_since_release = True
    if case.state is State.UNCONFIRMED:
        case.state, case.due_at, case.ended_at = State.AWAITING_OUTCOME, change.now, None
