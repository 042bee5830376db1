"""Keeps an AG-UI client's list of messages in step with a run's conversation.

The id of each message that we send names its run and its place in the conversation. The client
sends its list back with every request, which shows what it has yet to be told.

A reply streams as a draft, which may be restarted, repaired or never told. AG-UI cannot edit a
message, so a wrong draft is taken back with a snapshot of the list without it.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from hashlib import sha256

from ag_ui.core import (
    AssistantMessage,
    BaseEvent,
    Message,
    MessagesSnapshotEvent,
    TextMessageContentEvent,
    TextMessageEndEvent,
    TextMessageStartEvent,
    UserMessage,
)

from ....fsm.events import Text
from ..views import Frame

_ID = re.compile(r"phasegate-(?P<run>[0-9a-f]{32})-(?P<place>[0-9]{1,9}|notice)-\w+")
Events = Iterator[BaseEvent]


def is_ours(message: Message) -> bool:
    return bool(_ID.fullmatch(message.id))


def last_run(messages: Sequence[Message]) -> str | None:
    """The id of the last run that the client has heard from."""
    return next((found["run"] for m in reversed(messages) if (found := _ID.fullmatch(m.id))), None)


def seen_consent(messages: Sequence[Message], run: Frame | None) -> str:
    """The id of the consent that the run asks for, if the client has the question, or ""."""
    if not (run and run.view.consent):
        return ""
    before = list(messages)  # The question must come before the user's last message.
    while before and before.pop().role != "user":
        pass
    return run.view.consent.id if any(m.id == _notice_id(run) for m in before) else ""


def _notice_id(run: Frame) -> str:
    view = run.view
    waits = [(wait.id, wait.kind) for wait in view.pending]
    digest = sha256(repr((view.notice, waits, view.path, run.length)).encode())
    return f"phasegate-{view.id}-notice-{digest.hexdigest()[:8]}"


class Transcript:
    """The client's list of messages, as the events of one response change it."""

    def __init__(self, messages: Sequence[Message], run_id: str) -> None:
        self.messages, self.run_id = list(messages), run_id
        self.known = 0  # How many messages of the conversation the client has.
        self._reply = ""  # All that has streamed of the reply under way.
        self._draft: AssistantMessage | None = None  # The message that is open, as sent so far.

    def begin(self, run: Frame) -> Events:
        """Work out where the client stands, and mend what a broken stream has left it."""
        talk = run.messages[: run.length]
        roles = [m.role for m in self.messages if m.role in ("user", "assistant")]
        if not roles:
            yield self._restore(run)
            return
        told = [(place, m) for m in self.messages if (place := _place(m)) is not None]
        if told and told[-1][1].role == "assistant":
            place, last = told[-1]
            if place >= len(talk) or talk[place].content.strip() != str(last.content).strip():
                self.messages.remove(told.pop()[1])
                yield self._snapshot()
        if told:
            self.known = min(told[-1][0] + 1, len(talk))
        elif (roles == ["user"] or "assistant" in roles) and not last_run(self.messages):
            # It does not send our messages back, so it is told only what follows its own.
            said = max(place for place, message in enumerate(talk) if message.role == "user")
            self.known = len(talk) if run.view.command else said

    def _restore(self, run: Frame) -> BaseEvent:
        """The whole conversation, for a client that has none of it, as after a reload."""
        for place, message in enumerate(run.messages[: run.length]):
            kind = UserMessage if message.role == "user" else AssistantMessage
            text = " ".join(filter(None, [message.content, *map(str, message.files)]))
            self.messages.append(kind(id=self._new_id(place), content=text))
        self.known = run.length
        return self._snapshot()

    def stream(self, piece: Text) -> Events:
        self._reply = piece.text if piece.restart else self._reply + piece.text
        text = self._reply.strip()  # As in `tell`, so that blank space never spoils a draft.
        if not self._sent.startswith(text):  # A restart may well repeat what was sent.
            yield from self._write(text, self._new_id(self.known))

    def tell(self, run: Frame) -> Events:
        """Send the messages that the client lacks. The first may complete the draft."""
        for place in range(self.known, run.length):
            message = run.messages[place]
            # A request for consent joins the conversation once it is answered in words.
            had = any("-notice-" in m.id and m.content == message.content for m in self.messages)
            if message.role == "assistant" and not had:
                yield from self._write(message.content.strip(), self._new_id(place))
                yield from self._end()
            else:
                yield from self.take_back()
            self.known = place + 1

    def notice(self, run: Frame) -> Events:
        """Say why the run rests, unless the client was told so for this same wait."""
        view, name = run.view, _notice_id(run)
        if view.notice and not any(message.id == name for message in self.messages):
            yield from self._write(view.notice, name)
            yield from self._end()

    def take_back(self) -> Events:
        """Remove the draft, if there is one."""
        if draft := self._draft:
            self._draft = None
            yield TextMessageEndEvent(message_id=draft.id)
            yield self._snapshot()

    @property
    def _sent(self) -> str:
        return (self._draft and self._draft.content) or ""

    def _write(self, text: str, name: str) -> Events:
        """Bring the draft to this text. If that needs a new draft, `name` is its id."""
        if not text.startswith(self._sent):
            yield from self.take_back()
        if not self._draft:
            self._draft = AssistantMessage(id=name, content="")
            yield TextMessageStartEvent(message_id=name, role="assistant")
        if delta := text[len(self._sent) :]:
            self._draft.content = text
            yield TextMessageContentEvent(message_id=self._draft.id, delta=delta)

    def _end(self) -> Events:
        assert self._draft
        draft, self._draft = self._draft, None
        self.messages.append(draft)
        yield TextMessageEndEvent(message_id=draft.id)

    def _snapshot(self) -> BaseEvent:
        return MessagesSnapshotEvent(messages=list(self.messages))

    def _new_id(self, place: int) -> str:
        """Its end is random, so that a draft's successor is never taken for more of the draft."""
        return f"phasegate-{self.run_id}-{place}-{secrets.token_hex(4)}"


def _place(message: Message) -> int | None:
    found = _ID.fullmatch(message.id)
    return int(found["place"]) if found and found["place"] != "notice" else None
