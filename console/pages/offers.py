"""Which of a case's actions this person is offered, and which of them come first."""

from typing import Any, NamedTuple

from console.pages import guesses, words
from router.cases import details
from router.cases.actions import TABLE
from router.cases.authority import Actor
from router.cases.case import Case
from schemas.vocabulary import WITH_A_PERSON, Action, Class, State

_JUDGED = (Class.BUSINESS, Class.AI_UNCERTAINTY)  # running the step again would change nothing
_REWORDED = {
    (Action.APPROVE, Class.AI_UNCERTAINTY): (
        "Approve the guess",
        "The workflow carries on with it.",
    ),
    (Action.RETRY, Class.UNREADABLE): ("Read it again", "Under the present policy."),
}


class Offer(NamedTuple):
    action: Action
    label: str
    means: str
    key: str
    needs: tuple[str, ...]


class Offers(NamedTuple):
    first: list[Offer]
    others: list[Offer]
    for_a_correction: list[Offer]  # empty if it cannot be corrected
    corrects_a_guess: bool


def offer(action: Action, class_: Class | None = None) -> Offer:
    label, means, key = words.ACTIONS[action]
    if class_:
        label, means = _REWORDED.get((action, class_), (label, means))
    return Offer(action, label, means, key, TABLE[action].needs)


def to(actor: Actor, case: Case, shown: dict[str, Any]) -> Offers:
    allowed = {*shown["actions"]} if actor.acts_for(case.owner) else set()
    if case.acknowledged_by == actor.name:
        allowed.discard(Action.ACKNOWLEDGE)
    first = [each for each in _likeliest(case, shown) if each in allowed]
    others = [each for each in words.ACTIONS if each in allowed and each not in first]
    # A corrected input is run through the step again. A corrected guess takes the step's place.
    sending = [Action.RETRY, Action.APPROVE, Action.FALLBACK]
    sending.sort(key=lambda each: not (each is Action.APPROVE and "ai" in shown))
    # Not from what is shown, since a payload that is hidden is shown with no encoding.
    is_editable = case.class_ is not Class.UNREADABLE and not details.is_binary(case)
    return Offers(
        [offer(each, case.class_) for each in first],
        [offer(each, case.class_) for each in others],
        [offer(each) for each in sending if each in allowed and is_editable],
        corrects_a_guess=bool(guesses.correctable(shown)),
    )


def _likeliest(case: Case, shown: dict[str, Any]) -> list[Action]:
    if not case.is_open:
        return [Action.REOPEN]
    undo = [Action.COMPENSATE] if case.class_ is Class.PARTIAL_EFFECT else []
    if case.state is State.RETRY_SCHEDULED and not shown["held"]:
        return [Action.RETRY, Action.COMMENT]
    if case.state not in WITH_A_PERSON:
        return [Action.COMMENT]
    if shown["held"]:
        return [Action.CONFIRM_APPLIED, Action.CONFIRM_NOT_APPLIED, *undo]
    onward = Action.APPROVE if case.class_ in _JUDGED else Action.RETRY
    return [onward, Action.FALLBACK, *undo, Action.REJECT]
