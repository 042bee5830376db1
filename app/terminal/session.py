"""Drives one run from a terminal: shows its progress, asks its questions, prints its result."""

import asyncio
import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, redirect_stdout
from typing import Any, NoReturn

import typer

from ...fsm import Controller, Run, Workflow
from ...models import Model
from ..loading import GIFTS, OFFLINE, load_store, require_models
from .plain import printable, say
from .report import finish

INTERRUPTED = 130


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
        self.flags += _store_flag(store)
        self.run_id = ""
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
                while asks and not as_json and (answer := _ask(run)):
                    run = runner.run(self._watched(controller.send(run.id, answer), as_json))
            except KeyboardInterrupt:
                if self.run_id:
                    say(f"\nStopped. To go on: phasegate resume {self.run_id}{self.flags}")
                raise typer.Exit(INTERRUPTED) from None
            finally:
                runner.run(self._close())
        finish(run, as_json, self.flags, asked=asks and _is_question(run))

    async def _watched(self, work: Awaitable[Run], as_json: bool) -> Run:
        if as_json or not sys.stderr.isatty():
            return await work
        from .stepper import stepper

        async with stepper(self.controller, self.run_id, self.deps):
            return await work

    async def _close(self) -> None:
        await self.controller.aclose(timeout=0)
        await self.controller.store.aclose()


def _is_question(run: Run) -> bool:
    return any(pending.kind == "question" for pending in run.pending)


def _ask(run: Run) -> str:
    """The answer to the run's question; "" if it has none, or the user leaves."""
    if not _is_question(run):
        return ""
    print(printable(run.message))
    try:
        while not (answer := input("> ").strip()):
            pass
    except (EOFError, KeyboardInterrupt):
        print()
        return ""
    return answer


def _store_flag(store: str | None) -> str:
    """The --store flag for printed commands. A URL that may hold a password is left out."""
    if not store or store == os.environ.get("PHASEGATE_STORE"):
        return ""
    return " --store URL" if "@" in store or "?" in store else f" --store {shlex.quote(store)}"
