"""One reply and the fate of each of its calls."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from pydantic_core import from_json

from ...models import Call, Message
from ...tools.state.patch import Patch
from ...tools.text import cut
from ..events import Replied, Returned
from ..phase import READ_RESULT

PREVIEW, PAGE = 800, 4000  # Characters of a long result: at first, and for each read.
_ILLEGAL = re.compile("[^A-Za-z0-9_-]")  # In the name of a tool.


@dataclass(slots=True)
class Slot:
    """A call. From "new" it runs, has returned, and is settled once its change is merged."""

    key: str
    call: Call
    phase: str
    status: Literal["new", "running", "returned", "unknown", "settled"] = "new"
    attempts: int = 0
    idempotent: bool = False
    like: str = ""
    base: int = 0  # How many of the turn's patches had been merged when it started.
    approved: int | None = None  # The revision that a person approved it at.
    returned: Returned | None = None
    summary: str | None = None
    outcome: str = ""  # A tool's kind of outcome, or "refused", "rejected", "chosen" or "read".
    text: str = ""  # The result, as the model sees it.
    whole: str = ""  # The result, if the model sees only a part.
    place: int = 0  # How many messages of the conversation came before it.

    def shown(self, returned: Returned) -> str:
        if not returned.long:
            return returned.text
        short = returned.short or self.summary or cut(returned.text, PREVIEW)
        return f'{short}\n[Shortened. {READ_RESULT}(handle="{self.key}") gives the whole.]'

    def exchange(self) -> tuple[Message, Message]:
        """The call and its result, for a later visit. Its id is new, as visits may share ids."""
        turn, position = map(int, self.key.split("."))
        call = _well_formed(Call(self.call.name, self.call.arguments, f"e{turn:04}p{position:03}"))
        return Message("assistant", calls=(call,)), Message("tool", self.text, call_id=call.id)


@dataclass(slots=True)
class Turn:
    reply: Replied
    slots: dict[str, Slot]
    open: dict[str, Slot]
    closing: bool
    private: bool = False  # See `Asked`.
    merged: list[Patch] = field(default_factory=list)
    chosen: set[str] = field(default_factory=set)
    # Its calls so far, by likeness.
    repeats: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    progress: bool = False
    told: bool = False  # Its text is in the conversation.
    abandoned: str = ""  # Why its remaining calls must not start.

    @classmethod
    def of(cls, reply: Replied, number: int, phase: str, ids: set[str], closing: bool) -> "Turn":
        """`ids` are those that the visit has used: servers refuse an empty or repeated one."""
        slots = {}
        for position, call in enumerate(reply.calls):
            if not call.id or call.id in ids:
                call = Call(call.name, call.arguments, f"c{number:04}p{position:03}")
            ids.add(call.id)
            key = f"{number}.{position}"
            slots[key] = Slot(key, call, phase)
        return cls(reply, slots, dict(slots), closing)

    def message(self) -> Message:
        calls = tuple([_well_formed(slot.call) for slot in self.slots.values()])
        text = self.reply.text if calls or self.reply.text.strip() else "(no reply)"
        return Message("assistant", text, calls, echo=self.reply.echo)

    @property
    def spoke(self) -> bool:
        """Whether the model said something whole to the user, and did nothing else."""
        return not self.slots and not self.reply.cut_off and bool(self.reply.text.strip())

    @property
    def speech(self) -> str:
        """Its text, if the user may see it and has not yet."""
        return "" if self.told or self.private else self.reply.text.strip()


def page(whole: str, start: int) -> str:
    stop = start + PAGE
    rest = f"\n[{len(whole) - stop} characters follow: start={stop}]" * (stop < len(whole))
    return whole[start:stop] + rest


def _well_formed(call: Call) -> Call:
    """Servers parse the history, and refuse the request if a call in it is malformed."""
    try:
        whole = isinstance(from_json(call.arguments, allow_inf_nan=False), dict)
    except ValueError:
        whole = False
    name = _ILLEGAL.sub("_", call.name)[:64] or "unnamed"
    if whole and name == call.name:
        return call
    return Call(name, call.arguments if whole else "{}", call.id)
