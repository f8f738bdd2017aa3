"""Acting on a whole group: the count first, and then the progress."""

from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from console.api import bulk_actions, problems
from console.api.routing import Needs
from console.pages import offers, orders, rows, words
from console.pages.routing import Pages
from console.pages.selection import Selection
from console.pages.visit import Visit
from router.cases.refusal import Ground, RefusedError
from schemas.orders import BulkOrder
from schemas.vocabulary import Action, State
from store import bulk, selection

pages = Pages()

OFFERED = [each for each in words.ACTIONS if each is not Action.CONFIRM_APPLIED]


@pages.get("/bulk-actions/new", Needs.OWNER)
def preview(visit: Visit) -> Response:
    return _preview(visit, None)


@pages.post("/bulk-actions/new")
def start(visit: Visit) -> Response:
    context, as_of = visit.context, visit.form.get("as_of", "")
    try:
        order = orders.read(visit, BulkOrder, filter=_filter(visit))
        shown_at = int(as_of) if as_of.isdecimal() and len(as_of) < 16 else 0
        chosen = selection.select(context.database, order, visit.actor, context.policy, shown_at)
        if chosen.mark != visit.form.get("mark"):
            raise RefusedError(Ground.CHANGED, "These are not the cases that were shown.")
        started = bulk_actions.start(context, order, visit.actor, chosen)
    except RefusedError as refusal:
        return _preview(visit, refusal)
    return visit.redirect(visit.url(f"bulk-actions/{started.id}"))


@pages.get("/bulk-actions")
def latest(visit: Visit) -> Response:
    return visit.render("bulk_actions", jobs=bulk.latest(visit.context.database, visit.actor))


@pages.get("/bulk-actions/{bulk_id}")
def progress(visit: Visit, bulk_id: str) -> Response:
    job = bulk.progress(visit.context.database, bulk_id, visit.actor)
    cause = Selection.of(("fingerprint", each) for each in job.filter.get("fingerprint", ()))
    return visit.render("bulk_progress", job=job, cause=cause)


@pages.post("/bulk-actions/{bulk_id}")
def stop(visit: Visit, bulk_id: str) -> Response:
    job = bulk.cancel(visit.context.database, bulk_id, visit.actor)
    return visit.redirect(visit.url(f"bulk-actions/{job.id}"))


def _filter(visit: Visit) -> dict[str, Any]:
    members = Selection.parse(visit.query.get("queue", "")).members(visit.actor)
    members.setdefault("state", [*State])  # the API refuses a filter that says nothing
    return members | ({"case_id": ticked} if (ticked := visit.query.getlist("case_id")) else {})


def _preview(visit: Visit, refusal: RefusedError | None) -> Response:
    context = visit.context
    order = BulkOrder.model_validate(
        {"action": visit.query.get("action"), "filter": _filter(visit), "dry_run": True}
    )
    chosen = selection.select(context.database, order, visit.actor, context.policy, visit.now)
    problem = refusal and problems.describe(refusal)
    return visit.render(
        "bulk_preview",
        problem.status if problem else HTTPStatus.OK,
        problem=problem and problem.detail,
        has_changed=refusal and refusal.ground is Ground.CHANGED,
        offer=offers.offer(order.action),
        chosen=chosen,
        sample=rows.read(visit, chosen.sample).values(),
        selection=Selection.parse(visit.query.get("queue", "")),
        owners=context.policy.owners.names(),
    )
