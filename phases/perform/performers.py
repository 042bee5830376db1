"""The performers: each does the work that an intent announced, and returns its result."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from ...models import Reply, Request
from ...models.base import without_keys
from ...tools import TransientError
from ...tools.context import context_parameter
from ...tools.execute import execute, invoke
from ...tools.state.codec import Json
from ...tools.text import as_text, cut, explain, trace
from .. import events as ev
from ..arguments import keywords
from ..decide.scope import Scope
from ..decide.summarise import summary_request
from ..decide.verify import VERDICT, read_verdict
from ..exit import Reviewer
from ..long_results import PAGE, PREVIEW
from ..repair import Hushed, mend, without_reasoning
from .retry import ask


async def perform(
    scope: Scope, intent: ev.Intent, state: Json, on_text: Callable[[str], None] | None
) -> ev.Result:
    """`state` is the run's as it was when the intent was recorded."""
    try:
        match intent:
            case ev.Asked():
                return await _turn(scope, intent, on_text)
            case ev.Called():
                return await _call(scope, intent, state)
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


async def _turn(scope: Scope, asked: ev.Asked, on_text: Callable[[str], None] | None) -> ev.Result:
    transcript, retries = scope.progress.visit.transcript, list[str]()
    shown = Hushed(on_text, transcript.tools) if on_text and not asked.private else None
    messages, phase = transcript.messages(), scope.phase.name
    request = Request(messages, transcript.tools, phase, "turn", shown, asked.must_call)
    answer = await ask(scope.model(), request, asked, scope.seconds_left(), retries)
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
    )
    return replied if reply.echo is None else ev.checked(replied)


async def _call(scope: Scope, called: ev.Called, state: Json) -> ev.Result:
    tool, retries = scope.tools[called.tool], list[str]()
    call = scope.progress.calls[called.key]
    arguments = keywords(tool, call.call.arguments, call.pinned)
    context = partial(scope.context, state, called.key, called.at)
    outcome = await execute(tool, arguments, context, scope.codec, state, retries)
    outcome.text = without_keys(outcome.text)  # Before a cut could leave a part of one.
    limit = PAGE if callable(tool.shorten) else tool.shorten
    long = outcome.short is not None or len(outcome.text) > limit
    if long and limit < PREVIEW and not scope.phase.summariser:
        outcome = replace(outcome, short=cut(outcome.text, limit))
    return ev.Returned(key=called.key, long=long, retries=tuple(retries), **vars(outcome))


async def _verify(scope: Scope, intent: ev.Verifying) -> ev.Result:
    verifier = next(route.exit.verify for route in scope.routes if route.trigger == intent.key)
    if not isinstance(verifier, Reviewer):
        key = f"{scope.progress.usage.steps}.verify"
        return ev.Verified(
            key=intent.key, reasons=await _objections(scope, verifier, key, intent.at)
        )
    request = Request(intent.messages, [VERDICT], scope.phase.name, "verify", must_call=True)
    retries = list[str]()
    answer = await ask(scope.model(verifier.model), request, intent, scope.seconds_left(), retries)
    if isinstance(answer, ev.Unanswered):
        return answer
    # A verdict may be bare JSON, which a turn's repair would send back.
    text = without_reasoning(as_text(answer[0].text))
    reasons = read_verdict(Reply(text, mend(answer[0], request).calls))
    return ev.Verified(key=intent.key, reasons=reasons, usage=answer[1], retries=tuple(retries))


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
    answer = await ask(model, request, intent, scope.seconds_left(), retries)
    if isinstance(answer, ev.Unanswered):
        return ev.Summarised(key=intent.key, retries=(*retries, answer.error))
    text = cut(without_reasoning(as_text(answer[0].text)).strip(), PAGE)
    return ev.Summarised(key=intent.key, text=text, usage=answer[1], retries=tuple(retries))
