"""`run` and `dev`: the service."""

import asyncio
import gc
import os
import shlex
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, NoReturn

import click
import structlog

from console import display, options
from console.commands.token import opened_store
from console.local.kafka import local_kafka
from console.local.programs import SetupError
from consumers import logs
from consumers.settings import Settings
from router.policy.policy import Policy
from schemas.vocabulary import Role

# Within Kubernetes' default grace of 30 s, even with a thread stuck on a dead database.
_EXIT_WITHIN = 20


@click.command()
@options.settings_options()
def run(**given: Any) -> None:
    """Run the service until SIGTERM or Ctrl-C. SIGHUP reloads the policy."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the service can take it
    settings = options.read_settings(given)
    try:
        policy = options.read_policy(settings)
    except click.ClickException as error:
        logs.configure(settings.log_level)
        _refuse(error.message)
    _serve(settings, policy)


@click.command()
@options.settings_options("policy", "topic_prefix", "http_address", "metrics_address", "log_level")
def dev(**given: Any) -> None:
    """Run the service on a local Kafka that it starts. Nothing is kept afterwards."""
    policy = options.read_policy(options.read_settings(given))
    with playground(given, port=9092) as settings:
        display.say(_things_to_try(settings, _admin_token(settings)))
        _serve(settings, policy)


def _admin_token(settings: Settings) -> str:
    from store import tokens

    with opened_store(settings) as database:
        return tokens.create(database, "developer", [Role.ADMIN])


def _things_to_try(settings: Settings, token: str) -> str:
    program = "exception-router" if shutil.which("exception-router") else shlex.quote(sys.argv[0])
    events = shlex.quote(str(files("examples") / "events.jsonl"))
    commands = [f"{program} {each}" for each in (f"emit {events}", "cases list", "tail")]
    commands.insert(0, f"export EXR_TOKEN={token}")
    if settings.http_address != Settings().http_address:
        commands.insert(0, f"export EXR_HTTP_ADDRESS={settings.http_address}")
    if not settings.bootstrap_servers.endswith(":9092"):
        commands.insert(0, f"export EXR_BOOTSTRAP_SERVERS={settings.bootstrap_servers}")
    return "\n  ".join(["Ctrl-C stops it. In another terminal, try:", *commands])


@contextmanager
def playground(given: dict[str, Any], port: int = 0) -> Iterator[Settings]:
    """Settings for a new local Kafka and a new store, both removed afterwards."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with (
            local_kafka(display.say, port=port) as broker,
            tempfile.TemporaryDirectory(prefix="exception-router-") as folder,
        ):
            own = {
                "bootstrap_servers": broker.bootstrap_servers,
                "store": f"sqlite:///{folder}/store.db",
            }
            yield options.read_settings(given | own)
    except SetupError as error:
        raise click.ClickException(str(error)) from None


def _refuse(problem: str) -> NoReturn:
    structlog.get_logger().error("cannot_run", problem=problem)
    raise SystemExit(2) from None


def _serve(settings: Settings, policy: Policy) -> None:
    from console.api.server import serve_http
    from consumers.service import CannotRunError, Service

    async def until_signalled() -> None:
        service = Service(settings, policy, serve_http)

        def stop() -> None:
            service.stop()
            last_resort = threading.Timer(_EXIT_WITHIN, os._exit, [1])
            last_resort.daemon = True
            last_resort.start()

        on_terminal = sys.stderr.isatty()

        def hang_up() -> None:
            """The same signal says that a terminal has been closed."""
            (stop if on_terminal and not sys.stderr.isatty() else service.reload)()

        handlers = {signal.SIGTERM: stop, signal.SIGINT: stop, signal.SIGHUP: hang_up}
        for each, handler in handlers.items():
            asyncio.get_running_loop().add_signal_handler(each, handler)
        try:
            await service.run()
        finally:
            stop()

    logs.configure(settings.log_level)
    # A batch makes many short-lived objects and almost no cycles. By default the collector would
    # walk each batch dozens of times, and every module with it.
    gc.freeze()
    gc.set_threshold(200_000)
    try:
        asyncio.run(until_signalled())
    except CannotRunError as error:
        _refuse(str(error))
    except Exception as error:
        structlog.get_logger().error("crashed", **logs.without_data(error))
        raise SystemExit(1) from None
