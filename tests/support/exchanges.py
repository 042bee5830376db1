"""Short ways to ask a model one thing, and to write the raw replies of a server."""

import json

from model_server import ModelServer, Raw

from phasegate.models import Message, OpenAIModel, Request, ToolSpec

FIND = ToolSpec("find", "Find it.", {"type": "object", "properties": {"q": {"type": "string"}}})
HELLO = [Message("system", "Be brief."), Message("user", "Hello")]


async def ask(model, messages=HELLO, streamed=False, tools=(FIND,)):
    pieces = []
    request = Request(messages, tools, on_text=pieces.append if streamed else None)
    reply = await model.complete(request)
    assert "".join(pieces) == (reply.text if streamed else "")
    return reply


async def reading(body, api="chat", **options):
    with ModelServer([body if isinstance(body, Raw) else Raw(200, body)]) as server:
        model = OpenAIModel("m", server.url, api=api, **options)
        return await ask(model, streamed=isinstance(body, list))


def turn(reply):
    """A reply as history, with its echo through JSON as the journal would have it."""
    said = Message("assistant", reply.text, reply.calls, echo=json.loads(json.dumps(reply.echo)))
    return [said, *(Message("tool", "found", call_id=call.id) for call in reply.calls)]


def chat(finish="stop", usage=None, **message):
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def chunks(*deltas):
    return [*({"choices": [{"delta": delta}]} for delta in deltas), "[DONE]"]


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}
