"""Mutations: small changes to a trail that works. The scout tries each in turn."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from ...models import Call
from ..generate.values import Dice, Pool, Schema, Values
from ..sim.steps import Step, arguments_of
from .seeds import Seeds, Trail

VARIATIONS = 20  # For each tool or signal.
Mutation = tuple[Trail, list[Step]]  # The unchanged start of a trail, and its new tail.


def calls_of(step: Step) -> list[Call]:
    return [arg for arg in step.args if isinstance(arg, Call)]


def other_arguments(seeds: Seeds, trail: Trail, name: str, schema: Schema) -> Iterator[Mutation]:
    """Replace the arguments of the tool's last call with other examples and edge values."""
    places = [(i, c) for i, step in enumerate(trail) for c in calls_of(step) if c.name == name]
    for place, call in places[-1:]:
        for other in _variations(seeds, name, arguments_of(call) or {}, schema, schema):
            yield _replaced(trail, place, Step("reply", Call(name, other)))


def other_data(seeds: Seeds, trail: Trail, name: str) -> Iterator[Mutation]:
    """Replace a signal's data in the same way, if the state has a field for it."""
    schema = seeds.state_schema.get("properties", {}).get(name)
    places = [i for i, step in enumerate(trail) if step.name == "signal" and step.args[0] == name]
    for place in places[-1:] if schema else ():
        for data in _variations(seeds, name, trail[place].args[1], schema, seeds.state_schema):
            yield _replaced(trail, place, seeds.signal(name, data))


def _variations(seeds: Seeds, name: str, given: Any, schema: Schema, root: Schema) -> Iterator[Any]:
    values = Values(Dice(lambda _: 0), seeds.pool, Pool(), root)
    if isinstance(given, dict):
        parts = values.fields(schema).items()
        rows = [[given | {key: edge} for edge in values.edges(part)] for key, part in parts]
    else:
        rows = [[edge for edge in values.edges(schema) if edge is not None]]
    edges = (each for each in chain.from_iterable(zip_longest(*rows)) if each is not None)
    return islice((v for v in chain(seeds.examples[name][:8], edges) if v != given), VARIATIONS)


def batches(seeds: Seeds, trail: Trail) -> Iterator[Mutation]:
    """Add one call to each reply. It runs beside the others, or after they satisfy an exit."""
    boxes = seeds.subject.coverage.toolboxes.values()
    for place, step in enumerate(trail):
        calls = calls_of(step)
        names = [name for box in boxes if calls and calls[-1].name in box for name in box]
        for name in dict.fromkeys(names):
            for example in seeds.examples[name][:2]:
                yield _replaced(trail, place, Step("reply", *calls, Call(name, example)))


def single_faults(seeds: Seeds, trail: Trail, writes: int) -> Iterator[Mutation]:
    """Add one fault at a time to the trail's last step, which makes `writes` journal writes."""
    last = trail[-1]
    faults = [Step("crash", write) for write in range(2, min(writes, 6) + 1)]
    faults += [Step("freeze", 2), Step("fail", "business"), Step("fail", "transient", after=True)]
    tails = [[fault, last] for fault in faults]
    tails += [[last, Step("cancel")], [Step("hold"), last, Step("cancel")]]
    if calls := calls_of(last):
        known = [(name, seeds.examples.get(name) or [{}]) for name in seeds.subject.tools]
        tails += [
            [Step("send", seeds.messages[-1]), last],
            [Step("reply", *calls, *calls)],
            [Step("reply", *(Call(name, examples[0]) for name, examples in known[:12]))],
            [Step("reply", Call(calls[0].name, '{"'), cut_off=True), last],
        ]
    return ((trail[:-1], tail) for tail in tails)


def _replaced(trail: Trail, place: int, step: Step) -> Mutation:
    return trail[:place], [step, *trail[place + 1 :]]
