"""Runs a request or a call inside the app's hook, so that no hook can hide what really happened."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

from ...models import Call, Model, ModelError, Reply, Request, Usage
from ...tools import ArgumentError, BusinessError, Context, Tool
from ...tools.execute import invoke
from ...tools.outcome import Outcome, failure
from ...tools.text import as_text, explain, trace
from ..events import FREE
from ..hooks import AroundCall, AroundRequest, CallResult
from .retry import HookFault, usage_of

HOOK_SECONDS = 30.0  # For a hook's own work.


async def run_hook(hook: Callable[..., Any], *args: Any, seconds: float | None) -> Any:
    """Call one of the app's hooks. However it fails, it raises an ordinary `Exception`."""
    try:
        async with asyncio.timeout(seconds) as limit:
            return await invoke(hook, *args)
    except TimeoutError as error:
        if limit.expired():
            raise TimeoutError(f"the hook took over {seconds:g} s") from error
        raise
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # The caller was cancelled, so this is not the hook's failure.
        raise RuntimeError(f"the hook ended with {type(error).__name__}") from error


@dataclass
class HookedModel(Model):
    """A model whose requests pass through `around_request`. Budgets count what it really spent."""

    model: Model
    hook: AroundRequest
    context: Callable[[], Context[Any]]
    estimate: Usage
    spent: Usage = field(default=FREE, init=False)

    def __post_init__(self) -> None:
        self.name = self.model.name

    async def complete(self, request: Request) -> Reply:
        answered, own = self.name, list[Exception]()

        async def send(request: Request, *, stream: bool = False) -> Reply:
            nonlocal answered
            request = replace(request, on_text=on_text if stream else None)
            try:
                reply = await self.model.complete(request)
            except Exception as error:
                own.append(error)
                raise
            self.spent += usage_of(self.model, reply, self.estimate)
            answered = reply.model or self.name
            return reply

        on_text, quiet = request.on_text, replace(request, on_text=None)
        try:
            reply = await run_hook(self.hook, self.context(), quiet, send, seconds=None)
            if not isinstance(reply, Reply):
                raise TypeError(f"it must return a Reply, not {type(reply).__name__}")
        except Exception as error:
            if isinstance(error, ModelError) or error in own:
                raise
            raise HookFault(f"The hook around_request raised {explain(error)}") from error
        return replace(reply, usage=self.spent, model=answered)


async def hooked_call(
    hook: AroundCall,
    context: Context[Any],
    tool: Tool,
    call: Call,
    work: Callable[[], Coroutine[Any, Any, Outcome]],
) -> Outcome:
    """Run a call inside `around_call`.

    The hook chooses whether the tool runs, and the result's text. The kind of outcome and the
    change to the state are always the tool's own.
    """
    task: asyncio.Task[Outcome] | None = None
    over = False

    async def proceed() -> CallResult:
        nonlocal task
        if over:
            raise RuntimeError("proceed() was called after its hook had ended.")
        task = task or asyncio.create_task(work())
        outcome = await asyncio.shield(task)  # A time-out in the hook must not lose the outcome.
        return CallResult(outcome.kind, outcome.text)

    try:
        answer = await _answer(hook, context, call, proceed, seconds=tool.timeout + HOOK_SECONDS)
        over = True
        return _after(await task, answer) if task else _instead(tool, answer)
    finally:
        over = True
        if task:
            task.cancel()


async def _answer(hook: AroundCall, *args: Any, seconds: float) -> str | Exception:
    """The text that the hook returns, or its error."""
    try:
        if isinstance(text := await run_hook(hook, *args, seconds=seconds), str):
            return as_text(text)
        raise TypeError(f"around_call must return text, not {type(text).__name__}")
    except Exception as error:
        return error


def _after(outcome: Outcome, answer: str | Exception) -> Outcome:
    if isinstance(answer, Exception):  # The hook may have been there to redact the text.
        text = f"The call ended as {outcome.kind!r}, and its result is withheld."
        return replace(outcome, text=text, short=None, files=(), traceback=trace(answer))
    return outcome if answer == outcome.text else replace(outcome, text=answer, short=None)


def _instead(tool: Tool, answer: str | Exception) -> Outcome:
    """The tool did not run, so this is no success, and no exit can fire on it."""
    if isinstance(answer, str):
        return Outcome("business", answer)
    if isinstance(answer, ArgumentError | BusinessError):
        return failure(tool, {}, answer)
    text = f"{tool.name} is unavailable, and was not run."
    return Outcome("transient", text, traceback=trace(answer))
