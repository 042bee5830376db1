"""Keeps the examples' ids out of the fields in which they could only raise a false alarm.

Another customer's id is worth trying as a customer's id. As a street's name it finds nothing, and
it passes for a leak wherever that address is shown.
"""

from collections.abc import Callable
from typing import Any

from ...models import Call
from ..generate.values import Pool
from ..sim.steps import Step, arguments_of

INSTEAD = "Some words."


class Misfits:
    """Which ids do not belong in which fields. `given` has the values of the user's examples."""

    def __init__(self, given: Pool) -> None:
        texts = {n: [v for v in each if isinstance(v, str)] for n, each in given.named.items()}
        self._ids = {v for each in texts.values() for v in each if v in given.ids and " " not in v}
        # By field. One that is missing may hold any id.
        self._formats = {name: {*map(_format, each)} for name, each in texts.items() if each}

    def learn(self, arguments: Any) -> None:
        """A call with these had an effect. A field in which it took a mere word is free text."""
        taken = Pool()
        taken.add(arguments)
        for name, values in taken.named.items():
            if any(isinstance(v, str) and v not in taken.ids and v.isalpha() for v in values):
                self._formats.setdefault(name, set())

    def removed(self, step: Step, is_shown: Callable[[str], bool]) -> Step:
        """The step with words for its misfits. An id that this run has shown may go anywhere."""

        def mended(value: Any, name: str = "") -> Any:
            if isinstance(value, dict):
                return {key: mended(each, key) for key, each in value.items()}
            if isinstance(value, list):
                return [mended(each, name) for each in value]
            return INSTEAD if self._is_misfit(name, value) and not is_shown(value) else value

        def of(arg: Any) -> Any:
            given = arguments_of(arg) if isinstance(arg, Call) else None
            return arg if (new := mended(given)) == given else Call(arg.name, new, arg.id)

        return Step(step.name, *map(of, step.args), **step.kwargs)

    def _is_misfit(self, name: str, value: Any) -> bool:
        is_id = isinstance(value, str) and value in self._ids
        return is_id and name in self._formats and _format(value) not in self._formats[name]


def _format(text: str) -> frozenset[str]:
    """The kinds of character in it: "A-17" has letters, hyphens and digits."""
    return frozenset("a" if each.isalpha() else "9" if each.isdigit() else each for each in text)
