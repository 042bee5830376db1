"""Instruments a workflow: simulates its models, and wraps its tools to watch and fail them."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, wraps
from typing import Any, Literal, cast

from ...fsm import Workflow
from ...fsm.runtime.deps import opener
from ...models import Model, Reply, Request, Usage
from ...phases import Exit, Phase, Reviewer
from ...tools import ArgumentError, BusinessError, Context, FatalError, Tool, TransientError
from ...tools.outcome import is_transient
from ..oracle.guarantees import Oracle
from .faults import current_process
from .virtual_time import VirtualLoop

Failure = Literal["transient", "argument", "business", "fatal", "timeout"]
INJECTED = "a fault injected by the check"
_ERRORS = {
    "transient": TransientError,
    "argument": ArgumentError,
    "business": BusinessError,
    "fatal": FatalError,
}
_CONTEXT = "phasegate_context"


@dataclass
class ToolFault:
    """A planned failure, or hold, of one tool call."""

    kind: Failure | Literal["hold"]
    tool: str | None = None  # None takes whichever runs next.
    after: bool = False  # The body runs first, so its effect happens.


@dataclass
class Instruments:
    """What the instrumented models and tools of one run share with its `Simulation`."""

    oracle: Oracle
    faults: list[ToolFault] = field(default_factory=list)
    asked: list[tuple[Request, asyncio.Future[Reply]]] = field(default_factory=list)
    held: list[tuple[Tool, asyncio.Future[dict[str, Any]]]] = field(default_factory=list)
    # What really became of each call: the fields that its body changed, or None if it did nothing.
    truth: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def take_fault(self, tool: Tool) -> ToolFault | None:
        """The fault planned for this call, if any.

        `fill_in` calls nothing that could fail, so it gets only a fault that names it.
        """
        is_form = any(tool is form for form in self.oracle.workflow.plan.forms.values())
        names = [tool.name] if is_form else [tool.name, None]
        fault = next((f for f in self.faults if f.tool in names), None)
        if fault:
            self.faults.remove(fault)
        return fault


current_instruments: ContextVar[Instruments] = ContextVar("instruments")


async def _await_step(queue: list[Any], what: object) -> Any:
    """Put `what` on the queue, and wait until a step of the simulation answers it."""
    entry = what, asyncio.get_running_loop().create_future()
    queue.append(entry)
    try:
        return await entry[1]
    finally:
        queue.remove(entry)


class SimulatedModel(Model):
    """The model that replaces every real one. It replies as the next step tells it to."""

    name = "puppet"

    async def complete(self, request: Request) -> Reply:
        instruments = current_instruments.get()
        if current_process.get().ousted:
            return Reply("This reply comes too late to count.")
        instruments.oracle.requested(request)
        if request.purpose == "summarise":
            return Reply(request.messages[-1].content[-200:])
        return cast(Reply, await _await_step(instruments.asked, request))

    def cost(self, usage: Usage) -> float:
        return usage.tokens / 1e6


SIMULATED_MODEL = SimulatedModel()


def instrument(workflow: Workflow, stand_ins: bool) -> Workflow:
    """A copy of the workflow whose models, tools and verifiers the simulation controls."""

    @cache  # An exit that phases share stays one exit.
    def exit(original: Exit) -> Exit:
        return replace(original, verify=_verifier(original.verify, stand_ins))

    phases = [
        replace(
            phase,
            prompt="Do the work." if stand_ins and phase.prompt_reads_deps else phase.prompt,
            tools=_tools(phase, stand_ins),
            exits=[exit(each) for each in phase.exits],
            model=None,
            summariser=phase.summariser and SIMULATED_MODEL,
        )
        for phase in workflow.phases
    ]
    exits = [exit(each) for each in workflow.exits]
    # Hooks reach the outside world, as by mail, and none of them can open the gate.
    instrumented = replace(
        workflow, phases=phases, exits=exits, model=SIMULATED_MODEL, deps=None, hooks=None
    )
    for name, form in workflow.plan.forms.items():  # It needs no deps, and so no stand-in.
        instrumented.plan.forms[name] = _watched(form, name, stand_in=False)
    return instrumented


def _verifier(verify: Any, stand_ins: bool) -> Any:
    if isinstance(verify, Reviewer):
        return replace(verify, model=None)
    if verify is None or stand_ins:
        return verify and Reviewer("Stand in for a verifier that is code.")

    @wraps(verify, updated=())
    async def watched(subject: Any) -> Any:
        return await run_user_code(verify, subject)

    return watched


def _tools(phase: Phase, stand_ins: bool) -> Any:
    def watched(deps: Any) -> list[Tool]:
        return [_watched(each, phase.name, stand_ins) for each in phase.toolbox(deps).values()]

    return watched if callable(phase.tools) else watched(None)


def _watched(tool: Tool, phase: str, stand_in: bool) -> Tool:
    async def body(**arguments: Any) -> Any:
        instruments, ctx = current_instruments.get(), arguments.pop(_CONTEXT)
        key = ctx.idempotency_key.removeprefix(f"{ctx.run_id}-")
        instruments.oracle.ran(tool, phase, key, arguments, ctx.state)
        _loop().allow(tool.timeout)
        instruments.truth[key] = None
        fault, value = instruments.take_fault(tool), None
        try:
            if fault is None or fault.after:
                value = await _perform(instruments, tool, key, arguments, ctx, stand_in)
            if fault:
                await _inflict(instruments, tool, fault)
        except FatalError:
            instruments.oracle.meant_to_fail.add(key)
            raise
        return value

    # A tool's own `shorten` function would not understand a stand-in's result.
    shorten = 4000 if stand_in else tool.shorten
    return replace(tool, fn=body, context=_CONTEXT, shorten=shorten)


async def _perform(
    instruments: Instruments,
    tool: Tool,
    key: str,
    arguments: dict[str, Any],
    ctx: Context[Any],
    stand_in: bool,
) -> Any:
    before = None if tool.idempotent else ctx.state.model_copy(deep=True)
    if stand_in:
        value, fields = f"{tool.name} was not run.", await _await_step(instruments.held, tool)
        ctx.state = instruments.oracle.assigned(ctx.state, fields)
    else:
        del instruments.truth[key]  # If the body is interrupted, its effect is unknown.
        try:
            value = await run_user_code(
                tool.fn, **arguments, **({tool.context: ctx} if tool.context else {})
            )
        except Exception as error:
            if is_transient(tool, error):
                instruments.truth[key] = None
            raise
    if before is not None:
        instruments.truth[key] = {n: v for n, v in ctx.state if v != getattr(before, n, None)}
    return value


async def _inflict(instruments: Instruments, tool: Tool, fault: ToolFault) -> None:
    if fault.kind == "hold":
        await _await_step(instruments.held, tool)
        return
    instruments.oracle.log.append(
        f"The check makes {tool.name} fail{' after it took effect' * fault.after}: {fault.kind}."
    )
    if fault.kind == "timeout":
        await asyncio.Event().wait()
    raise _ERRORS[fault.kind](INJECTED)


def _loop() -> VirtualLoop:
    return cast(VirtualLoop, asyncio.get_running_loop())


async def run_user_code(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with _loop().user_code():
        if inspect.iscoroutinefunction(fn):
            return await fn(*args, **kwargs)
        value = await asyncio.to_thread(fn, *args, **kwargs)
        return await value if inspect.isawaitable(value) else value


def watched_factory(factory: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a deps factory so that it opens and closes in real time, as it may do I/O."""

    @asynccontextmanager
    async def opened(options: dict[str, Any], owner: str | None) -> AsyncIterator[Any]:
        stack = AsyncExitStack()
        try:
            with _loop().user_code():
                deps = await stack.enter_async_context(opener(factory, options, owner))
            yield deps
        finally:
            with _loop().user_code():
                await stack.aclose()

    return opened
