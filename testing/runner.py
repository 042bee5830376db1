"""`check`: explore a workflow, fuzz it with Hypothesis, and require that every exit is taken."""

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
from .explore.seeds import Seeds
from .report.failure import CheckFailed, arguments_at
from .report.shrink import replay, shrink
from .report.summary import Report, untaken
from .stateful import RestartingMachine, machine_after, without_deadline
from .subject import Options, Subject

STEPS = 12  # Random steps after a trail. Hypothesis's 50 are not needed: the trail gives depth.


def check(
    workflow: Workflow,
    *,
    unreached: Collection[str] | bool = (),
    settings: hypothesis.settings | None = None,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Fuzz a workflow with a simulated model and user, failing tools and crashes.

    It runs the real controller on virtual time, and never calls a real model.

    Args:
        workflow: The workflow to check.
        unreached: The exits that need not be taken, such as "search>gave_up". True excuses all.
        settings: Hypothesis's settings. `max_examples` scales the whole search.
        seed: Hypothesis's random seed.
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

    Returns:
        What the simulated runs covered.

    Raises:
        CheckFailed: A run broke a guarantee or an invariant, or an exit was never taken.
    """
    __tracebackhide__ = True
    subject, settings = Subject(workflow, **options), without_deadline(settings)
    _check_exits(subject, unreached)
    failure = _search(subject, unreached, settings, seed)
    if failure:
        failure = _shrink_and_confirm(subject, failure, settings)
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
    """Collect garbage less often. Runs leave cycles, which cost a tenth of the time."""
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
    scout, effort = Scout(Seeds(subject)), max(settings.max_examples, 50)
    try:
        scout.follow_guides()
        scout.explore(6 * effort, patience=effort)
        searching = (10 + len(subject.routes)) * effort
        scout.explore(searching, 6 * effort, enough=lambda: not untaken(subject, unreached))
        scout.mutate()
        if untaken(subject, unreached):  # The check will probably fail, so fuzz for less long.
            settings = hypothesis.settings(settings, max_examples=settings.max_examples // 3 + 1)
        _run_hypothesis(scout, settings, seed)
        # Replay the fullest run last, so that the caller can inspect what it did to the fakes.
        return replay(subject, scout.busiest)
    except CheckFailed as failure:
        return failure


def _run_hypothesis(scout: Scout, given: hypothesis.settings, seed: int | None) -> None:
    machine = machine_after(scout, RestartingMachine)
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
