"""A retry on its way out: through its gates or into their queues, and word back to the breaker."""

from router.cases import explanations, packets
from router.cases.case import Case
from router.cases.change import Change
from router.gates import gate as naming
from router.gates.breaker import Trial
from router.gates.gate import Gate
from router.gates.gates import Gates
from schemas.vocabulary import Breaker, GateKind, Request


def release(change: Change, gates: Gates, turn: str | None) -> None:
    """For a retry that is due, or whose turn has come."""
    case = change.case
    # The policy may have changed, or the router may have been down, since this was scheduled.
    if stop := change.obstacle(change.now):
        change.hand_over(stop)
    elif case.not_before > change.now:  # a failure that came while it waited asks for longer
        change.leave_queue()
        case.due_at = case.not_before
    elif gate := gates.barrier(case.workflow, case.dependency, turn=turn, queues=True):
        _wait(change, gates, gate)
    else:
        _send(change, gates)


def take_ticket(change: Change, gates: Gates, *, repeats: bool) -> bool:
    """Returns whether it goes as a probe. `repeats`: no one has looked at it since its last try."""
    case = change.case
    earlier = case.ticket if repeats else None
    case.ticket, case.witness, probe = gates.let_through(
        case.workflow, case.dependency, change.settings, earlier
    )
    return probe


def trial(case: Case, *, failed_at: int | None) -> Trial | None:
    """For the answer to the attempt that is out, if that one passed a gate."""
    if case.ticket is None or case.released_at is None or case.asked is Request.FALLBACK:
        return None
    failed_in = failed_at and max(0, failed_at - (case.published_at or case.released_at))
    return Trial(
        naming.keys(case.workflow, case.dependency)[1], case.ticket, case.witness, failed_in
    )


def _send(change: Change, gates: Gates) -> None:
    case, due_at, waited = change.case, change.case.due_at or change.now, change.case.waits_at
    probe = take_ticket(change, gates, repeats=True)
    case.probes += probe
    case.retries += 1
    change.ask(Request.RETRY)
    said = f"Attempt {case.attempt} was released to {change.budget.topic}"
    if probe:
        change.note("probe_released", f"{said} as a probe, which its budget does not count.")
    else:
        change.note("retry_released", f"{said}.")
    change.outgoing.append(packets.retry(case, change.policy, change.now if waited else due_at))


def _wait(change: Change, gates: Gates, gate: Gate) -> None:
    """Its own timer is now for `max_age`. A wait for the rate alone is not worth an entry."""
    case = change.case
    if case.waits_at != gate.key:
        if gate.kind is GateKind.DEPENDENCY:
            gates.leave(case.workflow)
        if gate.paused or gate.breaker is Breaker.OPEN:
            change.note("retry_waiting", f"The retry is waiting: {explanations.gate(gate)}.")
    case.queued_at = case.queued_at or case.due_at
    case.waits_at, gate.queued = gate.key, True
    case.due_at = case.first_failed_at + change.budget.max_age + 1
