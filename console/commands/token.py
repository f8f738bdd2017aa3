"""`token`: API tokens. These commands open the store itself, so they need no token."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click
import orjson

from console import display, options
from consumers.settings import Settings
from router.text import label
from router.times import rfc3339
from schemas.durations import parse_duration
from schemas.limits import MAX_LABEL

if TYPE_CHECKING:
    from store.database import Database


@click.group()
def token() -> None:
    """Create, list and revoke API tokens, in the store."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    "roles",
    multiple=True,
    required=True,
    help="An owner's name, or admin, viewer or sender. Repeat it, or use commas, for several.",
)
@click.option("--expires-in", metavar="DURATION", help="Like 90d. Default: never.")
@options.settings_options("store")
def create(name: str, roles: tuple[str, ...], expires_in: str | None, **given: Any) -> None:
    """Print a new token, which cannot be shown again. Its actions are recorded under NAME."""
    from store import tokens

    listed = [each.strip() for each in ",".join(roles).split(",")]
    for what, text in (("NAME", name), *(("--role", each) for each in listed)):
        if not text.strip() or label(text) != text:
            raise click.BadParameter(
                f"must be 1 to {MAX_LABEL} printable characters", param_hint=what
            )
    if name == "router":
        raise click.BadParameter("the history gives that name to the router", param_hint="NAME")
    try:
        lifetime = None if expires_in is None else parse_duration(expires_in)
    except ValueError as problem:
        raise click.BadParameter(str(problem), param_hint="--expires-in") from None
    with opened_store(options.read_settings(given)) as database:
        click.echo(tokens.create(database, name, listed, lifetime))


@token.command("list")
@click.option("--json", "as_json", is_flag=True, help="One line of JSON for each.")
@options.settings_options("store")
def list_tokens(as_json: bool, **given: Any) -> None:
    """List the tokens' names and roles."""
    from store import tokens

    with opened_store(options.read_settings(given)) as database:
        found = [each._asdict() for each in tokens.every(database)]
    times = ("created_at", "expires_at", "revoked_at")
    shown = [each | {name: each[name] and rfc3339(each[name]) for name in times} for each in found]
    if as_json:
        for each in shown:
            click.echo(orjson.dumps(each))
        return
    rows = [
        [[each["id"]], [each["name"]], each["roles"], *([(each[t] or "")[:10]] for t in times)]
        for each in shown
    ]
    display.show_table(["Id", "Name", "Roles", "Created", "Expires", "Revoked"], rows, spaced=False)


@token.command()
@click.argument("id_or_name")
@options.settings_options("store")
def revoke(id_or_name: str, **given: Any) -> None:
    """Revoke one token by its id, or every token with a name. It holds at once."""
    from store import tokens

    with opened_store(options.read_settings(given)) as database:
        count = tokens.revoke(database, label(id_or_name))
    if not count:
        raise click.ClickException("no token that is still in force has that id or name")
    click.echo(f"Revoked {count}.")


@contextmanager
def opened_store(settings: Settings) -> Iterator["Database"]:
    from store.database import StoreSetupError, StoreUnavailableError
    from store.engines import open_database
    from store.migrate import migrate

    try:
        with closing(open_database(settings.store, as_router=False)) as database:
            migrate(database)
            yield database
    except (StoreSetupError, StoreUnavailableError) as error:
        raise click.ClickException(f"{error} (check EXR_STORE)") from None
