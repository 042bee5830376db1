"""A server on loopback for the APIs of Anthropic, Google, Bedrock and Azure, streamed or not.

    with ProviderServer("anthropic", ["Hello", Call("find", {"q": "x"})]) as server:
        model = server.client(settings={"thinking": True})

It takes replies as `ModelServer` does, and has the same attributes. Every reply with calls carries
signed thinking, and a request that does not bring it back unchanged is refused. The formats follow
the SDKs' types. docs/providers.md says which parts were compared with the providers' docs.
"""

import base64
import json
import uuid
from dataclasses import replace

import model_server
from model_server import SIGNED, ModelServer, Raw, check, need, pieces
from provider_wire import aws_events, events, refusal, wrong_key

from phasegate.models import Call, File, Message, ProviderModel, Request, ToolSpec, Usage

KEY = "a-made-up-key-for-the-providers"
NAMES = {
    "anthropic": "claude-haiku-4-5",
    "google": "gemini-3-flash-preview",
    "bedrock": "us.anthropic.claude-haiku-4-5-20251001-v1:0",
    "azure": "gpt-5-mini",
}
THOUGHT = "Let me think…"


class ProviderServer(ModelServer):
    def __init__(self, provider, replies, key=KEY):
        super().__init__(replies, key=key)
        self.provider, self.api = provider, APIS[provider]()

    @property
    def root(self):
        return self.url.removesuffix("/v1")

    def client(self, name=None, **options):
        options = {"base_url": self.root, "api_key": KEY} | options
        return ProviderModel(self.provider, name or NAMES[self.provider], **options)

    async def _answer(self, path, headers, content):
        body = json.loads(content)
        self.requests.append(body)
        self.headers.append(headers)
        given = headers.get(self.api.key_header, "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return wrong_key(self.provider, given)
        try:
            streamed = self.api.streams(path, body)
            request = self.api.read(body)
            check(request, {"model": "in the path"})
        except (ValueError, LookupError, TypeError) as fault:
            self.rejected.append(f"{type(fault).__name__}: {fault}")
            return refusal(self.provider, 400, self.rejected[-1])
        try:
            reply = await self.model.complete(request)
        except Raw as raw:
            return raw
        calls = [replace(call, id=SIGNED + uuid.uuid4().hex[:20]) for call in reply.calls]
        reply = replace(reply, calls=calls, usage=reply.usage or Usage(0, len(content) // 4, 9))
        return self.api.stream(reply) if streamed else Raw(200, self.api.write(reply))


def signature(call_id):
    return base64.b64encode(call_id.encode()).decode()


def decoded(data):
    return base64.urlsafe_b64decode(data)  # It takes both alphabets, as Google does.


def turn(role, blocks):
    """Our messages for one of theirs, whose blocks are text, files, calls and tool results."""
    results = [block for block in blocks if isinstance(block, Message)]
    need(blocks and blocks[: len(results)] == results, "no blocks, or results that are not first")
    need("" not in blocks, "text content blocks must be non-empty")
    text = "\n".join(block for block in blocks if isinstance(block, str))
    calls = tuple(block for block in blocks if isinstance(block, Call))
    files = tuple(block for block in blocks if isinstance(block, File))
    return results + [Message(role, text, calls, files=files)] * (len(blocks) > len(results))


def result(call_id, blocks):
    return replace(turn("tool", blocks)[0], call_id=call_id)


def fresh(usage):
    return usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens


class Anthropic:
    key_header = "authorization"

    def streams(self, path, body):
        need(path == "/v1/messages", f"unknown path {path}")
        return body.get("stream")

    def read(self, body):
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        thinks = body.get("thinking", {}).get("type") == "enabled"
        need(
            not (forced and thinks), "Thinking may not be enabled when tool_choice forces tool use"
        )
        need(body["max_tokens"] and json.dumps(body).count('"cache_control"') <= 4, "limits")
        messages = turn("system", self.blocks(body["system"])) if body.get("system") else []
        for message in body["messages"]:
            messages += turn(message["role"], self.blocks(message["content"]))
            if (calls := messages[-1].calls) and calls[0].id.startswith(SIGNED):
                need(message["content"][0] == self.thinking(calls[0]), "thinking was not echoed")
        tools = [ToolSpec(t["name"], "", t["input_schema"]) for t in body.get("tools", ())]
        return Request(messages, tools, must_call=forced)

    def blocks(self, content):
        if isinstance(content, str):
            return [content]
        return [self.block(block) for block in content if block["type"] != "thinking"]

    def block(self, block):
        match block["type"]:
            case "tool_use":
                return Call(block["name"], block["input"], block["id"])
            case "tool_result":
                return result(block["tool_use_id"], self.blocks(block["content"]))
            case "image" | "document" as kind:
                media_type = block["source"]["media_type"]
                need((kind == "document") == (media_type == "application/pdf"), "wrong media type")
                return File(decoded(block["source"]["data"]), media_type)
        return block["text"]

    def thinking(self, call):
        return {"type": "thinking", "thinking": THOUGHT, "signature": signature(call.id)}

    def write(self, reply):
        content = [self.thinking(call) for call in reply.calls[:1]]
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        content += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)}
            for c in reply.calls
        ]
        usage = {
            "input_tokens": fresh(reply.usage),
            "output_tokens": reply.usage.output_tokens,
            "cache_read_input_tokens": reply.usage.cached_tokens,
            "cache_creation_input_tokens": reply.usage.cache_write_tokens,
        }
        stop = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": NAMES["anthropic"]}
        return head | {"content": content, "stop_reason": stop, "usage": usage}

    def stream(self, reply):
        whole = self.write(reply)
        usage = whole["usage"] | {"output_tokens": 1}
        start = whole | {"content": [], "stop_reason": None, "usage": usage}
        items = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty, parts = {"input": {}}, pieces(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in parts]
            else:
                fields = [field for field in ("text", "thinking", "signature") if field in block]
                empty = dict.fromkeys(fields, "")
                deltas = [
                    {"type": f"{field}_delta", field: piece}
                    for field in fields
                    for piece in ([block[field]] if field == "signature" else pieces(block[field]))
                ]
            at = {"index": index}
            items.append({"type": "content_block_start", **at, "content_block": block | empty})
            items += [{"type": "content_block_delta", **at, "delta": delta} for delta in deltas]
            items.append({"type": "content_block_stop", **at})
        end = {"delta": {"stop_reason": whole["stop_reason"]}}
        end["usage"] = {"output_tokens": reply.usage.output_tokens}
        return events([*items, {"type": "message_delta", **end}, {"type": "message_stop"}])


