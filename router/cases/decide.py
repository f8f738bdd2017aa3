"""The one path by which a case changes."""

from router.cases import acting, failures, outcomes, timers
from router.cases.case import Item
from router.cases.change import Change
from router.cases.inputs import (
    Acted,
    Decision,
    Garbled,
    Input,
    Reported,
    RequestPublished,
    Unreachable,
)
from router.policy.policy import Policy
from schemas.vocabulary import Outcome


def decide(item: Item, happening: Input, policy: Policy, now: int) -> Decision:
    """Leaves `item` and its case as they were; the decision holds the new ones."""
    if isinstance(happening, Reported):
        failed = happening.report.event.outcome is Outcome.FAILED
        return (failures.on_failure if failed else outcomes.on_outcome)(
            item, happening, policy, now
        )
    if isinstance(happening, Garbled):
        return failures.on_garbled(item, happening, policy, now)
    if isinstance(happening, Acted):
        return acting.on_action(item, happening, policy, now)

    if item.case is None:
        return Decision(item)
    change = Change(item.case.copy(), policy, now)
    if isinstance(happening, RequestPublished):
        timers.on_published(change, happening)
    elif isinstance(happening, Unreachable):
        timers.on_unreachable(change, happening)
    else:
        timers.on_timer(change)
    return Decision(item) if change.case == item.case else change.decision(item)
