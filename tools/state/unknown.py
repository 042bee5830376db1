"""Keeps the fields that a state's model lacks, such as a newer release's after a rollback."""

from typing import Any


def with_unknown(new: Any, stored: Any, known: Any) -> Any:
    """`new`, with what `stored` has beyond `known`, which is `stored` as this model dumps it."""
    if stored == known or not (type(new) is type(stored) is type(known)):
        return new
    if isinstance(new, dict):
        unknown = {key: value for key, value in stored.items() if key not in known}
        whole = unknown | {k: with_unknown(v, stored.get(k), known.get(k)) for k, v in new.items()}
        return {key: whole[key] for key in (*stored, *new) if key in whole}
    if isinstance(new, list) and len(stored) == len(known):
        places = _old_places(new, known)
        return [
            item if at is None else with_unknown(item, stored[at], known[at])
            for item, at in zip(new, places, strict=True)
        ]
    return new


def _old_places(new: list[Any], old: list[Any]) -> list[int | None]:
    """Where each item was. One that was edited is known by its first field, if that is unique."""
    left, places, names = dict(enumerate(old)), list[int | None](), [*map(_first_field, old)]
    for item in new:
        at = next((at for at, each in left.items() if each == item), None)
        if at is None and names.count(name := _first_field(item)) == 1:
            at = names.index(name)
        places.append(at)
        left.pop(-1 if at is None else at, None)
    return places


def _first_field(item: Any) -> Any:
    return next(iter(item.items()), None) if isinstance(item, dict) else item
