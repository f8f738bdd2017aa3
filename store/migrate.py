"""Bringing a store's schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from store.database import Database, StoreSetupError


def migrate(database: Database) -> None:
    """In one transaction, so a crash leaves the old schema and routers may start together."""
    config = Config()
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    with database.writing() as connection:
        database.lock_schema(connection)
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise StoreSetupError(
                f"the store was written by a newer release, or by another program ({error})"
            ) from None
