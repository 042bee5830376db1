"""What the model is shown in one visit, rebuilt exactly from the journal.

The start of a request stays the same from turn to turn, for providers' caches: changes to the
view are noted at the end, and old turns go in batches.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic_core import from_json

from ...models import Call, Message, ToolSpec
from ...models.messages import legal_name
from ...tools.state.patch import Patch, apply
from ...tools.text import as_json, as_text, cut
from ..events import Asked

NOTE = "[controller]"
FILE_SIZE = 4000  # The characters that a file counts as. An image is about 1,000 tokens.


@dataclass(slots=True)
class Entry:
    """Messages that are kept or dropped together, so that no call loses its result."""

    kind: Literal["conversation", "turn", "note"]
    messages: list[Message] = field(default_factory=list)
    size: int = 0

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.size += size(message)


@dataclass(slots=True)
class Transcript:
    """The messages of a visit's next request, in numbered entries. No number is used twice."""

    entries: dict[int, Entry] = field(default_factory=dict)
    count: int = 0  # The next entry's number.
    prompt: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    examples: tuple[Message, ...] = ()
    view: Any = None
    system: str = ""  # The prompt, with the view as it was when it was last shown whole.
    ids: set[str] = field(default_factory=set)  # The call ids in use.
    room: int | None = None  # Characters that fit, once the server has said that more do not.
    clip: int | None = None
    unsent: int | None = None  # The model's last turn, until its results are sent.

    @classmethod
    def of(cls, conversation: list[Message], skip: int) -> "Transcript":
        """A visit's start: the first message and, after `skip` others, the rest."""
        transcript = cls()
        transcript.add("conversation", conversation[0])
        transcript.count += skip
        for message in conversation[1 + skip :]:
            transcript.add("conversation", message)
        return transcript

    def add(self, kind: Literal["conversation", "turn", "note"], message: Message) -> int:
        if kind == "conversation" and NOTE in message.content:  # Only our own notes have the mark.
            message = replace(message, content=message.content.replace(NOTE, "(controller)"))
        self.entries[self.count] = Entry(kind, [message], size(message))
        self.count += 1
        return self.count - 1

    def shrink(self) -> bool:
        """Halve the room, as a request was too long. False if there is too little left to halve."""
        room = min(self.size + len(self.system), self.room or 10**9) // 2
        if room < 200 and self.room is not None:
            return False
        self.room = room
        return True

    def recall(self, exchanges: list[tuple[int, tuple[Message, Message]]]) -> None:
        """Put earlier calls and results in, each before the message whose number it comes with.

        Their own numbers are negative, so they count as the oldest and are dropped first.
        """
        order = {number: (number, 1) for number in self.entries}
        for number, (place, pair) in enumerate(exchanges, -len(exchanges)):
            self.entries[number] = Entry("turn", [*pair], sum(map(size, pair)))
            order[number] = place, 0
            self.ids.add(pair[1].call_id)
        self.entries = dict(sorted(self.entries.items(), key=lambda item: order[item[0]]))

    def take_back(self, number: int) -> None:
        """Remove an entry, unless a later one, such as a verifier's objection, refers to it."""
        if number == self.count - 1:
            self.entries.pop(number, None)

    def note(self, text: str) -> None:
        self.add("note", Message("user", f"{NOTE} {text}"))

    def ask(self, asked: Asked) -> None:
        self.prompt = self.prompt if asked.prompt is None else asked.prompt
        self.tools = self.tools if asked.tools is None else asked.tools
        self.examples = self.examples if asked.examples is None else asked.examples
        self.ids.update(message.call_id for message in asked.examples or ())
        self.view, self.clip = apply(self.view, asked.view), asked.clip
        for number in asked.drop:
            self.entries.pop(number, None)  # An older release knows no `skip`.
        if asked.prompt is not None or asked.drop or not self._note_changes(asked.view):
            state = "" if self.view in (None, {}) else f"\n\nState:\n{as_text(self.view)}"
            self.system = f"{self.prompt}{state}"
        if asked.note:
            self.note(asked.note)
        self.unsent = None

    def _note_changes(self, changes: Patch) -> bool:
        """Tell of a small change after the last result. False if the view must be shown anew."""
        if not changes:
            return True
        if self.unsent is None or any(verb == "splice" or not path for verb, path, _ in changes):
            return False
        if any(abridge(value) != value for _, _, value in changes):
            return False
        signs = {"set": "=", "add": "+=", "del": "removed,"}
        told = "; ".join(
            f"{'.'.join(map(str, path))} {signs[verb]} {as_json(value)}"
            for verb, path, value in changes
        )
        entry = self.entries[self.unsent]
        last = entry.messages.pop()
        entry.size -= size(last)
        entry.add(replace(last, content=f"{last.content}\n\n[State changed: {told}]"))
        return True

    def messages(self) -> list[Message]:
        history = [message for entry in self.entries.values() for message in entry.messages]
        messages = [Message("system", self.system), *self.examples, *history]
        if self.clip is None:
            return messages
        return [replace(m, content=cut(m.content, self.clip)) for m in messages]

    @property
    def size(self) -> int:
        return sum([entry.size for entry in self.entries.values()])


def size(message: Message) -> int:
    total = 20 + len(message.content) + FILE_SIZE * len(message.files)
    for call in message.calls:
        total += 40 + len(call.arguments)
    return total


def well_formed(call: Call) -> Call:
    """Servers parse the history, and refuse the request if a call in it is malformed."""
    try:
        whole = isinstance(from_json(call.arguments, allow_inf_nan=False), dict)
    except ValueError:
        whole = False
    name = legal_name(call.name) or "unnamed"
    if whole and name == call.name:
        return call
    return Call(name, call.arguments if whole else "{}", call.id)


def abridge(value: Any) -> Any:
    """Shorten the long strings and lists in a JSON value, so that small facts stand out."""
    if isinstance(value, str):
        return cut(value, 200)
    if isinstance(value, list):
        rest = [f"… {len(value) - 50} more"] if len(value) > 50 else []
        return [abridge(item) for item in value[:50]] + rest
    if isinstance(value, dict):
        more = {"…": f"{len(value) - 100} more"} if len(value) > 100 else {}
        return {key: abridge(item) for key, item in list(value.items())[:100]} | more
    return value
