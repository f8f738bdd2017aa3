"""Celery: a task event."""

import re

from router.formats import errors, traces
from router.formats.drafts import Draft, Members, Skipped, at, name_at
from router.text import brief

_REPR = re.compile(r"<?([A-Za-z_][\w.]{0,200})\(")


def recognises(given: Members) -> bool:
    kind = name_at(given, "type")
    if kind.startswith("task-"):
        return "uuid" in given
    return kind.startswith("worker-") and "hostname" in given


def read(given: Members) -> Draft | Skipped:
    kind, task, moment = (name_at(given, each) for each in ("type", "uuid", "timestamp"))
    if kind == "task-retried":
        return Skipped("Celery is still retrying it")
    if kind not in ("task-failed", "task-succeeded"):
        return Skipped(f"it is a Celery event that ends no task ({brief(kind, 40)})")
    event: Members = {
        "id": moment and f"{task}/{moment}",  # all of a task's events have its uuid
        "workflow": at(given, "name"),  # only if a relay has copied it from task-received
        "run_id": task,
        "occurred_at": moment,
    }
    if kind == "task-succeeded":
        return Draft(event | {"outcome": "succeeded"}, "celery")
    error = _error(name_at(given, "exception"), at(given, "traceback"))
    return Draft(event | {"error": error or errors.NO_DETAILS}, "celery")


def _error(exception: str, traceback: object) -> Members:
    """`exception` is a repr. The traceback has the same message without the quotes."""
    named = _REPR.match(exception)
    error = errors.assemble(named and named[1], stack=traceback)
    if exception and "message" not in error:
        error["message"] = traces.unquoted(exception[named.end() - 1 :]) if named else exception
    return error
