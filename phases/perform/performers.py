"""The performers: each does the work that an intent announced, and returns its result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...models import Reply, Request
from ...tools import TransientError
from ...tools.execute import execute
from ...tools.state.codec import Json
from ...tools.text import as_text, cut, explain, trace
from .. import events as ev
from ..decide.scope import Scope
from ..decide.verify import VERDICT, objections, read_verdict, summary_request
from ..exit import Reviewer
from ..fold.turn import PAGE, PREVIEW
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
    except TransientError as error:
        return ev.Unanswered(key=intent.key, error=f"{intent.key} must wait: {explain(error)}")
    except Exception as error:
        who = f"The model {intent.model}" if intent.model else f"The code for {intent.key}"
        fault = f"{who} raised {explain(error)}"
        return ev.Faulted(key=intent.key, error=fault, traceback=trace(error))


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
    arguments = tool.parse(scope.progress.turn.slots[called.key].call.arguments)
    context = partial(scope.context, state, called.key, called.at)
    outcome = await execute(tool, arguments, context, scope.codec, state, retries)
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
            key=intent.key, reasons=await objections(scope, verifier, key, intent.at)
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


async def _summarise(scope: Scope, intent: ev.Intent) -> ev.Result:
    messages = summary_request(scope, scope.progress.turn.slots[intent.key])
    request, retries = Request(messages, (), scope.phase.name, "summarise"), list[str]()
    model = scope.model(scope.phase.summariser)
    answer = await ask(model, request, intent, scope.seconds_left(), retries)
    if isinstance(answer, ev.Unanswered):  # The cut serves in its place.
        return ev.Summarised(key=intent.key, retries=(*retries, answer.error))
    text = cut(without_reasoning(as_text(answer[0].text)).strip(), PAGE)
    return ev.Summarised(key=intent.key, text=text, usage=answer[1], retries=tuple(retries))
