"""A case's reason and recommendation: its verdict's, with what its budget and safety add."""

from router.cases.case import Case, Stop
from schemas.vocabulary import Route

_WHY_STOPPED = {
    Stop.ATTEMPTS_SPENT: "Its retry budget is spent: attempt {attempt} failed, of {limit} allowed.",
    Stop.TOO_OLD: "Its retry budget is spent: the next attempt would fall after max_age.",
    Stop.SHARED_TOPIC: (
        "Its retry topic is the one that it came from, so a retry would rerun every consumer group."
    ),
    Stop.SILENCE: "Attempt {attempt} was sent, and the workflow has not said how it went.",
    Stop.UNMATCHED_FAILURE: (
        "Attempt {attempt} was sent, and the reports since then do not say how it went. "
        "Check that the worker echoes exr-attempt unchanged."
    ),
    Stop.CONFLICTING_REPORTS: "The step was also reported to have succeeded.",
}
_HELD = (
    "The action may have been applied, so the case is held and will not be repeated. "
    "Check the destination, then report the outcome as succeeded or not_applied."
)
_IF_IDEMPOTENT = 'If this step is safe to repeat, "idempotent": true would have it retried.'


def reason(case: Case) -> str:
    why = _WHY_STOPPED.get(case.stop) if case.stop else None
    if why is None:
        return case.verdict.reason
    return _sentences(
        case.verdict.reason, why.format(attempt=case.attempt, limit=case.max_attempts)
    )


def recommendation(case: Case) -> str:
    advice = case.verdict.recommendation
    if case.route is Route.RETRY:
        run = f"Run the step again now, as attempt {case.attempt} of {case.max_attempts}."
        return f"{run} If it keeps failing: {advice}"
    if case.stop is Stop.UNSAFE:
        return f"{_HELD} {_IF_IDEMPOTENT} {advice}"
    if case.held:
        return _sentences(advice, _HELD)
    if case.stop in (Stop.ATTEMPTS_SPENT, Stop.TOO_OLD):
        return _sentences(advice, "The router will not retry it again by itself.")
    if case.stop is Stop.SHARED_TOPIC:
        return (
            "Give the workflow a retry.topic of its own. Or, if every group that reads this topic "
            "can take the record twice, set all_consumers_idempotent: true."
        )
    if case.stop:
        return "Look in the destination and in the worker's logs to see how the last attempt ended."
    return advice


def _sentences(first: str, second: str) -> str:
    return f"{first} {second}" if first.endswith((".", "!", "?")) else f"{first}. {second}"
