"""Runs the API on a thread and an event loop of its own, so that neither holds up the other."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from socket import socket

import uvicorn
from anyio import to_thread

from console.api.app import create_app
from consumers.context import Context

_CONNECTIONS = 500
_THREADS = 16  # fewer than the store has connections to spare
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
    serving = asyncio.wrap_future(thread.submit(asyncio.run, _serve(server, listener.dup())))
    try:
        while not (context.stopping or serving.done()):
            await asyncio.wait([serving], timeout=0.1)
    finally:
        server.should_exit = True
        thread.shutdown(wait=False)
    await serving


async def _serve(server: uvicorn.Server, listener: socket) -> None:
    to_thread.current_default_thread_limiter().total_tokens = _THREADS  # each loop has its own
    await server.serve([listener])
