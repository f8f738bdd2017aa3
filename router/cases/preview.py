"""What the service would publish for an event that is the first it has heard of its item."""

from router.cases import arrivals, identity
from router.cases.case import Item
from router.cases.decide import decide
from router.cases.inputs import TimerDue
from router.formats.decode import Report
from router.policy.policy import Policy
from router.records import Outgoing


def preview(report: Report, policy: Policy, now: int) -> Outgoing | None:
    """None for an outcome. A retry is shown as it will be once its delay has passed."""
    item_key, happening = arrivals.address(report, identity.event_key(report), {})
    decision = decide(Item(item_key), happening, policy, now)
    case = decision.item.case
    if not decision.outgoing and case and case.due_at is not None:
        decision = decide(decision.item, TimerDue(), policy, case.due_at)
    return next(iter(decision.outgoing), None)
