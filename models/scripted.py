"""A model that says what a test tells it to."""

import inspect
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from .base import Model, ModelError
from .messages import Call, Reply, Request, Usage
from .prices import Price

Answer = str | Call | Sequence[Call] | Reply | Exception
Responder = Callable[[Request], Answer | Awaitable[Answer]]
Script = Iterable[Answer | Responder] | Responder


class ScriptedModel(Model):
    """A fake model for tests and examples, which gives prepared replies in order.

    Args:
        replies: A list of replies. Each is text, a `Call`, a list of calls, a `Reply`, an exception
            to raise, or a function of the `Request` (async or not) that returns one of those. In
            place of the list, give one function that answers every request, or a dict from each
            phase's name to its list or function. If the replies run out, the run pauses.
        price: A price for its tokens, as for `OpenAIModel`.

    Attributes:
        requests: Every `Request` that it has received, oldest first.
    """

    name = "scripted"
    provider = "scripted"

    def __init__(
        self, replies: Script | Mapping[str, Script], *, price: Sequence[float] | None = None
    ) -> None:
        self.requests: list[Request] = []
        self._price = None if price is None else Price.given(price)
        self._others = _responder(() if isinstance(replies, Mapping) else replies)
        phases = replies if isinstance(replies, Mapping) else {}
        self._phases = {phase: _responder(script) for phase, script in phases.items()}

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        answer = self._phases.get(request.phase, self._others)(request)
        reply = _reply(await answer if inspect.isawaitable(answer) else answer)
        if request.on_text:
            for word in re.findall(r"\S+\s*|\s+", reply.text):
                request.on_text(word)
        return reply

    def cost(self, usage: Usage) -> float | None:
        return self._price(usage) if self._price else None


def _responder(script: Script) -> Responder:
    if callable(script):
        return script
    if isinstance(script, str) or not isinstance(script, Iterable):
        raise TypeError(f"ScriptedModel takes a list of replies: write [{script!r}]")
    left = deque(script)

    def respond(request: Request) -> Answer | Awaitable[Answer]:
        if not left:
            raise ModelError(f"The scripted model has no reply left for phase {request.phase!r}")
        answer = left.popleft()
        return answer(request) if callable(answer) else answer

    return respond


def _reply(answer: object) -> Reply:
    match answer:
        case Reply():
            return answer
        case Exception():
            raise answer
        case str():
            return Reply(answer)
        case Call():
            return Reply(calls=(answer,))
        case list() | tuple() if all(isinstance(call, Call) for call in answer):
            return Reply(calls=tuple(answer))
    raise ModelError(
        f"A scripted reply is text, a Call, a list of Calls, a Reply or an error, not {answer!r}"
    )
