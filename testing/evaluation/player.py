"""Plays one trial of a case, turn by turn.

The journal is the only record. A trial's runs have keys, so their ids are known in advance. For
each turn the player first reads the journal, and drives the run only if the turn is missing or
unfinished. So starting and resuming are the same code.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...fsm import CommandError, Controller
from ...fsm.fold import FINAL
from ...fsm.run import CallRecord, to_run
from ...fsm.runtime.new_run import new_id
from ...models import Usage
from ...phases import Budget
from ...phases.exit import ENDS
from ...tools.state.codec import Json, StateError
from . import fingerprint
from .cases import Case
from .history import History, minus, read_history
from .report import Spent, Trial, TurnResult
from .scoring import Check, expected_in, score

MOST_OUTAGES = 3  # In a row. Each can take a minute of retries, so after that nothing is started.


class _Unscored(Exception):
    """The trial was stopped by something other than the model's answers."""

    def __init__(self, why: str, run_id: str | None = None) -> None:
        super().__init__(why)
        self.run_id = run_id


class _Unplayable(Exception):
    """The run is not where the case needs it, as when there is nothing to approve."""


@dataclass(frozen=True)
class _Place:
    """Where a turn of a case is in the store."""

    key: str
    run_id: str
    turn: int = 0  # Counted within that run.


