"""Dependencies: which retries are being held back, and pausing and resuming them."""

from starlette.responses import Response

from console.api import gates
from console.api.routing import Needs
from console.pages.routing import Pages
from console.pages.visit import Visit
from router.cases.refusal import Ground, RefusedError
from schemas.limits import MAX_TEXT
from schemas.orders import PauseOrder
from schemas.vocabulary import GateKind
from store import pauses

pages = Pages()


@pages.get("/dependencies")
def show(visit: Visit) -> Response:
    context = visit.context
    listed = {kind: pauses.listed(context.database, kind, context.policy) for kind in GateKind}
    return visit.render("dependencies", listed=listed)


@pages.post("/dependencies", Needs.ADMIN)
def change(visit: Visit) -> Response:
    form = visit.form
    # A row's name is sent as it is; a typed one may have stray spaces.
    kind, name = form.get("kind", ""), form.get("name") or form.get("typed", "").strip()
    if kind not in tuple(GateKind) or not 0 < len(name) <= MAX_TEXT:
        raise RefusedError(Ground.INVALID, "Name a dependency or a workflow.")
    if form.get("action") == "resume":
        gates.resume(visit.context, GateKind(kind), name, visit.actor)
    else:
        note = PauseOrder(note=form.get("note")).note
        gates.pause(visit.context, GateKind(kind), name, note, visit.actor)
    return visit.redirect(visit.url("dependencies"))
