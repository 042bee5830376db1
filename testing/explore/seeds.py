"""Seeds: the inputs that the search starts from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json, to_jsonable_python

from ...fsm import Event, Run, Workflow
from ...fsm import events as ev
from ...models import Call, Model
from ...phases import events as turn
from ..generate.values import Pool, Schema
from ..sim.steps import Step, arguments_of
from ..subject import Subject
from .introspect import constants
from .misfits import Misfits

MESSAGES = ("Hello", "Yes, please.", "No, I have changed my mind.")
FILES_ONLY = "Here it is."  # For a recorded message with no text, since its files are not replayed.


class Seeds:
    """The example arguments, messages, constants and trails that help a run to get deep.

    None comes from a tool's body or its deps, because a real model could not see those either.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject, self.pool = subject, Pool()
        self.examples: defaultdict[str, list[Any]] = defaultdict(list)  # By tool or signal.
        self.corpus: list[tuple[Step, ...]] = []  # At first recorded runs, later the scout's.
        for name, examples in subject.examples.items():
            for example in examples:
                self.learn(name, to_jsonable_python(example))
        if subject.guide is not None and not isinstance(subject.guide, Model):
            self.corpus.append(tuple(_recorded(subject.guide)))
        self.corpus += [tuple(_recorded(events)) for events in subject.recorded]
        self.loads = [*_loads(subject)]
        workflows = [member.workflow for member in subject.members.values()]
        worked = [example for w in workflows for phase in w.phases for example in phase.examples]
        steps = [step for trail in self.corpus for step in trail]
        for call in (*(e[1] for e in worked), *(arg for step in steps for arg in step.args)):
            if isinstance(call, Call):
                self.learn_call(call)
        self.misfits = Misfits(self.pool)
        said = [step.args[0] for step in steps if step.name in ("start", "send")]
        others = [*said, *(example[0] for example in worked), *MESSAGES, *self._mentions()]
        self.messages = list(
            dict.fromkeys([*subject.messages, *said] if subject.messages else others)
        )
        self.constants = [
            v for w in workflows for rule in _rules(w) for v in constants(rule, w.state)
        ]
        for value in self.constants:
            self.pool.add(value)
        for tool in subject.tools.values():
            self.pool.words.update(dict.fromkeys(tool.description.replace(",", " ").split()))

    def learn(self, name: str, example: Any) -> None:
        if example not in self.examples[name]:
            self.examples[name].append(example)
            self.pool.add(example, name)

    def learn_call(self, call: Call) -> None:
        if (arguments := arguments_of(call)) is not None:
            self.learn(call.name, arguments)

    def schema(self, place: str, tool: str) -> Schema:
        """A tool's parameters as that phase showed them, since all forms share one name."""
        return self.subject.coverage.toolboxes.get(place, {}).get(tool, {})

    def signal_schema(self, name: str) -> tuple[Schema, Schema] | None:
        """The schema of the field that a signal fills, with that of its state."""
        for member in self.subject.members.values():
            schema = member.state_schema.get("properties", {}).get(name)
            if schema is not None and name in member.workflow.plan.signals:
                return schema, member.state_schema
        return None

    def signal(self, name: str, data: Any) -> Step:
        """The step that sends a signal.

        If no guard reads it, False becomes True: a signal "paid" is taken to mean that it was paid.
        """
        guarded = any(r.exit.signal == name and r.exit.when for r in self.subject.routes)
        return Step("signal", name, True if data is False and not guarded else data)

    def _mentions(self) -> Iterator[str]:
        """Messages that quote the examples, for tools that accept only what the user said."""
        given = (each for name in self.subject.examples for each in self.examples[name][:3])
        for example in (each for each in given if isinstance(each, dict)):
            pool = Pool()
            pool.add(example)
            words = ", ".join(str(value) for values in pool.named.values() for value in values)
            if words.strip() and len(words) < 200:
                yield words


def _rules(workflow: Workflow) -> list[Any]:
    guards = [route.exit.when for route in workflow.plan.all_routes]
    approvals = [t.approval for phase in workflow.phases for t in phase.static_tools.values()]
    questions = [phase.question for phase in workflow.phases]
    every = [*guards, *approvals, *questions, *workflow.invariants]
    return [rule for rule in dict.fromkeys(every) if callable(rule)]


def _loads(subject: Subject) -> Iterator[Step]:
    """Where a stored run of an older version waited, up to its first file or child."""
    for number, events in enumerate(subject.recorded):
        for count, event in enumerate(events, 1):
            is_old = vars(event).get("version", 0) < subject.workflow.version
            if not is_old or vars(event).get("files") or isinstance(event, turn.Spawned):
                break
            if isinstance(event, ev.Rested) and event.status in ("waiting", "paused"):
                yield Step("load", number, count)


def _recorded(guide: Run | Iterable[Event]) -> Iterator[Step]:
    if isinstance(guide, Run):  # It has only the calls that started.
        yield Step("start", MESSAGES[0])
        for call in guide.calls:
            yield from (Step("reply", Call(call.name, call.arguments)), Step("approve"))
        return
    for event in guide:
        if not isinstance(event, Event):
            raise TypeError("guide= takes a model, a Run, or the list of a run's events.")
        yield from _again(event)


def _again(event: Event) -> list[Step]:
    match event:
        case ev.Started():
            return [Step("start", event.message if event.message.strip() else FILES_ONLY)]
        case ev.Said():
            return [Step("send", event.text if event.text.strip() else FILES_ONLY)]
        case turn.Replied(by_code=False):
            return [Step("reply", *event.calls, text=event.text)]
        case turn.Verified():
            return [Step("verdict", not event.reasons)]
        case ev.Signalled():
            return [Step("signal", event.name, event.data)]
        case ev.Decided() if event.arguments:
            return [Step("approve", from_json(event.arguments))]
        case ev.Decided():
            return [Step(event.verdict if event.verdict in ("approve", "reject") else "resolve")]
    return []
