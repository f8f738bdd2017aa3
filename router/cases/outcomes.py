"""What a workflow's word that a step succeeded, did not apply or was undone does to its case."""

from router.cases import releases, setbacks
from router.cases.case import Item, Stop
from router.cases.change import Change
from router.cases.inputs import Decision, Reported
from router.policy.policy import Policy
from router.text import label
from router.times import CLOCK_SLACK
from schemas.vocabulary import WITH_A_PERSON, Class, Outcome, Request, Result, Route, State

_WAITED_OUT = (Stop.SILENCE, Stop.UNMATCHED_FAILURE)
_ONLY_DOUBT = (Stop.UNSAFE, Stop.CONFLICTING_REPORTS, Stop.NOT_RECONCILED, *_WAITED_OUT)


def on_outcome(item: Item, outcome: Reported, policy: Policy, now: int) -> Decision:
    report, case = outcome.report, item.case
    untroubled = None
    if report.event.outcome is Outcome.SUCCEEDED:
        # Kept even with no case, since the failure before it may still be on its way.
        item = item._replace(succeeded_at=max(report.occurred_at, item.succeeded_at or 0))
        if not (report.case_ids or (case and (case.is_open or case.state is State.UNCONFIRMED))):
            untroubled = label(report.event.workflow)
    if case is None:
        return Decision(item, Result.OUTCOME, untroubled=untroubled)

    change = Change(case.copy(), policy, now, report.original)
    _HANDLERS[report.event.outcome](change, outcome)
    if not change.entries:
        change.note("outcome", f"The workflow reported {report.event.outcome}; nothing changes.")
    decision = change.decision(item, Result.OUTCOME)
    decision.untroubled = untroubled
    return decision


def _succeeded(change: Change, outcome: Reported) -> None:
    case, report = change.case, outcome.report
    # After a request to compensate, "succeeded" could mean either the step or its undoing.
    if not _is_unsettled(change) or case.asked is Request.COMPENSATE:
        return
    if not _is_current(change, outcome):
        _cast_doubt(change, outcome)
        return
    case.reference = report.event.reference and label(report.event.reference)
    if (report.attempt or case.attempt) >= case.attempt:
        change.trial = releases.trial(case, failed_at=None)
    case.attempt = max(case.attempt, report.attempt or 1)
    if case.asked is Request.FALLBACK and (report.attempt or case.attempt) == case.attempt:
        change.end(State.COMPLETED_VIA_FALLBACK)
        change.note("ended", "The workflow confirmed that the fallback succeeded.")
    else:
        change.end(State.COMPLETED)
        change.note("ended", "The workflow confirmed that the step succeeded.")


def _compensated(change: Change, outcome: Reported) -> None:
    if not _is_unsettled(change):
        return
    if not (_is_current(change, outcome) and _undoes_the_last_attempt(change, outcome)):
        _cast_doubt(change, outcome)
        return
    case, reference = change.case, outcome.report.event.reference
    case.reference = reference and label(reference)
    if outcome.report.attempt and case.asked not in (None, Request.COMPENSATE):
        case.released_at = None  # this is that attempt's own answer
    change.end(State.COMPENSATED)
    change.note("ended", "The workflow confirmed that the effects were undone.")


def _undoes_the_last_attempt(change: Change, outcome: Reported) -> bool:
    """Word of an undoing says nothing about work that was sent or done after it."""
    case, report = change.case, outcome.report
    if outcome.echo not in (None, case.id) or (report.attempt or case.attempt) < case.attempt:
        return False
    since = max(case.released_at or 0, case.doubted_at or 0)
    answers = case.asked is Request.COMPENSATE and outcome.echo == case.id
    return answers or report.occurred_at + CLOCK_SLACK >= since


def _is_unsettled(change: Change) -> bool:
    return change.case.is_open or change.case.state is State.UNCONFIRMED


def _is_current(change: Change, outcome: Reported) -> bool:
    case = change.case
    return (
        outcome.echo == case.id or outcome.report.occurred_at + CLOCK_SLACK >= case.last_failed_at
    )


def _cast_doubt(change: Change, outcome: Reported) -> None:
    """A report dated before the last failure proves nothing, but a retry would now be rash."""
    if change.case.state is State.RETRY_SCHEDULED:
        change.doubt(outcome.report.occurred_at)
        change.hand_over(Stop.CONFLICTING_REPORTS)


def _not_applied(change: Change, outcome: Reported) -> None:
    case = change.case
    reconciling = case.state is State.RECONCILING
    if case.state is State.AWAITING_OUTCOME:
        case.failed_since_release = True
    elif case.state is State.COMPENSATING and setbacks.answers(change, outcome):
        setbacks.on_setback(change, "The workflow reported that it was not applied.")
    elif (reconciling or case.state in WITH_A_PERSON) and _settles_the_doubt(change, outcome):
        if not _may_still_run(change):
            _lift_hold(change)
        elif reconciling:
            change.hand_over(Stop.MAY_STILL_RUN)


def _settles_the_doubt(change: Change, outcome: Reported) -> bool:
    """A look in the destination says nothing about an attempt made after it."""
    case, report = change.case, outcome.report
    return (
        (case.maybe_applied or case.state is State.RECONCILING)
        and case.asked is not Request.COMPENSATE
        and report.occurred_at >= (case.doubted_at or 0)
        and outcome.echo in (None, case.id)
        and (report.attempt or case.attempt) >= case.attempt
    )


def _may_still_run(change: Change) -> bool:
    """An attempt that was never answered may be in a worker's backlog, which no look-up shows."""
    case = change.case
    deliberate = case.stop in _WAITED_OUT and not change.settings.reconcile
    return case.released_at is not None and case.held and not deliberate


def _lift_hold(change: Change) -> None:
    case = change.case
    reconciling = case.state is State.RECONCILING
    in_flight = case.released_at is not None and case.stop not in _ONLY_DOUBT
    case.doubted_at, case.held, case.released_at = None, False, None
    change.note("outcome", "The workflow confirmed that the action did not apply.")

    if reconciling and case.verdict.class_ is Class.UNCERTAIN_OUTCOME:
        case.verdict = case.verdict._replace(class_=Class.TRANSIENT, route=Route.RETRY)
    # What a person decided is for a person to send again. A look-up's failure may have been the
    # step's own, since a report does not say which request it answers.
    undecided = case.asked in (None, Request.RETRY) and case.state is not State.AWAITING_INFORMATION
    only_doubt = case.stop in _ONLY_DOUBT or (reconciling and case.stop is None)
    case.asked = None
    retries = undecided and only_doubt and not (in_flight or case.setback)
    if retries and case.verdict.route is Route.RETRY:
        change.route()
    elif reconciling:
        change.hand_over(Stop.NOT_APPLIED)
    elif only_doubt or case.stop is Stop.MAY_STILL_RUN:
        case.stop, case.setback = Stop.NOT_APPLIED, None


_HANDLERS = {
    Outcome.SUCCEEDED: _succeeded,
    Outcome.NOT_APPLIED: _not_applied,
    Outcome.COMPENSATED: _compensated,
}
