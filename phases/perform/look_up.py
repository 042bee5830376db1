"""Asks the outside system what became of a call whose outcome is unknown.

"It happened" counts at once. "It did not" may only mean "not yet", so it counts once the attempt's
time limit has passed, and never for an attempt that was still running when it was given up on.
"""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Any

from ...models.base import without_keys
from ...tools import Context, Tool
from ...tools.context import HIDDEN
from ...tools.execute import execute, invoke
from ...tools.state.codec import Json
from ...tools.text import cut
from ..arguments import keywords
from ..decide.scope import Scope
from ..events import LookedUp, LookingUp
from ..long_results import PAGE

NOT_YET = "A look-up did not find it, but the call may still be under way."


async def look_up(scope: Scope, intent: LookingUp, state: Json) -> LookedUp:
    call = scope.progress.calls[intent.key]
    tool, time = scope.tools[call.call.name], asyncio.get_running_loop().time
    left = min(call.began + tool.timeout - intent.at, tool.timeout)
    final_at, answer = time() + left, await _ask(scope, tool, intent, state)
    if answer.found == "not_happened" and call.overran:
        return LookedUp(key=intent.key, found="unknown", text=NOT_YET)
    if answer.found == "not_happened" and left > 0:
        await asyncio.sleep(final_at - time())
        answer = await _ask(scope, tool, intent, state)
    if answer.found == "not_happened" and call.attempts > tool.retries:
        text = "A look-up found that it did not happen, and it has no retries left."
        return LookedUp(key=intent.key, found="unknown", text=text)
    return answer


async def _ask(scope: Scope, tool: Tool, intent: LookingUp, state: Json) -> LookedUp:
    """Run the function as an idempotent tool, with the call's time limit and its key."""
    call, key, retries = scope.progress.calls[intent.key], intent.key, list[str]()
    answers: list[Any] = []

    async def ask(**given: Context[Any]) -> Any:
        assert tool.look_up
        arguments = keywords(tool, call.call.arguments, call.pinned)
        answer = await invoke(tool.look_up, given[HIDDEN], arguments)
        answers.append(False if answer is False else bool(answer) or None)
        return "Done." if answer is True else answer

    asker = replace(tool, fn=ask, context=HIDDEN, idempotent=True, look_up=None, shorten=PAGE)
    context = partial(scope.context, state, key, intent.at)
    outcome = await execute(asker, {}, context, scope.codec, state, retries)
    result = partial(LookedUp, key=key, retries=tuple(retries), traceback=outcome.traceback)
    text = cut(without_keys(outcome.text), PAGE)
    if outcome.kind not in ("ok", "empty"):
        found = "It happened, says a look-up, but" if any(answers) else "A look-up failed:"
        return result(found="unknown", text=f"{found} {text}")
    if answers[-1] is None:
        return result(found="unknown", text="A look-up could not tell.")
    if answers[-1]:
        return result(found="happened", text=text, patch=outcome.patch)
    return result(found="not_happened")
