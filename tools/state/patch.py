"""Patches: changes to a JSON value. The journal stores them in place of whole states."""

from typing import Any, Literal

from pydantic_core import to_json

Path = list[str | int]
# "add" appends items to a list. "splice" puts [start, stop, items] into a list or a string.
Change = tuple[Literal["set", "del", "add", "splice"], Path, Any]
Patch = list[Change]


def diff(old: Any, new: Any, path: Path | None = None) -> Patch:
    """The patch that turns `old` into `new`."""
    path = path or []
    if type(old) is not type(new):
        return [("set", path, new)]
    if _same(old, new):
        return []
    if isinstance(new, dict):
        return _diff_keys(old, new, path)
    if isinstance(new, list) and len(old) == len(new):
        return [c for i, item in enumerate(new) for c in diff(old[i], item, [*path, i])]
    if isinstance(new, list) and _same(new[: len(old)], old):
        return [("add", path, new[len(old) :])]
    if isinstance(new, list) or (isinstance(new, str) and len(old) > 500):
        return [("splice", path, _splice(old, new))]
    return [("set", path, new)]


def portable(old: dict[str, Any], patch: Patch) -> Patch:
    """The patch with no position in a list or a text, so that it also fits a later value."""
    new = apply(old, patch)
    whole = {path[0] for verb, path, _ in patch if verb == "splice" or int in map(type, path)}
    kept = [change for change in patch if change[1][0] not in whole]
    return kept + [("set", [name], value) for name, value in new.items() if name in whole]


def _same(old: Any, new: Any) -> bool:
    """Whether two values are the same JSON. `==` ignores key order, and takes True for 1."""
    equal = type(old) is type(new) and old == new
    return equal and (not isinstance(old, dict | list) or to_json(old) == to_json(new))


def _diff_keys(old: dict[str, Any], new: dict[str, Any], path: Path) -> Patch:
    kept = [key for key in old if key in new]
    if path and kept != list(new)[: len(kept)]:
        return [("set", path, new)]
    patch: Patch = [("del", [*path, key], None) for key in old if key not in new]
    for key, value in new.items():
        patch += (
            diff(old[key], value, [*path, key]) if key in old else [("set", [*path, key], value)]
        )
    return patch


def _splice(old: Any, new: Any) -> list[Any]:
    """The one stretch to replace in a list or a string, as [start, stop, new items]."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    return [start, len(old) - end, new[start : len(new) - end]]


def _shared(a: Any, b: Any) -> int:
    """The length of the common prefix."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if not _same(x, y)), min(len(a), len(b)))


def apply(value: Any, patch: Patch) -> Any:
    """A copy of `value` with the patch applied. Unchanged parts are shared, not copied."""
    for verb, path, operand in patch:
        value = _change(value, verb, path, operand)
    return value


def _change(value: Any, verb: str, path: Path, operand: Any) -> Any:
    if not path:
        if verb == "splice":
            return value[: operand[0]] + operand[2] + value[operand[1] :]
        return value + operand if verb == "add" else operand
    value, key = value.copy(), path[0]
    if len(path) == 1 and verb == "del":
        del value[key]
    elif len(path) == 1 and verb == "set":
        value[key] = operand
    else:
        value[key] = _change(value[key], verb, path[1:], operand)
    return value


def overlap(first: Patch, second: Patch) -> bool:
    """Whether two patches to one value conflict. Only appends and distinct keys combine."""
    return any(_clash(a, b) for a in first for b in second)


def _clash(a: Change, b: Change) -> bool:
    if a[0] == b[0] == "add" and a[1] == b[1]:
        return False
    fork = _shared(a[1], b[1])
    return fork in (len(a[1]), len(b[1])) or isinstance(a[1][fork], int)
