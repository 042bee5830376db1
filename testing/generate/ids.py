"""Keeps recorded calls valid when a tool makes up a new id in each run.

If `create` returned "T-81" in the recorded run and "T-93" in this one, a recorded call of
`close("T-81")` is replayed as `close("T-93")`.
"""

import re
from collections.abc import Sequence

from pydantic_core import to_json

from ...models import Call
from ...phases.events import Returned

_ID = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{3,}")
_QUOTED = re.compile(f'(?<=")({_ID.pattern})(?=")')
Origin = tuple[str, int]  # A tool, and a place among the ids in its result.
Results = Sequence[tuple[str, list[str]]]  # For each success so far, its tool and `ids_in`.


def ids_in(result: Returned) -> list[str]:
    """The ids that a call returned or stored."""
    return _ID.findall(f"{result.text} {to_json(result.patch).decode()}")


class Ids:
    """A record of which tool's result each id came from, across all the runs of a check."""

    def __init__(self) -> None:
        self._origins: dict[str, tuple[str, Origin] | None] = {}  # None if two runs have had it.
        self.renewed: dict[str, Origin] = {}

    def renew(self, call: Call, run_id: str, found: Results) -> Call:
        """The call, with each id from an earlier run replaced by its counterpart in this one."""
        arguments = _QUOTED.sub(lambda id: self._now(id[0], run_id, found), call.arguments)
        return Call(call.name, arguments, call.id)

    def _now(self, id: str, run_id: str, found: Results) -> str:
        for tool, ids in found:
            if id in ids:
                first = self._origins.setdefault(id, (run_id, (tool, ids.index(id))))
                if first and first[0] != run_id:
                    self._origins[id] = None
                    self.renewed.pop(id, None)
                return id
        if not (first := self._origins.get(id)):
            return id
        tool, place = first[1]
        if not (now := dict(found).get(tool, [])[place : place + 1]):
            return id
        if self._origins.setdefault(now[0], (run_id, first[1])) != (run_id, first[1]):
            return id  # Earlier runs had that id too, so this tool's ids are fixed.
        self.renewed[now[0]] = first[1]
        return now[0]
