"""Correcting a payload: its fields, then the differences, and only then sending it."""

from collections.abc import Sequence
from functools import cached_property
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from console.api.routing import Needs
from console.pages import case as case_page
from console.pages import differences, fields, guesses, values
from console.pages.fields import Field, FieldError
from console.pages.routing import Pages
from console.pages.visit import Visit
from router.cases.refusal import Ground, RefusedError
from router.formats import exact_json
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
        self.guess = guesses.correctable(self.given["shown"])
        self.guessed = {path for path, _ in values.leaves(self.guess)} - {()}
        self.start = guesses.laid_over(self.shown, self.guess)
        try:
            self.edits = fields.edits(visit.form, self.start)
        except ValueError:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "The form's fields are garbled.") from None

    @cached_property
    def stored(self) -> Any:
        """What is sent is made from this, so that what is hidden from the person is kept."""
        payload = self.file.case.payload
        return guesses.laid_over(payload and exact_json.loads(payload), self.guess)

    def changes_from(self, before: Any) -> differences.Rows:
        """Raises FieldError."""
        after = fields.corrected(self.start, self.edits, with_gaps=True)
        before = {} if before is None else before
        return differences.compare(before, after, exactly=True, limit=_DIFFERENCES)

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
        changes = draft.changes_from(draft.start)
        if not changes.rows:
            return _form(draft, RefusedError(Ground.INVALID, "Nothing has been changed yet."))
        if step is None and not refused:
            return case_page.carry_out(visit, case_id, fields.corrected(draft.stored, draft.edits))
    except FieldError as error:
        return _form(draft, RefusedError(Ground.INVALID, str(error)), wrong=error.path)
    except RefusedError as refusal:
        if refusal.ground is Ground.CHANGED:
            return go_on(visit, case_id)  # it changed in this instant, as will now be found
        refused = refusal
    to_payload = draft.changes_from(draft.shown) if draft.guess else None
    return draft.render(
        "differences", refused, changes=changes, to_payload=to_payload, edits=draft.edits
    )


def _form(
    draft: _Draft, refusal: RefusedError | None = None, wrong: values.Path | None = None
) -> Response:
    guessed = [each for each in fields.of(draft.guess)[0] if each.path in draft.guessed]
    listed, is_whole = fields.of(draft.start, draft.stored)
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
