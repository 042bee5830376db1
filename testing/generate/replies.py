"""Generates a model's replies, good and bad, from the tools' schemas."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...models import Call, Reply, ToolSpec
from ...phases.phase import FILL_IN
from ...tools import Tool
from .values import Dice, Pool, Values

Spec = Tool | ToolSpec
_TALK = ("What would you like?", "Done. Everything is finished.")
REASONING = "The user must never read this reasoning."
WRITTEN = '<tool_call>{"name"'  # How a call in the text most often begins.
_THOUGHTS = (f"<think>{REASONING}</think>", f"{REASONING}</think>", f"<think>{REASONING}")
_NONSENSE = ("", "null", "[]", '{"', "{'a': 1}", '{"no_such_argument": 1}')
_MISFITS: tuple[Any, ...] = (None, "x", -1.5, [], {}, [[None]], True)


@dataclass
class Replies:
    """A generator of calls and replies for one turn. `reply` picks among all the kinds."""

    dice: Dice
    tools: Sequence[Spec]
    strays: Sequence[Spec] = ()  # Of other phases.
    examples: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    known: Pool = field(default_factory=Pool)
    seen: Pool = field(default_factory=Pool)
    last: Sequence[Call] = ()  # The calls of the previous turn.

    def arguments(self, tool: Spec) -> dict[str, Any]:
        schema, examples = tool.parameters, self.examples.get(tool.name)
        if not schema.get("properties"):
            return {}
        if tool.name == FILL_IN:  # Each phase's form takes its own part of an example.
            parts = (
                {n: v for n, v in e.items() if n in schema["properties"]} for e in examples or ()
            )
            examples = [part for part in parts if part]
        example: dict[str, Any] = self.dice.pick(examples) if examples else {}
        use = self.dice.below(4) if examples else 3
        if use < 2:
            return example
        fresh: dict[str, Any] = Values(self.dice, self.known, self.seen, schema).make(schema)
        if use == 2 and fresh:
            changed = self.dice.pick([*fresh])
            return example | {changed: fresh[changed]}
        return fresh

    def valid(self, tool: Spec | None = None) -> Call:
        if not (tool or self.tools):
            return self.stray()
        tool = tool or self.dice.pick(self.tools)
        return Call(tool.name, self.arguments(tool))

    def complete(self, form: Spec) -> Call:
        """A `fill_in` call that gives every field, which is what most exits wait for."""
        values = Values(self.dice, self.known, self.seen, form.parameters)
        fields = form.parameters["properties"]
        made = {name: values.make(schema, name, 1, null=False) for name, schema in fields.items()}
        given = {name: v for name, v in self.arguments(form).items() if v is not None}
        return Call(form.name, made | given)

    def invalid(self) -> Call:
        call = self.valid()
        arguments = json.loads(call.arguments)
        if not arguments or self.dice.one_in(3):
            return Call(call.name, self.dice.pick(_NONSENSE))
        name = self.dice.pick([*arguments])
        del arguments[name]
        return Call(call.name, arguments | self.dice.pick([{}, *({name: m} for m in _MISFITS)]))

    def stray(self) -> Call:
        if self.strays and not self.dice.one_in(4):
            return self.valid(self.dice.pick(self.strays))
        return Call(self.dice.pick(("serch", "go_to_done", "read_result", "", "no such tool!")))

    def talk(self) -> Reply:
        return Reply(self.dice.pick(_TALK))

    def batch(self, *kinds: Any) -> Reply:
        size, id = self.dice.pick((2, 3, 2, 4)), self.dice.pick(("", "", "", "same"))
        calls = [self.dice.pick(kinds or [self.valid])() for _ in range(size)]
        return Reply(calls=tuple(Call(call.name, call.arguments, id) for call in calls))

    def cut_off(self) -> Reply:
        call = self.valid()
        half = Call(call.name, call.arguments[: len(call.arguments) // 2])
        calls = self.dice.pick([(), (half,), (call,), (call, half)])
        return Reply("Let me", calls, cut_off=True)

    def written(self) -> Reply:
        """A call written as text: alone, amid words, truncated, or beside the real call."""
        call = self.dice.pick((self.valid, self.valid, self.stray))()
        bare = json.dumps({"name": call.name, "arguments": json.loads(call.arguments)})
        marked = f"<tool_call>{bare}</tool_call>"
        texts = (marked, bare, f"```json\n{bare}\n```", f"I could send {bare}.", marked[:-14])
        return Reply(self.dice.pick(texts), (call,) * self.dice.one_in(4))

    def proper(self) -> Reply:
        return Reply(calls=(self.valid(),))

    def reasoned(self) -> Reply:
        reply = self.dice.pick((self.talk, self.written, self.proper))()
        return Reply(self.dice.pick(_THOUGHTS) + reply.text, reply.calls)

    def encoded(self) -> Reply:
        """A call whose arguments, or each of them, are JSON inside a JSON string."""
        call = self.valid()
        each = {
            name: json.dumps(value) if isinstance(value, list | dict) else value
            for name, value in json.loads(call.arguments).items()
        }
        ways: list[Any] = [json.dumps(call.arguments), each]
        return Reply(calls=(Call(call.name, self.dice.pick(ways)),))

    def reply(self) -> Reply:
        kinds: tuple[Callable[[], Reply], ...] = (
            self.proper,
            lambda: Reply(calls=(self.invalid(),)),
            lambda: Reply(calls=(self.stray(),)),
            lambda: Reply(calls=tuple(self.last) or (self.valid(),) * 2),
            self.batch,
            lambda: self.batch(self.valid, self.valid, self.invalid, self.stray),
            self.talk,
            self.cut_off,
            Reply,
            lambda: self.dice.pick((self.written, self.reasoned, self.encoded))(),
        )
        return self.dice.pick(kinds)()
