"""The one path by which a case changes."""

from router.cases import acting, failures, outcomes, restored, timers
from router.cases.case import Item
from router.cases.change import Change
from router.cases.inputs import (
    Acted,
    Decision,
    Garbled,
    Input,
    Reported,
    Restored,
    TimerDue,
    Unreachable,
)
from router.gates import gate
from router.gates.gates import Gates
from router.policy.policy import Policy
from schemas.vocabulary import Outcome, State


def decide(
    item: Item, happening: Input, policy: Policy, now: int, gates: Gates | None = None
) -> Decision:
    """Leaves `item` and its case as they were; the decision holds the new ones.

    `gates` has those that `gates_for` names, and is altered. Without it, nothing waits at one.
    """
    if isinstance(happening, Reported):
        failed = happening.report.event.outcome is Outcome.FAILED
        return (failures.on_failure if failed else outcomes.on_outcome)(
            item, happening, policy, now
        )
    if isinstance(happening, Garbled):
        return failures.on_garbled(item, happening, policy, now)
    gates = gates or Gates((), policy, now)
    if isinstance(happening, Acted):
        return acting.on_action(item, happening, policy, now, gates)

    if item.case is None:
        return Decision(item)
    change = Change(item.case.copy(), policy, now)
    if isinstance(happening, Unreachable):
        timers.on_unreachable(change, happening)
    elif isinstance(happening, Restored):
        restored.on_restored(change)
    else:
        timers.on_timer(change, happening, gates)
    return Decision(item) if change.case == item.case else change.decision(item)


def gates_for(item: Item | None, happening: Input) -> tuple[str, ...]:
    """The keys of the gates that this input could send its case through."""
    if item is None or (case := item.case) is None:
        return ()
    if isinstance(happening, Acted):
        passes = acting.is_gated(happening.order.action, case.class_)
    else:
        passes = isinstance(happening, TimerDue) and case.state is State.RETRY_SCHEDULED
    return gate.keys(case.workflow, case.dependency) if passes else ()
