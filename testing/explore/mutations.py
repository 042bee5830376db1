"""Small changes to a trail that works, each of which the scout tries in turn."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from ...models import Call
from ..generate.values import Dice, Pool, Schema, Values
from ..sim.steps import Step, arguments_of
from .seeds import Hints, Trail

VARIATIONS = 20  # For each tool or signal.
Departure = tuple[Trail, list[Step]]  # The part that stays, and what follows it.


def calls_of(step: Step) -> list[Call]:
    return [arg for arg in step.args if isinstance(arg, Call)]


def other_arguments(hints: Hints, trail: Trail, name: str, schema: Schema) -> Iterator[Departure]:
    """The tool's last call, with its other examples and with each argument at each edge."""
    places = [(i, c) for i, step in enumerate(trail) for c in calls_of(step) if c.name == name]
    for place, call in places[-1:]:
        for other in _variations(hints, name, arguments_of(call) or {}, schema, schema):
            yield _replaced(trail, place, Step("reply", Call(name, other)))


def other_data(hints: Hints, trail: Trail, name: str) -> Iterator[Departure]:
    """The same for the data of a signal, if the state keeps it."""
    schema = hints.state_schema.get("properties", {}).get(name)
    places = [i for i, step in enumerate(trail) if step.name == "signal" and step.args[0] == name]
    for place in places[-1:] if schema else ():
        for data in _variations(hints, name, trail[place].args[1], schema, hints.state_schema):
            yield _replaced(trail, place, hints.signal(name, data))


def _variations(hints: Hints, name: str, given: Any, schema: Schema, root: Schema) -> Iterator[Any]:
    values = Values(Dice(lambda _: 0), hints.pool, Pool(), root)
    if isinstance(given, dict):
        parts = values.fields(schema).items()
        rows = [[given | {key: edge} for edge in values.edges(part)] for key, part in parts]
    else:
        rows = [[edge for edge in values.edges(schema) if edge is not None]]
    edges = (each for each in chain.from_iterable(zip_longest(*rows)) if each is not None)
    return islice((v for v in chain(hints.examples[name][:8], edges) if v != given), VARIATIONS)


def batches(hints: Hints, trail: Trail) -> Iterator[Departure]:
    """Each reply with one call more, which runs beside its own or after they satisfy an exit."""
    boxes = hints.subject.coverage.toolboxes.values()
    for place, step in enumerate(trail):
        calls = calls_of(step)
        names = [name for box in boxes if calls and calls[-1].name in box for name in box]
        for name in dict.fromkeys(names):
            for example in hints.examples[name][:2]:
                yield _replaced(trail, place, Step("reply", *calls, Call(name, example)))


def mishaps(hints: Hints, trail: Trail, writes: int) -> Iterator[Departure]:
    """The last step, which makes this many writes, meets each single fault."""
    last = trail[-1]
    faults = [Step("crash", write) for write in range(2, min(writes, 6) + 1)]
    faults += [Step("freeze", 2), Step("fail", "business"), Step("fail", "transient", after=True)]
    scripts = [[fault, last] for fault in faults]
    scripts += [[last, Step("cancel")], [Step("hold"), last, Step("cancel")]]
    if calls := calls_of(last):
        known = [(name, hints.examples.get(name) or [{}]) for name in hints.subject.tools]
        scripts += [
            [Step("send", hints.messages[-1]), last],
            [Step("reply", *calls, *calls)],
            [Step("reply", *(Call(name, examples[0]) for name, examples in known[:12]))],
            [Step("reply", Call(calls[0].name, '{"'), cut_off=True), last],
        ]
    return ((trail[:-1], script) for script in scripts)


def _replaced(trail: Trail, place: int, step: Step) -> Departure:
    return trail[:place], [step, *trail[place + 1 :]]
