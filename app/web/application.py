"""`create_app`: the service as an ASGI app."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.requests import ClientDisconnect

from ...fsm import CommandError, Controller, UnknownRun
from ...phases import Budget
from ...store import StoreError
from . import api, desk, inspection, pages, steering
from .access import Access, Identify, Served, Tokens
from .ag_ui import route as ag_ui
from .errors import UNAVAILABLE, Busy, Forbidden, Limited, TooLong, for_caller
from .mcp_server import Endpoint, build_server
from .request_checks import RequestChecks
from .service import MAX_MESSAGE, MAX_QUEUE, Service
from .traces import Traces

MAX_BODY = 256 * 1024  # Bytes.
STATUS = {
    Forbidden: 403,
    UnknownRun: 404,
    CommandError: 409,
    TooLong: 413,
    Busy: 429,
    ValueError: 422,
}


def create_app(
    controller: Controller,
    *,
    user: Identify | None = None,
    operator: Identify | None = None,
    options: Mapping[str, Any] | None = None,
    hosts: Sequence[str] | None = None,
    origins: Sequence[str] = (),
    image_origins: Sequence[str] = (),
    max_message: int = MAX_MESSAGE,
    max_queue: int = MAX_QUEUE,
    budget: Budget | None = None,
) -> FastAPI:
    """Build an ASGI app that serves a workflow: HTTP API, AG-UI, MCP tool and two pages.

    Run it with an ASGI server, or mount it in your own app. With neither `user` nor `operator`,
    it answers only requests from localhost, and gives them an operator's rights.

    Args:
        controller: The controller whose workflow is served.
        user: A function, async or not, that takes the request and returns the caller's name, or
            None if they are not signed in. Each user sees only their own runs.
        operator: The same kind of function for operators, who may see every run, and approve,
            reject, resolve, correct and signal.
        options: The `options` of every run that it starts.
        hosts: The host names that it answers to, besides localhost. By default any name if `user`
            or `operator` is given, and otherwise none.
        origins: Other sites whose pages may call it or frame the widget.
        image_origins: Where an MCP host should let the widget load images from.
        max_message: The most characters in a message.
        max_queue: The most runs that may be at work or waiting for a worker.
        budget: Limits on each run, which override the workflow's own.
    """
    service = Service(controller, dict(options or {}), max_message, max_queue, budget)
    return build_app(service, Access(user, operator), hosts, origins, image_origins, {})


def build_app(
    service: Service,
    access: Access,
    hosts: Sequence[str] | None,
    origins: Sequence[str],
    image_origins: Sequence[str],
    features: Mapping[str, bool],
) -> FastAPI:
    """The routes and checks around a service. `features` are passed on to the widget."""
    origins = _origins(origins)
    app = FastAPI(
        title=f"phasegate: {service.workflow.name}",
        version=version("phasegate"),
        lifespan=service.sweeping,
        docs_url=None,  # Both of these pages load their code from a CDN.
        redoc_url=None,
        exception_handlers={
            **{kind: partial(_refuse, status) for kind, status in STATUS.items()},
            Limited: _limited,
            RequestValidationError: _malformed,
            StoreError: _unavailable,
            ClientDisconnect: partial(_refuse, 400),  # In the middle of an upload.
        },
    )
    app.state.service, app.state.access = service, access
    app.state.rows = inspection.Rows(service)
    app.state.traces = Traces(service.controller.store, service.workflow)
    app.include_router(api.forms)
    app.include_router(api.router)
    app.include_router(steering.router)
    app.include_router(ag_ui.router)
    app.include_router(inspection.router)
    app.include_router(desk.router)
    app.get("/health")(health)
    app.add_route("/mcp", Endpoint(build_server(service, image_origins), access))  # type: ignore[arg-type]
    tokens = isinstance(access.user, Tokens) and not features.get("public")
    widget = pages.widget(service, "http", tokens=tokens, **features)
    add_page(app, "/", widget, " ".join(["'self'", *origins]))
    add_page(app, "/operator", pages.operator_page(service), "'none'")
    app.add_middleware(
        RequestChecks,
        hosts=None if hosts is None and not access.open else _hosts(hosts or ()),
        origins=origins,
        # JSON can spend 12 bytes on a character.
        max_body=max(MAX_BODY, 12 * service.max_message + 4096),
        on_request=service.keep_sweeping,  # A mounted app gets no lifespan.
    )
    if origins:
        allowed: dict[str, Any] = {"allow_methods": ["GET", "POST"], "allow_headers": ["*"]}
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_credentials=True, **allowed)
    return app


async def health(service: Served) -> dict[str, Any]:
    """200 while the store answers, and 503 otherwise. It needs no token.

    `problems` lists what is wrong with a catalog. The last good one is then still in use.
    `warnings` lists what may have been misread in it, and leaves the status as it is.
    """
    try:
        async with asyncio.timeout(2):  # A probe gives up before the store's own retries do.
            await service.controller.store.backlog(service.workflow.name)
    except TimeoutError:
        raise StoreError("The store did not answer within 2 s.") from None
    found = await asyncio.to_thread(service.presenter.catalog_health, service.options)
    status = "degraded" if found.get("problems") else "ok"
    return {"status": status} | {name: lines for name, lines in found.items() if lines}


def add_page(app: FastAPI, path: str, page: pages.Page, framers: str) -> None:
    """The pages hold no data, so anyone may load them: they ask for a token if they need one."""
    headers = {
        "Content-Security-Policy": f"{page.policy}; frame-ancestors {framers}",
        "Referrer-Policy": "same-origin",
    }

    async def show(_: Request) -> HTMLResponse:
        return HTMLResponse(page.html, headers=headers)

    app.add_route(path, show)


def _hosts(names: Sequence[str]) -> set[str]:
    for name in names:
        if isinstance(names, str) or not re.fullmatch(r"[\w.-]+|\[[\da-fA-F:]+\]", name):
            raise ValueError(f"List hosts by name alone, as in ['shop.example'], not {names!r}.")
    return {name.lower() for name in names}


def _origins(origins: Sequence[str]) -> list[str]:
    for origin in origins:
        if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", origin, re.ASCII):
            raise ValueError(f"List origins as in ['https://shop.example'], not {origins!r}.")
    return [origin.lower().removesuffix("/") for origin in origins]


async def _refuse(status: int, _: Request, error: Exception) -> JSONResponse:
    headers = {"Retry-After": "5"} if status == 429 else None
    return JSONResponse({"detail": str(error)}, status, headers)


async def _limited(_: Request, error: Limited) -> JSONResponse:
    # `polite` tells the widget that it may show the words to a shopper.
    body = {"detail": str(error), "polite": True}
    return JSONResponse(body, 429, {"Retry-After": str(error.seconds)})


async def _malformed(_: Request, error: RequestValidationError) -> JSONResponse:
    faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg'][:300]}" for e in error.errors()[:5]]
    if isinstance(error.body, bytes):
        faults = ["Send the body as JSON, with 'Content-Type: application/json'."]
    return JSONResponse({"detail": "; ".join(faults)}, 422)


async def _unavailable(_: Request, error: StoreError) -> JSONResponse:
    detail = for_caller(error)
    # Retry-After makes some clients repeat a request by themselves, which is not always safe.
    headers = {"Retry-After": "5"} if detail == UNAVAILABLE else None
    return JSONResponse({"detail": detail}, 503, headers)
