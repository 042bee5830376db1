"""The whole workflow as one MCP tool, with the widget as its app."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server.apps import Apps, ResourceCsp
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import CallToolResult, InputRequiredResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field, create_model
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from ...fsm import CommandError, UnknownRun
from ...fsm.fold import Status
from ...store import StoreError
from . import mcp_consent as consent
from .access import Access
from .actions import act
from .errors import Forbidden, for_caller
from .following import settle
from .inspection import details
from .pages import tool_name, widget
from .service import LOCAL, Caller, Service
from .views import Frame, RunView

PATIENCE = 50.0  # Seconds. Clients commonly give up on a call after 60.
WIDGET = "ui://phasegate/widget.html"
GOES_ON = (
    " If the result has a `question`, ask the user, then call again with their answer and the "
    "`runId`. Pass the `runId` also with a follow-up to a finished run."
)

Goal = Annotated[str, Field(description="The user's words. Empty, with `runId`, to only check.")]
RunId = Annotated[str | None, Field(description="From the last result, to go on with that run.")]
CommandId = Annotated[str | None, Field(description="From the last result, when you only check.")]
Action = Annotated[dict[str, Any] | None, Field(description="For the widget only. Leave it out.")]
Debug = Annotated[bool, Field(description="Add the phases that the run went through, and why.")]


class Outcome(BaseModel):
    """The fields of the tool's result that every workflow has. Its presenter adds the rest."""

    status: Status
    runId: str = Field(description="Pass it with the answer to a question, or with a follow-up.")
    message: str = Field(description="For the user.")
    question: str | None = Field(description="What the user must answer before the run goes on.")
    commandId: str | None = Field(None, description="While it runs: pass it when you check.")
    debug: dict[str, Any] | None = None


def build_server(service: Service, image_origins: Sequence[str] = ()) -> MCPServer:
    presenter = service.presenter
    extra = presenter.result_model
    shape = create_model(extra.__name__, __base__=(extra, Outcome))

    async def run_workflow(
        userGoal: Goal,
        ctx: Context,
        runId: RunId = None,
        debug: Debug = False,
        commandId: CommandId = None,
        action: Action = None,
    ) -> CallToolResult | InputRequiredResult:
        request = ctx.request_context.request  # None on stdio, where the caller owns the process.
        caller = request.state.phasegate_caller if request else LOCAL
        try:
            talk = Exchange(service, caller, ctx, runId)
            if answer := consent.answer_in(ctx):  # The other arguments are those of the last call.
                await talk.take(answer)
            elif action:
                await talk.follow(await act(service, caller, action, None, runId))
            else:
                await talk.follow(await _advance(service, caller, userGoal, runId, commandId))
            if question := await talk.ask_consent():
                return question
            run = talk.shown()
            facts = await _debug(service, caller, run) if debug else None
            return _result(run, shape, presenter.result_fields(run.output, run.partial), facts)
        except (ValueError, UnknownRun, Forbidden) as error:
            raise ToolError(str(error)) from None
        except StoreError as error:
            raise ToolError(for_caller(error)) from None

    run_workflow.__annotations__["return"] = Annotated[CallToolResult, shape]
    if not presenter.shows_cards:  # With no form and no buttons, the tool does not offer `action`.
        signature = inspect.signature(run_workflow)
        offered = [each for each in signature.parameters.values() if each.name != "action"]
        vars(run_workflow)["__signature__"] = signature.replace(parameters=offered)
    apps = Apps()
    # With no hints a host assumes the worst, which is right for a workflow that we do not know.
    read_only = ToolAnnotations(read_only_hint=True, destructive_hint=False)
    hints = read_only if presenter.read_only else None
    name, about = tool_name(service), presenter.tool_description + GOES_ON
    apps.tool(resource_uri=WIDGET, name=name, description=about, annotations=hints)(run_workflow)
    csp = ResourceCsp(resource_domains=list(image_origins))
    page = widget(service, "mcp").html
    apps.add_html_resource(WIDGET, page, name="widget", csp=csp, prefers_border=True)
    return MCPServer("phasegate", version=version("phasegate"), extensions=[apps], log_level=None)


