"""What each scenario journals, asks of its model and shows its caller, line by line.

After a change that is meant, write the lines anew with UPDATE=1, and read the diff.
"""

import asyncio
import json
import os
import re
from pathlib import Path
from zlib import crc32

import pytest
from flows import Clock
from pydantic_core import to_json
from scenarios import SCENARIOS

from phasegate.fsm import CommandError, Controller
from phasegate.fsm.audit.replay import replayed
from phasegate.fsm.journal import decode
from phasegate.models import ScriptedModel

EXPECTED = Path(__file__).with_name("scenarios")
CHANGEABLE = ("at", "worked", "sent", "id", "source", "traceback")


def brief(value):
    """JSON with long texts shortened. A checksum stands for what is left out."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {brief(item)}" for key, item in value.items()) + "}"
    text = f"[{', '.join(map(brief, value))}]" if isinstance(value, list) else json.dumps(value)
    return text if len(text) < 150 else f"{text[:120]}…#{crc32(json.dumps(value).encode()):x}"


class Player:
    """Gives a scenario's commands to one run, and writes down what follows."""

    def __init__(self, workflow, replies):
        self.clock, self.lines, self.seen, self.asked = Clock(), [], 0, 0
        self.model = None if replies is None else ScriptedModel(list(replies), price=(1, 2))
        self.c = Controller(
            workflow,
            model=self.model,
            store=":memory:",
            deps=self.model,
            clock=self.clock,
            wake=self.nobody,
        )

    async def nobody(self, run_id):
        """So that a command with wait=False stays in the inbox."""

    async def do(self, name, *args):
        self.lines.append(f"> {name} {brief(json.loads(to_json(args)))}")
        try:
            self.run = await getattr(self, name)(*args)
        except CommandError as error:
            self.lines.append(f"refused: {error}".replace(self.run.id, "ID"))
        await self.write_down()

    async def write_down(self):
        stored = await self.c.store.read(self.run.id)
        for event in map(json.loads, stored[self.seen :]):
            kept = {key: item for key, item in event.items() if key not in CHANGEABLE}
            line = f"  {kept.pop('type')} {brief(kept)}{' raised' * ('traceback' in event)}"
            self.lines.append(line.replace(self.run.id, "ID"))
        for request in self.model.requests[self.asked :] if self.model else ():
            whole = to_json([request.messages, request.tools, request.must_call, request.purpose])
            whole = whole.replace(b',"files":[]', b"")
            sizes = [len(message.content) for message in request.messages]
            self.lines.append(
                f"  request #{crc32(whole):x} {sizes} {brief(request.messages[-1].content)}"
            )
        self.seen, self.asked = len(stored), len(self.model.requests) if self.model else 0
        shown = self.run.model_dump(mode="json", exclude={"id", "workflow", "created", "updated"})
        shown["times"] = [t.timestamp() - Clock.now for t in (self.run.created, self.run.updated)]
        shown["usage"] = [self.run.usage.steps, self.run.usage.tokens]
        shown["pending"] = [[p.id, p.description, p.call and p.call.name] for p in self.run.pending]
        shown["calls"] = [f"{call.name} {call.phase} {call.outcome}" for call in self.run.calls]
        self.lines.append(f"  = {brief(shown)}")

    def pending(self, name=None):
        return self.run.id, name or self.run.pending[-1].id

    def start(self, options):
        return self.c.start(**{"message": "Please", **options})

    def send(self, text, key=None, **wait):
        return self.c.send(self.run.id, text, key=key, **wait)

    def signal(self, name, data=None, key=None):
        return self.c.signal(self.run.id, name, data, key=key)

    def approve(self, name=None, **wait):
        return self.c.approve(*self.pending(name), **wait)

    def reject(self, reason=""):
        return self.c.reject(*self.pending(), reason)

    def resolve(self, outcome, state=None, result=""):
        return self.c.resolve(*self.pending(), outcome, state=state, result=result)

    def resume(self, budget=None):
        return self.c.resume(self.run.id, budget)

    def cancel(self, reason="", by=None, **wait):
        return self.c.cancel(self.run.id, reason, by=by, **wait)

    def fork(self, at):
        self.seen = 0
        return self.c.fork(self.run.id, at)

    def pass_time(self, seconds):
        self.clock.now += seconds
        return self.c.get(self.run.id)

    def wait(self, seconds):
        self.clock.now += seconds
        return self.c.drive(self.run.id)

    async def together(self, *commands):
        for name, *args in commands:
            await getattr(self, name)(*args, wait=False)
        return await self.c.drive(self.run.id)

    async def interrupt(self, first, *commands):
        """Give the other commands while the first one's work is under way."""
        working = asyncio.create_task(self.together(first))
        for _ in range(50):
            await asyncio.sleep(0)
        await self.together(*commands)
        return await working


@pytest.mark.parametrize("name", SCENARIOS)
async def test_a_scenario(name):
    workflow, replies, commands, start = SCENARIOS[name]
    player = Player(workflow, replies)
    for command in [("start", start), *commands]:
        await player.do(*command)
    path = EXPECTED / (re.sub(r"\W+", "-", name) + ".txt")
    if os.environ.get("UPDATE"):
        path.write_text("\n".join(player.lines) + "\n")
    assert player.lines == path.read_text().splitlines()
    events = [*map(decode, await player.c.store.read(player.run.id))]
    assert (await replayed(workflow, player.run.id, events)).difference is None
