"""`check`: scout a workflow, attack it with Hypothesis, and account for every exit."""

import gc
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Unpack

import hypothesis
from hypothesis import Phase, Verbosity
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from ..fsm import Workflow
from .explore.scout import Scout
from .explore.seeds import Hints
from .report.failure import CheckFailed, arguments_at
from .report.shrink import replay, shrink
from .report.summary import Report, untaken
from .stateful import TirelessMachine, machine_after, unhurried
from .subject import Options, Subject

STEPS = 12  # After a trail, in place of Hypothesis's default of 50, since trails give the depth.


def check(
    workflow: Workflow,
    *,
    unreached: Collection[str] | bool = (),
    settings: hypothesis.settings | None = None,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Try to break a workflow. Returns what was covered, or raises `CheckFailed`.

    Args:
        deps: The fakes that tools get, in place of the workflow's deps. Each run finds them as
            they were at first.
        examples: For each tool, arguments that work: `{"find_order": [{"number": "A-17"}]}`.
            For each signal, its data.
        invariants: Functions of the `Run` that must hold after every step.
        messages: What the user may say.
        guide: An offline or scripted model, a `Run` or a run's events, to follow and depart from.
        unreached: The exits that need not be taken, such as "search>gave_up". True excuses all.
        state, options: As for `Controller.start`.
        reset: Called before each run, for fakes that are outside the deps.
        stand_ins: Run no tool's body; write arbitrary valid states instead.
        settings, seed: Hypothesis's.
    """
    __tracebackhide__ = True
    subject, settings = Subject(workflow, **options), unhurried(settings)
    _check_exits(subject, unreached)
    failure = _search(subject, unreached, settings, seed)
    if failure:
        failure = _polish(subject, failure, settings)
        failure.arguments |= arguments_at(sys._getframe(1))  # noqa: SLF001
        raise failure.with_traceback(None)
    report = Report(subject, unreached)
    for warning in report.warnings:
        warnings.warn(f"{workflow.name}: {warning}", stacklevel=2)
    if report.faults:
        raise _uncovered(workflow, report)
    return report


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Each run leaves cycles, and by default the collector takes a tenth of the time."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 20_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


@seldom_collecting()
def _search(
    subject: Subject,
    unreached: Collection[str] | bool,
    settings: hypothesis.settings,
    seed: int | None,
) -> CheckFailed | None:
    scout, effort = Scout(Hints(subject)), max(settings.max_examples, 50)
    try:
        scout.follow_guides()
        scout.explore(6 * effort, patience=effort)
        searching = (10 + len(subject.routes)) * effort
        scout.explore(searching, 6 * effort, enough=lambda: not untaken(subject, unreached))
        scout.shake()
        if untaken(subject, unreached):  # It is likely to fail, so say so sooner.
            settings = hypothesis.settings(settings, max_examples=settings.max_examples // 3 + 1)
        _attack(scout, settings, seed)
        # Like any test, it leaves the fakes as a run has used them.
        return replay(subject, scout.busiest)
    except CheckFailed as failure:
        return failure


def _attack(scout: Scout, given: hypothesis.settings, seed: int | None) -> None:
    machine = machine_after(scout, TirelessMachine)
    settings = hypothesis.settings(
        given,
        phases=[phase for phase in given.phases if phase not in (Phase.shrink, Phase.explain)],
        stateful_step_count=STEPS if given.stateful_step_count == 50 else given.stateful_step_count,
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=Verbosity.quiet if given.verbosity == Verbosity.normal else given.verbosity,
    )
    if seed is not None:
        hypothesis.seed(seed)(machine)
    try:
        run_state_machine_as_test(machine, settings=settings)
    except Flaky as flaky:
        for error in getattr(flaky, "exceptions", ()):
            raise error from None
        scout.subject.coverage.erratic = True


def _polish(subject: Subject, failure: CheckFailed, settings: hypothesis.settings) -> CheckFailed:
    if Phase.shrink in settings.phases:
        failure = shrink(subject, failure)
    if again := replay(subject, failure.steps):
        return again
    failure.details += (
        "\n\nThe same steps did not fail again. A tool is not deterministic, or a fake outside the "
        "deps remembers earlier runs: give reset= a function that clears it."
    )
    return failure


def _uncovered(workflow: Workflow, report: Report) -> CheckFailed:
    names = [fault.partition(" (")[0] for fault in report.faults]
    lines = "".join(f"\n- {fault}" for fault in report.faults)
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
