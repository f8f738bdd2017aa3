"""A look-up or a compensation that failed. The case keeps the verdict on its own failure."""

from router.cases.case import Case, Stop
from router.cases.change import Change
from router.cases.inputs import Reported
from router.text import brief
from schemas.vocabulary import State


def answers(case: Case, reported: Reported) -> bool:
    """Whether this is the workflow's reply to the look-up or the compensation."""
    report = reported.report
    if (report.attempt or case.attempt) != case.attempt:
        return False
    if case.state is State.COMPENSATING and reported.echo is None:
        return report.occurred_at >= (case.released_at or 0)
    return case.state in (State.RECONCILING, State.COMPENSATING) and reported.echo == case.id


def on_setback(change: Change, why: str) -> None:
    case = change.case
    case.setback = brief(why, 500)
    if case.state is State.RECONCILING:
        change.hand_over(Stop.NOT_RECONCILED)
        return
    # It may be half undone, which no idempotence makes safe to build on.
    case.held, case.released_at = True, None
    change.doubt(change.now)
    change.assign(Stop.NOT_COMPENSATED)
    change.notices.clear()  # the owner who hears of it is the one that it escalates to
    change.announce(change.escalate())
