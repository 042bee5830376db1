"""The performers: each does the work that an intent announced, and returns its result."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...models import Call, Model, Reply, Request, Usage
from ...models.base import without_keys
from ...tools import TransientError
from ...tools.context import context_parameter
from ...tools.execute import execute, invoke
from ...tools.outcome import Outcome
from ...tools.state.codec import Json
from ...tools.text import as_text, cut, explain, trace
from .. import events as ev
from ..arguments import dump, keywords
from ..decide.scope import Scope
from ..decide.summarise import summary_request
from ..decide.verify import VERDICT, read_verdict
from ..exit import Reviewer
from ..files import why_no_room, with_bytes, with_files
from ..long_results import PAGE, PREVIEW
from ..repair import Hushed, mend, without_reasoning
from .hooked import HookedModel, hooked_call
from .look_up import look_up
from .retry import ask


async def perform(
    scope: Scope, intent: ev.Intent, state: Json, on_text: Callable[[str], None] | None
) -> ev.Result:
    """`state` is the run's as it was when the intent was recorded.

    `on_text` takes what watchers should see meanwhile: a reply's pieces, or a tool's progress.
    """
    try:
        match intent:
            case ev.Asked():
                return await _turn(scope, intent, on_text)
            case ev.Called():
                return await _call(scope, intent, state, on_text)
            case ev.LookingUp():
                return await look_up(scope, intent, state)
            case ev.Verifying():
                return await _verify(scope, intent)
        return await _summarise(scope, intent)
    except Exception as error:
        lost = intent.estimate  # The request may have been served, so it counts.
        if isinstance(intent, ev.Summarising):  # The result is cut instead.
            return ev.Summarised(key=intent.key, usage=lost, retries=(explain(error),))
        if isinstance(error, TransientError) and not isinstance(intent, ev.Called):
            why = f"{intent.key} must wait: {explain(error)}"
            return ev.Unanswered(key=intent.key, usage=lost, error=why)
        who = f"The model {intent.model}" if intent.model else f"The code for {intent.key}"
        fault = f"{who} raised {explain(error)}"
        return ev.Faulted(key=intent.key, usage=lost, error=fault, traceback=trace(error))


async def _ask(
    scope: Scope, model: Model, request: Request, intent: ev.Intent, retries: list[str]
) -> tuple[Reply, Usage] | ev.Unanswered:
    """`ask`, through the app's hook if it has one. `Reply.model` is kept only if it is news."""
    if hook := scope.hooks.get("around_request"):
        key = f"{scope.progress.usage.steps}.{request.purpose}"
        context = partial(scope.context, scope.progress.state, key, intent.at)
        model = HookedModel(model, hook, context, intent.estimate)
    answer = await ask(model, request, intent, scope.seconds_left(), retries)
    if isinstance(answer, ev.Unanswered):
        return replace(answer, usage=model.spent) if isinstance(model, HookedModel) else answer
    reply, usage = answer
    return replace(reply, model="") if reply.model == intent.model else reply, usage


async def _turn(scope: Scope, asked: ev.Asked, on_text: Callable[[str], None] | None) -> ev.Result:
    transcript, retries = scope.progress.visit.transcript, list[str]()
    shown = Hushed(on_text, transcript.tools) if on_text and not asked.private else None
    messages, phase = with_files(transcript.messages(), scope.files), scope.phase.name
    request = Request(messages, transcript.tools, phase, "turn", shown, asked.must_call)
    answer = await _ask(scope, scope.model(), request, asked, retries)
    if isinstance(answer, ev.Unanswered):
        return answer
    reply, usage = answer
    mended = mend(reply, request)
    if shown:
        shown.finish(mended.text)
    replied = ev.Replied(
        **vars(mended),
        cut_off=bool(reply.cut_off),
        echo=reply.echo,
        secrets=scope.new_secrets,
        usage=replace(usage, steps=1, seconds=0.0),
        retries=tuple(retries),
        model=reply.model,
    )
    return replied if reply.echo is None else ev.checked(replied)