@dataclass
class Player:
    """The simulated user of an evaluation: it sends each turn of a case, and scores the result."""

    controller: Controller
    key: str  # Stands for the evaluation, its workflow, its model and its budget.
    budget: Budget | None
    checks: Mapping[str, Check]
    show: str | None  # The command that opens a run, with RUN for its id.
    stopping: bool = field(default=False, init=False)
    outages: int = field(default=0, init=False)

    async def play(self, case: Case, repeat: int) -> Trial:
        key = fingerprint.digest(self.key, fingerprint.of_case(case), repeat)
        trial = Trial(case=case.name, repeat=repeat, outcome="passed")
        turns = [{"name": case.name, "options": case.options, **turn} for turn in case.turns]
        try:
            await self._converse(case, turns, key, trial.turns)
        except _Unscored as stop:
            trial.outcome, trial.error, trial.show = "unscored", str(stop), self._show(stop.run_id)
            return trial
        except _Unplayable as stop:
            trial.turns += [_unplayed(turn, str(stop)) for turn in turns[len(trial.turns) :]]
        played = [turn for turn in trial.turns if turn.run_id]
        telling = next((turn for turn in played if turn.failures), played[-1])
        trial.show = self._show(telling.run_id)
        if any(turn.failures for turn in trial.turns):
            trial.outcome, trial.phase = "failed", telling.phase
        return trial

    def _show(self, run_id: str | None) -> str | None:
        return self.show.replace("RUN", run_id, 1) if self.show and run_id else None

    async def _converse(
        self, case: Case, turns: list[Json], key: str, results: list[TurnResult]
    ) -> None:
        place, before = self._new_run(key), None
        for number, turn in enumerate(turns):
            if before and before.fold.status == "waiting":
                place = _Place(place.key, place.run_id, place.turn + 1)
            elif before and before.fold.status in FINAL and "message" in turn:
                place = self._new_run(f"{key}-{number}")
            elif before:
                raise _Unplayable(f"the run's status was {before.fold.status}")
            now = await self._reach(place, case, turn, before)
            results.append(await self._result(now, before if place.turn else None, turn))
            before = now

    def _new_run(self, key: str) -> _Place:
        return _Place(key, new_id(self.controller.workflow.name, None, key))

    async def _reach(
        self, place: _Place, case: Case, turn: Json, before: History | None
    ) -> History:
        """The run at the end of the turn, driven there if the journal does not have it yet."""
        now = await self._read(place)
        if now and not now.obstacle:
            return now
        if self.stopping or self.outages >= MOST_OUTAGES:
            why = f"Not run, after the model failed to answer {MOST_OUTAGES} trials in a row."
            raise _Unscored(why, now.fold.id if now else None)
        # A trial's repeated outage is not counted: it may fail every time, and block the rest.
        counts = not (now and now.obstacle == "model")
        await (self._go_on(now) if now else self._begin(place, case, turn, before))
        now = await self._read(place)
        assert now is not None
        self.outages = self.outages + counts if now.obstacle == "model" else 0
        if now.obstacle:
            raise _Unscored(now.fold.mask.text(now.fold.reason) or "Interrupted.", place.run_id)
        return now

    async def _read(self, place: _Place) -> History | None:
        lines = await self.controller.store.read(place.run_id)
        return read_history(place.run_id, lines, place.turn)

    async def _go_on(self, now: History) -> None:
        """Finish a turn. The run gets back the time that outages and interruptions took."""
        if now.obstacle == "outcome":
            return  # Only a person can say whether the interrupted tool had its effect.
        limit = (self.controller.workflow.plan.budget | self.budget).seconds
        budget = Budget(seconds=limit + now.lost.seconds) if limit and now.lost.seconds else None
        if now.obstacle == "running" and not budget:
            await self.controller.wait(now.fold.id)
        else:
            await self.controller.resume(now.fold.id, budget)

    async def _begin(self, place: _Place, case: Case, turn: Json, before: History | None) -> None:
        if place.turn and before:
            await self._command(place, turn, before)
            return
        await self.controller.start(
            turn["message"],
            key=place.key,
            options=case.options,
            state=_first_state(case, before, self.controller),
            after=before.fold.id if before else None,
            budget=self.budget,
        )

    async def _command(self, place: _Place, turn: Json, before: History) -> None:
        controller, run_id, key = self.controller, place.run_id, f"turn-{place.turn}"
        decision = next((p for p in before.fold.pending if p.kind in ("approval", "review")), None)
        try:
            if "message" in turn:
                await controller.send(run_id, turn["message"], key=key)
            elif "signal" in turn:
                await controller.signal(run_id, turn["signal"], turn.get("data"), key=key)
            elif decision is None:
                raise _Unplayable("nothing was waiting for approval")
            elif "approve" in turn:
                await controller.approve(run_id, decision.id)
            else:
                reason = "" if turn["reject"] is True else turn["reject"]
                await controller.reject(run_id, decision.id, reason)
        except (CommandError, StateError) as error:
            # A killed process may have left this same command in the inbox, where it came first.
            if await self._read(place) is None:
                raise _Unplayable(before.fold.mask.text(str(error))) from None

    async def _result(self, now: History, before: History | None, turn: Json) -> TurnResult:
        """`before` is the same run after its previous turn, if it had one."""
        run = to_run(now.fold, self.controller.workflow)
        earlier = len(before.fold.progress.ledger.history()) if before else 0
        verdicts = await score(run, run.calls[earlier:], turn, self.checks)
        masked = to_run(now.fold)  # Reports get shared, so they hide secrets as `show` does.
        usage = minus(now.usage, before.usage if before else Usage())
        return TurnResult(
            case=now.fold.mask.data(turn),
            run_id=run.id,
            phase=next(phase for phase in reversed(run.path) if phase not in ENDS),
            calls=[_call(call) for call in masked.calls[earlier:]],
            usage=Spent(**{name: round(getattr(usage, name), 9) for name in Spent.model_fields}),
            results={name: why is None for name, why in verdicts.items()},
            failures={name: now.fold.mask.text(why) for name, why in verdicts.items() if why},
            **masked.model_dump(include={"status", "reason", "path", "message", "state", "output"}),
        )


def _first_state(case: Case, before: History | None, controller: Controller) -> Json:
    """A follow-up inherits the fields in `keeps`, so the case must not set those again."""
    kept = controller.workflow.keeps if before else ()
    return {name: value for name, value in case.first_state.items() if name not in kept}


def _unplayed(turn: Json, why: str) -> TurnResult:
    failures = dict.fromkeys(expected_in(turn), f"not played, because {why}")
    return TurnResult(case=turn, results=dict.fromkeys(failures, False), failures=failures)


def _call(call: CallRecord) -> Json:
    arguments: Any
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        arguments = call.arguments
    return {"name": call.name, "arguments": arguments, "phase": call.phase, "outcome": call.outcome}
