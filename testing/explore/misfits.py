"""Keeps the examples' ids out of the fields in which they could only raise a false alarm.

Another customer's id is worth trying as a customer's id. As a street's name it finds nothing, and
it passes for a leak wherever that address is shown.
"""

from collections.abc import Callable
from typing import Any

from ...models import Call
from ..generate.values import Pool
from ..sim.steps import Step, arguments_of

WORD = "something"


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
        """The step with a word for each misfit. An id that this run has shown may go anywhere."""
        return _reworded(
            step, lambda name, text: self._is_misfit(name, text) and not is_shown(text)
        )

    def probe(self, step: Step) -> Step:
        """The step with a word in each field that may yet turn out to be free text."""
        return _reworded(step, lambda name, _: name not in self._formats)

    def _is_misfit(self, name: str, text: str) -> bool:
        formats = self._formats.get(name)
        return text in self._ids and formats is not None and _format(text) not in formats


def _reworded(step: Step, should: Callable[[str, str], bool]) -> Step:
    """The step with a word for some texts in its calls. `should` gets a field's name and text."""

    def changed(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: changed(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [changed(each, name) for each in value]
        return WORD if isinstance(value, str) and should(name, value) else value

    def of(arg: Any) -> Any:
        given = arguments_of(arg) if isinstance(arg, Call) else None
        return arg if (new := changed(given)) == given else Call(arg.name, new, arg.id)

    return Step(step.name, *map(of, step.args), **step.kwargs)


def _format(text: str) -> frozenset[str]:
    """The kinds of character in it: "A-17" has letters, hyphens and digits."""
    return frozenset("a" if each.isalpha() else "9" if each.isdigit() else each for each in text)
