"""Where a case stands, in a line: on its own page, and on the page that follows an action."""

from contextlib import suppress
from typing import Any, NamedTuple

from console.pages import rows, words
from console.pages.visit import Visit
from router.cases import views
from router.cases.case import Case
from router.cases.refusal import RefusedError
from schemas.durations import SECOND
from schemas.vocabulary import WITH_A_PERSON, State
from store import histories

_PUBLISHED_WITHIN = 10 * SECOND


class Status(NamedTuple):
    case_id: str
    revision: int
    item: str
    headline: str
    tone: str
    last: dict[str, Any]  # the history's last entry
    reference: str | None
    is_moving: bool  # with no one's help
    is_awaited: bool  # the workflow owes an answer
    is_unsent: bool


def of(visit: Visit, case: Case, shown: dict[str, Any], last: dict[str, Any]) -> Status:
    headline, tone = words.STATES[case.state]
    if case.state is State.AWAITING_OUTCOME and case.asked:
        headline = words.SENT.get(case.asked, headline)
    elif case.state is State.NEEDS_REVIEW and case.returns and last["actor"] == "router":
        headline, tone = "Back for review", "bad"
    is_moving = case.is_open and case.state not in WITH_A_PERSON
    is_awaited = is_moving and case.state is not State.RETRY_SCHEDULED
    is_late = visit.now - (case.released_at or visit.now) > _PUBLISHED_WITHIN
    return Status(
        *(case.id, case.revision, rows.item_name(shown), headline, tone, last),
        *(shown.get("reference"), is_moving, is_awaited),
        is_unsent=is_awaited and case.published_at is None and is_late,
    )


def read(visit: Visit, case_id: str) -> Status:
    case, entries = histories.read(visit.context.database, case_id, visit.actor)
    shown = views.in_full(case, entries, visit.context.policy)
    return of(visit, case, shown, shown["history"][-1])


def receipt(visit: Visit) -> Status | None:
    """The address names only the case, so no link can make a page say what is not so."""
    if case_id := visit.query.get("done"):
        with suppress(RefusedError):
            return read(visit, case_id)
    return None
