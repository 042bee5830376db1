"""Checks a simulated run against the guarantees, and against the workflow's definition.

The oracle has three sources: the store (what was written), the tools (what really ran) and the
model (what it was really sent). It keeps its own counts and does not reuse the engine's decisions,
so it catches bugs in the engine too.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...fsm import Run, Workflow
from ...fsm import events as ev
from ...fsm.fold import FINAL, Fold
from ...fsm.journal import decode
from ...fsm.run import to_run
from ...models import Request
from ...phases import Budget
from ...phases import events as turn
from ...phases.exit import ENDS, Route
from ...phases.fold.progress import WHOLE_RUN
from ...phases.long_results import READ_RESULT
from ...store import Write
from ...tools import Tool
from ...tools.state.codec import Json, StateError
from ...tools.text import explain
from ..member import Member
from .approvals import Approval, lacking
from .requests import malformations
from .speech import SpeechOracle

if TYPE_CHECKING:
    from .oracle import Oracle


@dataclass
class _Start:
    """The phase, state and approvals at the time when a call's start was journaled."""

    phase: str
    state: Json
    approvals: list[Approval]


class RunOracle:
    """The judge of one run."""

    def __init__(
        self, oracle: "Oracle", run_id: str, member: Member, parent: "RunOracle | None"
    ) -> None:
        self.oracle, self.member, self.parent = oracle, member, parent
        self.flag, self.coverage = oracle.flag, oracle.subject.coverage
        self.fold = Fold.of(run_id)  # Built only from what the store was given.
        self.holder = ""  # The token that took the lease last.
        self.inbox: dict[str, str] = {}  # The commands that are not yet journaled, by id.
        self.approved: list[Approval] = []  # Since the last message or move.
        self.may_run: Counter[str] = (
            Counter()
        )  # Further runs that a person or a look-up allowed, by key.
        self.meant_to_fail: set[str] = set()
        self.injected: set[str] = set()  # The calls that the check made fail.
        # What really became of each call: the fields that its body changed, or None if it did not.
        self.truth: dict[str, dict[str, Any] | None] = {}
        self.performed: set[str] = set()  # The calls whose own code has begun to run.
        self.rests: list[Run] = []
        self._starts: defaultdict[str, list[_Start]] = defaultdict(list)
        self.begun: Counter[str] = Counter()
        self.steps = self.visit_steps = 0  # Its children's included.
        self._grounds: set[str] = set()  # What this visit has seen that lets an exit fire.
        self._joined = False  # The visit began under other code, so its grounds are unknown.
        self._speech = SpeechOracle(lambda *fault: None if self._joined else self.flag(*fault))

    @property
    def workflow(self) -> Workflow:
        return self.member.workflow

    @property
    def place(self) -> str:
        """Its phase, as reports name it."""
        return self.member.prefix + self.fold.visit.phase

    @property
    def is_current(self) -> bool:
        """False until it has been migrated."""
        return self.fold.version == self.workflow.version

    @property
    def state(self) -> Any:
        return self.workflow.plan.codec.load(self.fold.state)

    @property
    def line(self) -> "list[RunOracle]":
        """This run and those above it."""
        return [self, *(self.parent.line if self.parent else ())]

    def assigned(self, state: Any, fields: dict[str, Any]) -> Any:
        """The state with a stand-in's fields set, or unchanged if that would be invalid."""
        codec = self.workflow.plan.codec
        with suppress(StateError):
            return codec.load(codec.assign(codec.dump(state), fields))
        return state

    # The store's evidence.

    def begin(self, events: Sequence[turn.Event]) -> None:
        for event in self.fold.extend(events):
            self._log(event)
        self.coverage.phases[self.place] += self.is_current

    def _log(self, event: turn.Event) -> None:
        call = self.fold.progress.calls.get(vars(event).get("key") or vars(event).get("call", ""))
        self.oracle.record(event, self, call.call.name if call else "")

    def posted(self, line: str) -> None:
        command = decode(line)
        assert isinstance(command, ev.Command)
        self.inbox[command.id] = getattr(command, "name", command.type)

    def written(self, write: Write) -> None:
        if write.token != self.holder or write.position != self.fold.position:
            self.flag("fence", "A driver wrote to the journal after another had taken the run.")
        for line in write.events:
            if self.oracle.problem is None:
                self._follow(line)
        if write.then != "hold" and self.oracle.problem is None:
            self.rests.append(to_run(self.fold, self.workflow))
            if write.then == "end" and self.fold.unsettled:
                self.flag("outcome", "The run was closed with an outcome that nobody can resolve.")
            if self.inbox:
                self.flag(
                    "inbox", f"The run let go with commands unread: {[*self.inbox.values()]}."
                )

    def _follow(self, line: str) -> None:
        fold, before = self.fold, self.fold.state
        try:
            self._log(event := decode(line))
            self.coverage.decided(event, fold)
            resolves = isinstance(event, ev.Decided) and event.verdict.endswith("happened")
            if fold.status in FINAL and not (resolves or isinstance(event, _AFTER_THE_END)):
                self.flag("final", f"The run went on after it had ended ({fold.status}).")
            if self.is_current:
                self._judge(event)
                self._speech.judge(event, self.workflow, fold.visit.phase, lambda: self.state)
            told = len(fold.progress.conversation.messages)
            fold.apply(event)
            self._speech.shown(event, fold.progress.conversation.messages[told:])
        except Exception as error:
            self.flag("replay", f"The journal does not replay: {explain(error)}")
            return
        if isinstance(event, ev.Moved):
            self._entered(event.to)
        elif isinstance(event, ev.Migrated):
            self.steps, self.visit_steps = fold.usage.steps, fold.visit.usage.steps
            self._joined, self.coverage.migrations = True, self.coverage.migrations + 1
        if fold.state is not before and self.is_current:
            try:
                self.workflow.plan.codec.check(fold.state)
            except Exception as error:
                self.flag("state", f"The run holds a state that is not valid: {error}.")

    def _judge(self, event: turn.Event) -> None:
        match event:
            case turn.Asked():
                self._within_budget("A request to the model", new_turn=True)
            case turn.Replied():
                self._replied(event)
            case turn.Called():
                self._within_budget(event.tool)
                self._in_call_order(event)
                mine = (each for each in self.approved if each.key == event.key)
                approved = [each for each in mine if each.state == self.fold.state]
                start = _Start(self.fold.visit.phase, self.fold.state, approved)
                self._starts[event.key].append(start)
            case ev.Granted():
                self._granted(event)
            case turn.Refused() if event.why in ("argument", "limit") and not self.member.outdated:
                self.coverage.failed(self.fold.progress.calls[event.key].call.name, event.text)
            case turn.Intent() if event.model:
                self._within_budget("A request to a reviewer or summariser")
            case turn.Returned():
                self._returned(event)
            case turn.LookedUp() if event.traceback:
                self.flag("accident in a look-up", f"{event.text}.", event.traceback)
            case turn.Questioned():
                self.coverage.questions[self.place] += 1
            case turn.Recalled():
                self.coverage.recalls[self.place] += 1
            case turn.Verified():
                (self._grounds.discard if event.reasons else self._grounds.add)(event.key)
            case ev.Heard():
                self._grounds.add(f"signal {event.name}")
            case ev.Moved():
                self._moved(event)
            case ev.Command() | ev.Dropped():
                self._commanded(event)
            case turn.Faulted() if "raised FatalError" not in event.error:
                self.flag("accident in a verifier", f"{event.error}.", event.traceback)
            case ev.Rested() if event.traceback or event.cause == "setup":
                if "raised FatalError" not in event.reason:
                    self.flag(f"accident in {self.fold.visit.phase}", event.reason, event.traceback)

    def _replied(self, event: turn.Replied) -> None:
        if event.by_code:
            self._within_budget("A turn by code", new_turn=True)
        for run in self.line:
            run.steps, run.visit_steps = run.steps + 1, run.visit_steps + 1
        self._grounds.update(f"offer {call.name}" for call in event.calls)
        routes = self.workflow.plan.routes[self.fold.visit.phase]
        # A verdict on one answer says nothing of the next.
        self._grounds -= {route.trigger for route in routes if route.exit.replied}
        self.coverage.turns += 1
        self.coverage.repairs += bool(event.repairs)

    def _returned(self, event: turn.Returned) -> None:
        name = self.fold.progress.calls[event.key].call.name
        if event.kind in ("ok", "empty") and not self.member.outdated:
            self.coverage.tools[name] += 1
        elif event.key not in self.injected and not self.member.outdated:
            self.coverage.failed(name, event.text)
        if event.traceback or (event.kind == "fatal" and event.key not in self.meant_to_fail):
            self.flag(f"accident in {name}", f"{event.text}.", event.traceback)

    def _granted(self, event: ev.Granted) -> None:
        own = f"{self.fold.id}-{event.key}"
        others = [r.fold for r in self.oracle.tree if r.parent is self and r.fold.id != own]
        working = sum(f.status == "running" and not (f.held or f.commands.cancel) for f in others)
        if working >= self.workflow.plan.phases[self.fold.visit.phase].concurrency:
            self.flag("concurrency", f"More children work at once than {self.place} allows.")

    def _in_call_order(self, event: turn.Called) -> None:
        """A child's result is taken once that child has ended, after those of earlier calls."""
        child = self.oracle.runs.get(self.fold.progress.calls[event.key].child)
        offers = {route.tool for route in self.member.routes[self.fold.visit.phase]}
        calls = (self.fold.progress.calls[key] for key in self.fold.progress.turn.open)
        first = next(call.key for call in calls if call.call.name not in offers)
        if child and (child.fold.status not in FINAL or first != event.key):
            self.flag("join", f"The result of {event.tool} was taken before its time.")

    def _commanded(self, event: ev.Command | ev.Dropped) -> None:
        self.inbox.pop(event.id, None)
        if vars(event).get("to"):  # It is for a child.
            return
        if isinstance(event, ev.Said) and not event.consents:
            self.approved.clear()
        if isinstance(event, ev.Decided) and event.verdict == "approve":
            kinds = {pending.id: pending.kind for pending in self.fold.awaited}
            if kinds.get(event.pending) == "review":
                self.oracle.overruled = True
                self._grounds.add(self.fold.wait.exit)

    def _within_budget(self, what: str, new_turn: bool = False) -> None:
        fold, phase = self.fold, self.workflow.plan.phases[self.fold.visit.phase]
        whole = self.workflow.plan.budget | fold.progress.budgets.get(WHOLE_RUN)
        own = (phase.budget or _UNLIMITED) | fold.progress.budgets.get(phase.name)
        visits = fold.path.count(phase.name) - 1
        limits: list[tuple[str, float, float | None]] = [
            ("visits", visits, whole.visits if own.visits is None else own.visits)
        ]
        pairs = (whole, fold.usage, self.steps), (own, fold.visit.usage, self.visit_steps)
        for budget, usage, steps in pairs:
            limits += [
                ("steps", steps - (not new_turn), budget.steps),
                ("tokens", usage.tokens, budget.tokens),
                ("cost", usage.cost, budget.cost),
                ("seconds", usage.seconds, budget.seconds),
            ]
        for name, spent, limit in limits:
            if limit is not None and spent >= limit:
                self.flag("budget", f"{what} started with the budget of {limit:g} {name} spent.")
        if self.parent and new_turn and self.parent.is_current:
            self.parent.has_steps_left(what)

    def has_steps_left(self, what: str) -> None:
        """Children spend their parent's steps as they take them, and the rest when they report."""
        limit = (self.workflow.plan.budget | self.fold.progress.budgets.get(WHOLE_RUN)).steps
        if limit is not None and self.steps >= limit:
            self.flag("budget", f"{what} started with a parent's {limit} steps spent.")
        if self.parent:
            self.parent.has_steps_left(what)

    def _moved(self, event: ev.Moved) -> None:
        phase = self.fold.visit.phase
        routes = self.workflow.plan.routes[phase]
        route = next((r for r in routes if (r.trigger, r.exit.to) == (event.exit, event.to)), None)
        if route is None:
            self.flag("move", f"The run moved from {phase} to {event.to}, which no exit declares.")
        elif lack := self._lack(route, event):
            self.flag("guard", f"The run took the exit {route.trigger}, though {lack}.")
        else:
            row = self.member.routes[phase]
            self.coverage.took(row[routes.index(route)], row, self.state, self.oracle.overruled)

    def _lack(self, route: Route, event: ev.Moved) -> str | None:
        """Why this exit should not have fired, or None if it was right to."""
        exit, since = route.exit, self.fold.wait.since
        if exit.when and not exit.when(self.state):
            return "its guard was false"
        if self._joined:
            return None
        if exit.verify and route.trigger not in self._grounds:
            return "neither its verifier nor a person had accepted the work"
        if exit.offer and f"offer {route.tool}" not in self._grounds:
            return "nobody had chosen it"
        if exit.replied and not self._speech.answer:
            return "the model had not replied in text"
        if exit.replied and not event.message.startswith(self._speech.answer):
            return "its message does not begin with the model's answer"
        if exit.signal and f"signal {exit.signal}" not in self._grounds:
            return "its signal had not come"
        if exit.cause == "expiry" and event.at - (since or event.at) < exit.seconds - 0.01:
            return "its time had not passed"
        return None

    def _entered(self, name: str) -> None:
        self.visit_steps, self._grounds, self._joined = 0, set(), False
        self.approved.clear()
        self.coverage.phases[self.place] += 1
        fields = self.workflow.plan.codec.fields
        for field in () if name in ENDS else self.workflow.plan.phases[name].resets:
            default = fields[field].default
            if not fields[field].default_factory and getattr(self.state, field) != default:
                self.flag("resets", f"{name} was entered with a stale {field}, which it resets.")

    # The evidence of tools and models.

    def ran(self, tool: Tool, home: str, key: str, arguments: dict[str, Any], state: Any) -> None:
        """Check a call whose body is about to run.

        Any journaled start of it may match, since a driver that was frozen acts on an old one.
        """
        starts = self._starts[key]
        fitting = [start for start in starts if self._is(state, start.state)]
        self.begun[key] += 1
        if not starts:
            self.flag("start", f"{tool.name} ran before its start was journaled.")
        elif home != starts[0].phase:
            self.flag("phase", f"{tool.name}, a tool of {home}, ran in {starts[0].phase}.")
        elif not tool.idempotent and self.begun[key] > 1 + self.may_run[key]:
            self.flag("once", f"One call of {tool.name}, which is not idempotent, ran twice.")
        elif not fitting:
            self.flag("replay", f"{tool.name} was given a state that the journal does not hold.")
        elif tool.approval(state, arguments) if callable(tool.approval) else tool.approval:
            faults = [lacking(tool, arguments, start.approvals) for start in fitting]
            if all(faults):
                self.flag("approval", faults[-1])

    def allow_again(self, key: str) -> None:
        """A look-up has said that the call did not happen, so it may start once more."""
        self.may_run[key] = len(self._starts[key])

    def _is(self, state: Any, data: Json) -> bool:
        codec = self.workflow.plan.codec
        return codec.dump(state) == data or state == codec.load(data)

    def requested(self, request: Request) -> None:
        for fault in malformations(request):
            self.flag("request", f"A request to the model is malformed: {fault}.")
        if not self.fold.progress.busy:
            self.flag("start", "The model was asked before the request was journaled.")
        if request.purpose != "turn":
            return
        phase = self.workflow.plan.phases[self.fold.visit.phase]
        offers = {route.tool for route in self.workflow.plan.routes[phase.name]}
        shown = [tool for tool in request.tools if tool.name not in (*offers, READ_RESULT)]
        self.coverage.shown(self.place, shown)
        strays = {tool.name for tool in shown} - self.workflow.plan.tools(phase).keys()
        if strays and not callable(phase.tools):
            self.flag("phase", f"In {phase.name} the model was shown {min(strays)}.")


_UNLIMITED = Budget()
_AFTER_THE_END = (ev.Notified, ev.Delivered, ev.Dropped)  # What the runs of a tree tell each other.
