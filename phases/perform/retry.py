"""One request to a model, with its retries and its price."""

import asyncio

from ...models import ContextOverflow, Model, ModelError, ModelUnavailable, Reply, Request, Usage
from ...tools.execute import backoff
from ...tools.text import as_text, trace
from ..budget import priced
from ..events import Intent, Unanswered

TRIES = 5  # With no time limit. With one, it tries for as long as that allows.
LONGEST = 60.0  # Seconds of retrying, after which a run is better paused than held.


class HookFault(ModelError):
    """The app's hook around a request raised. The run pauses, as for a model that is down."""


async def ask(
    model: Model, request: Request, intent: Intent, seconds: float | None, retries: list[str]
) -> tuple[Reply, Usage] | Unanswered:
    """Ask within `seconds`. The errors of failed tries go into `retries`."""
    clock = asyncio.get_running_loop().time
    started, limit = clock(), LONGEST if seconds is None else min(seconds, LONGEST)
    while True:
        try:
            reply = await model.complete(request)
        except ModelError as error:
            wait, left = _wait(error, len(retries) + 1), limit - (clock() - started)
            if wait is None or wait >= left or (seconds is None and len(retries) + 1 >= TRIES):
                return _unanswered(model, intent, error, retries)
            retries.append(as_text(str(error)))
            if request.on_text:
                request.on_text("")
            await asyncio.sleep(wait)
        else:
            return reply, usage_of(model, reply, intent.estimate)


def usage_of(model: Model, reply: Reply, estimate: Usage) -> Usage:
    """What a reply cost. One that names its model has been priced by that model."""
    if reply.model and reply.usage:
        return reply.usage
    return priced(model, reply.usage or _guess(reply, estimate))


def _wait(error: ModelError, tries: int) -> float | None:
    if not isinstance(error, ModelUnavailable):
        return None
    if error.retry_after is None:
        return backoff(tries, first=0.5)
    return max(error.retry_after, backoff(tries, first=0.05))


def _unanswered(model: Model, intent: Intent, error: ModelError, retries: list[str]) -> Unanswered:
    hook = isinstance(error, HookFault)
    return Unanswered(
        key=intent.key,
        error=as_text(str(error) if hook else f"The model {model.name} did not answer: {error}"),
        traceback=trace(error.__cause__ or error) if hook else None,
        overflow=isinstance(error, ContextOverflow),
        retries=tuple(retries),
    )


def _guess(reply: Reply, estimate: Usage) -> Usage:
    written = len(reply.text) + sum(len(call.name) + len(call.arguments) for call in reply.calls)
    return Usage(0, estimate.input_tokens, written // 4 + 1, estimated=True)
