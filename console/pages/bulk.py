"""Acting on a whole group: the count first, and then the progress."""

from http import HTTPStatus

from starlette.responses import Response

from console.api import bulk_actions, problems
from console.api.routing import Needs
from console.pages import offers, orders, rows, words
from console.pages.routing import Pages
from console.pages.selection import Selection
from console.pages.visit import Visit
from router.cases.refusal import Ground, RefusedError
from router.times import rfc3339
from schemas.orders import BulkOrder
from schemas.vocabulary import Action
from store import bulk, selection

pages = Pages()

OFFERED = [each for each in words.ACTIONS if each is not Action.CONFIRM_APPLIED]


@pages.get("/bulk-actions/new", Needs.OWNER)
def preview(visit: Visit) -> Response:
    return _preview(visit, None)


@pages.post("/bulk-actions/new")
def start(visit: Visit) -> Response:
    context, wanted = visit.context, _chosen(visit, visit.form.get("until")).members(visit.actor)
    try:
        order = orders.read(
            visit, BulkOrder, filter=wanted, expected=visit.form.get("expected", "")
        )
        chosen = selection.select(context.database, order, visit.actor, context.policy)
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


def _chosen(visit: Visit, until: str | None) -> Selection:
    """Cases that open after the count has been shown are left out."""
    ticked = [("case_id", each) for each in visit.query.getlist("case_id")]
    queue = Selection.parse(visit.query.get("queue", ""))
    kept = queue.but(view=queue.view, until=queue.get("until") or until)
    return Selection.of([*kept.but(case_id=None).pairs, *ticked]) if ticked else kept


def _preview(visit: Visit, refusal: RefusedError | None) -> Response:
    context, until = visit.context, rfc3339(visit.now + 1)
    wanted = _chosen(visit, until).members(visit.actor)
    order = BulkOrder.model_validate(
        {"action": visit.query.get("action"), "filter": wanted, "dry_run": True}
    )
    chosen = selection.select(context.database, order, visit.actor, context.policy)
    problem = refusal and problems.describe(refusal)
    return visit.render(
        "bulk_preview",
        problem.status if problem else HTTPStatus.OK,
        problem=problem and problem.detail,
        has_changed=refusal and refusal.ground is Ground.CHANGED,
        offer=offers.offer(order.action),
        chosen=chosen,
        sample=rows.read(visit, chosen.sample).values(),
        until=until,
        selection=Selection.parse(visit.query.get("queue", "")),
        owners=context.policy.owners.names(),
    )
