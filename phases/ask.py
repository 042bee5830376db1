"""One request to a model, with its retries and its price."""

import asyncio
from dataclasses import replace

from ..models import ContextOverflow, Model, ModelError, ModelUnavailable, Reply, Request, Usage
from ..tools.execute import backoff
from ..tools.text import as_text
from .events import Intent, Unanswered

TRIES = 5
LONGEST_WAIT = 60.0  # For a server's Retry-After, when the run has no time limit.


async def ask(
    model: Model, request: Request, intent: Intent, seconds: float | None, retries: list[str]
) -> tuple[Reply, Usage] | Unanswered:
    """Ask within `seconds`. The errors of failed tries go into `retries`."""
    clock = asyncio.get_running_loop().time
    started = clock()
    while True:
        try:
            reply = await model.complete(request)
        except ModelError as error:
            left = LONGEST_WAIT if seconds is None else seconds - (clock() - started)
            wait = _wait(error, len(retries) + 1)
            if wait is None or wait >= left:
                return _unanswered(model, intent, error, retries)
            retries.append(as_text(str(error)))
            await asyncio.sleep(wait)
        else:
            return reply, priced(model, reply.usage or _guess(reply, intent.estimate))


def _wait(error: ModelError, tries: int) -> float | None:
    if not isinstance(error, ModelUnavailable) or tries >= TRIES:
        return None
    return backoff(tries, first=0.5) if error.retry_after is None else error.retry_after


def _unanswered(model: Model, intent: Intent, error: ModelError, retries: list[str]) -> Unanswered:
    return Unanswered(
        key=intent.key,
        error=as_text(f"The model {model.name} did not answer: {error}"),
        overflow=isinstance(error, ContextOverflow),
        retries=tuple(retries),
    )


def _guess(reply: Reply, estimate: Usage) -> Usage:
    written = len(reply.text) + sum(len(call.name) + len(call.arguments) for call in reply.calls)
    return replace(estimate, output_tokens=written // 4 + 1, cost=0.0)


def priced(model: Model, usage: Usage) -> Usage:
    cost = usage.cost or model.cost(usage)
    return replace(usage, cost=cost) if cost else usage


def estimate(model: Model, characters: int) -> Usage:
    """What a request of this size is taken to cost when its real usage is never learnt."""
    return priced(model, Usage(input_tokens=characters // 4 + 1, estimated=True))
