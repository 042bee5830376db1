"""Mutations: small changes to a trail that works. The rest of the trail is then played again."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from ...models import Call
from ..generate.values import Dice, Pool, Schema, Values, variants
from ..sim.steps import Step, arguments_of
from .corpus import Played, Trail
from .seeds import Seeds

_SPEECH = ("start", "send", "follow_up")
_OPPOSITES = {
    "approve": Step("reject"),
    "reject": Step("approve"),
    "verdict": Step("verdict", False),
}


class Mutation(NamedTuple):
    """The step at `place` gives way to `steps`."""

    place: int
    steps: list[Step]


Mutator = Callable[[Seeds, Trail, int], Iterable[Mutation]]  # Given the place of one step.


def calls_of(step: Step) -> list[Call]:
    return [arg for arg in step.args if isinstance(arg, Call)]


def valid_elsewhere(seeds: Seeds, trail: Trail, place: int) -> Iterator[Mutation]:
    """Put in a value that is right somewhere else: in another example, or earlier in this run."""
    step, earlier = trail[place].step, Pool()
    before = [call for played in trail[:place] for call in calls_of(played.step)]
    for call in before:
        earlier.add(arguments_of(call))

    def others(call: Call, given: dict[str, Any]) -> Iterator[Any]:
        yield from (arguments_of(each) for each in before if each.name == call.name)
        yield from seeds.examples[call.name][:8]
        rows = [
            [given | {name: [v] if isinstance(value, list) else v} for v in _named(name)[:4]]
            for name, value in given.items()
        ]
        yield from _by_turns(rows)

    def _named(name: str) -> list[Any]:
        return [*{**earlier.named[name], **seeds.pool.named[name]}]

    steps = [*_with_arguments(step, others), *filter(None, [_OPPOSITES.get(step.name)])]
    if step.name in _SPEECH:
        steps += [Step(step.name, text, **step.kwargs) for text in seeds.messages[:8]]
    elif step.name == "signal":
        steps += [Step("signal", step.args[0], data) for data in seeds.examples[step.args[0]][:8]]
    return (Mutation(place, [each]) for each in steps if each != step)


def odd_values(seeds: Seeds, trail: Trail, place: int) -> Iterator[Mutation]:
    """Put in an ordinary variant of a value, or one at which code tends to branch."""
    step = trail[place].step

    def odd(given: Any, schema: Schema, root: Schema) -> Iterator[Any]:
        values = Values(Dice(lambda _: 0), seeds.pool, Pool(), root)
        if not isinstance(given, dict):
            return iter([*variants(given), *(e for e in values.edges(schema) if e is not None)])
        parts = values.fields(schema).items()
        rows = [[*variants(given.get(key)), *values.edges(part)] for key, part in parts]
        named = ([given | {key: v} for v in row] for (key, _), row in zip(parts, rows, strict=True))
        return islice(_by_turns(named), 30)

    def others(call: Call, given: dict[str, Any]) -> Iterator[Any]:
        schema = seeds.schema(trail[place].place, call.name)
        return odd(given, schema, schema)

    steps = [*_with_arguments(step, others)]
    if step.name in _SPEECH:
        steps += [Step(step.name, text, **step.kwargs) for text in variants(step.args[0])]
    elif step.name == "signal" and (found := seeds.signal_schema(step.args[0])):
        data = step.args[1] if step.args[1:] else None
        steps += [seeds.signal(step.args[0], each) for each in islice(odd(data, *found), 20)]
    return (Mutation(place, [each]) for each in steps if each != step)


def mishaps(seeds: Seeds, trail: Trail, place: int) -> Iterator[Mutation]:
    """Add one fault or one more call, or leave the step out."""
    step, last = trail[place].step, place == len(trail) - 1
    faults = [Step("fail", "business"), Step("fail", "transient", after=True)]
    faults += [*(Step("crash", write) for write in range(2, 7)), Step("freeze", 2)] * last
    ways = [[fault, step] for fault in faults] + [[step, step]] + [[]] * (not last and place > 0)
    ways += [[step, Step("cancel")], [Step("hold"), step, Step("cancel")]] * last
    if calls := calls_of(step):
        box = [*seeds.subject.coverage.toolboxes.get(trail[place].place, ())]
        beside = [Call(name, each) for name in box for each in seeds.examples[name][:2] or [{}]]
        ways += [[Step("reply", *calls, call)] for call in (*calls, *beside[:12])]
        ways += [[Step("send", text), step] for text in seeds.messages[-2:]]
    if calls and last:
        every = [Call(name, (seeds.examples[name] or [{}])[0]) for name in seeds.subject.tools]
        ways += [[Step("reply", *every[:12])]]
        ways += [[Step("reply", Call(calls[0].name, '{"'), cut_off=True), step]]
    return (Mutation(place, steps) for steps in ways)


def shorter(trail: Trail) -> Iterator[Trail]:
    """The trail without the steps that changed nothing, a detour, or one tool's calls."""
    *head, last = trail

    def without(needless: Callable[[int, Played], object]) -> Trail:
        return (*(each for at, each in enumerate(head) if not needless(at, each)), last)

    yield without(lambda _, played: played.idle)
    arrivals = [at for at, played in enumerate(trail) if played.first and at]
    for start in arrivals:
        for end in reversed(arrivals):
            if start < end and trail[start].place == trail[end].place:
                yield trail[:start] + trail[end:]
    staying = {at: repr(p.step)[:24] for at, p in enumerate(head) if not trail[at + 1].first}
    for kind in dict.fromkeys(staying.values()):
        yield without(lambda at, _, kind=kind: staying.get(at) == kind)  # type: ignore[misc]


def _with_arguments(
    step: Step, others: Callable[[Call, dict[str, Any]], Iterable[Any]]
) -> Iterator[Step]:
    calls = calls_of(step)
    for at, call in enumerate(calls):
        for other in others(call, given) if (given := arguments_of(call)) is not None else ():
            changed = [*calls[:at], Call(call.name, other or {}), *calls[at + 1 :]]
            yield Step("reply", *changed, **step.kwargs)


def _by_turns(rows: Iterable[list[Any]]) -> Iterator[Any]:
    return (each for each in chain.from_iterable(zip_longest(*rows)) if each is not None)
