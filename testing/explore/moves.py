"""Moves: what can happen next to a simulated run. A move takes dice and returns steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel

from ...fsm import events as ev
from ...fsm.fold import FINAL
from ...models import Call, Reply, Request
from ...phases import events as turn
from ...phases.exit import Route
from ...tools import Tool
from ...tools.text import as_text
from ..generate.replies import Replies
from ..generate.values import Dice, Pool, Schema, Values
from ..sim.instrument import INJECTED
from ..sim.simulation import Simulation
from ..sim.steps import Step, arguments_of
from . import introspect
from .seeds import Seeds

Move = Callable[[Dice], list[Step]]
FAILURES = ("transient", "argument", "business", "fatal", "timeout")
MOST_FOLLOW_UPS = 2
YESES = ("yes", "Yes", "YES", "y", "ok")  # Tried on `means_yes`, after the check's own messages.
MOST_INTERRUPTIONS = 4  # In a run. More only make it long.


def _always(name: str, *args: Any, **kwargs: Any) -> Move:
    return lambda _: [Step(name, *args, **kwargs)]


def _said(reply: Reply) -> list[Step]:
    given = {"text": reply.text, "cut_off": reply.cut_off}
    return [Step("reply", *reply.calls, **{name: v for name, v in given.items() if v})]


class Moves:
    """A generator of one run's next steps, both those that advance it and those that harm it."""

    def __init__(self, seeds: Seeds, simulation: Simulation) -> None:
        self.seeds, self.sim, self.subject = seeds, simulation, simulation.subject
        self._pool, self._read, self._interruptions = Pool(), 0, 0

    @property
    def over(self) -> bool:
        """Whether the run has ended with no follow-up to come, or has spent its budget."""
        sim, fold = self.sim, self.sim.fold
        broke = fold.status == "paused" and "budget" in fold.wait.cause
        return bool(
            fold.position and (broke or not (sim.live or self._may_follow_up or sim.resolvable))
        )

    @property
    def _may_follow_up(self) -> bool:
        oracle, ended = self.sim.oracle, self.sim.fold.status in ("completed", "gave_up")
        started = sum(not run.parent for run in oracle.runs.values())
        wanted = self.subject.follow_ups and started <= MOST_FOLLOW_UPS
        return bool(ended and wanted and not oracle.top.outdated)

    @property
    def routes(self) -> tuple[Route, ...]:
        run = self.sim.focus
        return run.member.routes.get(run.fold.visit.phase, ())

    def ways_forward(self) -> dict[str, Move]:
        """The moves that give the run what it waits for, by name, the most usual first."""
        sim = self.sim
        if not sim.fold.position:
            return self._starts()
        if not sim.live:
            if sim.resolvable:
                return {"resolve": _always("resolve")}
            return {"follow up": partial(self._say, "follow_up")}
        if sim.instruments.held:
            return {"release": partial(self._release, sim.instruments.held[0].what)}
        if sim.request and sim.request.purpose == "verify":
            return {"accept": _always("verdict", True), "refuse": _always("verdict", False)}
        moves = self._turns(sim.request) if sim.request else self._answers()
        for name in (route.exit.signal for route in self._tree_routes):
            if name and not any(name in run.inbox.values() for run in sim.oracle.tree):
                moves[f"signal {name}"] = partial(self._signal, name)
        return moves | ({"upgrade": _always("upgrade")} if sim.oracle.top.outdated else {})

    @property
    def _tree_routes(self) -> list[Route]:
        live = (run for run in self.sim.oracle.tree if run.fold.status not in FINAL)
        return [r for run in live for r in run.member.routes.get(run.fold.visit.phase, ())]

    def _starts(self) -> dict[str, Move]:
        moves: dict[str, Move] = {"start": partial(self._say, "start")}
        if self.subject.previous:
            moves["start previous"] = partial(self._say, "start", previous=True)
        return moves | ({"load": lambda d: [d.pick(self.seeds.loads)]} if self.seeds.loads else {})

    def _say(self, name: str, dice: Dice, **how: Any) -> list[Step]:
        return [Step(name, dice.pick(self.seeds.messages), **how)]

    def forward(self, dice: Dice) -> list[Step]:
        moves = list(self.ways_forward().values())
        return dice.pick([*moves[: (len(moves) + 1) // 2], *moves])(dice)

    def go_on(self, dice: Dice) -> list[Step]:
        """A good or a bad step, so that faults are also combined with a misbehaving model."""
        return dice.pick((self.forward, self.misbehave))(dice)

    def _turns(self, request: Request) -> dict[str, Move]:
        member, causes = self.sim.focus.member, self._causes
        phase = member.workflow.plan.phases[request.phase]
        moves: dict[str, Move] = {}
        if guide := self.subject.guide_for(member, phase.name):
            moves["guide"] = lambda _: _said(self.sim.consult(guide) or Reply())
        if "reply" in causes:
            moves["answer"] = lambda dice: _said(self._replies(dice).talk())
        if form := member.workflow.plan.forms.get(phase.name):
            moves["fill"] = lambda dice: [Step("reply", self._replies(dice).complete(form))]
        for tool in request.tools:
            moves[f"call {tool.name}"] = partial(self._call, tool)
        if request.tools:
            moves["batch"] = lambda dice: _said(self._replies(dice).batch())
        if phase.asks_user or phase.question or not request.tools or "signal" in causes:
            moves["talk"] = lambda dice: _said(self._replies(dice).talk())
        if "exhaustion" in causes:
            moves["stall"] = _always("stall")
        return moves

    @property
    def _causes(self) -> set[str]:
        return {route.exit.cause for route in self.routes}

    def _call(self, tool: Any, dice: Dice) -> list[Step]:
        return [Step("reply", self._replies(dice).valid(tool))]

    def call_with(self, tool: Any, values: list[str], dice: Dice) -> list[Step]:
        """A valid call, with one of its texts replaced by one of the values."""
        arguments = arguments_of(self._replies(dice).valid(tool)) or {}
        if texts := [name for name, value in arguments.items() if isinstance(value, str)]:
            arguments[dice.pick(texts)] = dice.pick(values)
        return [Step("reply", Call(tool.name, arguments))]

    def _answers(self) -> dict[str, Move]:
        fold, moves = self.sim.fold, dict[str, Move]()
        kinds = {pending.kind for pending in fold.pending}
        if kinds & {"approval", "review"}:
            moves |= {"approve": _always("approve"), "reject": _always("reject")}
        if yes := self._yes:
            moves["say yes"] = _always("send", yes)
        if "outcome" in kinds:
            moves["resolve"] = _always("resolve")
        if fold.status == "paused":
            moves["resume"] = _always("resume")
        if fold.timer:
            moves["expire"] = _always("wait", self._longest_wait)
        return moves | {"send": self._send}

    def rarities(self) -> dict[str, Move]:
        """Decisions and look-ups that random faults would seldom lead to. A few of each will do."""
        sim, moves = self.sim, dict[str, Move]()
        asked = next((p for p in sim.fold.pending if p.kind == "approval" and sim.live), None)
        if asked and asked.call and arguments_of(asked.call):
            moves["correct"] = partial(self._correct, asked.call.name)
        if sim.live and sim.resolvable:
            moves["resolve late"] = lambda _: [Step("cancel"), Step("resolve")]
        shown = [tool.name for tool in sim.request.tools] if sim.request else []
        for name in [*shown, *([asked.call.name] if asked and asked.call else [])]:
            if (tool := self.subject.tools.get(name)) and tool.look_up:
                moves[f"lose {name}"] = partial(self._lose, name)
        return moves

    def _lose(self, name: str, dice: Dice) -> list[Step]:
        after = {"after": True} if dice.one_in(2) else {}
        return [Step("fail", "transient", name, **after), *self.forward(dice)]

    @property
    def _yes(self) -> str:
        """A message that would count as the consent that the run asks for, or ""."""
        texts = (*self.seeds.messages, *YESES) if self.sim.fold.consent else ()
        return next(filter(self.sim.means_yes, texts), "")

    def _correct(self, name: str, dice: Dice) -> list[Step]:
        """Approve the call with one argument changed."""
        schema = self.seeds.schema(self.sim.focus.place, name)
        given = [each for each in self.seeds.examples[name] if isinstance(each, dict) and each]
        if given and dice.one_in(2):
            field, value = dice.pick([*dice.pick(given).items()])
        elif fields := schema.get("properties"):
            field = dice.pick([*fields])
            value = self._values(dice, schema).make(fields[field], field)
        else:
            return [Step("approve")]
        return [Step("approve", {field: value})]

    @property
    def _longest_wait(self) -> float:
        return max((route.exit.seconds for route in self._tree_routes), default=0) or 1

    def _send(self, dice: Dice) -> list[Step]:
        # A question often holds the words of a good answer.
        asked = [p.description for p in self.sim.fold.pending if p.kind == "question"]
        echoes = asked if self.subject.guides and not self.subject.messages else []
        return [Step("send", dice.pick([*self.seeds.messages, *echoes]))]

    def _signal(self, name: str, dice: Dice) -> list[Step]:
        found, examples = self.seeds.signal_schema(name), self.seeds.examples.get(name)
        if examples and (found is None or not dice.one_in(4)):
            return [Step("signal", name, dice.pick(examples))]
        if found is None:
            return [Step("signal", name)]
        return [
            self.seeds.signal(name, self._values(dice, found[1]).make(found[0], name, null=False))
        ]

    def _release(self, tool: Tool, dice: Dice) -> list[Step]:
        """Let a held call return. A stand-in writes all of its tool's fields, or none."""
        run = self.sim.focus
        state: type[BaseModel] = run.workflow.state
        schemas = run.member.state_schema.get("properties", {})
        if not (self.subject.stand_ins and tool.context) or dice.one_in(8):
            return [Step("release")]
        guards = [route.exit.when for route in self.routes if route.exit.when]
        judged = {name for guard in guards for name in introspect.names(guard, state)}
        values, now = self._values(dice, run.member.state_schema), run.fold.state
        fields = {
            name: values.make(schemas[name], name, null=name in judged and now.get(name) is None)
            for name in introspect.written(tool.fn, state)
            if name in schemas
        }
        return [Step("release", fields) if fields else Step("release")]

    def misbehave(self, dice: Dice) -> list[Step]:
        request = self.sim.request
        if request is None:
            return self.forward(dice)
        if dice.one_in(8):
            return [
                dice.pick(
                    [
                        *(Step("outage", kind) for kind in ("unavailable", "overflow", "refused")),
                        Step("reply", self._replies(dice).valid(), tokens=10_000_000),
                        Step("wait", 61),
                        Step("stall"),
                    ]
                )
            ]
        if request.purpose == "verify":
            return [Step("verdict", dice.pick((False, None)))]
        return _said(self._replies(dice).reply())

    def interrupt(self, dice: Dice) -> list[Step]:
        self._interruptions += 1
        if self._interruptions > MOST_INTERRUPTIONS:
            return []
        moves: list[Move] = [self._send, self._send, _always("resume"), _always("second_driver")]
        moves += [partial(self._signal, name) for name in self.subject.signals]
        if self.sim.fold.status == "waiting":
            moves += [_always("wait", self._longest_wait, sweep=False), _always("wait", 1)]
        moves += self.rarities().values()
        if yes := self._yes:
            moves.append(_always("send", yes, relayed=True))
        return (_always("cancel") if dice.one_in(6) else dice.pick(moves))(dice)

    def break_tool(self, dice: Dice) -> list[Step]:
        kind = dice.pick((*FAILURES, "hold", "hold"))
        tool = dice.pick([*self.subject.tools]) if self.subject.tools and dice.one_in(4) else None
        named = [tool] if tool else []
        if kind == "hold":
            return [Step("hold", *named)]
        after = {"after": True} if kind in ("transient", "timeout") and dice.one_in(2) else {}
        return [Step("fail", kind, *named, **after)] * (
            3 if kind == "transient" and dice.one_in(3) else 1
        )

    def break_process(self, dice: Dice) -> list[Step]:
        after = {"after": True} if dice.one_in(2) else {}
        return [
            Step(dice.pick(("crash", "crash", "freeze")), dice.pick((1, 2, 1, 2, 3, 4)), **after)
        ]

    def plausible(self, step: Step) -> Step:
        """The step, with no example's id in a field where it could only raise a false alarm."""
        return self.seeds.misfits.removed(step, lambda text: text in self._seen.ids)

    def _replies(self, dice: Dice) -> Replies:
        tools = self.sim.request.tools if self.sim.request else ()
        here, last = {tool.name for tool in tools}, self.sim.focus.fold.visit.turn
        strays = [tool for name, tool in self.subject.tools.items() if name not in here]
        again = [Call(call.name, call.arguments) for call in (last.reply.calls if last else ())]
        return Replies(dice, tools, strays, self.seeds.examples, self.seeds.pool, self._seen, again)

    def _values(self, dice: Dice, root: Schema) -> Values:
        return Values(dice, self.seeds.pool, self._seen, root)

    @property
    def _seen(self) -> Pool:
        """What this run has shown so far: results, prompts, messages, state and code's calls."""
        log, pool = self.sim.oracle.log, self._pool
        for event in (e.event for e in log[self._read :] if not isinstance(e.event, str)):
            match event:
                case ev.Started():
                    pool.read(event.message)
                    pool.add(event.state)
                case ev.Said() | turn.Questioned():
                    pool.read(event.text)
                case turn.Asked(prompt=str(prompt)):
                    pool.read(prompt)
                case turn.Replied(by_code=True):
                    pool.add([*map(arguments_of, event.calls)])
                case turn.Verified():
                    pool.read(as_text(" ".join(event.reasons)))
                case turn.Returned() if INJECTED not in event.text:
                    pool.read(event.text.partition("\nCalling again")[0].partition(" Received ")[0])
            for _, path, value in vars(event).get("patch", ()):
                pool.add(value, next((key for key in path[::-1] if isinstance(key, str)), ""))
        self._read = len(log)
        return pool
