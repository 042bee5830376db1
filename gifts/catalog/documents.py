"""Rows from XML feeds and JSON lists, numbered from 1 by their place in the file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, ParseError

from .columns import Columns, Header
from .names import plain
from .prices import written
from .rows import CatalogError, Cells, Row
from .values import line

MAX_DEPTH = 32
GOOGLE = "base.google.com/"
LISTS = ("products", "items", "data", "results", "catalog", "entries", "records", "rows")
Events: TypeAlias = Iterator[tuple[str, Any]]


def xml_rows(path: Path, columns: Columns, encoding: str) -> Iterator[Row]:
    from defusedxml import DefusedXmlException

    try:
        yield from _rows(map(_fields, _items(path, encoding)), columns)
    except DefusedXmlException:
        raise CatalogError("declares XML entities, which are refused: remove its DOCTYPE") from None
    except ParseError as error:
        raise CatalogError(f"is not well-formed XML: {error}") from None
    except (CatalogError, UnicodeError):
        raise
    except (LookupError, ValueError) as error:
        advice = "save it as UTF-8, or name the encoding with --encoding"
        raise CatalogError(f"declares an encoding that fails ({error}): {advice}") from None


def json_rows(path: Path, columns: Columns, encoding: str) -> Iterator[Row]:
    import ijson  # type: ignore[import-untyped]

    with path.open(encoding=encoding or "utf-8-sig") as file:
        text = SimpleNamespace(read=lambda size: file.read(size).encode())  # ijson wants bytes.
        try:
            events = ijson.basic_parse(text, multiple_values=True)
            yield from _rows(_products(events, columns), columns)
        except (ijson.JSONError, ArithmeticError) as error:
            cause, _, near = str(error).partition("\n")
            near = line(near).removesuffix("(right here) ------^").strip()
            place = f" near {near!r}" if near else ""
            raise CatalogError(f"is not valid JSON: {cause.rstrip('.')}{place}") from None


def _rows(items: Iterable[Any], columns: Columns) -> Iterator[Row]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            yield Row(number, Cells(), "not an object with a title and a price")
            continue
        cells = columns.cells(*_record(item, columns))
        variants = item.get("variants")
        priced = [v for v in _each(variants) if isinstance(v, dict) and _priced(v, columns)]
        for variant in (columns.cells(*_record(v, columns)) for v in priced):
            own = {k: v for k, v in variant.items() if v and k not in ("id", "title")}
            yield Row(number, Cells(cells | own, item_group_id=f"item {number}"))
        if not priced:
            yield Row(number, cells)


def _priced(item: dict[str, Any], columns: Columns) -> bool:
    return "price" in columns.header(tuple(item)).fields


def _record(item: dict[str, Any], columns: Columns) -> tuple[Header, list[str]]:
    """An item as a table of one row."""
    names, values = [], []
    for name, value in item.items():
        if name.lower() == "shipping" and value and isinstance(_each(value)[0], dict):
            for rate in filter(lambda rate: isinstance(rate, dict), _each(value)):
                names.append(f"shipping({':'.join(map(_rate_part, rate))})")
                values.append(":".join(map(_quoted, rate.values())))
        else:
            names.append(name)
            values.append(value if isinstance(value, str) else _text(value))
    return columns.header(tuple(names)), values


def _rate_part(name: str) -> str:
    return {"cost": "price", "countries": "country"}.get(plain(name), name)


def _quoted(part: Any) -> str:
    return '"' + _text(part).replace('"', "") + '"'


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_text, value)))
    if isinstance(value, dict):  # Money, an image or a category.
        found = {plain(key): part for key, part in value.items()}
        keys = [key for key in ("amount", "value", "src", "url", "name") if key in found]
        parts = [*keys[:1], "currency", "currency_code"]
        return " ".join(_text(found.get(key)) for key in parts).strip()
    return "" if value is None else value if isinstance(value, str) else written(value)


def _items(path: Path, encoding: str) -> Iterator[Element]:
    from defusedxml.ElementTree import iterparse

    parents: list[Element] = []
    item = None
    with path.open(encoding=encoding) if encoding else path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):
            if event == "start":
                parents.append(element)
                _check_depth(len(parents))
                if item is None and _name(element).lower() in ("item", "entry", "product"):
                    item = element
                continue
            parents.pop()
            if item is not None and element is item:
                yield item
                item = None
            if item is None and parents:
                parents[-1].remove(element)  # Or the whole feed would gather in memory.


def _fields(item: Element) -> dict[str, Any]:
    """Google's own elements outrank RSS's and Atom's of the same name."""
    fields: dict[str, Any] = {"shipping": []}
    for child in sorted(item, key=lambda child: GOOGLE not in child.tag):
        name = _name(child)
        if name == "shipping" and len(child):
            fields[name].append({_name(part): (part.text or "").strip() for part in child})
        elif name == "shipping":
            fields[name].append(child.text or "")
        elif not fields.get(name) and child.get("rel", "alternate") == "alternate":
            text = " ".join(child.itertext()).strip() or child.get("href") or child.get("term", "")
            fields[name] = f"{text} {child.get('currency', '')}"
    return dict(item.attrib) | fields


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _products(events: Events, columns: Columns) -> Iterator[Any]:
    for event, value in events:  # More than once in JSON Lines.
        yield from _members(event, value, events, 0, columns)


def _members(event: str, value: Any, events: Events, depth: int, columns: Columns) -> Iterator[Any]:
    """The members of a list, bare or under a key such as "products"; or a lone product."""
    _check_depth(depth)
    if event == "start_array":
        yield from (_value(*first, events, 1) for first in _until("end_array", events))
    else:
        yield from _within(events, depth, columns) if event == "start_map" else [value]


def _within(events: Events, depth: int, columns: Columns) -> Iterator[Any]:
    rest: dict[str, Any] = {}
    streamed = False
    for _, key in _until("end_map", events):
        event, value = next(events)
        if event.startswith("start") and plain(key) in LISTS and not _priced(rest, columns):
            streamed = True
            yield from _members(event, value, events, depth + 1, columns)
        else:
            rest[key] = _value(event, value, events, 1)
    if streamed:
        return
    lists = [v for v in rest.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    wrapper = len(lists) == 1 and "variants" not in rest and not _priced(rest, columns)
    yield from lists[0] if wrapper else [rest]


def _value(event: str, value: Any, events: Events, depth: int) -> Any:
    if event == "start_map":
        _check_depth(depth)
        keys = _until("end_map", events)
        return {key: _value(*next(events), events, depth + 1) for _, key in keys}
    if event == "start_array":
        _check_depth(depth)
        return [_value(*first, events, depth + 1) for first in _until("end_array", events)]
    return value


def _until(end: str, events: Events) -> Events:
    return iter(events.__next__, (end, None))


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise CatalogError(f"is nested past the limit of {MAX_DEPTH} levels")
