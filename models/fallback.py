"""`FallbackModel`: several models, of which the next takes over in an outage."""

import asyncio
import logging
import time
from dataclasses import replace
from math import inf

from .advice import model_advice
from .base import ContextOverflow, Model, ModelError, ModelUnavailable, check_timeout, without_keys
from .messages import Message, Reply, Request, Usage

log = logging.getLogger("phasegate.models")

AUTHOR = "answered_by"  # The key, in an echo, of the name of the model that wrote it.


class FallbackModel(Model):
    """Asks the first model, and the next one whenever that is unavailable or silent.

    Any other error of the first model, such as a wrong key, is raised as it is, so that it gets
    noticed. Each reply names the model that answered, and is charged at that model's price.

    Args:
        models: Two or more models, the preferred one first.
        timeout: The seconds that a model may go without replying or streaming text before the next
            is asked. It does not apply to the last model.
        cooldown: The seconds for which a model that was unavailable is asked last, unless its
            server said how long to wait.

    Attributes:
        models: The models, in the order given.
    """

    def __init__(self, *models: Model, timeout: float = 60, cooldown: float = 30) -> None:
        for model in models:
            if not isinstance(model, Model):
                advice = model_advice(model).removeprefix("give model= ")
                raise TypeError(f"Each argument of FallbackModel must be {advice}.")
        if len(models) < 2:
            raise ValueError("FallbackModel needs two or more models: FallbackModel(first, second)")
        check_timeout(timeout)
        if not (isinstance(cooldown, int | float) and 0 <= cooldown < inf):
            raise ValueError(f"cooldown must be a number of seconds, not {cooldown!r}")
        self.models = models
        self.name = " or ".join(model.name for model in models)
        providers = {model.provider for model in models}
        self.provider = providers.pop() if len(providers) == 1 else "fallback"
        self._timeout, self._cooldown = timeout, cooldown
        self._down_until: dict[int, float] = {}  # By position in `models`.

    def __repr__(self) -> str:
        return f"FallbackModel({', '.join(map(repr, self.models))})"

    def cost(self, usage: Usage) -> float | None:
        """The highest price, since any of the models may answer. None if one of them has none."""
        costs = [cost for model in self.models if (cost := model.cost(usage)) is not None]
        return max(costs) if len(costs) == len(self.models) else None

    async def aclose(self) -> None:
        await asyncio.gather(*(model.aclose() for model in self.models))

    async def complete(self, request: Request) -> Reply:
        now, errors = time.monotonic(), list[tuple[str, ModelError]]()
        for at in sorted(range(len(self.models)), key=lambda n: self._down_until.get(n, 0) > now):
            model = self.models[at]
            if errors and request.on_text:
                request.on_text("")  # Takes back any text of the model that failed.
            try:
                return _credited(model, request, await self._ask(at, request))
            except ModelError as error:
                if at == 0 and not isinstance(error, ModelUnavailable):
                    raise
                log.warning("The model %s did not answer: %s", model.name, without_keys(str(error)))
                errors.append((model.name, error))
        raise _together(errors)

    async def _ask(self, at: int, request: Request) -> Reply:
        """Ask one model, and note whether it is down."""
        if at in self._down_until:  # While this request tries it again, others keep away.
            self._down_until[at] = max(self._down_until.get(at, 0), self._after(None))
        seconds = None if at == len(self.models) - 1 else self._timeout
        try:
            reply = await _within(seconds, self.models[at], request)
        except ModelUnavailable as error:
            self._down_until[at] = self._after(error.retry_after)
            raise
        except ModelError:
            self._down_until.pop(at, None)
            raise
        self._down_until.pop(at, None)
        return reply

    def _after(self, seconds: float | None) -> float:
        return time.monotonic() + (self._cooldown if seconds is None else seconds)


async def _within(seconds: float | None, model: Model, request: Request) -> Reply:
    """The model's reply. Each piece of streamed text starts the `seconds` anew."""
    limit, loop = asyncio.timeout(seconds), asyncio.get_running_loop()
    on_text, waiting = request.on_text, seconds is not None

    def extend() -> None:
        if waiting and seconds and not limit.expired():
            limit.reschedule(loop.time() + seconds)

    def hear(piece: str) -> None:
        loop.call_soon_threadsafe(extend)  # A model of the user's own may stream from a thread.
        if on_text:
            on_text(piece)

    messages = [_for(model, message) for message in request.messages]
    try:
        async with limit:
            return await model.complete(
                replace(request, messages=messages, on_text=hear if on_text else None)
            )
    except TimeoutError:
        if not limit.expired():
            raise
        raise ModelUnavailable(f"No reply within {seconds:g} s") from None
    finally:
        waiting = False


def _for(model: Model, message: Message) -> Message:
    """The message without another model's echo."""
    if not isinstance(message.echo, dict) or AUTHOR not in message.echo:
        return message
    echo = dict(message.echo)
    return replace(message, echo=echo if echo.pop(AUTHOR) == model.name else None)


def _credited(model: Model, request: Request, reply: Reply) -> Reply:
    """The reply with its model's name, and with usage at that model's price."""
    usage = reply.usage or _estimate(request, reply)
    if not (reply.model and reply.usage):  # Otherwise the cost is final already.
        usage = replace(usage, cost=usage.cost or model.cost(usage) or 0.0)
    echo = reply.echo | {AUTHOR: model.name} if isinstance(reply.echo, dict) else reply.echo
    return replace(reply, usage=usage, echo=echo, model=reply.model or model.name)


def _estimate(request: Request, reply: Reply) -> Usage:
    """Four characters a token. The controller's own estimate would get the highest price."""
    read = sum(len(m.content) + sum(len(c.arguments) for c in m.calls) for m in request.messages)
    read += sum(len(f"{t.name}{t.description}{t.parameters}") for t in request.tools)
    written = len(reply.text) + sum(len(call.name) + len(call.arguments) for call in reply.calls)
    return Usage(0, read // 4 + 1, written // 4 + 1, estimated=True)


def _together(errors: list[tuple[str, ModelError]]) -> ModelError:
    """One error for all. It is never a lasting one, since the first model may come back."""
    text = "; ".join(f"{name}: {error}" for name, error in errors)
    if any(isinstance(error, ContextOverflow) for _, error in errors):
        return ContextOverflow(text)
    waits = [error.retry_after for _, error in errors if isinstance(error, ModelUnavailable)]
    return ModelUnavailable(text, None if None in waits else min(wait or 0 for wait in waits))
