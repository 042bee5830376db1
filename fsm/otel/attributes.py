"""The names and attributes of spans, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ...models import Call, Message, Model, Usage
from ...phases import Reviewer
from ...phases import events as pe
from ...phases.decide.scope import Scope
from ...phases.decide.summarise import summary_request
from ...tools.outcome import SUCCESS
from ...tools.text import as_text
from ..fold import Fold
from ..masking import Mask

Attributes = dict[str, Any]
Given = Call | Sequence[Message]  # What a piece of work began with.
CAPTURING = ("true", "span_only", "span_and_event")
# The events that a phase's span notes, with those of their fields that hold nobody's words.
_HAPPENINGS = {
    "refused": ("key", "why"),
    "questioned": (),
    "recalled": ("count",),
    "read_state": ("key",),
    "said": ("id",),
    "signalled": ("name", "by"),
    "decided": ("pending", "verdict", "by"),
    "resumed": ("id", "by"),
    "cancelled": ("id", "by"),
    "interrupted": ("cause",),
    "rested": ("status", "cause"),
    "child_rested": ("call", "status", "cause"),
}


def common(fold: Fold) -> Attributes:
    return {"phasegate.run.id": fold.id, "gen_ai.conversation.id": fold.id}


def workflow(fold: Fold) -> Attributes:
    """Later conventions than 1.41 name a workflow as an agent, so it has both names."""
    names = dict.fromkeys(["gen_ai.workflow.name", "gen_ai.agent.name"], fold.workflow)
    return {**common(fold), **names, "gen_ai.operation.name": "invoke_workflow"}


def standing(fold: Fold) -> Attributes:
    """Totals are not `gen_ai.usage`, which a backend would add to those of the requests."""
    totals = {name: getattr(fold.usage, name) for name in ("steps", "tokens", "cost")}
    return {f"phasegate.run.{name}": v for name, v in {"status": fold.status, **totals}.items()}


def happening(event: pe.Event, mask: Mask | None) -> Attributes | None:
    """None for an event that is not noted. With a mask, code's question is included."""
    if event.type not in _HAPPENINGS:
        return None
    fields = {name: getattr(event, name) for name in _HAPPENINGS[event.type]}
    if mask and isinstance(event, pe.Questioned):
        fields["question"] = mask.text(event.text)
    return {f"phasegate.{name}": value for name, value in fields.items() if value}


def work(scope: Scope, intent: pe.Intent) -> tuple[str, Attributes]:
    step = {"phasegate.step": scope.progress.usage.steps + isinstance(intent, pe.Asked)}
    if isinstance(intent, pe.Called):
        state = scope.progress.calls[intent.key]
        if state.child:  # The call's own span holds the child run.
            return f"take_result {intent.tool}", step | {"phasegate.child.id": state.child}
        name, attributes = tool_call(state.call)
        about = {"gen_ai.tool.description": scope.tools[intent.tool].description}
        return name, {**step, **attributes, **about}
    if isinstance(intent, pe.LookingUp):
        return f"look_up {scope.progress.calls[intent.key].call.name}", step
    if not intent.model:
        return f"verify {intent.key}", step
    purpose, model = _model(scope, intent)
    if isinstance(intent, pe.Asked):
        step |= {
            f"phasegate.{flag}": True for flag in ("must_call", "private") if vars(intent)[flag]
        }
    return f"chat {intent.model}", step | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": model.provider,
        "gen_ai.request.model": intent.model,
        "phasegate.purpose": purpose,
    }


def tool_call(call: Call) -> tuple[str, Attributes]:
    return f"execute_tool {call.name}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
    }


def _model(scope: Scope, intent: pe.Intent) -> tuple[str, Model]:
    if isinstance(intent, pe.Summarising):
        return "summarise", scope.model(scope.phase.summariser)
    for route in scope.routes:
        if route.trigger == intent.key and isinstance(route.exit.verify, Reviewer):
            return "verify", scope.model(route.exit.verify.model)
    return "turn", scope.model()


def outcome(result: pe.Result) -> Attributes:
    attributes = _usage(result.usage) if result.usage.tokens else {}
    if result.model:
        attributes["gen_ai.response.model"] = result.model
    if result.retries:
        attributes["phasegate.retries"] = len(result.retries)
    if isinstance(result, pe.Replied):
        attributes["gen_ai.response.finish_reasons"] = [_finish(result)]
        if result.repairs:  # Their words name tools, which the model may have made up.
            attributes |= {
                "phasegate.repairs": len(result.repairs),
                "phasegate.stray": result.stray,
            }
    elif isinstance(result, pe.Returned):
        attributes["phasegate.outcome"] = result.kind
    elif isinstance(result, pe.LookedUp):
        attributes["phasegate.outcome"] = result.found
    elif isinstance(result, pe.Verified):
        attributes["phasegate.outcome"] = "rejected" if result.reasons else "ok"
    return attributes


def _usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "phasegate.usage.cost": usage.cost,
        "phasegate.usage.estimated": usage.estimated,
    }


def _finish(reply: pe.Replied) -> str:
    return "length" if reply.cut_off else "tool_call" if reply.calls else "stop"


def error(result: pe.Result | None) -> tuple[str, str] | None:
    """The `error.type` and the message of work that failed."""
    match result:
        case None:
            return "interrupted", ""
        case pe.Returned() if result.kind not in SUCCESS:
            return result.kind, result.text
        case pe.Unanswered():
            return "context_overflow" if result.overflow else "unanswered", result.error
        case pe.Faulted():
            return "exception", result.error
    return None


def given(scope: Scope, intent: pe.Intent) -> Given:
    if isinstance(intent, pe.Asked):
        return scope.progress.visit.transcript.messages()
    if isinstance(intent, pe.Verifying):
        return intent.messages
    state = scope.progress.calls[intent.key]
    return (
        state.call
        if isinstance(intent, pe.Called | pe.LookingUp)
        else summary_request(scope, state)
    )


def content(given: Given, result: pe.Result | None, mask: Mask) -> Attributes:
    """Prompts and results, for those who ask for them."""
    said = "\n".join(getattr(result, "reasons", ())) or getattr(result, "text", "")
    if isinstance(given, Call):
        arguments = {"gen_ai.tool.call.arguments": mask.arguments(given.arguments)}
        return arguments | ({} if error(result) else {"gen_ai.tool.call.result": mask.text(said)})
    if not given:
        return {}
    attributes = {"gen_ai.input.messages": as_text([_message(m, mask) for m in given])}
    if isinstance(result, pe.Replied) and result.repairs:
        attributes["phasegate.repaired"] = mask.text("; ".join(result.repairs))
        attributes["phasegate.raw"] = mask.text(result.raw)
    if not error(result):
        reply = _message(Message("assistant", said, getattr(result, "calls", ())), mask)
        reply["finish_reason"] = _finish(result) if isinstance(result, pe.Replied) else "stop"
        attributes["gen_ai.output.messages"] = as_text([reply])
    return attributes


def _message(message: Message, mask: Mask) -> dict[str, Any]:
    text = mask.text(message.content)
    parts: list[dict[str, Any]] = [{"type": "text", "content": text}] if text else []
    if message.role == "tool":
        parts = [{"type": "tool_call_response", "id": message.call_id, "response": text}]
    for call in message.calls:
        arguments = mask.arguments(call.arguments)
        with suppress(ValueError):
            arguments = from_json(arguments, allow_inf_nan=False)
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}
        )
    return {"role": message.role, "parts": parts}