async def _advance(
    service: Service, caller: Caller, goal: str, run_id: str | None, command: str | None
) -> Frame:
    if run_id:
        run = await service.get(caller, run_id)
        if not goal.strip():
            return run.as_running(command) if command else run
        if run.view.takes_messages:
            # The host's model wrote these words, so they are never the user's yes.
            return await service.send(caller, run_id, goal, seen="")
    return await service.start(caller, goal, after=run_id or None)


@dataclass
class Exchange:
    """One call of the tool. It follows a run until that rests, and asks for any consent."""

    service: Service
    caller: Caller
    ctx: Context
    known: str | None  # The id of the run whose earlier phases have been reported.
    run: RunView = field(init=False)
    dismissed: bool = False  # The user has closed the dialog with no answer.
    remark: str = ""

    async def follow(self, begun: Frame) -> None:
        earlier = len(begun.view.path) - 1 if begun.view.id == self.known else 0
        progress = Progress(self.ctx, await self.service.labels(), earlier)
        await progress(begun.view)
        rested = await settle(self.service, self.caller, begun, PATIENCE, progress)
        self.run, self.known = await self.service.render(rested), begun.view.id

    async def take(self, answer: consent.Answer) -> None:
        self.known = run_id = answer[0]
        try:
            if begun := await consent.take(self.service, self.caller, answer):
                await self.follow(begun)
                return
            self.dismissed = True
        except CommandError:
            self.remark = "That had changed, so the user's answer was not recorded."
        await self.follow(await self.service.get(self.caller, run_id))

    async def ask_consent(self) -> InputRequiredResult | None:
        while self.run.consent and not self.dismissed and consent.can_ask(self.ctx):
            answer = await consent.ask(self.ctx, self.run)
            if not isinstance(answer, tuple):
                return answer
            await self.take(answer)
        return None

    def shown(self) -> RunView:
        advice = consent.UNANSWERED if consent.can_ask(self.ctx) else consent.CANNOT_ASK
        parts = self.remark, self.run.message, advice if self.run.consent else ""
        return self.run.model_copy(update={"message": "\n\n".join(filter(None, parts))})


@dataclass
class Progress:
    """A callback that reports each phase entered as MCP progress.

    The count only rises, even when the run returns to an earlier phase.
    """

    ctx: Context
    labels: dict[str, str]
    reported: int  # How many phases of the run's path have been reported.

    async def __call__(self, run: RunView) -> None:
        for phase in run.path[self.reported :]:
            self.reported += 1
            if phase in self.labels:
                left = len(self.labels) - list(self.labels).index(phase) - 1
                total = self.reported + left
                await self.ctx.report_progress(self.reported, total, self.labels[phase])


async def _debug(service: Service, caller: Caller, run: RunView) -> dict[str, Any]:
    if not caller.operator:
        return {"path": run.path}
    known = await details(service, run.id)
    return {name: known[name] for name in ("path", "reason", "usage", "calls")}


def _result(
    run: RunView, shape: type[BaseModel], fields: dict[str, Any], debug: dict[str, Any] | None
) -> CallToolResult:
    command = run.command if run.status == "running" else None
    ids = "the runId, the commandId" if command else "the runId"
    working = f"It is still running. Call again with {ids} and an empty userGoal."
    message = working if run.status == "running" else run.message
    facts = {"status": run.status, "runId": run.id, "message": message, "question": run.question}
    result = shape.model_validate({**facts, **fields, "debug": debug, "commandId": command})
    hidden = {name for name, value in (("debug", debug), ("commandId", command)) if not value}
    return CallToolResult(
        content=[TextContent(type="text", text=result.model_dump_json(exclude=hidden))],
        structured_content=result.model_dump(mode="json", exclude=hidden),
        _meta={"phasegate/run": run.model_dump(mode="json")},  # For the widget, not the model.
    )


@dataclass(eq=False)
class Endpoint:
    """The ASGI app at /mcp: streamable HTTP with no sessions, so any replica can answer."""

    server: MCPServer
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.phasegate_caller = await self.access.caller(request)
        # `RequestChecks` has already checked Host and Origin.
        checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        # A manager for each request needs no lifespan, which a mounted app would not get.
        self.server.streamable_http_app(stateless_http=True, transport_security=checked)
        manager = self.server.session_manager
        async with manager.run():
            await manager.handle_request(scope, receive, send)
