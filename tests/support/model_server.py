"""A model server on loopback: both OpenAI APIs, streamed or not, as strict as a real one.

    with ModelServer(["Hello", Call("find", {"q": "x"}), Raw(429, headers={...})]) as server:
        model = OpenAIModel("any", base_url=server.url)         # or api="responses"
        ...
        assert not server.rejected

`ModelServer(replies, reasoning=None, key=None)`
    replies    Any `Model`, or whatever `ScriptedModel` takes. It runs on the server's own thread.
               The phase is not on the wire, so `request.phase` is empty: go by `request.tools`.
               `ModelUnavailable` becomes a 503, and `ContextOverflow` and `ModelError` a 400.
    reasoning  Replies with calls carry reasoning, which must come back. On Chat Completions this
               names its field: reasoning_content, reasoning, reasoning_details or extra_content.
    key        The API key to insist on.
    .url       The base URL.
    .requests  The JSON body of every request; `.headers` has their headers, in lower case.
    .paths     The path and query of every request.
    .rejected  Why each invalid request was refused. Those use up no reply.

`Raw(status, body, headers, drop=False)` is a reply sent as it is. A dict is sent as JSON, and a
list as server-sent events. With `drop` the connection breaks before the body's end, and `Raw(0)`
hangs up without a word.
"""

import asyncio
import base64
import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import jsonschema

from phasegate.models import (
    Call,
    ContextOverflow,
    File,
    Message,
    Model,
    ModelError,
    ModelUnavailable,
    Request,
    ScriptedModel,
    ToolSpec,
    Usage,
)

NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
SIGNED = "call_signed_"  # Starts the id of a call whose reasoning must come back.


@dataclass
class Raw(Exception):  # An exception, so that it passes through any Model.
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    drop: bool = False

    def encode(self):
        kind, body = "application/json", self.body
        if isinstance(body, list):
            kind = "text/event-stream"
            body = "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in body)
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        headers = {"content-type": kind, "content-length": len(body) + self.drop, **self.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.status} Status\r\n{head}\r\n".encode() + body


def error(status, message, code=None, headers=None):
    return Raw(status, {"error": {"message": message, "code": code}}, headers or {})