class Google:
    key_header = "x-goog-api-key"

    def streams(self, path, body):
        model, _, method = path.rpartition(":")
        need(model.startswith("/v1beta/models/"), f"unknown path {path}")
        return {"generateContent": False, "streamGenerateContent": True}[method]

    def read(self, body):
        system = body.get("systemInstruction")
        messages = turn("system", [*map(self.block, system["parts"])]) if system else []
        for content in body["contents"]:
            role = {"user": "user", "model": "assistant"}[content["role"]]
            parts = [part for part in content["parts"] if not part.get("thought")]
            messages += turn(role, [*map(self.block, parts)])
            if calls := messages[-1].calls:
                given = next(p for p in parts if "functionCall" in p).get("thoughtSignature")
                need(given, "Function call is missing a thought_signature")
                ours = calls[0].id.startswith(SIGNED)
                need(not ours or decoded(given) == calls[0].id.encode(), "a changed signature")
        declared = [f for tool in body.get("tools", ()) for f in tool["functionDeclarations"]]
        tools = [ToolSpec(f["name"], "", either(f, "parameters_json_schema")) for f in declared]
        mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        return Request(messages, tools, must_call=mode == "ANY")

    def block(self, part):
        if call := part.get("functionCall"):
            return Call(call["name"], call.get("args", {}), call["id"])
        if given := part.get("functionResponse"):
            files = map(self.block, given.get("parts", ()))
            return result(given["id"], [json.dumps(given["response"]), *files])
        if blob := either(part, "inline_data"):
            return File(decoded(blob["data"]), either(blob, "mime_type"))
        return part["text"]

    def write(self, reply):
        calls = [
            {"functionCall": {"id": c.id, "name": c.name, "args": json.loads(c.arguments)}}
            for c in reply.calls
        ]
        parts = [{"text": piece} for piece in pieces(reply.text)] + calls
        if calls:
            calls[0]["thoughtSignature"] = signature(reply.calls[0].id)
            parts.insert(0, {"text": THOUGHT, "thought": True})
        usage = {
            "promptTokenCount": reply.usage.input_tokens,
            "cachedContentTokenCount": reply.usage.cached_tokens,
            "candidatesTokenCount": reply.usage.output_tokens - 2,
            "thoughtsTokenCount": 2,
            "totalTokenCount": reply.usage.tokens,
        }
        finish = "MAX_TOKENS" if reply.cut_off else "STOP"
        return self.response(parts, finishReason=finish) | {"usageMetadata": usage}

    def response(self, parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **more}
        return {"candidates": [candidate], "modelVersion": NAMES["google"], "responseId": "r1"}

    def stream(self, reply):
        last = self.write(reply)
        content = last["candidates"][0]["content"]
        *before, final = content["parts"]
        content["parts"] = [final]
        return Raw(200, [*(self.response([part]) for part in before), last])


def either(fields, name):
    """Google's JSON takes a field's name in snake case or in camel case."""
    first, *rest = name.split("_")
    return fields.get(name) or fields.get(first + "".join(map(str.title, rest)))


