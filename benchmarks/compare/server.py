"""The scripted model: a Chat Completions server that checks each request against the script.

    python -m benchmarks.compare.server PORT

POST /SECONDS/chat/completions replies after that latency. GET /tally gives, and forgets, what it
has been asked since the last time. POST /talk/chat/completions replies in a conversation, and
GET /talk/NAME tells how that one has gone.
"""

import asyncio
import json
import sys
from collections import Counter, defaultdict

from aiohttp import web
from pydantic_core import from_json

from .workload import ANSWER, CHAT_PROMPT, MODEL, RESULT, Turn, replied, said, script


class Server:
    def __init__(self):
        self.asked, self.received, self.faults = Counter(), 0, []

    async def complete(self, request):
        content = await request.read()
        body = from_json(content)
        first = next(text_of(m) for m in body["messages"] if m["role"] == "user")
        run_id, steps, _ = first.split(" ", 2)
        step, turns = self.asked[run_id], script(int(steps))
        self.asked[run_id] += 1
        self.received += len(content)
        if fault := fault_in(body, turns, step):
            self.faults.append(f"Step {step + 1} of run {run_id}: {fault}")
            return web.json_response({"error": {"message": self.faults[-1]}}, status=400)
        if latency := float(request.match_info["latency"]):
            await asyncio.sleep(latency)
        return web.json_response(completion(turns[step], f"{run_id}-{step}", len(content)))

    async def tally(self, request):
        tally = {"asked": self.asked, "bytes": self.received, "faults": self.faults}
        self.__init__()
        return web.json_response(tally)


class Conversations:
    def __init__(self):
        self.tallies = defaultdict(lambda: {"turns": 0, "sent": 0, "dropped": 0, "faults": []})

    async def complete(self, request):
        content = await request.read()
        body = from_json(content)
        name = text_of(body["messages"][-1]).partition(" ")[0]
        tally = self.tallies[name]
        turn = tally["turns"] = tally["turns"] + 1
        if fault := fault_in_talk(body, name, turn):
            tally["faults"].append(f"Turn {turn} of conversation {name}: {fault}")
            return web.json_response({"error": {"message": tally["faults"][-1]}}, status=400)
        tally["sent"] = len(content)
        tally["dropped"] += 2 * turn - len(body["messages"])
        reply = Turn(None, replied(name, turn))
        return web.json_response(completion(reply, f"{name}-{turn}", len(content)))

    async def tally(self, request):
        return web.json_response(self.tallies[request.match_info["name"]])


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def fault_in(body, turns, step):
    """A request must have its phase's prompt and tools, and what the turn before it brought."""
    if step >= len(turns):
        return "the run has ended"
    stage, messages = turns[step].stage, body["messages"]
    offered = sorted(tool["function"]["name"] for tool in body.get("tools", ()))
    if offered != sorted(stage.tools):
        return f"{offered} were offered in {stage.name}"
    if not text_of(messages[0]).startswith(stage.prompt):
        return f"the prompt of {stage.name} is missing"
    if step == 1 and text_of(messages[-1]) != ANSWER:
        return "the user's answer is missing"
    calls = turns[step - 1].calls if step and turns[step - 1].stage == stage else ()
    for (_, item), message in zip(reversed(calls), reversed(messages), strict=False):
        if not text_of(message).startswith(f"{item}: {RESULT}"):
            return f"the result for {item} is missing"
    return None


def fault_in_talk(body, name, turn):
    """A request must have the prompt and the latest exchange. Older messages may be left out."""
    prompt, *messages = body["messages"]
    held = [(message["role"], text_of(message)) for message in messages]
    whole = [
        (role, words(name, number))
        for number in range(1, turn + 1)
        for role, words in [("user", said), ("assistant", replied)]
    ][:-1]
    if body.get("tools"):
        return "tools were offered"
    if not text_of(prompt).startswith(CHAT_PROMPT):
        return "the prompt is missing"
    if held[-3:] != whole[-3:]:
        return "the latest exchange is missing"
    rest = iter(whole)
    if not all(message in rest for message in held):
        return "a message is changed, repeated or out of order"
    return None


def completion(turn, name, size):
    message = {"role": "assistant", "content": turn.text}
    for tool, item in turn.calls:
        function = {"name": tool, "arguments": json.dumps({"item": item, "limit": 5})}
        call = {"id": f"call-{item}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    finish, read = "tool_calls" if turn.calls else "stop", size // 4
    return {
        "id": f"chatcmpl-{name}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": 20, "total_tokens": read + 20},
    }


if __name__ == "__main__":
    server, talks, app = Server(), Conversations(), web.Application(client_max_size=2**26)
    app.router.add_post("/talk/chat/completions", talks.complete)
    app.router.add_get("/talk/{name}", talks.tally)
    app.router.add_post("/{latency}/chat/completions", server.complete)
    app.router.add_get("/tally", server.tally)
    port = int(sys.argv[1])
    web.run_app(app, host="127.0.0.1", port=port, backlog=4096, access_log=None, print=None)
