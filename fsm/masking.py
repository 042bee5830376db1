"""Hides secrets in what people are shown. The journal itself holds them, to resume from."""

import json
import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import from_json

from ..models import Message
from .secrets import Secrets

STARS = "*" * 10  # As pydantic shows a secret.
SHORT = 6  # A shorter secret is masked only as a whole word, or it would hide too much.
PIECE = 16  # Pieces of this length are masked too, since long text gets cut.


class Mask:
    """Replaces a run's secret values wherever they turn up, as in a message or a traceback."""

    def __init__(self, secrets: Secrets) -> None:
        self.names, self.values = secrets.names, secrets.values
        self._pattern: tuple[int, re.Pattern[str], list[str]] | None = None

    def stand_in(self, value: str) -> str:
        return STARS

    def text(self, text: str) -> str:
        if not self.values:
            return text
        if self._pattern is None or self._pattern[0] != len(self.values):
            forms = sorted({(f, v) for v in self.values for f in _forms(v)}, key=_longest_first)
            pattern = re.compile("|".join(f"{_expression(f)}()" for f, _ in forms), re.IGNORECASE)
            self._pattern = len(self.values), pattern, [value for _, value in forms]
        _, pattern, values = self._pattern
        return pattern.sub(lambda m: self._replace(m[0], values[(m.lastindex or 1) - 1]), text)

    def _replace(self, found: str, value: str) -> str:
        return self.stand_in(found if found in self.values else value)

    def data(self, data: Any, secret: bool = False) -> Any:
        """A JSON value, with its types kept: a secret number becomes 0."""
        if isinstance(data, dict):
            return {self.key(k): self.data(v, secret or k in self.names) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(item, secret) for item in data]
        if isinstance(data, str):
            return self.stand_in(data) if secret and data.strip() else self.text(data)
        if isinstance(data, bool) or not isinstance(data, int | float):
            return data
        copied = len(str(data)) >= 4 and str(data) in self.values
        return type(data)() if secret or copied else data

    def message(self, message: Message) -> Message:
        calls = tuple(replace(c, arguments=self.arguments(c.arguments)) for c in message.calls)
        content, echo = self.text(message.content), self.data(message.echo)
        return replace(message, content=content, calls=calls, echo=echo)

    def key(self, key: Any) -> Any:
        return self.text(key) if isinstance(key, str) and key not in self.names else key

    def arguments(self, text: str) -> str:
        """Those of a call, which stay JSON if they were."""
        if not self.values:
            return text
        try:
            given = from_json(text)
        except ValueError:
            return self.text(text)
        masked = self.data(given)
        return text if masked == given else json.dumps(masked, ensure_ascii=False)


def _forms(value: str) -> set[str]:
    """The ways in which programs write a text."""
    escaped = [json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)]
    whole = {value, value.strip(), quote(value), quote_plus(value), *(e[1:-1] for e in escaped)}
    starts = [*range(0, len(value) - PIECE, PIECE), max(len(value) - PIECE, 0)]
    return whole | {piece for at in starts if (piece := value[at : at + PIECE]).strip()}


def _longest_first(pair: tuple[str, str]) -> tuple[int, tuple[str, str]]:
    return -len(pair[0]), pair


def _expression(form: str) -> str:
    if form.isdecimal():  # People write long numbers in groups.
        return "[ -]?".join(form) if len(form) >= SHORT else rf"(?<!\d){form}(?!\d)"
    if len(form) >= SHORT:
        return re.escape(form)
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(form)}(?![^\W_])"
