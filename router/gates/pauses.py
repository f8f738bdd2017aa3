"""What an operator does to a gate."""

from router.gates import breaker
from router.gates.gate import Gate
from schemas.vocabulary import Breaker


def pause(gate: Gate, by: str, note: str | None, now: int) -> None:
    gate.paused_at, gate.paused_by, gate.note = gate.paused_at or now, by, note


def resume(gate: Gate, now: int) -> None:
    """It is also their word that the dependency is back. What has built up leaves gradually."""
    if gate.paused or gate.breaker is Breaker.OPEN:
        breaker.recover(gate, now)
    gate.paused_at = gate.paused_by = gate.note = None
