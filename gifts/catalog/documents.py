"""Rows from XML feeds and JSON lists, numbered from 1 by their place in the file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, ParseError

from .prices import written
from .rows import CatalogError, Cells, Row, header_of, plain
from .values import line

MAX_DEPTH = 32
GOOGLE = "base.google.com/"
LISTS = ("products", "items", "data", "results", "catalog", "entries", "records", "rows")
Events: TypeAlias = Iterator[tuple[str, Any]]


def xml_rows(path: Path) -> Iterator[Row]:
    from defusedxml import DefusedXmlException

    try:
        yield from _rows(map(_fields, _items(path)))
    except DefusedXmlException:
        raise CatalogError("declares XML entities, which are refused: remove its DOCTYPE") from None
    except ParseError as error:
        raise CatalogError(f"is not well-formed XML: {error}") from None
    except CatalogError:
        raise
    except (LookupError, ValueError) as error:
        raise CatalogError(f"declares an encoding that fails ({error}): save it as UTF-8") from None


def json_rows(path: Path) -> Iterator[Row]:
    import ijson  # type: ignore[import-untyped]

    with path.open(encoding="utf-8-sig") as file:
        text = SimpleNamespace(read=lambda size: file.read(size).encode())  # ijson wants bytes.
        try:
            yield from _rows(_products(ijson.basic_parse(text, multiple_values=True)))
        except (ijson.JSONError, ArithmeticError) as error:
            cause = line(str(error)).removesuffix("(right here) ------^")
            raise CatalogError(f"is not valid JSON: {cause}") from None


def _rows(items: Iterable[Any]) -> Iterator[Row]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            yield Row(number, Cells(), "not an object with a title and a price")
            continue
        cells = _cells(item)
        variants = item.get("variants")
        priced = [_cells(v) for v in _each(variants) if isinstance(v, dict) and "price" in v]
        for variant in priced:
            own = {k: v for k, v in variant.items() if v and k not in ("id", "title")}
            yield Row(number, Cells(cells | own, item_group_id=f"item {number}"))
        if not priced:
            yield Row(number, cells)


def _cells(item: dict[str, Any]) -> Cells:
    names, values = [], []
    for name, value in item.items():
        if name.lower() == "shipping" and value and isinstance(_each(value)[0], dict):
            for rate in filter(lambda rate: isinstance(rate, dict), _each(value)):
                names.append(f"shipping({':'.join(map(_rate_part, rate))})")
                values.append(":".join(map(_quoted, rate.values())))
        else:
            names.append(name)
            values.append(value if isinstance(value, str) else _text(value))
    return header_of(tuple(names)).cells(values)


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


def _items(path: Path) -> Iterator[Element]:
    from defusedxml.ElementTree import iterparse

    parents: list[Element] = []
    item = None
    with path.open("rb") as file:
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


def _products(events: Events) -> Iterator[Any]:
    for event, value in events:  # More than once in JSON Lines.
        yield from _members(event, value, events, 0)


def _members(event: str, value: Any, events: Events, depth: int) -> Iterator[Any]:
    """The members of a list, bare or under a key such as "products"; or a lone product."""
    _check_depth(depth)
    if event == "start_array":
        yield from (_value(*first, events, 1) for first in _until("end_array", events))
    else:
        yield from _within(events, depth) if event == "start_map" else [value]


def _within(events: Events, depth: int) -> Iterator[Any]:
    rest: dict[str, Any] = {}
    streamed = False
    for _, key in _until("end_map", events):
        event, value = next(events)
        if event.startswith("start") and plain(key) in LISTS and not _cells(rest)["price"]:
            streamed = True
            yield from _members(event, value, events, depth + 1)
        else:
            rest[key] = _value(event, value, events, 1)
    if streamed:
        return
    lists = [v for v in rest.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    wrapper = len(lists) == 1 and "variants" not in rest and not _cells(rest)["price"]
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
