"""The workflow under test, and the options of `check`."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypedDict

from pydantic import BaseModel

from ..fsm import Event, Run, Workflow
from ..fsm.audit.export import read_export
from ..fsm.events import Live, Started
from ..fsm.runtime.deps import opener, source_of
from ..fsm.runtime.inputs import Source, check_message, read_files
from ..models import FallbackModel, Model, OpenAIModel, ProviderModel
from ..phases import Phase
from ..phases.exit import Route
from ..tools import Tool
from ..tools.text import cut, explain
from .generate.ids import Ids
from .member import Member
from .report.coverage import Coverage
from .report.risk import risks_of
from .sim.instrument import instrument, watched_factory
from .sim.restore import RestorePoint

Invariant = Callable[[Run], object]
Guide = Model | Run | Sequence[Event]
Examples = Mapping[str, Sequence[Any]]
Recorded = str | os.PathLike[str] | Sequence[Event]


class Setting(TypedDict, total=False):
    """The options that shape a run. `Simulation` needs the same ones to reproduce a failure."""

    deps: Any
    invariants: Sequence[Invariant]
    state: BaseModel | Mapping[str, Any]
    options: Mapping[str, Any]
    files: Sequence[Source]
    reset: Callable[[], object]
    stand_ins: bool
    previous: Workflow
    runs: Sequence[Recorded]


class Options(Setting, total=False):
    """The options of `check`: those of `Setting`, and those that only help the search."""

    examples: Examples
    messages: Sequence[str]
    guide: Guide
    follow_ups: bool


@dataclass(eq=False)
class Subject:
    """The workflow under test, its options, and what all its runs share, such as coverage."""

    workflow: Workflow
    _: KW_ONLY
    deps: Any = None
    invariants: Sequence[Invariant] = ()
    state: BaseModel | Mapping[str, Any] | None = None
    options: Mapping[str, Any] | None = None
    files: Sequence[Source] = ()
    reset: Callable[[], object] | None = None
    stand_ins: bool = False
    examples: Examples = field(default_factory=dict)
    messages: Sequence[str] = ()
    guide: Guide | None = None
    previous: Workflow | None = None
    runs: Sequence[Recorded] = ()
    follow_ups: bool | None = None

    def __post_init__(self) -> None:
        self.invariants, self.examples = self.invariants or (), self.examples or {}
        self._validate()
        self.files, self.recorded = read_files(self.files), [*map(self._read, self.runs)]
        if self.follow_ups is None:
            self.follow_ups = bool(self.workflow.keeps)
        if self.stand_ins:
            self.workflow = self._with_tools_listed(self.workflow)
            self.previous = self.previous and self._with_tools_listed(self.previous)
        self.coverage, self.ids = Coverage(), Ids()
        self.epoch = math.ceil(time.time())
        self.members: dict[tuple[Workflow, bool], Member] = {}
        self.routes: list[Route] = []  # These three are of today's workflow and its children.
        self.tools: dict[str, Tool] = {}
        self.signals: list[str] = []
        self.root = self.member(self.workflow, None)
        self.old_root = self.member(self.previous, None, outdated=True) if self.previous else None
        self._check_names()
        self.risks = risks_of(self.invariants, self.workflow)
        source, opens = source_of(self.workflow, self.deps)
        self.given_deps = None if self.stand_ins else watched_factory(source) if opens else source
        members = self.members.values()
        self.guides = [g for m in members for p in m.routes if (g := self.guide_for(m, p))]
        fakes = [] if self.stand_ins else [source, *(m.workflow.deps for m in members if m.prefix)]
        self.fakes = RestorePoint(*fakes, *self.guides)

    def member(self, workflow: Workflow, parent: Member | None, outdated: bool = False) -> Member:
        """A workflow's member. A child that comes from the deps joins when it is first seen."""
        outdated = parent.outdated if parent else outdated
        if known := self.members.get((workflow, outdated)):
            return known
        prefix = "previous/" * outdated + f"{workflow.name}/" * (
            workflow.name != self.workflow.name
        )
        model = workflow.model or (parent.model if parent else None)
        member = self.members[workflow, outdated] = Member(workflow, prefix, model, outdated)
        if not outdated:
            triggers, plan = {route.trigger for route in self.routes}, workflow.plan
            routes = (route for row in member.routes.values() for route in row)
            self.routes += [route for route in routes if route.trigger not in triggers]
            self.tools |= {n: t for p in workflow.phases for n, t in plan.tools(p).items()}
            self.signals = sorted({*self.signals, *plan.signals})
        # Fakes that are given stand for every child's deps too, so that no real client is called.
        inherits = not parent or self.deps is not None or workflow.deps is parent.workflow.deps
        deps = None if inherits or self.stand_ins else workflow.deps
        member.instrumented = instrument(member, self.stand_ins, deps, self.member)
        return member

    @property
    def current(self) -> list[Member]:
        """Today's workflow and its children, each name once."""
        return [*{m.prefix: m for m in self.members.values() if not m.outdated}.values()]

    def guide_for(self, member: Member, phase: str) -> Model | None:
        return self.guide if isinstance(self.guide, Model) else member.own_guide(phase)

    def _read(self, run: Recorded) -> list[Event]:
        events = read_export(run)[1] if isinstance(run, str | os.PathLike) else run
        if not (isinstance(events, Sequence) and events and isinstance(events[0], Started)):
            raise TypeError("runs= takes files from `phasegate show RUN --json`, or runs' events.")
        if events[0].workflow != self.workflow.name:
            raise ValueError(f"runs= has a run of {events[0].workflow!r}, not of this workflow.")
        return [event for event in events if not isinstance(event, Live)]

    def follow_up_state(self) -> dict[str, Any]:
        """The app gives a follow-up its `state` too, apart from the fields that are inherited."""
        given = dict(self.state or {})
        return {name: v for name, v in given.items() if name not in self.workflow.keeps}

    def reset_fakes(self) -> None:
        self.fakes.restore()
        if self.reset:
            self.reset()

    def _with_tools_listed(self, workflow: Workflow) -> Workflow:
        """The workflow, with any tools that come from the deps as fixed lists.

        Stand-ins need the deps for nothing else, so they are opened just once.
        """
        if not any(callable(phase.tools) for phase in workflow.phases):
            return workflow
        source, opens = source_of(workflow, self.deps)

        async def listed() -> list[Phase]:
            options = dict(self.options or {})
            async with opener(source, options, None) if opens else nullcontext(source) as deps:
                return [replace(p, tools=[*p.toolbox(deps).values()]) for p in workflow.phases]

        with ThreadPoolExecutor(1) as beside:  # The caller may be in an event loop.
            try:
                return replace(workflow, phases=beside.submit(asyncio.run, listed()).result())
            except Exception as error:
                raise ValueError(f"The deps gave no tools: {explain(error)}") from error

    def _validate(self) -> None:
        if not isinstance(self.workflow, Workflow):
            raise TypeError(f"A Workflow is needed, not {self.workflow!r}.")
        if callable(self.invariants) or not all(map(callable, self.invariants)):
            raise TypeError("invariants= takes a list of functions of the Run.")
        if isinstance(self.messages, str):
            raise TypeError("messages= takes a list of things that the user may say.")
        for message in self.messages or ():
            try:
                check_message(message)
            except ValueError as error:
                raise ValueError(f"A user cannot say {cut(repr(message), 40)}. {error}") from None
        if not all(isinstance(each, list | tuple) for each in self.examples.values()):
            raise TypeError('examples= takes a list for each tool: {"tool": [{"name": value}]}.')
        if isinstance(self.runs, str | os.PathLike):
            raise TypeError(f"runs= takes a list: [{str(self.runs)!r}].")
        if self.previous is not None and getattr(self.previous, "name", "") != self.workflow.name:
            raise TypeError("previous= takes an earlier version of the workflow, with its name.")
        if _is_real(self.guide):
            raise ValueError("A check calls no real model. Record a run, and give that as guide=.")

    def _check_names(self) -> None:
        """A misspelt name would leave an example unused, or an invariant always true."""
        named = [name for rule in self.invariants for name in getattr(rule, "tools", ())]
        phases = [phase for member in self.members.values() for phase in member.workflow.phases]
        known = {*self.tools, *(name for phase in phases for name in phase.static_tools)}
        for name in () if any(callable(p.tools) for p in phases) else [*named, *self.examples]:
            if name not in known and (name not in self.signals or name in named):
                raise ValueError(f"The workflow has no tool {name!r}. It has: {[*self.tools]}.")
        for name, examples in self.examples.items():
            if name in self.tools and not all(isinstance(each, Mapping) for each in examples):
                raise TypeError(f"Each example for {name} is a dict of its arguments.")


def _is_real(model: object) -> bool:
    if isinstance(model, FallbackModel):
        return any(map(_is_real, model.models))
    return isinstance(model, OpenAIModel | ProviderModel)