async def _call(
    scope: Scope, called: ev.Called, state: Json, on_text: Callable[[str], None] | None
) -> ev.Result:
    tool, retries = scope.tools[called.tool], list[str]()
    call = scope.progress.calls[called.key]
    arguments = keywords(tool, call.call.arguments, call.pinned)
    if call.child:
        arguments = {**arguments, "child": scope.ended.pop(called.key)}
    context = partial(scope.context, state, called.key, called.at, _reporter(on_text))
    work = partial(execute, tool, arguments, context, scope.codec, state, retries)
    if not call.child and (hook := scope.hooks.get("around_call")):  # It sees the child's calls.
        shown = Call(tool.name, dump(arguments), call.call.id)
        work = partial(hooked_call, hook, context(), tool, shown, work)
    outcome = await work()
    if outcome.files:
        _check_files(scope, outcome)
    outcome.text = without_keys(outcome.text)  # Before a cut could leave a part of one.
    limit = PAGE if callable(tool.shorten) else tool.shorten
    long = outcome.short is not None or len(outcome.text) > limit
    if long and limit < PREVIEW and not scope.phase.summariser:
        outcome = replace(outcome, short=cut(outcome.text, limit))
    return ev.Returned(key=called.key, long=long, retries=tuple(retries), **vars(outcome))


def _check_files(scope: Scope, outcome: Outcome) -> None:
    """Drop the files that cannot be stored. One that was kept in the state has lost its bytes."""
    files = with_bytes(outcome.files, scope.files)
    reason = why_no_room(files, scope.progress.files)
    if len(files) < len(outcome.files):
        reason = "One has no bytes, and is not a file of this run."
    outcome.files = () if reason else files
    outcome.text += f"\nIts files were left out. {reason}" if reason else ""


def _reporter(send: Callable[[str], None] | None) -> Callable[[str], object]:
    """`ctx.progress`, which a tool may call on any thread, and after the run has moved on."""
    if send is None:
        return str
    loop, task = asyncio.get_running_loop(), asyncio.current_task()

    def report(text: str) -> None:
        if task and not task.done():
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(send, without_keys(as_text(text)))

    return report


async def _verify(scope: Scope, intent: ev.Verifying) -> ev.Result:
    verifier = next(route.exit.verify for route in scope.routes if route.trigger == intent.key)
    if not isinstance(verifier, Reviewer):
        key = f"{scope.progress.usage.steps}.verify"
        return ev.Verified(
            key=intent.key, reasons=await _objections(scope, verifier, key, intent.at)
        )
    request = Request(intent.messages, [VERDICT], scope.phase.name, "verify", must_call=True)
    retries = list[str]()
    answer = await _ask(scope, scope.model(verifier.model), request, intent, retries)
    if isinstance(answer, ev.Unanswered):
        return answer
    reply, usage = answer
    # A verdict may be bare JSON, which a turn's repair would send back.
    text = without_reasoning(as_text(reply.text))
    reasons = read_verdict(Reply(text, mend(reply, request).calls))
    return ev.Verified(
        key=intent.key, reasons=reasons, usage=usage, retries=tuple(retries), model=reply.model
    )


async def _objections(scope: Scope, verifier: Any, key: str, now: float) -> tuple[str, ...]:
    """Run a verifier that is code, on a copy of the state."""
    context = scope.context(scope.progress.state, key, now)
    answer = await invoke(verifier, context if context_parameter(verifier) else context.state)
    if answer is True or answer is None:
        return ()
    if not answer and not isinstance(answer, list | tuple):
        return ("The verifier rejected the work.",)
    if not isinstance(answer, str | Iterable):
        raise TypeError(f"a verifier returns its reasons, None or a bool, not {answer!r}")
    return tuple(map(as_text, [answer] if isinstance(answer, str) else answer))


async def _summarise(scope: Scope, intent: ev.Intent) -> ev.Result:
    messages = summary_request(scope, scope.progress.calls[intent.key])
    request, retries = Request(messages, (), scope.phase.name, "summarise"), list[str]()
    model = scope.model(scope.phase.summariser)
    answer = await _ask(scope, model, request, intent, retries)
    if isinstance(answer, ev.Unanswered):
        return ev.Summarised(key=intent.key, usage=answer.usage, retries=(*retries, answer.error))
    reply, usage = answer
    text = cut(without_reasoning(as_text(reply.text)).strip(), PAGE)
    return ev.Summarised(
        key=intent.key, text=text, usage=usage, retries=tuple(retries), model=reply.model
    )
