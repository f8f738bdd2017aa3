"""What the passing of time does to a case."""

from router.cases import packets
from router.cases.case import Stop
from router.cases.change import RESOLVE_WITHIN, Change
from router.cases.inputs import RetryPublished
from schemas.vocabulary import State


def on_timer(change: Change) -> None:
    case = change.case
    if case.due_at is None or case.due_at > change.now:
        return
    if case.state is State.RETRY_SCHEDULED:
        _release(change, case.due_at)
    elif case.state is State.AWAITING_OUTCOME:
        _stop_waiting(change)
    else:
        missed = case.due_at == case.deadline
        case.due_at = change.now + RESOLVE_WITHIN[case.verdict.severity]
        if missed:
            change.note("overdue", f"The deadline passed with the case still with {case.owner}.")


def on_published(change: Change, published: RetryPublished) -> None:
    """The wait for an outcome starts only now, however long the record was in the outbox."""
    case = change.case
    awaited = (case.id, case.attempt) == (published.case_id, published.attempt)
    if awaited and case.state is State.AWAITING_OUTCOME and case.published_at is None:
        case.published_at = change.now
        case.due_at = change.now + change.settings.outcome_within
        change.note("retry_published", f"Attempt {case.attempt} reached its topic.")


def _release(change: Change, due_at: int) -> None:
    case = change.case
    # The policy may have changed, or the router may have been down, since this was scheduled.
    if stop := change.obstacle(change.now):
        change.hand_over(stop)
        return
    budget = change.budget
    case.attempt, case.max_attempts = case.attempt + 1, budget.max_attempts
    case.state, case.due_at = State.AWAITING_OUTCOME, change.now + change.settings.outcome_within
    case.released_at, case.published_at, case.failed_since_release = change.now, None, False
    change.note("retry_released", f"Attempt {case.attempt} was released to {budget.topic}.")
    retry = packets.packet(case, budget.topic, due_at)
    change.outgoing.append(packets.as_original(case, retry) if budget.send == "original" else retry)


def _stop_waiting(change: Change) -> None:
    case = change.case
    if case.published_at is None:
        case.due_at = change.now + change.settings.outcome_within
    elif case.failed_since_release or change.settings.outcomes_expected:
        change.doubt(case.published_at)
        case.released_at = None
        change.hand_over(Stop.UNMATCHED_FAILURE if case.failed_since_release else Stop.SILENCE)
    else:
        change.end(State.UNCONFIRMED, f"Nothing more was heard after attempt {case.attempt}.")
