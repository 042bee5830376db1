"""The workflow under test, and the options of `check`."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypedDict

from pydantic import BaseModel

from ..fsm import Event, Run, Workflow
from ..fsm.runtime.deps import opener, source_of
from ..fsm.runtime.inputs import Source, read_files
from ..models import FallbackModel, Model, OpenAIModel, ProviderModel
from ..phases import Phase
from ..tools.text import explain
from .generate.ids import Ids
from .report.coverage import Coverage
from .sim.instrument import instrument, watched_factory
from .sim.restore import RestorePoint

Invariant = Callable[[Run], object]
Guide = Model | Run | Sequence[Event]
Examples = Mapping[str, Sequence[Any]]
_OFFLINE = ("scripted", "phasegate")  # Providers whose models make no network call.


class Setting(TypedDict, total=False):
    """The options that shape a run. `Simulation` needs the same ones to reproduce a failure."""

    deps: Any
    invariants: Sequence[Invariant]
    state: BaseModel | Mapping[str, Any]
    options: Mapping[str, Any]
    files: Sequence[Source]
    reset: Callable[[], object]
    stand_ins: bool


class Options(Setting, total=False):
    """The options of `check`: those of `Setting`, and those that only help the search."""

    examples: Examples
    messages: Sequence[str]
    guide: Guide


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

    def __post_init__(self) -> None:
        self.invariants, self.examples = self.invariants or (), self.examples or {}
        self._validate()
        self.files = read_files(self.files)
        if self.stand_ins and any(callable(phase.tools) for phase in self.workflow.phases):
            self.workflow = self._with_tools_listed()
        self.coverage, self.ids = Coverage(), Ids()
        self.epoch = math.ceil(time.time())
        self.instrumented = instrument(self.workflow, self.stand_ins)
        self.routes = self.workflow.plan.all_routes
        boxes = map(self.workflow.plan.tools, self.workflow.phases)
        self.tools = {name: tool for box in boxes for name, tool in box.items()}
        self.signals = self.workflow.plan.signals
        self.tools_from_deps = any(callable(phase.tools) for phase in self.workflow.phases)
        self._check_names()
        self.guides = self._guides()
        source, opens = source_of(self.workflow, self.deps)
        self.given_deps = None if self.stand_ins else watched_factory(source) if opens else source
        self.fakes = RestorePoint(None if self.stand_ins else source, *self.guides.values())

    def reset_fakes(self) -> None:
        self.fakes.restore()
        if self.reset:
            self.reset()

    def _with_tools_listed(self) -> Workflow:
        """The workflow, with any tools that come from the deps as fixed lists.

        Stand-ins need the deps for nothing else, so they are opened just once.
        """
        source, opens = source_of(self.workflow, self.deps)

        async def listed() -> list[Phase]:
            options = dict(self.options or {})
            async with opener(source, options, None) if opens else nullcontext(source) as deps:
                return [replace(p, tools=[*p.toolbox(deps).values()]) for p in self.workflow.phases]

        with ThreadPoolExecutor(1) as beside:  # The caller may be in an event loop.
            try:
                return replace(self.workflow, phases=beside.submit(asyncio.run, listed()).result())
            except Exception as error:
                raise ValueError(f"The deps gave no tools: {explain(error)}") from error

    def _guides(self) -> dict[str, Model]:
        """The model to follow in each phase: `guide`, or its own if offline or scripted."""
        if isinstance(self.guide, Model):
            return {phase.name: self.guide for phase in self.workflow.phases}
        own = {phase.name: phase.model or self.workflow.model for phase in self.workflow.phases}
        return {n: m for n, m in own.items() if isinstance(m, Model) and m.provider in _OFFLINE}

    def _validate(self) -> None:
        if not isinstance(self.workflow, Workflow):
            raise TypeError(f"A Workflow is needed, not {self.workflow!r}.")
        if callable(self.invariants) or not all(map(callable, self.invariants)):
            raise TypeError("invariants= takes a list of functions of the Run.")
        if isinstance(self.messages, str):
            raise TypeError("messages= takes a list of things that the user may say.")
        if not all(isinstance(each, list | tuple) for each in self.examples.values()):
            raise TypeError('examples= takes a list for each tool: {"tool": [{"name": value}]}.')
        if _is_real(self.guide):
            raise ValueError("A check calls no real model. Record a run, and give that as guide=.")

    def _check_names(self) -> None:
        """A misspelt name would leave an example unused, or an invariant always true."""
        named = [name for rule in self.invariants for name in getattr(rule, "tools", ())]
        for name in () if self.tools_from_deps else [*named, *self.examples]:
            if name not in self.tools and (name not in self.signals or name in named):
                raise ValueError(f"The workflow has no tool {name!r}. It has: {[*self.tools]}.")
        for name, examples in self.examples.items():
            if name in self.tools and not all(isinstance(each, Mapping) for each in examples):
                raise TypeError(f"Each example for {name} is a dict of its arguments.")


def _is_real(model: object) -> bool:
    if isinstance(model, FallbackModel):
        return any(map(_is_real, model.models))
    return isinstance(model, OpenAIModel | ProviderModel)
