"""The `exception-router` command."""

import click

from console.commands import demo, emit, route, serve, tail


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="exception-router")
def main() -> None:
    """Routes workflow failures: retries what is safe, and gives the rest an owner."""


for command in (serve.run, serve.dev, demo.demo, route.route, emit.emit, tail.tail):
    main.add_command(command)
