"""`schema`: the contract, for editors, validators and code generators."""

import json

import click

from schemas import asyncapi, json_schemas

DOCUMENTS = {
    "event": json_schemas.event,
    "packet": json_schemas.packet,
    "policy": json_schemas.policy,
    "examples": json_schemas.examples,
    "asyncapi": asyncapi.document,
}


@click.command()
@click.argument("name", type=click.Choice(list(DOCUMENTS)))
def schema(name: str) -> None:
    """Print a JSON Schema, or the AsyncAPI document."""
    click.echo(json.dumps(DOCUMENTS[name](), indent=2))
