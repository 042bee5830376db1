"""Drives one run from a terminal: shows its progress, asks its questions, prints its result."""

import asyncio
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, redirect_stdout, suppress
from typing import Any, NoReturn

import typer

from ...fsm import CommandError, Controller, Run, Workflow
from ...models import Model
from ..commands.resume import login
from ..loading import GIFTS, OFFLINE, load_store, require_models
from .plain import printable, say
from .report import consent_of, finish, store_flag

INTERRUPTED = 130
YES, NO = ("y", "yes"), ("n", "no")


class Session:
    """One command's work on one run. It owns the controller, and ends by exiting."""

    def __init__(
        self,
        workflow: Workflow,
        name: str | None,
        model: Model | None,
        store: str | None,
        deps: Any,
    ) -> None:
        require_models(workflow, model)
        self.deps = deps
        self.controller = Controller(workflow, model=model, store=load_store(store), deps=deps)
        self.flags = "" if name in (None, GIFTS) else f" -w {shlex.quote(str(name))}"
        self.flags += store_flag(store)
        self.run_id = ""
        self.owner: str | None = None  # Whose consent the person at the terminal may give.
        self.offline = model is None and getattr(workflow.model, "name", "") == OFFLINE

    def begin(self, start: Callable[[Controller], Awaitable[Run]], as_json: bool) -> NoReturn:
        """Drive a new run. `start` passes wait=False, so the id is printed before any work."""

        async def first(controller: Controller) -> Run:
            self.run_id = (await start(controller)).id
            if self.offline:
                say("Using the offline model (rules, no AI). For a real one, add --model NAME.")
            say(f"Run {self.run_id}")
            return await self._watched(controller.wait(self.run_id), as_json)

        self._converse(first, as_json)

    def command(
        self, run_id: str, command: Callable[[Controller], Awaitable[Run]], as_json: bool
    ) -> NoReturn:
        """Give a command to a stored run, and drive it until it waits, pauses or ends."""
        self.run_id = run_id
        self._converse(lambda controller: self._watched(command(controller), as_json), as_json)

    def _converse(self, first: Callable[[Controller], Any], as_json: bool) -> NoReturn:
        controller, asks = self.controller, sys.stdin.isatty() and sys.stdout.isatty()
        aside = redirect_stdout(sys.stderr) if as_json else nullcontext()  # A tool may print.
        with aside, asyncio.Runner() as runner:
            try:
                run = runner.run(first(controller))
                while asks and not as_json and (answer := _ask(run, self.owner)):
                    run = runner.run(self._watched(self._answer(run, answer), as_json))
            except KeyboardInterrupt:
                if self.run_id:
                    say(f"\nStopped. To go on: phasegate resume {self.run_id}{self.flags}")
                raise typer.Exit(INTERRUPTED) from None
            finally:
                runner.run(self._close())
        finish(run, as_json, self.flags, asked=asks and _is_for_user(run, self.owner))

    async def _answer(self, run: Run, answer: str) -> Run:
        controller, asked = self.controller, consent_of(run)
        if not (asked and answer.lower() in YES + NO):
            return await controller.send(run.id, answer, seen=asked.id if asked else "")
        decide = controller.approve if answer.lower() in YES else controller.reject
        try:
            return await decide(run.id, asked.id, by=self.owner or login())
        except CommandError as error:  # It changed meanwhile, so show how it stands now.
            say(str(error))
            return await controller.wait(run.id)

    async def _watched(self, work: Awaitable[Run], as_json: bool) -> Run:
        if as_json or not sys.stderr.isatty():
            return await work
        from .stepper import stepper

        async with stepper(self.controller, self.run_id, self.deps):
            return await work

    async def _close(self) -> None:
        await self.controller.aclose(timeout=0)
        await self.controller.store.aclose()


def _is_for_user(run: Run, owner: str | None) -> bool:
    mine = consent_of(run) and run.owner == owner
    return bool(mine) or any(pending.kind == "question" for pending in run.pending)


def _ask(run: Run, owner: str | None) -> str:
    """The answer to the run's question; "" if it has none, or the user leaves."""
    if not _is_for_user(run, owner):
        return ""
    if consent := consent_of(run):
        _forget_typed_ahead()
    print(printable(run.message))
    prompt = "yes, no, or what to change> " if consent else "> "
    try:
        while not (answer := input(prompt).strip()):
            pass
    except (EOFError, KeyboardInterrupt):
        print()
        return ""
    return answer


def _forget_typed_ahead() -> None:
    """A "yes" that was typed before the question was shown is no consent."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        with suppress(termios.error, OSError):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
