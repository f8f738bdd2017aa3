"""The verdict on one failure, taken from the first source that has one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from router.classify import links, wording
from router.classify.family import Diagnosis
from router.classify.fingerprint import fingerprint
from router.classify.knowledge import Finding, recognise
from router.policy import templates
from router.policy.policy import Policy
from router.text import label
from schemas.event import Error, Event
from schemas.policy import Then
from schemas.vocabulary import Class, Route, Severity

# Where each class goes when it is not, or no longer, being retried.
REVIEW_ROUTES = {
    Class.TRANSIENT: Route.DEAD_LETTER,
    Class.PERMANENT: Route.ENGINEERING,
    Class.UNKNOWN: Route.ENGINEERING,
    Class.BUSINESS: Route.BUSINESS,
    Class.UNCERTAIN_OUTCOME: Route.BUSINESS,
    Class.PARTIAL_EFFECT: Route.BUSINESS,
    Class.AI_UNCERTAINTY: Route.AI,
    Class.UNREADABLE: Route.DEAD_LETTER,
}
_SEVERITIES = {Class.UNCERTAIN_OUTCOME: Severity.HIGH, Class.PARTIAL_EFFECT: Severity.HIGH}
_NO_RULE = Then()


class Verdict(NamedTuple):
    """What a failure is, before its case's budget and safety have had their say."""

    class_: Class
    route: Route
    category: str
    severity: Severity
    owner: str | None
    rule: str
    maybe_applied: bool
    reason: str
    recommendation: str
    fingerprint: str


def classify(event: Event, members: Mapping[str, Any], attempt: int, policy: Policy) -> Verdict:
    chain = links.of(event.error) if event.error else ()
    finding = recognise(chain) if chain else None
    class_, basis = _without_rules(event, finding)

    rule = policy.first_match(members, class_, attempt)
    then = rule.then if rule else _NO_RULE
    class_ = then.class_ or class_
    basis = rule.name if rule else basis

    # Built-in wording would mislead where a rule or the sender has overruled its class.
    known: Diagnosis | None = None
    if finding and finding.diagnosis.class_ is class_:
        known = finding.diagnosis
    return Verdict(
        class_=class_,
        route=_route(class_, then.route),
        category=label(then.category or event.category or (known.category if known else class_)),
        severity=then.severity
        or event.severity
        or (known and known.severity)
        or _SEVERITIES.get(class_, Severity.MEDIUM),
        owner=then.owner,
        rule=basis,
        maybe_applied=_maybe_applied(event, class_, finding, then),
        reason=templates.fill(then.reason, members)
        if then.reason
        else wording.reason(event, chain, class_, known),
        recommendation=templates.fill(then.recommendation, members)
        if then.recommendation
        else wording.recommendation(event, class_, known),
        fingerprint=fingerprint(event, chain, basis),
    )


def unreadable(reason: str) -> Verdict:
    return Verdict(
        class_=Class.UNREADABLE,
        route=Route.DEAD_LETTER,
        category="input",
        severity=Severity.MEDIUM,
        owner=None,
        rule="builtin:unreadable",
        maybe_applied=False,
        reason=reason,
        recommendation=wording.ADVICE[Class.UNREADABLE],
        fingerprint=fingerprint(Event(workflow="", reason=reason), (), "builtin:unreadable"),
    )


def _without_rules(event: Event, finding: Finding | None) -> tuple[Class, str]:
    if event.class_:
        return event.class_, "event:class"
    if event.side_effects:
        return Class.PARTIAL_EFFECT, "event:side_effects"

    known = finding.diagnosis.class_ if finding else None
    retryable = _retryable(event.error)
    if retryable and known is not Class.TRANSIENT:
        return Class.TRANSIENT, "event:retryable"
    if retryable is False and known in (None, Class.TRANSIENT):
        return Class.PERMANENT, "event:retryable"
    if finding:
        return finding.diagnosis.class_, f"builtin:{finding.diagnosis.name}"

    if event.ai:
        return Class.AI_UNCERTAINTY, "event:ai"
    if event.reason and not event.error:
        return Class.BUSINESS, "event:reason"
    return Class.UNKNOWN, "builtin:unknown"


def _route(class_: Class, ruled: Route | None) -> Route:
    if ruled and not (ruled is Route.RETRY and class_ is Class.UNKNOWN):
        return ruled
    return Route.RETRY if class_ is Class.TRANSIENT else REVIEW_ROUTES[class_]


def _retryable(error: Error | None) -> bool | None:
    """The outermost word on it, since a wrapper is written knowing its cause."""
    while error and error.retryable is None:
        error = error.cause
    return error.retryable if error else None


def _maybe_applied(event: Event, class_: Class, finding: Finding | None, then: Then) -> bool:
    stated = {each.maybe_applied for each in event.error.chain()} if event.error else set()
    if True in stated or then.maybe_applied:
        return True
    if False in stated:
        return False
    if class_ is Class.UNCERTAIN_OUTCOME:
        return True
    retryable = _retryable(event.error)
    if (event.side_effects or class_ is Class.PARTIAL_EFFECT) and not retryable:
        return True
    if then.maybe_applied is False:
        return False
    if finding:
        return finding.maybe_applied
    return (event.error is not None or class_ is Class.UNKNOWN) and not retryable
