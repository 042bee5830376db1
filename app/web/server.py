"""The service as a process of its own."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import uvicorn

from ...fsm import Controller
from ...fsm.otel import store_gauges
from ..loading import opened_store
from ..queue import queue_url, queue_waker, run_worker
from ..terminal.logs import log_to_terminal
from ..terminal.plain import say
from .access import Tokens, is_loopback
from .launch import Launch
from .shop.application import shop_app
from .shop.settings import Site

GRACE_SECONDS = 3  # For open requests at shutdown. Runs drain after that.
POSTGRES = ("postgresql://", "postgres://")


def admission(
    host: str, tokens: list[str], operator_tokens: list[str], hosts: list[str], public: bool
) -> dict[str, Any]:
    """The arguments of `shop_app` that say who gets in."""
    if not (tokens or operator_tokens or public):
        if is_loopback(host) and all(map(is_loopback, hosts)):
            return {}
        # A proxy on this machine would make every stranger look local.
        raise ValueError(
            "Serving beyond loopback needs a token. Set PHASEGATE_TOKEN, or --token. "
            "For anonymous visitors, add --public."
        )
    return {
        "user": Tokens(tokens, "user"),
        "operator": Tokens(operator_tokens, "operator"),
        "hosts": hosts if hosts or (is_loopback(host) and not public) else None,
    }


def run_server(
    launch: Launch, host: str, port: int, store: str | None, work: bool, settings: dict[str, Any]
) -> None:
    async def main(listener: socket.socket) -> None:
        async with AsyncExitStack() as stack:
            controller = await open_controller(stack, launch, store, work)
            await stack.enter_async_context(store_gauges(controller))
            given = {"options": launch.options, "image_origins": launch.image_origins, **settings}
            config = uvicorn.Config(
                shop_app(controller, **given),
                log_config=None,
                access_log=False,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
            server = uvicorn.Server(config)
            # Uvicorn raises a signal again once it has stopped, which would cut the draining short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, server.handle_exit)
            _announce(launch, settings, host, listener.getsockname()[1])
            await server.serve([listener])

    log_to_terminal()
    with _listen(host, port) as listener:
        asyncio.run(main(listener))


async def open_controller(
    stack: AsyncExitStack, launch: Launch, url: str | None, work: bool
) -> Controller:
    """A controller on the store at `url`. With Redis and `work`, a worker runs too."""
    workflow, store = launch.workflow, await stack.enter_async_context(opened_store(url))
    await store.backlog(workflow.name)  # A store that cannot be reached stops the start.
    wake: Callable[[str], Awaitable[None]] | None = None
    if queue := queue_url(url):
        wake = await stack.enter_async_context(queue_waker(queue, workflow.name))
    elif not work:
        if not (url or "").lower().startswith(POSTGRES):
            raise ValueError("--no-worker needs a Redis store or a PostgreSQL one, with workers.")
        wake = _leave_to_sweeps
    controller = Controller(workflow, model=launch.model, store=store, wake=wake)
    await stack.enter_async_context(controller)
    if queue and work:
        await stack.enter_async_context(run_worker(controller, queue))
    return controller


async def _leave_to_sweeps(run_id: str) -> None:
    """With no queue there is nobody to tell: a worker's next sweep finds the run."""


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ValueError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None


def _announce(launch: Launch, settings: dict[str, Any], host: str, port: int) -> None:
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    model = launch.model or launch.workflow.model
    say(f"Serving {launch.workflow.name}" + (f" with the model {model.name}." if model else "."))
    site: Site = settings["site"]
    if site.public:
        origins = ", ".join(settings["origins"]) or "no other site: add --allow-origin"
        say(f"Anyone may use it. /embed.js puts it on the pages of {origins}.")
    if site.cap is not None:
        say(f"The model may cost up to {site.cap:,.2f} US dollars a day.")
        say(f"  Totals    {url}/totals")
    say(f"  Widget    {url}/\n  Operator  {url}/operator")
    say(f"  AG-UI     {url}/ag-ui")
    say(f"  MCP       {url}/mcp\n  OpenAPI   {url}/openapi.json")
