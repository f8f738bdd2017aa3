"""What a workflow's word that a step succeeded, or did not apply, does to its case."""

from router.cases.case import Case, Item, Stop
from router.cases.change import Change
from router.cases.inputs import Decision, Reported
from router.policy.policy import Policy
from router.text import label
from schemas.durations import SECOND
from schemas.vocabulary import Outcome, Result, Route, State

# Senders' clocks differ a little, and some write whole seconds.
_CLOCK_SLACK = 2 * SECOND


def on_outcome(item: Item, outcome: Reported, policy: Policy, now: int) -> Decision:
    report = outcome.report
    succeeded_at = item.succeeded_at
    if report.event.outcome is Outcome.SUCCEEDED:
        # Kept even with no case, since the failure before it may still be on its way.
        succeeded_at = max(report.occurred_at, succeeded_at or 0)
    if item.case is None:
        return Decision(Item(item.key, None, succeeded_at), Result.OUTCOME)

    change = Change(item.case.copy(), policy, now, report.original)
    if report.event.outcome is Outcome.SUCCEEDED:
        _succeeded(change, outcome)
    elif report.event.outcome is Outcome.NOT_APPLIED:
        _not_applied(change, outcome)
    if not change.entries:
        change.note("outcome", f"The workflow reported {report.event.outcome}; nothing changes.")
    changed = Item(item.key, change.case, succeeded_at)
    return Decision(changed, Result.OUTCOME, change.entries, change.outgoing)


def _succeeded(change: Change, outcome: Reported) -> None:
    case, report = change.case, outcome.report
    if not case.is_open and case.state is not State.UNCONFIRMED:
        return
    if outcome.echo == case.id or report.occurred_at + _CLOCK_SLACK >= case.last_failed_at:
        case.reference = report.event.reference and label(report.event.reference)
        case.attempt = max(case.attempt, report.attempt or 1)
        change.end(State.COMPLETED, "The workflow confirmed that the step succeeded.")
    elif case.state is State.RETRY_SCHEDULED:
        # It is dated before the last failure, so it proves nothing; but it casts doubt on a retry.
        change.doubt(report.occurred_at)
        change.hand_over(Stop.CONFLICTING_REPORTS)


def _not_applied(change: Change, outcome: Reported) -> None:
    case = change.case
    if case.state is State.AWAITING_OUTCOME:
        case.failed_since_release = True
    if case.state is not State.NEEDS_REVIEW or not _settles_the_doubt(case, outcome):
        return
    case.doubted_at, case.held = None, False
    change.note("outcome", "The workflow confirmed that the action did not apply.")
    was_only_doubt = case.stop not in (None, Stop.ATTEMPTS_SPENT, Stop.TOO_OLD, Stop.SHARED_TOPIC)
    if was_only_doubt and case.verdict.route is Route.RETRY and case.released_at is None:
        change.route()


def _settles_the_doubt(case: Case, outcome: Reported) -> bool:
    """A look in the destination says nothing about an attempt made after it."""
    report = outcome.report
    return (
        case.doubted_at is not None
        and report.occurred_at >= case.doubted_at
        and outcome.echo in (None, case.id)
        and (report.attempt or case.attempt) >= case.attempt
    )
