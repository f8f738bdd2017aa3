"""`route`: where events would go, with no broker and no store."""

import time
from collections.abc import Iterator
from typing import Any, BinaryIO

import click

from console import display, options
from router.cases.preview import preview
from router.formats import exact_json, files, values
from router.formats.decode import Report, Unreadable, decode
from router.policy.policy import Policy
from router.records import Record
from router.text import brief


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="One line of JSON for each event.")
@click.option("--now", type=values.instant, metavar="TIME", help="Decide as if it were this time.")
@options.topic_option
@options.settings_options("policy", "topic_prefix")
def route(file: BinaryIO, as_json: bool, now: int | None, topic: str | None, **given: Any) -> None:
    """Show where each event in FILE would go, and why. Needs no broker.

    FILE is JSON or JSON Lines; - is standard input. No state is kept, so each event is treated as
    the first for its item.
    """
    settings = options.read_settings(given)
    policy = options.read_policy(settings)
    source = options.choose_source(settings, policy, topic)
    now = now or time.time_ns() // 1_000_000

    rows = []
    for offset, (line, value) in enumerate(files.split(file.read())):
        record = Record(settings.topic(source.topic), 0, offset, None, value)
        for answer in _answers(record, source.workflow, policy, now):
            if as_json:
                click.echo(answer)
            else:
                rows.append(_row(line, exact_json.loads(answer)))
    if not as_json:
        display.show_table(["Line", "Event", "Route", "Why"], rows)


def _answers(record: Record, workflow: str | None, policy: Policy, now: int) -> Iterator[bytes]:
    for decoded in decode(record, now=now, workflow=workflow):
        if isinstance(decoded, Unreadable):
            yield exact_json.dumps(display.unreadable(decoded.reason))
        elif not isinstance(decoded, Report):
            yield _skipped(decoded.why)
        elif outgoing := preview(decoded, policy, now):
            yield outgoing.value
        else:
            yield _skipped(f"it reports the outcome {decoded.event.outcome}, not a failure")


def _skipped(why: str) -> bytes:
    return exact_json.dumps({"route": None, "skipped": why})


def _row(line: int, answer: dict[str, Any]) -> list[list[str]]:
    why = [answer.get(name, "") for name in ("skipped", "reason", "recommendation")]
    return [
        [str(line)],
        [display.subject(answer)],
        [answer["route"] or "skipped", display.standing(answer)],
        [brief(each, 600) for each in why],
    ]
