"""One case being changed, and the moves that any input can make with it."""

from router.cases import backoff, explanations, packets
from router.cases.case import Case, Entry, Stop
from router.classify.verdict import REVIEW_ROUTES
from router.policy.policy import Budget, Policy, StepSettings
from router.records import Outgoing
from router.times import rfc3339
from schemas.durations import HOUR
from schemas.vocabulary import Class, Route, Severity, State

OWNERS = {
    Route.RETRY: "on-call",
    Route.ENGINEERING: "engineering",
    Route.BUSINESS: "business",
    Route.AI: "ai-reviewers",
    Route.DEAD_LETTER: "on-call",
}
RESOLVE_WITHIN = {
    Severity.CRITICAL: HOUR,
    Severity.HIGH: 4 * HOUR,
    Severity.MEDIUM: 24 * HOUR,
    Severity.LOW: 72 * HOUR,
}
_OUTCOME_UNKNOWN = (Stop.SILENCE, Stop.UNMATCHED_FAILURE, Stop.CONFLICTING_REPORTS)


class Change:
    """Alters `case` in place, and gathers the history and the records that result."""

    def __init__(self, case: Case, policy: Policy, now: int, event: bytes | None = None) -> None:
        self.case = case
        self.policy = policy
        self.now = now
        self.entries: list[Entry] = []
        self.outgoing: list[Outgoing] = []
        self.settings: StepSettings = policy.step(case.workflow, case.step)
        self._event = event

    @property
    def budget(self) -> Budget:
        return self.policy.budget(self.settings, self.case.verdict.rule)

    @property
    def unsafe(self) -> bool:
        """Whether repeating the step could apply its action twice."""
        return self.case.maybe_applied and not self.settings.safe_to_repeat(self.case.idempotent)

    def note(self, kind: str, summary: str) -> None:
        """Appends to the history. The first entry carries the event that caused the change."""
        case = self.case
        case.revision += 1
        event, self._event = self._event, None
        version = self.policy.version
        self.entries.append(
            Entry(
                case.opened_at,
                case.id,
                case.revision,
                self.now,
                kind,
                case.state,
                summary,
                version,
                event,
            )
        )

    def doubt(self, at: int) -> None:
        self.case.doubted_at = max(at, self.case.doubted_at or at)

    def route(self) -> None:
        """Schedules a retry if the verdict asks for one and it is allowed; else hands over."""
        case = self.case
        if case.verdict.route is not Route.RETRY:
            self.hand_over(None)
            return
        budget = self.budget
        due_at = max(self.now + backoff.delay(budget, case.id, case.attempt), case.not_before)
        if stop := self.obstacle(due_at):
            self.hand_over(stop)
            return
        case.state, case.due_at, case.deadline = State.RETRY_SCHEDULED, due_at, None
        case.class_, case.route, case.stop, case.held = (
            case.verdict.class_,
            Route.RETRY,
            None,
            False,
        )
        case.owner = case.verdict.owner or OWNERS[Route.RETRY]
        case.max_attempts = budget.max_attempts
        self.note("retry_scheduled", f"Attempt {case.attempt + 1} is due at {rfc3339(due_at)}.")

    def obstacle(self, at: int) -> Stop | None:
        """What forbids releasing one more attempt at that time. Every retry passes this twice."""
        budget = self.budget
        if self.unsafe:
            return Stop.UNSAFE
        if self.case.attempt >= budget.max_attempts:
            return Stop.ATTEMPTS_SPENT
        if at > self.case.first_failed_at + budget.max_age:
            return Stop.TOO_OLD
        if budget.topic == self.case.origin and not budget.all_consumers_idempotent:
            return Stop.SHARED_TOPIC
        return None

    def hand_over(self, stop: Stop | None) -> None:
        """Gives the case to a person, and publishes its packet."""
        self.assign(stop)
        case = self.case
        self.note("routed", f"Sent to {case.route} for {case.owner}. {explanations.reason(case)}")
        self.outgoing.append(packets.packet(case, case.route, case.deadline or self.now))

    def assign(self, stop: Stop | None) -> None:
        case, verdict = self.case, self.case.verdict
        # Only a confirmation lifts a hold. A later claim of idempotence does not.
        case.held = case.held or self.unsafe
        uncertain = stop in _OUTCOME_UNKNOWN or (case.held and verdict.class_ is Class.TRANSIENT)
        case.class_ = Class.UNCERTAIN_OUTCOME if uncertain else verdict.class_
        case.route = REVIEW_ROUTES[case.class_] if verdict.route is Route.RETRY else verdict.route
        case.owner = verdict.owner or OWNERS[case.route]
        # Failing again does not buy the owner more time.
        deadline = self.now + RESOLVE_WITHIN[verdict.severity]
        if case.deadline is None or deadline < case.deadline:
            case.deadline = case.due_at = deadline
        case.state, case.stop = State.NEEDS_REVIEW, stop
        case.max_attempts = self.budget.max_attempts

    def end(self, state: State, summary: str) -> None:
        case = self.case
        case.state, case.due_at, case.deadline, case.held = state, None, None, False
        self.note("ended", summary)
