"""What a check covered, and what it did not."""

from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any

from ...diagrams import Overlay, diagram
from ...phases.exit import Route
from ...tools.text import counted, legible
from ..explore.introspect import is_simple
from ..subject import Subject

MOST_TOOLS = 7


def untaken(subject: Subject, expected: Collection[str] | bool = ()) -> list[Route]:
    """The exits that no run took, less those `expected`. A shared exit counts from any phase."""
    taken = {route.exit for route in subject.routes if subject.coverage.exits[route.trigger]}
    return [r for r in subject.routes if r.exit not in taken and not _excused(r, subject, expected)]


def _excused(route: Route, subject: Subject, expected: Collection[str] | bool) -> bool:
    if isinstance(expected, bool):
        return expected
    return any(r.trigger in expected for r in subject.routes if r.exit is route.exit)


class Report:
    """What a passing `check` covered. Print it for a summary.

    Attributes:
        runs: How many runs were simulated.
        turns: How many turns they took in all.
        phases: How often each phase and end was entered.
        exits: How often each exit fired, by its name, such as "pay>done".
        tools: How often each tool succeeded.
        questions: How often code asked, in each phase that has a `question`.
        recalls: How often earlier results were shown, in each phase that `sees_earlier`.
        repairs: How many replies were mended or sent back.
        warnings: Possible problems that do not fail the check, such as a phase with many tools.
        unchecked: What could not be checked, because stand-ins replaced the tools.
    """

    def __init__(self, subject: Subject, expected: Collection[str] | bool = ()) -> None:
        self._subject, self._seen = subject, deepcopy(subject.coverage)
        seen, workflow = self._seen, subject.workflow
        self.runs, self.turns = seen.runs, seen.turns
        self.phases = dict.fromkeys(workflow.plan.phases, 0) | seen.phases
        self.exits = {route.trigger: seen.exits[route.trigger] for route in subject.routes}
        phases, self.repairs = workflow.phases, seen.repairs
        self.questions = {p.name: seen.questions[p.name] for p in phases if p.question}
        self.recalls = {p.name: seen.recalls[p.name] for p in phases if p.sees_earlier}
        self._boxes = {
            p.name: {*workflow.plan.tools(p), *seen.toolboxes.get(p.name, ())} for p in phases
        }
        names = [*subject.tools, *(n for box in seen.toolboxes.values() for n in box), *seen.tools]
        self.tools = {name: seen.tools[name] for name in names}
        missed = list({route.exit: route for route in untaken(subject, expected)[::-1]}.values())
        self._missed = {route: self._why(route) for route in missed[::-1]}
        self.warnings = list(self._warnings())
        self.unchecked = list(self._unchecked()) if subject.stand_ins else []

    @property
    def faults(self) -> list[str]:
        """The exits that should have been taken and were not."""
        return [why for route, why in self._missed.items() if self._is_certain(route)]

    @property
    def overlay(self) -> Overlay:
        """The coverage as an `Overlay`, for `phasegate.diagrams.diagram`."""
        title = f"checked: {counted(self.runs, 'run')}, {counted(self.turns, 'turn')}"
        visits = {name: count for name, count in self.phases.items() if count}
        return Overlay(visits=visits, exits=self._seen.exits, title=title)

    def diagram(self, format: Any = "text") -> Any:
        """Draw the workflow with the coverage laid over it.

        Args:
            format: Any format of `phasegate.diagrams.diagram`.
        """
        return diagram(self._subject.workflow, format=format, overlay=self.overlay)

    def __str__(self) -> str:
        lines = [f"{self._subject.workflow.name}: {self.overlay.title.partition(' ')[2]}"]
        rows = {"Phases": self.phases, "Exits": self.exits, "Tools": self.tools}
        optional = {"Questions": self.questions, "Recalls": self.recalls}
        for title, counts in (rows | {t: row for t, row in optional.items() if row}).items():
            each = ", ".join(f"{name} {count or 'never'}" for name, count in counts.items())
            lines.append(f"{title}, {sum(map(bool, counts.values()))} of {len(counts)}: {each}")
        lines += [f"Replies repaired: {self.repairs}"] * bool(self.repairs)
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return legible("\n".join([*lines, *(f"Not checked: {what}" for what in self.unchecked)]))

    __repr__ = __str__

    def _why(self, route: Route) -> str:
        if not self.phases[route.source]:
            why = f"no run reached {route.source}"
        elif first := self._seen.shadowed.get(route.trigger):
            why = f"whenever it could fire, {first} came first"
        elif route.exit.when:
            why = "its guard never held when it was tried"
        else:
            why = "its occasion never came"
        return f"{route.trigger} ({route.exit.label}): {why}."

    def _is_certain(self, route: Route) -> bool:
        """Whether missing this exit fails the check. Stand-ins excuse a complex guard."""
        if not self._subject.stand_ins:
            return True
        state, routes = (
            self._subject.workflow.state,
            self._subject.workflow.plan.routes[route.source],
        )
        simple = all(is_simple(r.exit.when, state) for r in routes if r.exit.when)
        tried = self.phases[route.source] and route.source not in self._seen.doubts
        return bool(simple and tried and route.exit.cause in ("turn", "offer", "reply"))

    def _warnings(self) -> Iterator[str]:
        for name, box in self._boxes.items():
            if len(box) > MOST_TOOLS:
                yield f"{name} has {len(box)} tools. Split it: over seven confuse a model."
        for route in self._subject.routes:
            if (
                route.exit.verify
                and self.exits[route.trigger]
                and route.trigger not in self._seen.earned
            ):
                yield f"{route.trigger} was taken only after a person had overruled a verifier."

        if self._seen.erratic:
            yield "Hypothesis stopped early, since runs do not repeat. See reset= for fakes."

    def _unchecked(self) -> Iterator[str]:
        yield "the tools' bodies. Stand-ins wrote arbitrary valid states in their place."
        if any(callable(route.exit.verify) for route in self._subject.routes):
            yield "the verifiers that are code. A stand-in accepted or rejected at will."
        for phase, doubt in self._seen.doubts.items():
            yield f"all of {phase}, where a stand-in's state may be to blame for this: {doubt}"
        for route, why in self._missed.items():
            if not self._is_certain(route):
                yield f"the exit {why}"
