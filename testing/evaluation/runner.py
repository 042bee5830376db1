"""`evaluate`: plays every trial of a list of cases, and makes the report."""

import asyncio
import os
import secrets
import shlex
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from ...fsm import Controller, Workflow
from ...models import Model
from ...phases import Budget
from ...store import open_store
from . import fingerprint
from .cases import Case, CaseSource, read_cases
from .flat import flatten
from .player import Player
from .progress import progress
from .report import Evaluation, Trial
from .scoring import Check, name_checks

GRACE_SECONDS = 5.0  # After Ctrl-C, for the work under way to finish and be journaled.


def evaluate(
    workflow: Workflow,
    cases: CaseSource,
    *,
    model: Model | None = None,
    repeats: int = 1,
    checks: Iterable[Check] = (),
    min_pass: float | None = 1.0,
    flat: bool = False,
    options: Mapping[str, Any] | None = None,
    deps: Any = None,
    budget: Budget | None = None,
    concurrency: int = 1,
    store: str | os.PathLike[str] | None = None,
    key: str | None = None,
) -> Evaluation:
    """Run cases on a model, score each turn, and return the report.

    Args:
        workflow: The workflow to evaluate.
        cases: A JSON Lines file, or a list of dicts of the same shape.
        model: The model to run it on. By default the workflow's own.
        repeats: How many times each case is run. Each time is one trial.
        checks: Functions `(run, case)`, called after every turn. False or an error fails the turn.
        min_pass: The lowest acceptable pass^1, which is the mean pass rate of the cases. With
            None, only measure.
        flat: Run the baseline: the same tools and instructions in one phase, with no guards.
        options: For the workflow's deps. A case's own options override them.
        deps: What the tools get, in place of the workflow's deps.
        budget: Limits on each run, which override the workflow's own.
        concurrency: How many trials run at once.
        store: Where the runs are kept. By default where `phasegate show` looks.
        key: Names the evaluation. The same key again resumes it.

    Raises:
        AssertionError: pass^1 is below `min_pass`, or a trial could not be scored.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if min_pass is not None and not 0 <= min_pass <= 1:
        raise ValueError(f"min_pass is a share from 0 to 1, not {min_pass!r}.")
    defaults = to_jsonable_python(dict(options or {}))
    read = [replace(c, options=defaults | c.options) for c in read_cases(cases, workflow)]
    report = Evaluator(
        workflow,
        model=model,
        key=key or new_key(),
        repeats=repeats,
        checks=list(checks),
        flat=flat,
        deps=deps,
        budget=budget,
        concurrency=concurrency,
        store=os.fspath(store) if store else os.environ.get("PHASEGATE_STORE") or None,
    ).run(read)
    if min_pass is not None and not report.reaches(min_pass):
        unscored = report.summary.unscored
        why = f"Unscored trials: {unscored}" if unscored else f"pass^1 is below {min_pass:.1%}"
        raise AssertionError(f"{why}.\n\n{report}")
    return report


def new_key() -> str:
    return secrets.token_hex(4)


@dataclass
class Evaluator:
    """The runner of one workflow on one model. Its fields are the arguments of `evaluate`."""

    workflow: Workflow
    _: KW_ONLY
    model: Model | None
    key: str
    repeats: int
    checks: Sequence[Check]
    flat: bool
    budget: Budget | None
    concurrency: int
    store: str | None
    deps: Any = None

    def __post_init__(self) -> None:
        if self.repeats < 1 or self.concurrency < 1:
            raise ValueError("repeats and concurrency must be at least 1.")
        self._checks = name_checks(self.checks)
        self._played = flatten(self.workflow) if self.flat else replace(self.workflow)
        self._played.plan.hooks.pop("on_rest", None)  # A trial must not mail an approver.
        self._model = self.model or self.workflow.model
        for phase in self._played.phases:
            if phase.uses_model and not (phase.model or self._model):
                raise ValueError(f"Phase {phase.name!r} needs a model. Pass model= or --model.")

    def run(self, cases: Sequence[Case]) -> Evaluation:
        if not _in_event_loop():
            return asyncio.run(self._run(cases))
        with ThreadPoolExecutor(1) as thread:  # An async test or a notebook has a loop already.
            return thread.submit(asyncio.run, self._run(cases)).result()

    async def _run(self, cases: Sequence[Case]) -> Evaluation:
        parts = fingerprint.of_workflow(self.workflow), fingerprint.of_model(self._model)
        key = fingerprint.digest(self.key, *parts, self.flat, self.budget)
        store = open_store(self.store, blobs=os.environ.get("PHASEGATE_BLOBS") or None)
        try:
            controller = Controller(self._played, model=self.model, store=store, deps=self.deps)
            player = Player(controller, key, self.budget, self._checks, _show_command(self.store))
            trials = await self._play_all(player, cases)
        finally:
            await store.aclose()
        order = {case.name: number for number, case in enumerate(cases)}
        names = [m.name for m in self._played.plan.models(self.model or self._played.model)]
        return Evaluation(
            key=self.key,
            workflow=self.workflow.name,
            model=" + ".join(dict.fromkeys(names)) or "its own model",
            flat=self.flat,
            repeats=self.repeats,
            trials=sorted(trials, key=lambda trial: (order[trial.case], trial.repeat)),
        )

    async def _play_all(self, player: Player, cases: Sequence[Case]) -> list[Trial]:
        queue = ((case, repeat) for repeat in range(1, self.repeats + 1) for case in cases)
        trials: list[Trial] = []

        async def work() -> None:
            for case, repeat in queue:
                trials.append(trial := await player.play(case, repeat))
                if player.stopping:
                    return
                finished(trial)

        with progress(len(cases) * self.repeats) as finished:
            workers = [asyncio.create_task(work()) for _ in range(self.concurrency)]
            try:
                # Unlike gather, wait leaves the workers running when Ctrl-C cancels it.
                done, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
            finally:
                player.stopping = True
                await player.controller.aclose(GRACE_SECONDS)
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
        return trials


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _show_command(store: str | None) -> str | None:
    """Works from any folder. An address that may hold a password is not printed."""
    if store is None:
        return "phasegate show RUN"
    if store.endswith(":memory:"):
        return None
    if "://" not in store.removeprefix("sqlite://"):
        store = os.path.abspath(os.path.expanduser(store.removeprefix("sqlite://")))
    elif "@" in store or "?" in store:
        named = store == os.environ.get("PHASEGATE_STORE")
        return "phasegate show RUN" + ("" if named else " --store URL")
    return f"phasegate show RUN --store {shlex.quote(store)}"
