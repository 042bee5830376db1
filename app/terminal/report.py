"""Prints a run that waits, has paused or has ended, and the commands that continue it."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from typing import NoReturn

import typer

from ...fsm import Run
from ...fsm.fold import FINAL
from ...fsm.run import NOTICES
from ...fsm.tree.children import route_of
from ...phases import Pending
from ..presenter import presenter_for
from .plain import printable

EXIT_STATUS = {"completed": 0, "failed": 1, "waiting": 3}
STOPPED = 4


def finish(run: Run, as_json: bool, flags: str = "", *, asked: bool = False) -> NoReturn:
    """Print the run and exit with its status. With `asked`, its message is already on screen."""
    _print_run(run, as_json, asked)
    for line in next_steps(run, flags):
        print(printable(line), file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(EXIT_STATUS.get(run.status, STOPPED))


def consent_of(run: Run) -> Pending | None:
    """The consent that the run's message asks for."""
    if run.status != "waiting" or any(pending.kind == "question" for pending in run.pending):
        return None
    return next((pending for pending in run.pending if pending.approver == "owner"), None)


def _print_run(run: Run, as_json: bool, asked: bool) -> None:
    if as_json:
        print(json.dumps(run.model_dump(mode="json"), indent=2))
        return
    if not asked:
        print(printable(run.message or f"The run is {run.status}."))
    if run.message.endswith(tuple(NOTICES.values())):  # Unlike a remote user, this one may see why.
        print(printable(run.reason))
    if run.output is None:
        return
    if lines := presenter_for(run.workflow).output_lines(run.output):
        _print_styled(lines)
    else:
        output = run.model_dump(mode="json", include={"output"})["output"]
        text = (
            output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
        )
        print(printable(text))


def _print_styled(lines: list[tuple[str, str]]) -> None:
    if not sys.stdout.isatty():
        print(printable("\n".join(text for text, _ in lines)))
        return
    from rich import get_console
    from rich.text import Text

    for text, style in lines:  # Left to the terminal to wrap, so that a link stays whole.
        get_console().print(Text(printable(text), style), soft_wrap=True)


def next_steps(run: Run, flags: str) -> Iterator[str]:
    """The commands that take the run further."""
    resume = f"phasegate resume {run.id}{flags}"
    ended = run.status in ("completed", "gave_up")
    if ended and (follow_up := presenter_for(run.workflow).follow_up(run.status, resume)):
        yield follow_up
    if run.pause:
        limit = re.search(r"is spent: .*?(steps|tokens|cost|seconds|visits)", run.pause)
        yield f"To go on: {resume}" + (f" --{limit[1]} NEW_TOTAL" if limit else "")
    # An answer goes to the first question.
    later = [pending for pending in run.pending if pending.kind == "question"][1:]
    several = sum(pending.kind != "signal" for pending in run.pending) > 1
    for pending in (each for each in run.pending if each not in later):
        if run.status in FINAL:
            yield f"Warning, an outcome is unsettled. Check by hand: {pending.description}"
        elif (several or run.status != "waiting") and pending.kind not in ("question", "signal"):
            yield f"\n{pending.description}"
        if pending.kind == "question":
            yield f'To answer: {resume} "your answer"'
        elif pending.kind == "signal":
            name = shlex.quote(pending.id.removeprefix("signal-"))
            yield f"To send it: {resume} --signal {name} --data JSON"
        elif pending.kind == "outcome":
            yield from _resolutions(pending, resume, ended=run.status in FINAL)
        elif pending.approver == "owner":
            mine = f"{resume} --owner {shlex.quote(run.owner)}" if run.owner else resume
            yield f"To confirm: {mine} --approve {pending.id}"
            yield f"To decline: {mine} --reject {pending.id}"
        else:
            yield f"To approve: {resume} --approve {pending.id}"
            if pending.call:
                yield "  To correct its arguments, add: --arguments JSON"
            yield f"To reject:  {resume} --reject {pending.id} --reason TEXT"


def _resolutions(lost: Pending, resume: str, ended: bool) -> Iterator[str]:
    assert lost.call
    yield f"The call: {lost.call.name} {lost.call.arguments}"
    yield f"Its idempotency key: {lost.idempotency_key}"
    which = lost.id if ended else f"{lost.id} --seen {lost.revision}"
    state = "" if ended and route_of(lost.id) else " --state JSON"  # An ended child takes none.
    yield f"If it happened: {resume} --happened {which}{state}"
    yield f"If it did not:  {resume} {'--not-happened' if ended else '--retry'} {which}"
    if not ended:
        yield "  If it is not to run again, write --not-happened for --retry."


def store_flag(store: str | None) -> str:
    """The --store flag for printed commands. A URL that may hold a password is left out."""
    if not store or store == os.environ.get("PHASEGATE_STORE"):
        return ""
    return " --store URL" if "@" in store or "?" in store else f" --store {shlex.quote(store)}"
