"""Instruments a workflow: simulates its models, and wraps its tools to watch and fail them."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial, wraps
from typing import Any, Literal, NamedTuple, cast

from ...fsm import Workflow
from ...fsm.runtime.deps import opener
from ...models import Model, Reply, Request, Usage
from ...phases import Exit, Phase, Reviewer
from ...phases.child import ChildTool
from ...phases.phase import FILL_IN
from ...tools import ArgumentError, BusinessError, Context, FatalError, Tool, TransientError
from ...tools.outcome import is_transient
from ..member import Member
from ..oracle.guarantees import RunOracle
from ..oracle.oracle import Oracle
from .faults import current_drive, current_process
from .tracing import Tracer, branches, traced, tracing
from .virtual_time import VirtualLoop

Failure = Literal["transient", "argument", "business", "fatal", "timeout"]
INJECTED = "a fault injected by the check"
_ERRORS = {
    "transient": TransientError,
    "argument": ArgumentError,
    "business": BusinessError,
    "fatal": FatalError,
}
TOO_LATE = Reply("This reply comes too late to count.")
_CONTEXT = "phasegate_context"


@dataclass
class ToolFault:
    """A planned failure, or hold, of one tool call."""

    kind: Failure | Literal["hold"]
    tool: str | None = None  # None takes whichever runs next.
    after: bool = False  # The body runs first, so its effect happens.


class Open(NamedTuple):
    """A request or a held call, which a step of the simulation must answer."""

    what: Any  # A `Request` or a `Tool`.
    answer: asyncio.Future[Any]
    run: RunOracle
    process: object


@dataclass
class Instruments:
    """What the instrumented models and tools share with their `Simulation`."""

    oracle: Oracle
    faults: list[ToolFault] = field(default_factory=list)
    asked: list[Open] = field(default_factory=list)
    held: list[Open] = field(default_factory=list)

    def take_fault(self, tool: Tool) -> ToolFault | None:
        """The fault planned for this call, if any.

        `fill_in` calls nothing that could fail, so it gets only a fault that names it.
        """
        names = [tool.name] if tool.name == FILL_IN else [tool.name, None]
        fault = next((f for f in self.faults if f.tool in names), None)
        if fault:
            self.faults.remove(fault)
        return fault

    @property
    def run(self) -> RunOracle:
        """The run whose work the current task does."""
        return self.oracle.runs[current_drive.get().run_id]

    async def await_step(self, queue: list[Open], what: object) -> Any:
        answer = asyncio.get_running_loop().create_future()
        queue.append(entry := Open(what, answer, self.run, current_process.get()))
        try:
            return await answer
        finally:
            queue.remove(entry)


current_instruments: ContextVar[Instruments] = ContextVar("instruments")


class SimulatedModel(Model):
    """The model that replaces every real one. It replies as the next step tells it to."""

    name = "puppet"

    async def complete(self, request: Request) -> Reply:
        instruments = current_instruments.get()
        if current_drive.get().token != instruments.run.holder:
            return TOO_LATE
        instruments.run.requested(request)
        if request.purpose == "summarise":
            return Reply(request.messages[-1].content[-200:])
        return cast(Reply, await instruments.await_step(instruments.asked, request))

    def cost(self, usage: Usage) -> float:
        return usage.tokens / 1e6


SIMULATED_MODEL = SimulatedModel()


def instrument(
    member: Member, stand_ins: bool, deps: Any, member_of: Callable[[Workflow, Member], Member]
) -> Workflow:
    """A copy of the workflow whose models, tools and verifiers the simulation controls."""
    workflow = member.workflow

    def watched(tool: Tool, phase: str) -> Tool:
        if not isinstance(tool, ChildTool):
            return _watched(tool, phase, stand_ins)
        child = member.callees[phase, tool.name] = member_of(tool.workflow, member)
        return replace(tool, fn=partial(_run_tool, tool), workflow=child.instrumented)

    def tools(phase: Phase, deps: Any) -> list[Tool]:
        box = member.opened[phase.name] = phase.toolbox(deps)
        return [watched(each, phase.name) for each in box.values()]

    @cache  # An exit that phases share stays one exit.
    def exit(original: Exit) -> Exit:
        return replace(original, verify=_verifier(original.verify, stand_ins))

    phases = [
        replace(
            phase,
            prompt="Do the work." if stand_ins and phase.prompt_reads_deps else phase.prompt,
            tools=partial(tools, phase) if callable(phase.tools) else tools(phase, None),
            exits=[exit(each) for each in phase.exits],
            model=None,
            summariser=phase.summariser and SIMULATED_MODEL,
        )
        for phase in workflow.phases
    ]
    exits = [exit(each) for each in workflow.exits]
    # Hooks reach the outside world, as by mail, and none of them can open the gate.
    deps = watched_factory(deps) if callable(deps) else deps
    instrumented = replace(
        workflow, phases=phases, exits=exits, model=SIMULATED_MODEL, deps=deps, hooks=None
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
        return await run_user_code(partial(verify, subject))

    return watched


def _watched(tool: Tool, phase: str, stand_in: bool) -> Tool:
    async def body(**arguments: Any) -> Any:
        instruments, ctx = current_instruments.get(), arguments.pop(_CONTEXT)
        run, key = instruments.run, ctx.idempotency_key.rpartition("-")[2]
        run.ran(tool, phase, key, arguments, ctx.state)
        _loop().allow(tool.timeout)
        run.truth[key] = None
        fault, value = instruments.take_fault(tool), None
        try:
            if fault is None or fault.after:
                value = await _perform(instruments, tool, key, arguments, ctx, stand_in)
            if fault:
                await _inflict(instruments, tool, key, fault)
        except FatalError:
            run.meant_to_fail.add(key)
            raise
        return value

    # A tool's own `shorten` function would not understand a stand-in's result.
    shorten = 4000 if stand_in else tool.shorten
    look_up = tool.look_up and partial(_look_up, tool, stand_in)
    return replace(tool, fn=body, context=_CONTEXT, shorten=shorten, look_up=look_up)


async def _look_up(tool: Tool, stand_in: bool, ctx: Context[Any], arguments: Any) -> Any:
    """Run the tool's look-up, and hold its answer to what really happened."""
    run, key = current_instruments.get().run, ctx.idempotency_key.rpartition("-")[2]
    _loop().allow(tool.timeout)
    changed = run.truth.get(key)
    if stand_in:
        ctx.state, answer = run.assigned(ctx.state, changed or {}), cast(Any, changed is not None)
    else:
        answer = await run_user_code(partial(cast(Any, tool.look_up), ctx, arguments))
    if answer is False:
        run.allow_again(key)
    if answer is False and changed is not None:
        run.flag("look-up", f"The look-up of {tool.name} denies a call that did happen.")
    elif answer and key not in run.performed:
        run.flag("look-up", f"The look-up of {tool.name} confirms a call that never ran.")
    return answer


