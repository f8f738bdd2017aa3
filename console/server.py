"""Serves the API and the pages on a thread of their own, so that they hold up no routing."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from socket import socket

import uvicorn
from anyio import to_thread
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from console.api import app as api
from console.pages import app as pages
from consumers.context import Context

_CONNECTIONS = 500
_THREADS = 16  # fewer than the store has connections to spare
_GRACE = 3  # seconds for the requests in hand
_API_PATHS = ("/api/", "/openapi.json")
# Senders' text is in most answers, and no browser may run it or keep it.
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


async def serve_http(context: Context, listener: socket, link_token: str | None = None) -> None:
    """`link_token` is the one token, if any, that may sign a browser in from a link."""
    config = uvicorn.Config(
        _application(context, link_token),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,  # a proxy is trusted by the address that it really connects from
        limit_concurrency=_CONNECTIONS,
        timeout_graceful_shutdown=_GRACE,
    )
    thread = ThreadPoolExecutor(1, "http")
    serving = thread.submit(asyncio.run, _serve(_Server(config, context), listener.dup()))
    thread.shutdown(wait=False)
    await asyncio.wrap_future(serving)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, context: Context) -> None:
        super().__init__(config)
        self._context = context

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second to see if it should stop."""
        stopped = asyncio.wrap_future(self._context.stopped)
        while not stopped.done():
            await self.on_tick(0)  # renews the Date header
            await asyncio.wait([stopped], timeout=1)


def _application(context: Context, link_token: str | None) -> ASGIApp:
    reporting = asyncio.Lock()  # one report at a time, whoever asks
    for_programs = api.create_app(context, reporting)
    for_people = pages.create_app(context, reporting, link_token)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                context.metrics.http_requests.labels(f"{message['status'] // 100}xx").inc()
            await send(message)

        app = for_programs if scope["path"].startswith(_API_PATHS) else for_people
        await app(scope, receive, marked)

    return application


async def _serve(server: uvicorn.Server, listener: socket) -> None:
    to_thread.current_default_thread_limiter().total_tokens = _THREADS  # each loop has its own
    await server.serve([listener])
