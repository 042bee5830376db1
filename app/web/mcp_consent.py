"""Asks for the owner's consent by MCP's elicitation, which the host puts to its user.

The answer never travels in the tool's arguments, since the host's model writes those. A host that
cannot ask gets no other way to answer, and the run goes on waiting.
"""

from mcp.server.mcpserver import Context
from mcp.shared.exceptions import MCPError
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult

from .service import Caller, Service
from .views import Frame, RunView

CANNOT_ASK = "Only the user can confirm this, and this chat app cannot ask them. Nothing was done."
UNANSWERED = (
    "Only the user can confirm this, in the chat app's own dialog. To open that again, call with "
    "the runId and an empty userGoal."
)
_ASKS_BY_RESULT = "2026-07-28"  # From this version on, a server sends no requests of its own.
# With no default, a host that accepts a form unfilled has not confirmed.
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Yes, do this"}},
    "required": ["confirm"],
}
Answer = tuple[str, str, ElicitResult]  # With the ids of the run and of the consent.


def can_ask(ctx: Context) -> bool:
    offered = ctx.client_capabilities.elicitation if ctx.client_capabilities else None
    forms = offered is not None and (offered.form is not None or offered.url is None)
    return forms and (_by_result(ctx) or ctx.session.can_send_request)


def _by_result(ctx: Context) -> bool:
    return (ctx.protocol_version or "") >= _ASKS_BY_RESULT


async def ask(ctx: Context, run: RunView) -> Answer | InputRequiredResult | None:
    """The user's answer, or the result that makes the host ask and then call again."""
    assert run.consent
    if _by_result(ctx):
        # The key names the run and the consent, so that any replica can take the answer.
        form = ElicitRequestFormParams(message=run.notice, requested_schema=_FORM)
        key = f"consent {run.id} {run.consent.id}"
        return InputRequiredResult(input_requests={key: ElicitRequest(params=form)})
    try:
        result = await ctx.session.elicit_form(run.notice, _FORM, ctx.request_id)
    except MCPError:
        return None
    return run.id, run.consent.id, result


def answer_in(ctx: Context) -> Answer | None:
    """What a host that calls again has brought."""
    for key, result in (ctx.input_responses or {}).items():
        match key.split(" "):
            case ["consent", run_id, pending] if isinstance(result, ElicitResult):
                return run_id, pending, result
    return None


async def take(service: Service, caller: Caller, answer: Answer) -> Frame | None:
    """Pass the answer to the run. None if it is neither a yes nor a no."""
    run_id, pending, result = answer
    ticked = (result.content or {}).get("confirm") if result.action == "accept" else None
    if ticked is not True and ticked is not False and result.action != "decline":
        return None
    fold = await service.reader.read(run_id, caller.owner)
    if (asked := fold.find(pending)) and asked.approver != "owner":
        return None  # Even from an operator, this is no way to approve.
    return await service.decide(caller, run_id, "approve" if ticked else "reject", pending)
