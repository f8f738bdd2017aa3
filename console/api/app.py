"""The routes put together, with what is true of every answer."""

import asyncio
from functools import cache
from http import HTTPStatus
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from console.api import bulk_actions, cases, events, openapi, people, problems, reports
from console.api.routing import PREFIX, reply
from consumers.context import Context
from consumers.metrics import Metrics
from router.cases.refusal import RefusedError
from store.database import StoreUnavailableError

# Senders' text is in most answers, and no browser may run it or keep it.
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
}


def with_routes() -> FastAPI:
    app = FastAPI(openapi_url=None, generate_unique_id_function=lambda route: route.name)
    for routes in (
        *(events.sending, cases.reading, cases.acting, bulk_actions.acting, bulk_actions.reading),
        *(reports.reading, people.reading, people.anyone, cases.erasing),
    ):
        app.include_router(routes)
    return app


def create_app(context: Context) -> ASGIApp:
    app = with_routes()
    app.state.context, app.state.reporting = context, asyncio.Lock()
    document = cache(lambda: openapi.document(app))

    @app.get("/openapi.json", include_in_schema=False)
    def describe() -> Response:
        """It holds no data, so it needs no identity."""
        return reply(document())

    @app.get("/cases/{case_id}", include_in_schema=False)
    def follow_link(case_id: str) -> Response:
        path = f"..{PREFIX}/cases/{quote(case_id, safe='')}"
        return RedirectResponse(path, HTTPStatus.TEMPORARY_REDIRECT)

    def answer(_request: Request, error: Exception) -> Response:
        return problems.answer(error)

    expected = (HTTPException, RequestValidationError, RefusedError, StoreUnavailableError)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, answer)
    return _observed(app, context.metrics)


def _observed(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    async def observed(scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                metrics.http_requests.labels(f"{message['status'] // 100}xx").inc()
            await send(message)

        await app(scope, receive, marked)

    return observed