class Bedrock:
    key_header = "authorization"

    def streams(self, path, body):
        need(path.startswith("/model/"), f"unknown path {path}")
        return {"converse": False, "converse-stream": True}[path.rpartition("/")[2]]

    def read(self, body):
        config = body.get("toolConfig", {})
        forced = bool({"any", "tool"} & config.get("toolChoice", {}).keys())
        thinks = body.get("additionalModelRequestFields", {}).get("thinking", {}).get("type")
        need(not (forced and thinks == "enabled"), "Thinking may not be enabled with forced tools")
        roles = [message["role"] for message in body["messages"]]
        need(roles == (["user", "assistant"] * len(roles))[: len(roles)], "roles must alternate")
        messages = turn("system", self.blocks(body["system"])) if body.get("system") else []
        for message in body["messages"]:
            kinds = [kind for block in message["content"] for kind in block]
            need("text" in kinds or "document" not in kinds, "a document needs a text block")
            need(kinds.count("document") <= 5 and kinds.count("image") <= 20, "too many files")
            messages += turn(message["role"], self.blocks(message["content"]))
            if calls := messages[-1].calls:
                need(config, "The toolConfig field must be defined when using toolUse")
                echoed = message["content"][0] == self.thinking(calls[0])
                need(echoed or not calls[0].id.startswith(SIGNED), "thinking was not echoed")
        specs = [tool["toolSpec"] for tool in config.get("tools", ()) if "toolSpec" in tool]
        tools = [ToolSpec(spec["name"], "", spec["inputSchema"]["json"]) for spec in specs]
        return Request(messages, tools, must_call=forced)

    def blocks(self, content):
        return [self.block(b) for b in content if not b.keys() & {"cachePoint", "reasoningContent"}]

    def block(self, block):
        match block:
            case {"toolUse": call}:
                return Call(call["name"], call["input"], call["toolUseId"])
            case {"toolResult": given}:
                return result(given["toolUseId"], self.blocks(given["content"]))
            case {"image": image}:
                return File(decoded(image["source"]["bytes"]), f"image/{image['format']}")
            case {"document": {"format": "pdf", "name": _, "source": source}}:
                return File(decoded(source["bytes"]), "application/pdf")
        return block["text"]

    def thinking(self, call):
        text = {"text": THOUGHT, "signature": signature(call.id)}
        return {"reasoningContent": {"reasoningText": text}}

    def write(self, reply):
        content = [self.thinking(call) for call in reply.calls[:1]]
        content += [{"text": reply.text}] if reply.text else []
        content += [
            {"toolUse": {"toolUseId": c.id, "name": c.name, "input": json.loads(c.arguments)}}
            for c in reply.calls
        ]
        usage = {
            "inputTokens": fresh(reply.usage),
            "outputTokens": reply.usage.output_tokens,
            "totalTokens": reply.usage.tokens,
            "cacheReadInputTokens": reply.usage.cached_tokens,
            "cacheWriteInputTokens": reply.usage.cache_write_tokens,
        }
        stop = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
        output = {"message": {"role": "assistant", "content": content}}
        return {"output": output, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}}

    def stream(self, reply):
        whole = self.write(reply)
        items = [("messageStart", {"role": "assistant"})]
        for index, block in enumerate(whole["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            if call := block.get("toolUse"):
                deltas = [{"toolUse": {"input": p}} for p in pieces(json.dumps(call.pop("input")))]
                items.append(("contentBlockStart", at | {"start": block}))
            elif thought := block.get("reasoningContent"):
                deltas = [{"reasoningContent": {k: v}} for k, v in thought["reasoningText"].items()]
            else:
                deltas = [{"text": piece} for piece in pieces(block["text"])]
            items += [("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
            items.append(("contentBlockStop", at))
        items.append(("messageStop", {"stopReason": whole["stopReason"]}))
        items.append(("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}))
        return aws_events(items)


class Azure:
    key_header = "authorization"

    def streams(self, path, body):
        need(path == "/openai/v1/responses", f"unknown path {path}")
        return body.get("stream")

    def read(self, body):
        need(body["store"] is False, "the conversation would be stored")
        request = model_server.read_responses(body, reasoning=True)
        return replace(request, must_call=body.get("tool_choice") == "required")

    def write(self, reply):
        asked = {"include": ["reasoning.encrypted_content"]}
        response = model_server.write_responses(reply, asked, reasoning=True)
        return response | {"model": NAMES["azure"], "created_at": 1}

    def stream(self, reply):
        whole = self.write(reply)
        start = whole | {"status": "in_progress", "output": [], "usage": None}
        items = [{"type": "response.created", "response": start | {"incomplete_details": None}}]
        for index, item in enumerate(whole["output"]):
            kind, field, text = {
                "message": ("output_text", {"content": []}, reply.text),
                "function_call": ("function_call_arguments", {"arguments": ""}, None),
                "reasoning": ("", {"encrypted_content": None}, ""),
            }[item["type"]]
            at = {"output_index": index, "item_id": item["id"], "content_index": 0}
            items.append({"type": "response.output_item.added", **at, "item": item | field})
            parts = pieces(item["arguments"] if text is None else text)
            items += [{"type": f"response.{kind}.delta", **at, "delta": part} for part in parts]
            items.append({"type": "response.output_item.done", **at, "item": item})
        items.append({"type": f"response.{whole['status']}", "response": whole})
        return events(item | {"sequence_number": n} for n, item in enumerate(items))


APIS = {"anthropic": Anthropic, "google": Google, "bedrock": Bedrock, "azure": Azure}
