"""The service on a loopback port, and a workflow with every kind of wait to try it on."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, nullcontext

import httpx2
import uvicorn
from pydantic import BaseModel

from phasegate.app import create_app
from phasegate.app.web.access import Tokens
from phasegate.app.web.shop.application import shop_app
from phasegate.app.web.shop.settings import Site
from phasegate.fsm import Controller, Hooks, MessageRefused, Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

QUESTION = "Which order is it?"
REFUSAL = "Please leave out <b>card</b> numbers."


class Refund(BaseModel):
    order: str = ""
    paid: bool = False
    receipt: str = ""


@tool(idempotent=True)
async def find_order(ctx: Context[Refund], number: str) -> str:
    """Look up an order."""
    if number == "#slow":
        await asyncio.sleep(60)
    ctx.state.order = number
    return "INTERNAL margin: 40%"


@tool(approval=True)
async def pay_back(ctx: Context[Refund], memo: str) -> str:
    """Refund the order."""
    if ctx.state.order == "#lost":
        raise ConnectionError("INTERNAL bank.intranet hung up")
    ctx.state.paid = True
    return "refunded"


def _clerk(request):
    last = request.messages[-1]
    if request.phase == "identify":
        return Call("find_order", {"number": last.content}) if "#" in last.content else QUESTION
    if "rejected" in last.content:
        return Call("go_to_gave_up")
    return Call("pay_back", {"memo": "INTERNAL <b>memo</b>"})


def _found(state):
    if state.order == "#broken":
        raise RuntimeError("INTERNAL password=hunter2")
    return bool(state.order)


refunds = Workflow(
    "refunds",
    state=Refund,
    model=ScriptedModel(_clerk),
    output=lambda s: {"receipt": s.receipt},
    phases=[
        Phase(
            "identify",
            "INTERNAL prompt: find the order.",
            label="Finding your order…",
            tools=[find_order],
            asks_user=True,
            exits=[Exit("pay_out", when=_found)],
        ),
        Phase(
            "pay_out",
            "INTERNAL prompt: refund it.",
            tools=[pay_back],
            exits=[
                Exit("confirm", when=lambda s: s.paid),
                Exit("gave_up", offer="It was refused.", message="We cannot refund it."),
            ],
        ),
        Phase("confirm", exits=[Exit("done", signal="receipt", message="It is refunded.")]),
    ],
)


class Screen(Hooks):
    def on_message(self, message, run_id, owner):
        if "card" in message.content:
            raise MessageRefused(REFUSAL)
        return message.content


def refunds_with(hooks):
    return Workflow(
        "refunds", state=Refund, model=refunds.model, phases=refunds.phases, hooks=hooks
    )


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


def as_user(name):
    return {"Cookie": f"user={name}"}


def as_operator(name):
    return {"Cookie": f"staff={name}"}


async def _staff(request):
    return request.cookies.get("staff")


ACCOUNTS = {"user": lambda request: request.cookies.get("user"), "operator": _staff}


@asynccontextmanager
async def listening(app, port=0):
    """The app's address, with real HTTP behind it."""
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", port)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


def client(url, **given):
    return httpx2.AsyncClient(base_url=url, timeout=30, trust_env=False, verify=False, **given)


@asynccontextmanager
async def service(workflow=refunds, *, model=None, deps=None, wake=None, **settings):
    """A client of the workflow's service, with its `url` and its `controller`."""
    controller = Controller(workflow, store=":memory:", model=model, deps=deps, wake=wake)
    try:
        async with listening(create_app(controller, **settings)) as url, client(url) as http:
            http.url, http.controller = url, controller
            yield http
    finally:
        await controller.aclose(timeout=0)


OWNER = {"Authorization": "Bearer owner-token"}


def as_visitor(name, address=None):
    proxied = {"X-Forwarded-For": address} if address else {}
    return {"Authorization": f"Visitor {name:x<32}", **proxied}


@asynccontextmanager
async def public(controller, *, port=0, origins=(), options=None, **settings):
    """A client of a shop's service, as `serve --public` runs it, with its `url` and `service`."""
    site = Site(**{"public": True, "visitor_limit": 20, "address_limit": 60, **settings})
    owner = Tokens(["owner-token"], "owner")
    app = shop_app(controller, site, operator=owner, origins=origins, options=options)
    async with listening(app, port) as url, client(url) as http:
        http.url, http.service = url, app.state.service
        yield http


async def post(http, path, headers=None, **body):
    """The run once it rests."""
    response = await http.post(path, json=body, headers=headers, params={"wait": 20})
    assert response.status_code == 200, response.text
    return response.json()


async def frames(response):
    """The events of an SSE response, each a dict of its fields."""
    frame = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        if name:
            frame[name] = json.loads(value) if name == "data" else value
        elif frame:
            yield frame
            frame = {}
