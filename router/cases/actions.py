"""Which actions suit a case as it stands."""

from functools import cache
from typing import NamedTuple

from schemas.vocabulary import OPEN_STATES, Action, State

_WITH_A_PERSON = (State.NEEDS_REVIEW, State.AWAITING_INFORMATION)
_FINAL = tuple(state for state in State if state not in OPEN_STATES)


class _When(NamedTuple):
    states: tuple[State, ...]
    held: bool | None = None  # None: either way


_TABLE = {
    Action.ACKNOWLEDGE: _When(OPEN_STATES),
    Action.COMMENT: _When(OPEN_STATES),
    Action.REASSIGN: _When(OPEN_STATES),
    Action.ESCALATE: _When(OPEN_STATES),
    Action.REQUEST_INFORMATION: _When((State.NEEDS_REVIEW,)),
    Action.RETRY: _When((*_WITH_A_PERSON, State.RETRY_SCHEDULED), held=False),
    Action.APPROVE: _When(_WITH_A_PERSON, held=False),
    Action.CONFIRM_APPLIED: _When(OPEN_STATES, held=True),
    Action.CONFIRM_NOT_APPLIED: _When(OPEN_STATES, held=True),
    Action.COMPENSATE: _When((State.NEEDS_REVIEW,)),
    Action.REJECT: _When(OPEN_STATES),
    Action.CANCEL: _When(OPEN_STATES),
    Action.RESOLVE: _When(OPEN_STATES),
    Action.REOPEN: _When(_FINAL),
}


@cache
def allowed(state: State, held: bool) -> tuple[Action, ...]:
    return tuple(
        action
        for action, when in _TABLE.items()
        if state in when.states and when.held in (None, held)
    )
