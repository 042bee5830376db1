"""Feeds a run's recorded replies, results and commands through today's workflow.

A journal has two kinds of event: what came from outside, and what the workflow decided. The first
kind is taken as it stands. Each of the second is decided anew, and compared.
"""

import asyncio
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ...models import Model, Reply, Request, Usage
from ...phases import events as pe
from ...phases.events import Event
from ...phases.fold.progress import Progress
from ...phases.fold.visit import Visit
from ...tools.state.codec import StateError
from ...tools.state.patch import apply
from ...tools.text import as_text, cut
from .. import events as ev
from ..errors import CommandError
from ..fold import Fold
from ..journal import Journals
from ..migrate import current_state, migration
from ..runtime.binding import Binding
from ..workflow import Workflow
from .export import read_export

_AT_THE_GATE = (pe.Refused, pe.Chose, pe.Read, pe.ReadState, pe.Spawned)
_STARTS = (pe.Called, pe.Spawned)
_DECISIONS = (pe.Intent, *_AT_THE_GATE, pe.Questioned, pe.Recalled, ev.Moved, ev.Heard, ev.Granted)


@dataclass(frozen=True)
class Difference:
    """One place where today's workflow parts from the recorded run."""

    step: int
    phase: str
    recorded: str
    today: str
    child: str = ""  # The id of the child run that it is in, if any.

    def __str__(self) -> str:
        where = f"step {self.step}, in {self.phase}" + f" of the child {self.child}" * bool(
            self.child
        )
        return f"{where}\n  recorded: {self.recorded}\n  today:    {self.today}"


@dataclass
class Replay:
    """What a replay found."""

    steps: int = 0  # How many were fed through.
    difference: Difference | None = None  # The first in what the run does.
    wording: list[Difference] = field(default_factory=list)  # In what is said: each kind's first.

    def failure(self, strict: bool) -> Difference | None:
        return self.wording[0] if strict and self.wording else self.difference


def assert_replays(
    workflow: Workflow, export: str | os.PathLike[str], *, deps: Any = None, strict: bool = False
) -> None:
    """Fail at the first step where the workflow would no longer do what an exported run did.

    Args:
        export: A file from `phasegate show RUN --json`.
        deps: In place of the workflow's. They are opened only for tools, models or prompts.
        strict: Also fail if a prompt, a tool's schema, a view or a message has changed.
    """
    __tracebackhide__ = True
    run_id, events, children = read_export(export)
    with ThreadPoolExecutor(1) as thread:  # The caller may be in an event loop.
        work = replayed(workflow, run_id, events, children, deps=deps, exported=True)
        failure = thread.submit(asyncio.run, work).result().failure(strict)
    if failure:
        raise AssertionError(f"{export} now differs at {failure}")


async def replayed(
    workflow: Workflow,
    run_id: str,
    events: Sequence[Event],
    children: Journals | None = None,
    *,
    deps: Any = None,
    exported: bool = False,
) -> Replay:
    """Replay a run and then, until one differs, each of the runs below it."""
    result, first = Replay(), vars(events[0])
    name = first["descent"].root if first["descent"] else first["workflow"]
    if name != workflow.name:
        raise ValueError(f"Run {run_id} is of {name!r}, not {workflow.name!r}.")
    for id, journal in {run_id: events, **(children or {})}.items():
        binding, whole = Binding(workflow, Fold.of(id), Silent(), deps), Fold.of(id, journal)
        async with AsyncExitStack() as stack:
            one = await _replay_one(binding, whole, journal, exported, stack)
        child = "" if id == run_id else id
        result.steps = result.steps if child else one.steps
        said = {each.recorded for each in result.wording}
        result.wording += [replace(w, child=child) for w in one.wording if w.recorded not in said]
        if one.difference:
            return replace(result, difference=replace(one.difference, child=child))
    return result


async def _replay_one(
    binding: Binding, whole: Fold, events: Sequence[Event], exported: bool, stack: AsyncExitStack
) -> Replay:
    binding.fold.apply(events[0])
    try:
        binding = await binding.descend(stack) if whole.link else binding
    except CommandError as error:
        return Replay(difference=Difference(0, whole.path[0], "starts", _cause(error)))
    if needs_deps(binding.workflow) and (failure := await binding.open(stack)):
        raise ValueError(failure.reason)
    replayer = _Replayer(binding, whole, masked=exported and bool(whole.mask.values))
    for event in events:
        if not replayer.result.difference:
            replayer.feed(event)
    return replayer.result


