"""Generates values for a JSON schema. It prefers values seen before, as random ones rarely work."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from hypothesis import Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

T = TypeVar("T")
Schema = dict[str, Any]

_TOKEN = re.compile(r"[\w#][\w@.+/:#-]*\w|\w")
_NUMBER = re.compile(r"\d{1,9}(\.\d+)?")
_DATE_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ][\d:.]+)(Z|[+-][\d:]+)?")
_TEXTS = ("a", "b", "Some words.", "", " ", "A longer text, as a model might write it. " * 8)
_NUMBERS = (1, 2, 3, 0, 5, 10, 50, 100, 1000, 100_000, -1)
_FORMATS: dict[str, tuple[str, ...]] = {  # A pattern for the start, then samples.
    "date": (r"\d{4}-\d\d-\d\d$", "2040-01-31", "2001-12-01"),
    "date-time": (r"\d{4}-\d\d-\d\dT", "2040-01-31T12:00:00Z", "2001-12-01T00:00:00Z"),
    "time": (r"\d\d:\d\d", "12:00:00"),
    "duration": (r"PT?\d", "PT1H", "P30D"),
    "email": (r"\S+@\S+\.", "ann@example.com", "bob@example.com"),
    "uri": (r"\w+://", "https://example.com/a"),
    "uuid": (r"[0-9a-f-]{32,36}$", "6f1c2a5e-8d0b-4c3a-9e7f-1b2d3c4e5f60"),
}
_EXCLUSIVE = "exclusiveMinimum", "exclusiveMaximum"
_EDGES: dict[str, list[Any]] = {"boolean": [True, False], "array": [[]], "null": [None]}
_WILD = {
    "string": st.text(max_size=12),
    "integer": st.integers(-100_000, 100_000),
    "number": st.floats(-100_000, 100_000, allow_subnormal=False),
}


@dataclass(frozen=True)
class Dice:
    """A source of random choices. With `draw`, Hypothesis makes them, and any value can occur."""

    below: Callable[[int], int]
    draw: Callable[[st.SearchStrategy[Any]], Any] | None = None

    @classmethod
    def of(cls, draw: Callable[[st.SearchStrategy[Any]], Any]) -> "Dice":
        return cls(lambda n: draw(_below(n)), draw)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options)) if len(options) > 1 else 0]

    def one_in(self, n: int) -> bool:
        return self.below(n) == n - 1


@cache
def _below(n: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(n))


class Pool:
    """Values to reuse as arguments, grouped by field name and by kind, oldest first."""

    def __init__(self) -> None:
        self.named: defaultdict[str, dict[Any, None]] = defaultdict(dict)
        self.ids: dict[str, None] = {}  # Such as "A-17" or an address.
        self.words: dict[str, None] = {}
        self.numbers: dict[float, None] = {}

    def add(self, value: Any, name: str = "") -> None:
        if isinstance(value, dict):
            for key, item in list(value.items())[:30]:
                self.add(item, str(key))
        elif isinstance(value, list | tuple):
            for item in value[:12]:
                self.add(item, name)
        elif type(value) in (int, float) and math.isfinite(value):
            self.named[name][value] = self.numbers[value] = None
        elif isinstance(value, str) and name:
            self.named[name][value] = None
            if len(value) < 60:
                (self.ids if _looks_like_an_id(value) else self.words)[value] = None
        elif isinstance(value, str):
            self.ids[value] = None

    def read(self, text: str) -> None:
        if text.startswith(("{", "[")):
            try:
                return self.add(json.loads(text))
            except ValueError:
                pass
        for token in _TOKEN.findall(text[:2000]):
            (self.ids if _looks_like_an_id(token) else self.words)[token] = None
            if _NUMBER.fullmatch(token):
                self.numbers[int(token) if token.isdigit() else float(token)] = None
        return None

    def like(self, name: str) -> list[Any]:
        """The values seen under a similar name: `order_id` matches `id` and `ids`."""
        stem = _stem(name)
        return [v for key, values in self.named.items() if _stem(key) == stem for v in values]


@cache
def _stem(name: str) -> str:
    return name.lower().rpartition("_")[2].removesuffix("s")


def _looks_like_an_id(token: str) -> bool:
    return not token.isalpha() or (token.isupper() and len(token) > 2)


def variants(value: Any) -> list[Any]:
    """Other ways in which a model or a person might well write a value, or nearly that value."""
    others: list[Any] = []
    if isinstance(value, str) and (time := _DATE_TIME.fullmatch(value)):
        others = [time[1], f"{time[1]}Z", f"{time[1]}+09:00", f"{time[1]}-08:00"]
    elif isinstance(value, str) and len(value) < 200:
        others = [value.lower(), value.upper(), f" {value} "]
    elif isinstance(value, list) and value:
        others = [value + value[:1], value[::-1], *([v, *value[1:]] for v in variants(value[0]))]
    elif isinstance(value, dict):
        others = [value | {key: v} for key, item in value.items() for v in variants(item)]
    elif type(value) in (int, float):
        others = [-value, value * 10, value + 1, value + 0.5 * (type(value) is float)]
    return [each for each in others if each != value]


class Values:
    """A generator of values that fit a JSON schema.

    It draws on `known`, from the workflow and its examples, and on `seen`, from this run.
    """

    def __init__(self, dice: Dice, known: Pool, seen: Pool, root: Schema) -> None:
        self.dice, self.known, self.seen, self.root = dice, known, seen, root

    def make(self, schema: Schema | bool, name: str = "", depth: int = 0, null: bool = True) -> Any:
        schema = self._resolved(schema)
        if options := schema.get("enum") or [schema[key] for key in ("const",) if key in schema]:
            return self.dice.pick(options)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            real = [branch for branch in branches if branch.get("type") != "null"]
            if not real or (
                len(real) < len(branches) and (depth > 4 or (null and self.dice.one_in(6)))
            ):
                return None
            if [branch.get("type") for branch in real] == ["number", "string"]:
                del real[1]  # A Decimal, whose text must be a number too.
            about = {"description": schema.get("description", "")}
            return self.make(about | self.dice.pick(real), name, depth)
        kind = schema.get("type") or self.dice.pick(("string", "integer"))
        match self.dice.pick(kind) if isinstance(kind, list) else kind:
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                return self._array(schema, name, depth + 1)
            case "boolean":
                return self.dice.pick((True, False))
            case "string" | "integer" | "number" as scalar:
                return self._scalar(scalar, schema, name)
        return None

    def edges(self, schema: Schema | bool) -> list[Any]:
        """The values at which code tends to branch."""
        schema = self._resolved(schema)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            return [edge for branch in branches for edge in self.edges(branch)]
        kind = str(schema.get("type"))
        if kind not in _WILD or "enum" in schema or "const" in schema:
            return list(schema.get("enum") or _EDGES.get(kind, ()))
        texts = ["", " ", *_plain(kind, schema)[:2] * ("format" in schema), *[*self.known.ids][:4]]
        numbers = [0, -1, 100_000, *self.known.numbers]
        met = texts if kind == "string" else numbers
        return [
            edge for edge in dict.fromkeys([*met, *_bounds(schema)]) if _fits(edge, kind, schema)
        ]

    def fields(self, schema: Schema | bool) -> dict[str, Schema]:
        """The properties of an object, even an optional one."""
        schema = self._resolved(schema)
        found = (self.fields(branch) for branch in schema.get("anyOf", ()))
        return schema.get("properties") or next(filter(None, found), {})

    def _resolved(self, schema: Schema | bool) -> Schema:
        if not isinstance(schema, dict):
            return {}
        if "$ref" not in schema:
            return schema | self._resolved(schema["allOf"][0]) if schema.get("allOf") else schema
        target = self.root
        for part in schema["$ref"].split("/")[1:]:
            target = target.get(part, {})
        return self._resolved(target)

    def _object(self, schema: Schema, depth: int) -> dict[str, Any]:
        fields, required = schema.get("properties", {}), schema.get("required", ())
        odds = 2 + len(fields) // 6
        names = [n for n in fields if n in required or (depth < 4 and self.dice.one_in(odds))]
        made = {name: self.make(fields[name], name, depth) for name in names}
        others = schema.get("additionalProperties", False)
        for _ in range(self.dice.below(3) if others and not fields and depth < 4 else 0):
            key = self.make({"type": "string"} | self._resolved(schema.get("propertyNames", {})))
            made[str(key)] = self.make(others, str(key), depth)
        return made

    def _array(self, schema: Schema, name: str, depth: int) -> list[Any]:
        if "prefixItems" in schema:
            return [self.make(item, name, depth) for item in schema["prefixItems"]]
        size = self.dice.pick((1, 0, 2, 3, 1, 5)) if depth < 4 else 0
        size = min(max(size, schema.get("minItems", 0)), schema.get("maxItems", 1000))
        return [self.make(schema.get("items", {}), name, depth) for _ in range(size)]

    def _scalar(self, kind: str, schema: Schema, name: str) -> Any:
        sources = [source for source in self._sources(kind, schema, name) if source != []]
        for _ in range(3):
            source = self.dice.pick(sources)
            wild = isinstance(source, st.SearchStrategy) and self.dice.draw
            value = wild(source) if wild else self.dice.pick(source)
            if _fits(value, kind, schema):
                return value
        plain = _plain(kind, schema)
        return self.dice.pick([value for value in plain if _fits(value, kind, schema)] or plain)

    def _sources(self, kind: str, schema: Schema, name: str) -> list[Any]:
        """The lists and strategies to draw from. One that is listed twice is twice as likely."""
        known, seen = self.known, self.seen
        named = [*known.like(name), *seen.like(name)] if name else []
        same = [*known.named.get(name, ()), *seen.named.get(name, ())] if name else []
        wild = [_WILD[kind]] if self.dice.draw else []
        plain = _plain(kind, schema)
        if kind != "string":
            return [plain, same, named, [*seen.numbers][-12:], [*known.numbers], plain, *wild]
        hinted = _TOKEN.findall(schema.get("description", ""))
        ids, words = [*seen.ids], [*seen.words][-30:]
        others = [ids, ids[-3:], ids[-1:], [*known.ids], hinted, [*words, *known.words]]
        return [plain, plain, same, same, same, named, *others, *wild]


def _bounds(schema: Schema) -> list[float]:
    limits = (schema.get(key) for key in ("minimum", "maximum", *_EXCLUSIVE))
    exact = [int(n) if n == int(n) else n for n in limits if n is not None and abs(n) <= 1e6]
    return [n + step for n in exact for step in (0, 1, -1)]


def _plain(kind: str, schema: Schema) -> list[Any]:
    if kind != "string":
        return [*_NUMBERS, *_bounds(schema), schema.get("multipleOf", 0.5)]
    if "pattern" in schema:
        return [_matching(schema["pattern"])]
    shortest = ["x" * schema["minLength"]] if "minLength" in schema else []
    return [*(_FORMATS.get(_format(schema), ())[1:] or _TEXTS), *shortest]


def _format(schema: Schema) -> str:
    return str(schema.get("format", "")).rstrip("12345")  # As in "uuid4".


@cache
def _matching(pattern: str) -> str:
    quick = settings(database=None, derandomize=True, phases=[Phase.generate])
    try:
        return find(st.from_regex(pattern, fullmatch=True), bool, settings=quick)
    except (HypothesisException, re.error):
        return ""


def _fits(value: Any, kind: str, schema: Schema) -> bool:
    if kind == "string":
        return isinstance(value, str) and _text_fits(value, schema)
    if type(value) is not int and (kind == "integer" or type(value) is not float):
        return False
    return bool(
        schema.get("minimum", -math.inf) <= value <= schema.get("maximum", math.inf)
        and schema.get("exclusiveMinimum", -math.inf) < value
        and value < schema.get("exclusiveMaximum", math.inf)
        and not ("multipleOf" in schema and value % schema["multipleOf"])
    )


def _text_fits(text: str, schema: Schema) -> bool:
    if not re.match(_FORMATS.get(_format(schema), [""])[0], text):
        return False
    try:
        matches = re.search(schema.get("pattern", ""), text)
    except re.error:  # The pattern is in another dialect, so the tool must judge.
        return True
    return bool(matches and schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 1e9))
