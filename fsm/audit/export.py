"""A run as one JSON document: the fields of its `Run`, and its events with secrets masked."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from ...phases.events import Asked, Called, Event, Returned, Spawned
from ...store import StoreError
from ...tools.state.codec import Json
from ...tools.state.patch import Change, Patch, apply
from .. import events as ev
from ..fold import Fold
from ..journal import Journals, decode, encode
from ..masking import Mask
from ..run import to_run
from ..secrets import Secrets

# Fields that are never masked: ids and kinds, and names from the workflow's definition.
_STRUCTURE = """type key keys id call_id handle pending kind why cause status verdict role name tool
    model workflow phase to exit source after secrets trace parameters digest
    media_type call child gone root path approver consents found idempotency_key""".split()  # noqa: SIM905
_DATA = ("state", "options", "output", "echo")


def export(run_id: str, events: Sequence[Event], children: Journals | None = None) -> Json:
    """`children` has all the runs below it, which go into one list."""
    journals = {run_id: events, **(children or {})}
    folds = {id: Fold.of(id, each) for id, each in journals.items()}
    # One run may hold a secret that only another knows to be one.
    values = dict.fromkeys(value for fold in folds.values() for value in fold.secrets.values)
    runs = []
    for id, fold in folds.items():
        stored = [json.loads(encode(event)) for event in journals[id]]
        fold.secrets.add(values)
        if fold.mask.values:
            stored = _Exporter(fold.secrets).events(journals[id], stored)
        runs.append({**to_run(fold).model_dump(mode="json"), "events": stored})
    return runs[0] | ({"children": runs[1:]} if children else {})


def read_export(path: str | os.PathLike[str]) -> tuple[str, list[Event], Journals]:
    """The run's id, its events, and those of the runs below it."""
    content, journals = Path(path).read_bytes(), Journals()
    try:
        document = json.loads(content)
        for run in document, *document.get("children", ()):
            journals[str(run["id"])] = [decode(json.dumps(event)) for event in run["events"]]
        if not all(to_run(Fold.of(*journal)).workflow for journal in journals.items()):
            raise ValueError("no start")
    except StoreError as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, StopIteration):
        raise ValueError(f"{path} is not a whole run from `phasegate show RUN --json`.") from None
    return str(document["id"]), journals.pop(str(document["id"])), journals


class _Exporter(Mask):
    """Masks stored events. Its stand-ins keep secrets' lengths and equality, so the run replays."""

    def __init__(self, secrets: Secrets) -> None:
        super().__init__(secrets)
        self.fingerprints: dict[str, str] = {}

    def stand_in(self, value: str) -> str:
        number = str(self.values.get(value, ""))
        return (number if len(number) < len(value) else "").rjust(len(value), "*")

    def events(self, events: Sequence[Event], stored: list[Json]) -> list[Json]:
        fold, masked, seen = Fold.of(""), [], dict[str, Json]()
        for event, fields in zip(events, stored, strict=True):
            base = seen[event.key] if isinstance(event, Returned) else fold.state
            masked.append(self._fields(fields))
            if isinstance(event, Called):  # Its hash would give a short secret away.
                seen[event.key] = fold.state
                masked[-1]["like"] = self._number(event.like)
            elif isinstance(event, Spawned):
                masked[-1]["like"] = self._number(event.like)
            elif isinstance(event, ev.Signalled) and "data" in fields:
                masked[-1]["data"] = self.data(event.data, event.name in self.names)
            elif isinstance(event, Asked) and event.view:
                masked[-1]["view"] = self._patch(event.view, fold.visit.transcript.view)
            elif patch := getattr(event, "patch", None):
                masked[-1]["patch"] = self._patch(patch, base)
            fold.apply(event)
        return masked

    def _number(self, fingerprint: str) -> str:
        return self.fingerprints.setdefault(fingerprint, str(len(self.fingerprints)))

    def _fields(self, value: Any, name: str = "") -> Any:
        if name in _DATA:
            return self.data(value)
        if isinstance(value, list):
            return [self._fields(item, name) for item in value]
        if isinstance(value, dict) and name != "parameters":
            return {key: self._fields(item, key) for key, item in value.items()}
        if name in _STRUCTURE or not isinstance(value, str):
            return value
        if name == "pinned":  # A replay compares it as text, so it keeps its spacing.
            return to_json(self.data(from_json(value))).decode()
        return self.arguments(value) if name == "arguments" else self.text(value)

    def _patch(self, patch: Patch, base: Any) -> list[Any]:
        return [list(self._change(change, base)) for change in patch]

    def _change(self, change: Change, base: Any) -> Change:
        verb, path, value = change
        secret, where = any(name in self.names for name in path), [*map(self.key, path)]
        if verb != "splice":
            return verb, where, self.data(value, secret)
        if not isinstance(value[2], str):
            return verb, where, [*value[:2], self.data(value[2], secret)]
        for name in path:  # A splice may cut through a secret, so the whole text is written.
            base = base[name]
        whole = self.data(apply(base, [(verb, [], value)]), secret)
        return verb, where, [0, len(self.data(base, secret)), whole]