def _cause(error: Exception) -> str:
    return str(error).rpartition("left as it was: ")[2]


class Silent(Model):
    """Stands in for the controller's model."""

    async def complete(self, request: Request) -> Reply:
        raise AssertionError("A replay asks no model.")

    def cost(self, usage: Usage) -> float:
        return 0.0  # The recorded costs count.


def needs_deps(workflow: Workflow) -> bool:
    sources = [
        each for p in workflow.phases for each in (p.tools, *workflow.plan.model_sources(p, None))
    ]
    if any(phase.prompt_reads_deps for phase in workflow.phases):
        return True
    return any(callable(source) and not isinstance(source, Model) for source in sources)


class _Replayer:
    """Folds the recorded events, and asks today's workflow before each one that it decided."""

    def __init__(self, binding: Binding, whole: Fold, masked: bool) -> None:
        """With `masked`, what is made from the secrets cannot be made again."""
        self.binding, self.fold, self.workflow = binding, binding.fold, binding.workflow
        self.mask, self.masked, self.result = whole.mask, masked, Replay()
        self.reworded: set[str] = set()

    def feed(self, recorded: Event) -> None:
        try:
            if not isinstance(recorded, ev.Started):  # The binding needed that one first.
                self.fold.apply(self._judge(recorded) if _is_decision(recorded) else recorded)
            self._check_state(recorded)
        except (CommandError, StateError) as error:
            self._differ(recorded, "goes on", _cause(error))
        self.result.steps = self.fold.usage.steps

    def _check_state(self, event: Event) -> None:
        if isinstance(event, ev.Started):
            with self._migrated():
                was, now = self.fold.visit.phase, self.workflow.phases[0].name
            if was != now:
                self._differ(event, f"starts in {was}", f"starts in {now}")
        elif isinstance(event, pe.Merged):
            self.workflow.plan.codec.check(current_state(self.workflow, self.fold))

    @contextmanager
    def _migrated(self) -> Iterator[None]:
        """Migrate the fold only for a moment, since the recorded changes fit its old shape."""
        fold, before = self.fold, (self.fold.state, self.fold.visit.phase)
        if fold.version != self.workflow.version and (event := migration(self.workflow, fold)):
            fold.progress.state, fold.visit.phase = apply(fold.state, event.patch), event.phase
        elif fold.visit.phase not in self.workflow.plan.phases:
            raise CommandError(f"the workflow has no phase {fold.visit.phase!r}")
        try:
            yield
        finally:
            fold.progress.state, fold.visit.phase = before

    def _judge(self, recorded: Event) -> Event:
        """Compare, and give the event to go on with."""
        with self._migrated():
            today = self.binding.decide(recorded.at, move=False)
        was, now = self._deed(self._renamed(recorded)), self._deed(today)
        if was != now or today is None:
            self._differ(recorded, was + _why(recorded), now + _why(today))
            return recorded
        for (what, old), (_, new) in zip(self._words(recorded), self._words(today), strict=True):
            self._compare(recorded, what, old, new)
        # An export's fingerprints and calls are masked, so today's code could not match them later.
        if isinstance(today, _STARTS) and isinstance(recorded, _STARTS):
            return replace(recorded, like=today.like)
        if isinstance(today, ev.Rested) and isinstance(recorded, ev.Rested) and self.masked:
            return replace(recorded, arguments=today.arguments)
        if isinstance(today, pe.Replied) and isinstance(recorded, pe.Replied):
            return replace(recorded, calls=today.calls)
        return recorded

    def _renamed(self, event: Event) -> Event:
        """A move, with the name that the migrations give to its destination."""
        if not isinstance(event, ev.Moved) or self.fold.version == self.workflow.version:
            return event
        progress = Progress(
            self.fold.id, state=apply(self.fold.state, event.patch), visit=Visit(event.to)
        )
        there = replace(self.fold, progress=progress)
        migrated = migration(self.workflow, there)
        return replace(event, to=migrated.phase if migrated else event.to)

    def _deed(self, event: Event | None) -> str:
        """What a decision does, in words that are equal for equal deeds."""
        match event:
            case pe.Asked():
                return "asks the model"
            case pe.Replied():
                calls = [f"{c.name} {self.mask.arguments(c.arguments)}" for c in event.calls]
                return f"has code call {', '.join(calls)}"
            case pe.Called():
                return f"runs {event.tool} (call {event.key})"
            case pe.LookingUp():
                return f"looks up the outcome of {self._tool(event.key)}"
            case pe.Spawned():
                return f"starts a child run for {event.tool} (call {event.key})"
            case ev.Granted():
                return f"lets {self._tool(event.key)} work"
            case pe.Refused():
                return f"refuses {self._tool(event.key)} ({event.why})"
            case pe.Verifying():
                return f"verifies the exit {event.key}"
            case pe.Questioned():
                return "has code ask the user"
            case pe.Recalled():
                return f"shows the model {event.count} earlier results"
            case pe.Summarising() | pe.Merged() | pe.Read() | pe.ReadState() | pe.Chose():
                verbs = {"summarising": "summarises", "merged": "keeps the change of"}
                return f"{verbs.get(event.type, 'accepts')} {self._tool(event.key)}"
            case ev.Heard() if event.to:
                return f"passes the signal {event.name} to {self._tool(event.to)}"
            case ev.Heard():
                return f"{'refuses' if event.refused else 'takes up'} the signal {event.name}"
            case ev.Moved():
                return f"moves to {event.to}{self._resets(event)}"
            case ev.Rested():
                awaited = ", ".join(map(_kind, event.pending)) or event.cause
                return f"is {event.status}" + (f" ({awaited})" if awaited else "")
        return "waits for the work under way"

    def _tool(self, key: str) -> str:
        return f"{self.fold.progress.calls[key].call.name} (call {key})"

    def _resets(self, move: ev.Moved) -> str:
        names = sorted({str(path[0]) for _, path, _ in move.patch} & self.fold.state.keys())
        comparable = names and self.fold.version == self.workflow.version
        return f", resetting {', '.join(names)}" if comparable else ""

    def _words(self, event: Event) -> list[tuple[str, Any]]:
        shown = self.fold.visit.transcript
        match event:
            case pe.Asked():
                return [
                    ("prompt", shown.prompt if event.prompt is None else event.prompt),
                    ("tools", shown.tools if event.tools is None else event.tools),
                    ("examples", shown.examples if event.examples is None else event.examples),
                    ("view", apply(shown.view, event.view)),
                ]
            case pe.Questioned():
                return [("question", event.text)]
            case pe.Verifying():
                return [("review", event.messages)]
            case ev.Moved():
                return [("output", event.output), ("message", event.message)]
        return []

    def _compare(self, event: Event, what: str, old: Any, new: Any) -> None:
        if old == new or what in self.reworded:
            return
        texts = [self.mask.text(as_text(each)) for each in (old, new)]
        start = max(len(os.path.commonprefix(texts)) - 30, 0)  # noqa: RUF071
        was, now = (f"{what}: {'…' * bool(start)}{text[start : start + 110]}" for text in texts)
        if what == "output" and not self.masked:
            self._differ(event, was, now)
        else:
            self.reworded.add(what)
            self.result.wording.append(self._difference(event, was, now))

    def _differ(self, event: Event, was: str, now: str) -> None:
        self.result.difference = self.result.difference or self._difference(event, was, now)

    def _difference(self, event: Event, *deeds: str) -> Difference:
        step = self.fold.usage.steps + isinstance(event, pe.Asked | pe.Replied)
        was, now = (cut(" ".join(self.mask.text(deed).split()), 400) for deed in deeds)
        return Difference(step, self.fold.visit.phase, was, now)


def _kind(pending: pe.Pending) -> str:
    return "the owner's consent" if pending.approver == "owner" else pending.kind


def _is_decision(event: Event) -> bool:
    if isinstance(event, ev.Rested):
        # A cancel, a missing set-up or crashes are not the workflow's.
        return event.status != "cancelled" and event.cause not in ("setup", "crash")
    if isinstance(event, pe.Merged):
        return not event.early
    return event.by_code if isinstance(event, pe.Replied) else isinstance(event, _DECISIONS)


def _why(event: Event | None) -> str:
    why = event.text if isinstance(event, pe.Refused) else getattr(event, "reason", "")
    return f": {why}" if why else ""
