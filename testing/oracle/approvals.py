"""What people really agreed to. The simulated people record it, and not the engine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from ...models import Call
from ...phases.arguments import dump
from ...tools import ArgumentError, Tool
from ...tools.state.codec import Json


@dataclass(frozen=True)
class Approval:
    """One person's yes to one call."""

    key: str  # Of the call.
    approver: str
    arguments: dict[str, Any]  # As they saw them, with their corrections.
    state: Json  # As they saw it.

    @classmethod
    def of(
        cls, key: str, approver: str, call: Call, state: Json, changes: Any = None
    ) -> "Approval":
        return cls(
            key, approver, from_json(call.arguments.strip() or "{}") | (changes or {}), state
        )

    def covers(self, tool: Tool, values: dict[str, Any]) -> bool:
        """Whether the tool got these arguments. Values made anew each time are left out."""
        with suppress(ArgumentError):
            text = to_json(self.arguments).decode()
            meant, again = (from_json(dump(tool.parse(text))) for _ in range(2))
            given = from_json(dump(values))
            named = meant if self.arguments.keys() - meant.keys() else self.arguments  # An alias.
            return all(
                given.get(name) == meant[name] for name in named if meant[name] == again[name]
            )
        return False


def lacking(tool: Tool, values: dict[str, Any], approvals: Sequence[Approval]) -> str:
    """What is wrong with running a call that needs approval, or ""."""
    for who in tool.approvers:
        theirs = [each for each in approvals if each.approver == who]
        what = "the owner's consent to" if who == "owner" else "approval of"
        if not theirs:
            return f"{tool.name} ran without {what} this call on this state."
        if not any(each.covers(tool, values) for each in theirs):
            return f"{tool.name} ran without {what} the arguments that it got."
    return ""
