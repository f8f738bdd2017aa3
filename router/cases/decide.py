"""The one path by which a case changes."""

from router.cases import failures, outcomes, timers
from router.cases.case import Item
from router.cases.change import Change
from router.cases.inputs import Decision, Garbled, Input, Reported, RetryPublished
from router.policy.policy import Policy
from schemas.vocabulary import Outcome


def decide(item: Item, happening: Input, policy: Policy, now: int) -> Decision:
    """Leaves `item` and its case as they were; the decision holds the new ones."""
    if isinstance(happening, Garbled):
        return failures.on_garbled(item, happening, policy, now)
    if isinstance(happening, Reported):
        failed = happening.report.event.outcome is Outcome.FAILED
        return (failures.on_failure if failed else outcomes.on_outcome)(
            item, happening, policy, now
        )

    if item.case is None:
        return Decision(item)
    change = Change(item.case.copy(), policy, now)
    if isinstance(happening, RetryPublished):
        timers.on_published(change, happening)
    else:
        timers.on_timer(change)
    if change.case == item.case:
        return Decision(item)
    return Decision(
        Item(item.key, change.case, item.succeeded_at), None, change.entries, change.outgoing
    )
