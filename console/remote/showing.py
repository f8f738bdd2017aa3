"""The API's answers about cases, for a terminal."""

from collections.abc import Iterable
from typing import Any

import click

from console import display
from router.formats import exact_json
from router.text import brief, printable

Answer = dict[str, Any]

_FACTS = (
    *("state", "revision", "class", "category", "severity", "owner", "acknowledged_by", "due_at"),
    *("reason", "recommendation", "actions", "reference", "review_at", "root_cause", "rule"),
    *("fingerprint", "previous_case_id", "attempt", "error", "evidence", "ai", "completed_steps"),
    *("side_effects", "context", "payload", "url"),
)
_SHOWN_CHARACTERS = 2000


def as_json(answer: Any) -> None:
    click.echo(exact_json.dumps(answer))


def line(text: str) -> None:
    click.echo(printable(text))


def cases(items: Iterable[Answer]) -> None:
    rows = [
        [
            [case["case_id"], display.subject(case)],
            [state(case), case["class"]],
            [case["owner"], time(case.get("due_at"))],
            [brief(case["reason"], 300)],
        ]
        for case in items
    ]
    if rows:
        display.show_table(["Case", "State", "Owner, due", "Why"], rows, whole_first=True)
    else:
        display.say("No case matches.")


def case(shown: Answer) -> None:
    line(f"{shown['case_id']}  {display.subject(shown)}")
    facts = shown | {"state": state(shown), "actions": ", ".join(shown["actions"])}
    for name in _FACTS:
        if facts.get(name) not in (None, ""):
            line(f"  {name + ':':18}{brief(exact_json.as_text(facts[name]), _SHOWN_CHARACTERS)}")
    history(shown["history"])


def history(entries: Iterable[Answer]) -> None:
    rows = [
        [
            [str(entry["revision"])],
            [time(entry["at"]), entry["actor"]],
            [entry["kind"], entry["state"]],
            [entry["summary"], entry.get("note", ""), *_correction(entry)],
        ]
        for entry in entries
    ]
    display.show_table(["#", "When, who", "What", "Why"], rows)


def state(shown: Answer) -> str:
    return ", ".join([shown["state"], *(name for name in ("held", "overdue") if shown[name])])


def time(written: str | None) -> str:
    return f"{written[:10]} {written[11:19]}Z" if written else ""


def _correction(entry: Answer) -> list[str]:
    return [
        f"{name}: {brief(exact_json.as_text(entry[name].get('payload')))}"
        for name in ("before", "after")
        if name in entry
    ]