async def _perform(
    instruments: Instruments,
    tool: Tool,
    key: str,
    arguments: dict[str, Any],
    ctx: Context[Any],
    stand_in: bool,
) -> Any:
    run = instruments.run
    run.performed.add(key)
    before = None if tool.idempotent else ctx.state.model_copy(deep=True)
    if stand_in:
        value = f"{tool.name} was not run."
        ctx.state = run.assigned(ctx.state, await instruments.await_step(instruments.held, tool))
    else:
        del run.truth[key]  # If the body is interrupted, its effect is unknown.
        try:
            value = await _run_tool(
                tool, **arguments, **({tool.context: ctx} if tool.context else {})
            )
        except Exception as error:
            if is_transient(tool, error):
                run.truth[key] = None
            raise
    if before is not None:
        run.truth[key] = {n: v for n, v in ctx.state if v != getattr(before, n, None)}
    return value


async def _run_tool(tool: Tool, /, **arguments: Any) -> Any:
    found = current_instruments.get().oracle.branches[tool.name]
    return await run_user_code(partial(tool.fn, **arguments), branches(tool.fn, found))


async def _inflict(instruments: Instruments, tool: Tool, key: str, fault: ToolFault) -> None:
    if fault.kind == "hold":
        await instruments.await_step(instruments.held, tool)
        return
    instruments.run.injected.add(key)
    instruments.oracle.note(
        f"The check makes {tool.name} fail{' after it took effect' * fault.after}: {fault.kind}."
    )
    if fault.kind == "timeout":
        await asyncio.Event().wait()
    raise _ERRORS[fault.kind](INJECTED)


def _loop() -> VirtualLoop:
    return cast(VirtualLoop, asyncio.get_running_loop())


async def run_user_code(call: Callable[[], Any], tracer: Tracer | None = None) -> Any:
    with _loop().user_code():
        is_async = inspect.iscoroutinefunction(call)
        value = call() if is_async else await asyncio.to_thread(tracing(tracer)(call))
        if inspect.iscoroutine(value):
            return await traced(value, tracer)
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
