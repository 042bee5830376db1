"""A model at its best and at its worst, made from the tools' own schemas."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..models import Call, Reply, ToolSpec
from ..tools import Tool
from .values import Dice, Pool, Values

Spec = Tool | ToolSpec
_TALK = ("What would you like?", "Done. Everything is finished.")
_NONSENSE = ("", "null", "[]", '{"', "{'a': 1}", '{"no_such_argument": 1}')
_MISFITS: tuple[Any, ...] = (None, "x", -1.5, [], {}, [[None]], True)


@dataclass
class Hostile:
    dice: Dice
    tools: Sequence[Spec]
    strays: Sequence[Spec] = ()  # Of other phases.
    examples: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    known: Pool = field(default_factory=Pool)
    seen: Pool = field(default_factory=Pool)
    last: Sequence[Call] = ()  # The calls of its turn before.

    def arguments(self, tool: Spec) -> dict[str, Any]:
        schema, examples = tool.parameters, self.examples.get(tool.name)
        if not schema.get("properties"):
            return {}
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

    def reply(self) -> Reply:
        kinds = (
            lambda: Reply(calls=(self.valid(),)),
            lambda: Reply(calls=(self.invalid(),)),
            lambda: Reply(calls=(self.stray(),)),
            lambda: Reply(calls=tuple(self.last) or (self.valid(),) * 2),
            self.batch,
            lambda: self.batch(self.valid, self.valid, self.invalid, self.stray),
            self.talk,
            self.cut_off,
            Reply,
        )
        return self.dice.pick(kinds)()
