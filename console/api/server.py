"""Runs the API on a thread and an event loop of its own, so that neither holds up the other."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from socket import socket

import uvicorn

from console.api.app import create_app
from consumers.context import Context

_CONNECTIONS = 500
_GRACE = 3  # seconds for the requests in hand


async def serve_http(context: Context, listener: socket) -> None:
    config = uvicorn.Config(
        create_app(context),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,  # a proxy is trusted by the address that it really connects from
        limit_concurrency=_CONNECTIONS,
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    thread = ThreadPoolExecutor(1, "http")
    serving = asyncio.wrap_future(thread.submit(server.run, [listener.dup()]))
    try:
        while not (context.stopping or serving.done()):
            await asyncio.wait([serving], timeout=0.1)
    finally:
        server.should_exit = True
        thread.shutdown(wait=False)
    await serving
