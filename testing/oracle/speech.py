"""The oracle's rules for the conversation."""

from collections.abc import Callable, Sequence
from typing import Any

from ...fsm import Workflow
from ...fsm import events as ev
from ...models import Message
from ...phases import Phase
from ...phases import events as turn
from ...tools.text import as_text
from ..generate.replies import REASONING, WRITTEN


class SpeechOracle:
    """The part of the oracle that checks when code asks, and what the user is shown."""

    def __init__(self, flag: Callable[[str, str], None]) -> None:
        self._flag = flag
        self.answer = ""  # The model's last reply, if it was whole text and nobody wrote since.
        self._heard = False  # The model has had a turn since the last message, move or question.
        self._closing = False
        self._private = ""  # Text that the model wrote while code had a question to ask.

    def judge(
        self, event: turn.Event, workflow: Workflow, name: str, state: Callable[[], Any]
    ) -> None:
        """Check an event, before it is applied to the fold."""
        phase = workflow.plan.phases.get(name)
        match event:
            case turn.Asked() if phase:
                self._closing = event.closing
                if self._heard and _question(phase, state):
                    self._flag("question", f"In {name} the model was asked in code's place.")
            case turn.Replied() if phase:
                whole = not (event.calls or event.cut_off or self._closing)
                self.answer = event.text.strip() if whole else ""
                self._heard |= not event.by_code
                exits = [route.exit for route in workflow.plan.routes[name] if route.exit.replied]
                may_answer = any(not exit.when or exit.when(state()) for exit in exits)
                hidden = self.answer and not may_answer and _question(phase, state)
                self._private = self.answer if hidden else ""
            case turn.Questioned() if phase:
                if not self._heard:
                    self._flag("question", f"In {name} code asked before the model had a turn.")
                elif event.text != _question(phase, state):
                    self._flag("question", f"In {name} code asked what the state does not lack.")
                self._heard, self.answer = False, ""
            case turn.Recalled() if phase and not phase.sees_earlier:
                self._flag("phase", f"In {name} the model was shown an earlier visit's results.")
            case ev.Said() | ev.Moved():
                self._heard, self.answer = False, ""

    def shown(self, event: turn.Event, messages: Sequence[Message]) -> None:
        """`messages` are those that the event added to the conversation."""
        for text in (message.content for message in messages if message.role == "assistant"):
            if REASONING in text or text.startswith(WRITTEN):
                self._flag("shown", "The user was shown the model's reasoning, or a call as text.")
            if text.strip() == self._private and isinstance(event, ev.Rested | ev.Said):
                self._flag("shown", "The user was shown text that came in place of a call.")


def _question(phase: Phase, state: Callable[[], Any]) -> str:
    return as_text(phase.question(state()) or "").strip() if phase.question else ""