class ModelServer:
    def __init__(self, replies, *, reasoning=None, key=None):
        self.model = replies if isinstance(replies, Model) else ScriptedModel(replies)
        self.reasoning, self.key = reasoning, key
        self.requests, self.headers, self.rejected = [], [], []
        self.paths = []
        self.connections = set()  # Those that are open.

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        assert ready.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(30)

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=2048)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        ready.set()
        await self._stop.wait()
        server.close()

    async def _talk(self, reader, writer):
        self.connections.add(writer)
        with suppress(EOFError, ConnectionError, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {n.lower(): v for n, _, v in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                self.paths.append(first.split()[1])
                raw = await self._answer(self.paths[-1].partition("?")[0], headers, body)
                if raw.status:
                    writer.write(raw.encode())
                    await writer.drain()
                if raw.drop or not raw.status:
                    break
        self.connections.discard(writer)
        writer.close()

    async def _answer(self, path, headers, content):
        path = re.sub(r"^/openai(/v1|/deployments/[^/]+)?", "/v1", path)  # Azure's paths.
        if path not in APIS:
            return Raw(404, "404 page not found")
        read, write = APIS[path]
        try:
            body = json.loads(content)
            self.requests.append(body)
            self.headers.append(headers)
            given = headers.get("api-key") or headers.get("authorization")
            if self.key and given not in (self.key, f"Bearer {self.key}"):
                return error(401, f"Incorrect API key provided: {given}", "invalid_api_key")
            json.dumps(body, ensure_ascii=False).encode()  # No lone surrogates.
            request = read(body, self.reasoning)
            check(request, body)
        except (ValueError, LookupError, TypeError, jsonschema.SchemaError) as fault:
            self.rejected.append(f"{type(fault).__name__}: {fault}")
            return error(400, self.rejected[-1])
        try:
            reply = await self.model.complete(request)
        except Exception as fault:
            return as_raw(fault)
        prefix = SIGNED if self.reasoning else "call_"
        calls = [
            Call(c.name, c.arguments, c.id or prefix + uuid.uuid4().hex[:20]) for c in reply.calls
        ]
        usage = reply.usage or Usage(0, len(content) // 4, 5 + len(reply.text) // 4)
        return Raw(200, write(replace(reply, calls=calls, usage=usage), body, self.reasoning))


def as_raw(fault):
    match fault:
        case Raw():
            return fault
        case ModelUnavailable(retry_after=wait):
            return error(503, str(fault), headers=wait and {"retry-after": wait})
        case ContextOverflow():
            return error(400, str(fault), "context_length_exceeded")
    return error(400, str(fault) if isinstance(fault, ModelError) else repr(fault))


def need(condition, message):
    if not condition:
        raise ValueError(message)


def check(request, body):
    need(body["model"] and request.messages, "no model or no messages")
    need(body.get("tools") != [], "tools is an empty array")
    need(request.tools or "parallel_tool_calls" not in body, "parallel_tool_calls needs tools")
    need(body.get("stream") or "stream_options" not in body, "stream options need a stream")
    need(len({t.name for t in request.tools}) == len(request.tools), "repeated tool name")
    for tool in request.tools:
        need(NAME.fullmatch(tool.name), f"invalid tool name {tool.name!r}")
        need(tool.parameters.get("type") == "object", f"{tool.name}: the schema is no object")
        check_schema(json.dumps(tool.parameters))
    seen, unanswered = set(), set()
    for message in request.messages:
        need(isinstance(message.content, str), "content is not a string")
        if message.role == "tool":
            need(message.call_id in unanswered, f"result {message.call_id!r} has no call")
            unanswered.remove(message.call_id)
            continue
        need(message.role in ("system", "user", "assistant"), "unknown role")
        need(not unanswered, f"calls {unanswered} have no result")
        need(message.role != "assistant" or message.content or message.calls, "empty message")
        for call in message.calls:
            need(call.id and call.id not in seen, f"empty or repeated call id {call.id!r}")
            need(len(call.id) <= 40, "Invalid 'tool_calls[0].id': string too long")
            need(NAME.fullmatch(call.name), f"invalid name in a call: {call.name!r}")
            need(isinstance(json.loads(call.arguments), dict), "arguments hold no JSON object")
            seen.add(call.id)
            unanswered.add(call.id)
    need(not unanswered, f"calls {unanswered} have no result")


@cache
def check_schema(text):
    jsonschema.Draft202012Validator.check_schema(json.loads(text))


def read_call(function, id):
    need(isinstance(function["arguments"], str), "arguments are not a string")
    return Call(function["name"], function["arguments"], id)


def read_tool(tool):
    return ToolSpec(tool["name"], tool.get("description", ""), tool["parameters"])


def read_content(role, content):
    """The text and the files of a message, whose content may be a list of parts."""
    if isinstance(content, str):
        return content, ()
    texts, files = [], []
    for part in content:
        match part:
            case {"type": "text" | "input_text" | "output_text", "text": text}:
                need(text, "an empty part")
                texts.append(text)
            case {"type": "image_url", "image_url": {"url": url}} | {
                "type": "input_image",
                "image_url": str(url),
            }:
                files.append(read_file(url, "image/(png|jpeg|gif|webp)"))
            case {"type": "file", "file": {"filename": name, "file_data": url}} | {
                "type": "input_file",
                "filename": name,
                "file_data": url,
            }:
                files.append(read_file(url, "application/pdf", name))
            case _:
                raise ValueError(f"unknown part {part}")
    need(role == "user" or not files, "Image URLs are only allowed for messages with role 'user'")
    return "\n".join(texts), tuple(files)


def read_file(url, allowed, name=""):
    kind, data = re.fullmatch(r"data:(.+);base64,(.+)", url).groups()
    need(re.fullmatch(allowed, kind), f"unsupported MIME type {kind}")
    return File(base64.b64decode(data, validate=True), kind, name)


def input_details(usage):
    return {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}


def pieces(text):
    return re.findall(r"(?s).{1,7}", text)


# Chat Completions


def thought(kind, id):
    return {
        "reasoning_details": [{"type": "reasoning.encrypted", "data": id, "index": 0}],
        "extra_content": {"google": {"thought_signature": id}},
    }.get(kind, f"Thinking of {id}")


def check_thought(message, kind):
    first = message["tool_calls"][0]
    given = (first if kind == "extra_content" else message).get(kind)
    if first["id"].startswith(SIGNED):
        need(given == thought(kind, first["id"]), "the reasoning was not echoed")
    elif kind == "extra_content":  # Gemini and DeepSeek ask even of calls that they never made.
        skip = thought(kind, "skip_thought_signature_validator")
        need(given == skip, "Function call is missing a thought_signature in functionCall parts")
    elif kind == "reasoning_content":
        need(given is not None, "The `reasoning_content` in the thinking mode must be passed back")


def read_chat(body, reasoning):
    messages = []
    for m in body["messages"]:
        unknown = m.keys() - {"role", "content", "tool_calls", "tool_call_id", reasoning}
        need(not unknown, f"unknown fields {unknown}")
        need(m.get("tool_calls") != [], "tool_calls is an empty array")
        calls = tuple(read_call(c["function"], c["id"]) for c in m.get("tool_calls", ()))
        if calls and reasoning:
            check_thought(m, reasoning)
        content = (m.get("content") or "") if calls else m["content"]
        text, files = read_content(m["role"], content)
        messages.append(Message(m["role"], text, calls, m.get("tool_call_id", ""), files=files))
    return Request(messages, [read_tool(tool["function"]) for tool in body.get("tools", ())])


def write_chat(reply, body, reasoning):
    message = {"role": "assistant", "content": reply.text or None}
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in reply.calls
    ]
    if calls and reasoning:
        holder = calls[0] if reasoning == "extra_content" else message
        holder[reasoning] = thought(reasoning, calls[0]["id"])
    finish = "length" if reply.cut_off else "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": reply.usage.input_tokens,
        "completion_tokens": reply.usage.output_tokens,
        "total_tokens": reply.usage.tokens,
        "prompt_tokens_details": input_details(reply.usage),
    }
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        message |= {"tool_calls": calls} if calls else {}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {**head, "choices": [choice], "usage": usage}
    deltas = [{**message, "content": ""}, *({"content": piece} for piece in pieces(reply.text))]
    for index, call in enumerate(calls):
        parts = [{**call, "function": {**call["function"], "arguments": ""}}]
        parts += [{"function": {"arguments": p}} for p in pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    return [*({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks), "[DONE]"]


# Responses


def read_responses(body, reasoning):
    messages, thoughts, items = [], set(), body["input"]
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        match item.get("type", "message"):
            case "reasoning":
                need(item.get("encrypted_content"), f"item {item['id']} not found: store is false")
                need(following.get("role") in (None, "assistant"), "reasoning with nothing after")
                thoughts.add(item["encrypted_content"])
            case "function_call":
                call = read_call(item, item["call_id"])
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant"))
                if call.id.startswith(SIGNED) and reasoning and not messages[-1].calls:
                    need(call.id in thoughts, "the reasoning was not echoed")
                messages[-1] = replace(messages[-1], calls=(*messages[-1].calls, call))
            case "function_call_output":
                text, files = read_content("user", item["output"])
                messages.append(Message("tool", text, call_id=item["call_id"], files=files))
            case kind:
                need(kind == "message", f"unknown item {kind}")
                need(item.keys() <= {"type", "role", "content", "id", "status", "phase"}, "fields")
                text, files = read_content(item["role"], item["content"])
                messages.append(Message(item["role"], text, files=files))
    return Request(messages, [read_tool(tool) for tool in body.get("tools", ())])


def write_responses(reply, body, reasoning):
    output = []
    if reply.calls and reasoning:
        output.append({"type": "reasoning", "summary": []})
        if "reasoning.encrypted_content" in body.get("include", ()):
            output[0]["encrypted_content"] = reply.calls[0].id
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append({"type": "message", "role": "assistant", "content": [part]})
    for c in reply.calls:
        call = {"call_id": c.id, "name": c.name, "arguments": c.arguments}
        output.append({"type": "function_call", **call})
    output = [{**item, "id": uuid.uuid4().hex, "status": "completed"} for item in output]
    response = {
        "id": "resp_1",
        "object": "response",
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "error": None,
        "output": output,
        "usage": {
            "input_tokens": reply.usage.input_tokens,
            "output_tokens": reply.usage.output_tokens,
            "input_tokens_details": input_details(reply.usage),
        },
    }
    if not body.get("stream"):
        return response
    return [
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", "delta": piece} for piece in pieces(reply.text)),
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": f"response.{response['status']}", "response": response},
    ]


APIS = {
    "/v1/chat/completions": (read_chat, write_chat),
    "/v1/responses": (read_responses, write_responses),
}
