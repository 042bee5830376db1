"""`check`: explore a workflow, fuzz it with Hypothesis, and require that every exit is taken."""

import sys
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain
from math import inf
from typing import Unpack

import hypothesis
from hypothesis import Phase, Verbosity
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from ..fsm import Workflow
from .explore.corpus import Trail
from .explore.features import Goal
from .explore.scout import Scout
from .explore.seeds import Seeds
from .mutants import Mutant, mutants_of
from .report.failure import CheckFailed, arguments_at
from .report.progress import Progress
from .report.shrink import replay, shrink
from .report.summary import MORE, Report, is_certain, untaken
from .stateful import machine_after, without_deadline
from .subject import Options, Subject

STEPS_A_PART = 12  # Of the search, for each phase and tool, and each of `max_examples`.
STEPS = 12  # Random steps after a trail. Hypothesis's 50 are not needed: the trail gives depth.


def check(
    workflow: Workflow,
    *,
    unreached: Collection[str] | bool = (),
    settings: hypothesis.settings | None = None,
    seed: int | None = None,
    seconds: float | None = None,
    mutants: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Fuzz a workflow with a simulated model and user, failing tools and crashes.

    It runs the real controller on virtual time, and never calls a real model.

    Args:
        workflow: The workflow to check.
        unreached: The exits that need not be taken, such as "search>gave_up". True excuses all.
        settings: Hypothesis's settings. `max_examples` scales the whole search.
        seed: The random seed.
        seconds: How long to search. By default until little new turns up, within a number of steps
            that grows with the workflow.
        mutants: After a pass, break the workflow in one way at a time, and report the changes that
            no invariant noticed.
        **options: Any of the keyword arguments below.

    Keyword Args:
        deps: The fakes that tools get, in place of the workflow's deps. They are restored before
            each run.
        examples: For each tool, arguments that work: `{"find_order": [{"number": "A-17"}]}`.
            For each signal, data that works.
        invariants: Functions of the `Run` that must hold after every step.
        messages: What the user may say.
        guide: An offline or scripted model, a `Run` or a run's events. The check follows it
            through the workflow, and then tries variations.
        state: The first state, as for `Controller.start`.
        options: The run's options, as for `Controller.start`.
        files: Images and documents that come with each run's first message.
        reset: Called before each run, to clear fakes that are outside the deps.
        stand_ins: Run no tool's body; write arbitrary valid states instead.
        runs: Stored runs to start from: files from `phasegate show RUN --json`, or lists of events.
            One of an older version is also migrated from each point at which it waited.
        previous: The version of the workflow that is in use. Runs start on it too, and are migrated
            at any moment.
        follow_ups: Whether the user may start a run `after` one that has ended, with the fakes as
            that one left them. By default only if the workflow `keeps` something.

    Returns:
        What the simulated runs covered.

    Raises:
        CheckFailed: A run broke a guarantee or an invariant, or an exit was never taken.
    """
    __tracebackhide__ = True
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < inf):
        raise ValueError(f"seconds= takes a number above 0, not {seconds!r}.")
    subject, settings = Subject(workflow, **options), without_deadline(settings)
    _check_exits(subject, unreached)
    with closing(Progress(subject)) as progress:
        search = _Search(Scout(Seeds(subject), seed or 0), unreached, settings, seed, progress)
        if failure := search.run(seconds):
            failure = _shrink_and_confirm(subject, failure, settings)
            failure.arguments |= arguments_at(sys._getframe(1))  # noqa: SLF001
            raise failure.with_traceback(None)
        report = Report(subject, unreached)
        if mutants and not report.faults:
            report.add_mutants([(each, search.notices(each)) for each in mutants_of(workflow)])
        # So that the caller can see what a run does to the fakes.
        replay(subject, search.scout.busiest)
    for warning in report.warnings:
        warnings.warn(f"{workflow.name}: {warning}", stacklevel=2)
    if report.faults:
        raise _uncovered(workflow, report, seconds)
    return report


class _TimeIsUp(BaseException):
    """Stops Hypothesis, which has no limit on a whole test's time."""


@dataclass
class _Search:
    """Decides how long each stage goes on."""

    scout: Scout
    unreached: Collection[str] | bool
    settings: hypothesis.settings
    seed: int | None
    progress: Progress

    def run(self, seconds: float | None) -> CheckFailed | None:
        scout, end = self.scout, time.monotonic() + (seconds or inf)
        runs = chain(scout.follow(), scout.search())
        try:
            self._explore(runs, end - (seconds or 0) / 5)
            scout.subject.coverage.unfinished = not self._is_stale()
            with suppress(_TimeIsUp):
                self._fuzz(end)
            if seconds:
                self._until(runs, end)
                scout.subject.coverage.unfinished = not self._is_stale()
        except CheckFailed as failure:
            return failure
        return None

    @property
    def _most(self) -> int:
        subject = self.scout.subject
        phases = sum(len(member.routes) for member in subject.members.values())
        boxes = subject.coverage.toolboxes.values()
        parts = phases + len({*subject.tools, *(tool for box in boxes for tool in box)})
        return STEPS_A_PART * max(parts, 4) * max(self.settings.max_examples, 10)

    def _is_stale(self) -> bool:
        scout = self.scout
        return not scout.has_plans and scout.steps > scout.last_news + self._most // 6

    def _explore(self, runs: Iterator[None], end: float) -> None:
        """An exit that is not yet taken would fail the check, so it gets a longer search."""
        scout, least = self.scout, 500 + 100 * len(self.scout.subject.routes)
        for _ in runs:
            self.progress.show()
            done = self._is_stale() or scout.steps > self._most
            hopeful = scout.steps < min(scout.last_news + least, 4 * least)
            if time.monotonic() > end or (done and not (hopeful and self._misses_an_exit())):
                return

    def _misses_an_exit(self) -> bool:
        subject = self.scout.subject
        return any(is_certain(route, subject) for route in untaken(subject, self.unreached))

    def _until(self, runs: Iterator[None], end: float) -> None:
        while time.monotonic() < end:
            next(runs)
            self.progress.show()

    def _fuzz(self, end: float) -> None:
        given, progress = self.settings, self.progress

        class Machine(machine_after(self.scout)):  # type: ignore[misc]
            def __init__(self) -> None:
                progress.show()
                if time.monotonic() > end:
                    raise _TimeIsUp
                super().__init__()

        steps = STEPS if given.stateful_step_count == 50 else given.stateful_step_count
        settings = hypothesis.settings(
            given,
            phases=[phase for phase in given.phases if phase not in (Phase.shrink, Phase.explain)],
            stateful_step_count=steps,
            report_multiple_bugs=False,
            print_blob=False,
            verbosity=Verbosity.quiet if given.verbosity == Verbosity.normal else given.verbosity,
        )
        if self.seed is not None:
            hypothesis.seed(self.seed)(Machine)
        try:
            run_state_machine_as_test(Machine, settings=settings)
        except Flaky as flaky:
            for error in getattr(flaky, "exceptions", ()):
                raise error from None
            self.scout.subject.coverage.erratic = time.monotonic() < end  # Stopping it looks so.

    def notices(self, mutant: Mutant) -> bool:
        """Whether a short search of the mutant fails. It starts from the goals that are known."""
        first, self.progress.stage = self.scout, f"trying a change in {mutant.place}"
        first.subject.reset_fakes()
        subject = replace(first.subject, workflow=mutant.workflow, runs=first.subject.recorded)
        seeds = Seeds(subject)
        # The change is to today's version, so no run starts on an older one.
        subject.previous, seeds.loads, seeds.examples = None, [], first.seeds.examples
        trails = (entry.trail for f, entry in first.corpus.best.items() if isinstance(f, Goal))
        goals = (t for t in trails if not _is_on_previous(t))
        near = {repr(t): t for t in goals if any(played.place == mutant.place for played in t)}
        scout, most = Scout(seeds, self.seed or 0, mutant.place), max(self._most // 8, 600)
        try:
            for _ in chain(scout.follow(near.values()), scout.search()):
                self.progress.show()
                if scout.steps > min(most, scout.last_news + most // 2):
                    return False
        except CheckFailed:
            pass
        return True


def _is_on_previous(trail: Trail) -> bool:
    return any(played.step.name == "load" or played.step.kwargs.get("previous") for played in trail)


def _shrink_and_confirm(
    subject: Subject, failure: CheckFailed, settings: hypothesis.settings
) -> CheckFailed:
    if Phase.shrink in settings.phases:
        failure = shrink(subject, failure)
    if again := replay(subject, failure.steps):
        return again
    failure.details += (
        "\n\nThe same steps did not fail again. A tool is not deterministic, or a fake outside the "
        "deps remembers earlier runs: give reset= a function that clears it."
    )
    return failure


def _uncovered(workflow: Workflow, report: Report, seconds: float | None) -> CheckFailed:
    names = [fault.partition(" (")[0] for fault in report.faults]
    lines = "".join(f"\n- {fault}" for fault in report.faults)
    lines += "".join(f"\n{gap}" for gap in report.gaps if "never succeeded. " in gap)
    if seconds and MORE in report.gaps:
        lines += f"\nThe search was cut short by seconds={seconds:g}, so it may only need longer."
    failure = CheckFailed(f"These exits were never taken:{lines}", workflow, report.overlay)
    failure.details = (
        f"{report}\n\nIf an exit needs particular arguments or words, give them in examples= or "
        f"messages=. If it is not meant to be taken here, pass unreached={names}."
    )
    return failure


def _check_exits(subject: Subject, unreached: Collection[str] | bool) -> None:
    if isinstance(unreached, str):
        raise TypeError(f"unreached= takes a list: [{unreached!r}].")
    known = [route.trigger for route in subject.routes]
    for name in () if isinstance(unreached, bool) else unreached:
        if name not in known:
            raise ValueError(f"The workflow has no exit {name!r}. It has: {', '.join(known)}.")
