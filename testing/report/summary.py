"""What a check covered, and what it did not."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ...diagrams import Overlay, diagram
from ...phases.exit import ENDS, Route
from ...tools.text import counted, legible
from ..explore.introspect import is_simple
from ..member import Member
from ..mutants import Mutant
from ..subject import Subject
from .gaps import idle_invariants, idle_lines, idle_tools

MOST_TOOLS = 7
MORE = "The search still had things to try when it stopped. Give it longer with seconds=."


def untaken(subject: Subject, expected: Collection[str] | bool = ()) -> list[Route]:
    """The exits that no run took, less those `expected`. A shared exit counts from any phase."""
    taken = {route.exit for route in subject.routes if subject.coverage.exits[route.trigger]}
    return [r for r in subject.routes if r.exit not in taken and not _excused(r, subject, expected)]


def _excused(route: Route, subject: Subject, expected: Collection[str] | bool) -> bool:
    if isinstance(expected, bool):
        return expected
    return any(r.trigger in expected for r in subject.routes if r.exit is route.exit)


def is_certain(route: Route, subject: Subject) -> bool:
    """Whether missing this exit fails the check. Stand-ins excuse a complex guard."""
    if not subject.stand_ins:
        return True
    seen = subject.coverage
    simple = all(
        is_simple(each.exit.when, member.workflow.state)
        for member in subject.current
        for routes in member.routes.values()
        for each in routes
        if each.source == route.source and each.exit.when
    )
    tried = seen.phases[route.source] and route.source not in seen.doubts
    return bool(simple and tried and route.exit.cause in ("turn", "offer", "reply"))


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
        decisions: The count of each kind of consent, correction, look-up and late resolution.
        repairs: How many replies were mended or sent back.
        warnings: Possible problems that do not fail the check, such as a phase with many tools.
        unchecked: What could not be checked, as when stand-ins replaced the tools.
        depth: The most "turns", "moves", "visits" to one phase and "effects" (calls that are not
            idempotent) in one run.
        gaps: What the pass does not vouch for, each with what would help: tools that never
            succeeded, invariants that were never at risk, and lines of tools that never ran.
        unnoticed: With `mutants=True`, the changes to the workflow that broke no invariant.
    """

    def __init__(self, subject: Subject, expected: Collection[str] | bool = ()) -> None:
        self._subject, self._seen = subject, deepcopy(subject.coverage)
        seen, self.repairs = self._seen, self._seen.repairs
        self.runs, self.turns = seen.runs, seen.turns
        places = {m.prefix + p.name: (m, p) for m in subject.current for p in m.workflow.phases}
        entered = {name: n for name, n in seen.phases.items() if not name.startswith("previous/")}
        self.phases = dict.fromkeys(places, 0) | {name: n for name, n in entered.items() if n}
        self.exits = {route.trigger: seen.exits[route.trigger] for route in subject.routes}
        self.questions = {n: seen.questions[n] for n, (_, p) in places.items() if p.question}
        self.recalls = {n: seen.recalls[n] for n, (_, p) in places.items() if p.sees_earlier}
        self.decisions = dict(sorted(seen.decisions.items()))
        self._boxes = {
            name: {*member.workflow.plan.tools(phase), *seen.toolboxes.get(name, ())}
            for name, (member, phase) in places.items()
        }
        names = [
            *subject.tools,
            *(n for p in places for n in seen.toolboxes.get(p, ())),
            *seen.tools,
        ]
        self.tools = {name: seen.tools[name] for name in names}
        missed = list({route.exit: route for route in untaken(subject, expected)[::-1]}.values())
        self._missed = {route: self._why(route) for route in missed[::-1]}
        self.depth = {name: seen.depth[name] for name in ("turns", "moves", "visits", "effects")}
        vacuous = [*idle_invariants(subject)]
        self.warnings = [*self._warnings(), *vacuous]
        self.gaps = [
            *idle_tools(subject),
            *vacuous,
            *idle_lines(subject),
            *[MORE] * seen.unfinished,
        ]
        self.unchecked = [*(self._stood_in() if subject.stand_ins else ()), *self._left_out()]
        self.unnoticed: list[str] = []
        self._mutants: list[tuple[Mutant, bool]] | None = None

    def add_mutants(self, results: list[tuple[Mutant, bool]]) -> None:
        """Record each change to the workflow, and whether it was noticed. `check` calls this."""
        self._mutants = results
        self.unnoticed = [mutant.change for mutant, noticed in results if not noticed]

    @property
    def faults(self) -> list[str]:
        """The exits that should have been taken and were not."""
        return [why for route, why in self._missed.items() if is_certain(route, self._subject)]

    @property
    def overlay(self) -> Overlay:
        """The coverage as an `Overlay`, for `phasegate.diagrams.diagram`."""
        title = f"checked: {counted(self.runs, 'run')}, {counted(self.turns, 'turn')}"
        notes = defaultdict[str, list[str]](list)
        for mutant in (mutant for mutant, noticed in self._mutants or () if not noticed):
            notes[mutant.place].append(f"unnoticed: {mutant.brief}")

        def of(prefix: str, counts: Mapping[str, Any]) -> dict[str, Any]:
            own = {name.removeprefix(prefix): v for name, v in counts.items() if v}
            return {name: v for name, v in own.items() if prefix + name in counts}

        def laid(member: Member) -> Overlay:
            phases = {*member.routes, *ENDS}
            return Overlay(
                visits={p: n for p, n in of(member.prefix, self.phases).items() if p in phases},
                exits=of(member.prefix, self.exits),
                notes={
                    phase: "\n".join(lines) for phase, lines in of(member.prefix, notes).items()
                },
            )

        children = {each.workflow.name: laid(each) for each in self._subject.current if each.prefix}
        return replace(laid(self._subject.root), title=title, children=children)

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
        decisions = ", ".join(f"{kind} {count}" for kind, count in self.decisions.items())
        lines += [f"Decisions: {decisions}"] * bool(decisions)
        lines += [f"Replies repaired: {self.repairs}"] * bool(self.repairs)
        lines += [self._how_deep(), *(f"Gap: {gap}" for gap in self.gaps)]
        lines += [f"Warning: {warning}" for warning in self.warnings if warning not in self.gaps]
        if self._mutants is not None:
            count = len(self._mutants)
            lines.append(
                f"Changes that an invariant noticed: {count - len(self.unnoticed)} of {count}"
            )
            lines += [f"Unnoticed: {change}" for change in self.unnoticed]
        return legible("\n".join([*lines, *(f"Not checked: {what}" for what in self.unchecked)]))

    __repr__ = __str__

    def _how_deep(self) -> str:
        turns, moves, visits, effects = self.depth.values()
        most = [counted(turns, "turn"), counted(moves, "move"), counted(effects, "effect")]
        more = {"follow-up": self._seen.follow_ups, "migration": self._seen.migrations}
        also = "".join(f"; {counted(n, noun)} in all" for noun, n in more.items() if n)
        return (
            f"Deepest: {', '.join(most)} and {counted(visits, 'visit')} to a phase in a run{also}"
        )

    def _left_out(self) -> Iterator[str]:
        if self._subject.workflow.migrations and not self._seen.migrations:
            yield "the migrations. Give the last version as previous=, or its stored runs as runs=."
        for text in self._seen.old_bugs.values():
            yield f"migrating the runs in which the previous version went wrong by itself: {text}"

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

    def _stood_in(self) -> Iterator[str]:
        yield "the tools' bodies. Stand-ins wrote arbitrary valid states in their place."
        if any(callable(route.exit.verify) for route in self._subject.routes):
            yield "the verifiers that are code. A stand-in accepted or rejected at will."
        for phase, doubt in self._seen.doubts.items():
            yield f"all of {phase}, where a stand-in's state may be to blame for this: {doubt}"
        for route, why in self._missed.items():
            if not is_certain(route, self._subject):
                yield f"the exit {why}"
