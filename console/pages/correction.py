"""Correcting a payload: its fields, then the differences, and only then sending it."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from console.api.routing import Needs
from console.pages import case as case_page
from console.pages import differences, fields, values
from console.pages.fields import Field, FieldError
from console.pages.routing import Pages
from console.pages.visit import Visit
from router.cases.refusal import Ground, RefusedError
from router.formats import exact_json
from router.redaction.redaction import HIDDEN
from store import histories

pages = Pages()

_DIFFERENCES = 1000


class _Draft:
    """A case as this person sees it, with what they have typed."""

    def __init__(self, visit: Visit, case_id: str) -> None:
        self.visit = visit
        self.file = histories.read(visit.context.database, case_id, visit.actor)
        self.given = case_page.about(visit, self.file, None)
        self.shown = self.given["shown"].get("payload")
        self.guess = _guess(self.given["shown"])
        self.guessed = {path for path, _ in values.leaves(self.guess)} - {()}
        self.start = fields.with_guess(self.shown, self.guess) if self.guess else self.shown
        try:
            self.edits = fields.edits(visit.form, self.start)
        except ValueError:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "The form's fields are garbled.") from None

    def applied_to(self, payload: Any) -> Any:
        """Once a part of the guess is corrected, all of it goes into the payload."""
        touched = {each.path[:1] for each in self.edits} & {path[:1] for path in self.guessed}
        start = fields.with_guess(payload, self.guess) if touched else payload
        return fields.corrected(start, self.edits)

    def render(self, template: str, refusal: RefusedError | None, **more: Any) -> Response:
        given = case_page.about(self.visit, self.file, refusal) if refusal else self.given
        status = given["setback"].status if refusal else HTTPStatus.OK
        return self.visit.render(template, status, **given, **more)


@pages.get("/cases/{case_id}/correct", Needs.OWNER)
def begin(visit: Visit, case_id: str) -> Response:
    draft = _Draft(visit, case_id)
    if not draft.given["offers"].for_a_correction:
        return visit.redirect(draft.given["sitting"].url(case_id))
    return _form(draft)


@pages.post("/cases/{case_id}/correct")
def go_on(visit: Visit, case_id: str) -> Response:
    draft = _Draft(visit, case_id)
    case, step = draft.file.case, visit.form.get("step")
    if not draft.given["offers"].for_a_correction:
        refusal = RefusedError(Ground.NOT_ALLOWED, "This case cannot be corrected now.")
        return case_page.page(visit, case_id, refusal)
    refused = None
    if visit.form.get("revision") != str(case.revision):
        refused = RefusedError(Ground.CHANGED, "The case has changed.")
    if step in ("begin", "edit"):
        return _form(draft, refused)
    try:
        before = differences.ABSENT if draft.shown is None else draft.shown
        after = draft.applied_to(draft.shown)
        changes = differences.compare(before, after, exactly=True, limit=_DIFFERENCES)
        if not (draft.edits and changes.rows):
            return _form(draft, RefusedError(Ground.INVALID, "Nothing has been changed yet."))
        if step is None and not refused:
            # Made from the stored payload, so that what is hidden from this person is kept.
            stored = exact_json.loads(case.payload) if case.payload else None
            return case_page.carry_out(visit, case_id, draft.applied_to(stored))
    except FieldError as error:
        return _form(draft, RefusedError(Ground.INVALID, str(error)), wrong=error.path)
    except RefusedError as refusal:
        if refusal.ground is Ground.CHANGED:
            return go_on(visit, case_id)  # it changed in this instant, as will now be found
        refused = refusal
    return draft.render("differences", refused, changes=changes, edits=draft.edits)


def _form(
    draft: _Draft, refusal: RefusedError | None = None, wrong: values.Path | None = None
) -> Response:
    guessed = [each for each in fields.of(draft.guess)[0] if each.path in draft.guessed]
    listed, is_whole = fields.of(draft.start)
    rows = _with_edits([*guessed, *listed], draft.edits)
    return draft.render(
        "correct",
        refusal,
        guessed=[each for each in rows if each.path in draft.guessed],
        others=[each for each in rows if each.path not in draft.guessed],
        is_whole=is_whole,
        wrong=wrong,
    )


def _with_edits(listed: Sequence[Field], edits: Sequence[Field]) -> list[Field]:
    rows = {each.path: each for each in listed}
    for each in edits:
        original = rows.get(each.path, each)
        rows[each.path] = each._replace(was=original.was, hint=original.hint)
    return list(rows.values())


def _guess(shown: dict[str, Any]) -> dict[str, Any]:
    """The members of an AI's guess that a correction can put into the payload."""
    guess, payload = shown.get("ai", {}).get("best_guess"), shown.get("payload")
    if guess is None or not isinstance(payload, dict | None):
        return {}
    members = guess if isinstance(guess, dict) else {"best_guess": guess}
    settled = payload if payload and shown.get("payload_revision") else ()  # by an earlier one
    return {
        name: value
        for name, value in members.items()
        if name not in settled and HIDDEN.encode() not in exact_json.dumps({name: value})
    }
