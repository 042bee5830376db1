"""A run's state as its pydantic model and as the JSON in the journal."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from ..rules import holds, wording
from ..text import cut
from .secrets import MarkSecrets, secret_names

Json = dict[str, Any]
T = TypeVar("T")


class StateError(ValueError):
    """A state is invalid, breaks an invariant, or would not come back from the journal."""


class Codec:
    def __init__(self, model: type[BaseModel], invariants: Sequence[Callable[[Any], object]]):
        self.model, self.fields = model, model.model_fields
        self.invariants = invariants
        schema = model.model_json_schema(by_alias=False, schema_generator=MarkSecrets)
        self.secrets = sorted(set(secret_names(schema)))
        self._plain = not self.secrets and b'"uniqueItems"' not in to_json(schema)

    def load(self, data: Json) -> Any:
        try:
            return self.model.model_validate_json(to_json(data), by_alias=False, by_name=True)
        except ValidationError as error:
            raise StateError(_explain(error)) from None

    def dump(self, state: BaseModel) -> Json:
        try:
            data = state.model_dump(mode="json", by_alias=False, round_trip=True, warnings=False)
        except (PydanticSerializationError, UnicodeError) as error:
            raise StateError(f"the state cannot be stored as JSON: {error}") from None
        return storable(data if self._plain else faithful(state, data), "the state")

    def check(self, data: Json) -> Any:
        """Load a state, and hold it to the invariants."""
        state = self.load(data)
        for rule in self.invariants:
            if not holds(rule, state):
                raise StateError(f"the invariant '{wording(rule)}' does not hold")
        return state

    def store(self, state: BaseModel) -> Json:
        """The JSON of a state that is valid and will come back equal."""
        data = self.dump(state)
        back = self.check(data)
        if _fields(back) == _fields(state):
            return data
        # Assignment does not coerce, so a dict may stand where a model belongs.
        meant = _fields(self.build(_fields(state)))
        lost = [name for name, value in _fields(back).items() if value != meant[name]]
        if lost:
            raise StateError(
                f"state.{lost[0]} would not come back equal from the journal; "
                "annotate it with its exact type"
            )
        return self.dump(back)

    def build(self, fields: Mapping[str, Any]) -> BaseModel:
        """A state from Python values, with defaults for the rest."""
        unknown = [name for name in fields if name not in self.fields]
        if unknown:
            raise StateError(f"{self.model.__name__} has no field {unknown[0]!r}")
        try:
            return self.model.model_validate(dict(fields), by_name=True)
        except ValidationError as error:
            raise StateError(_explain(error)) from None

    def assign(self, data: Json, fields: Mapping[str, Any]) -> Json:
        """The JSON of a state with some fields replaced."""
        return self.store(self.build({**_fields(self.load(data)), **fields}))

    def assign_json(self, data: Json, fields: Json) -> Json:
        """Like `assign`, for values that are JSON: a strict `datetime` field takes its text."""
        try:
            state = self.model.model_validate_json(to_json({**data, **fields}), by_name=True)
        except ValidationError as error:
            raise StateError(_explain(error)) from None
        return self.store(state)


def storable(value: T, what: str) -> T:
    """Refuse what could be written to a journal but not read back from inside an event."""
    try:
        from_json(b"[" * 32 + to_json(value, fallback=str) + b"]" * 32, allow_inf_nan=False)
    except ValueError:
        why = "it holds NaN, infinity or invalid text, or is nested too deeply"
        raise StateError(f"{what} cannot be stored: {why}") from None
    return value


def _fields(state: BaseModel) -> dict[str, Any]:
    return {name: getattr(state, name) for name in type(state).__pydantic_fields__}


def faithful(value: Any, data: Any, *, secrets: bool = True) -> Any:
    """Mend `data`, pydantic's dump of `value`: sort its sets, and unmask it if `secrets` is set."""
    inner = partial(faithful, secrets=secrets)
    if isinstance(value, Secret | SecretStr | SecretBytes) and secrets:
        return to_jsonable_python(value.get_secret_value())
    if isinstance(value, set | frozenset) and isinstance(data, list):
        return sorted(data, key=to_json)
    if isinstance(data, dict) and (isinstance(value, BaseModel) or dataclasses.is_dataclass(value)):
        return {key: inner(getattr(value, key, None), item) for key, item in data.items()}
    if isinstance(value, dict) and isinstance(data, dict) and len(value) == len(data):
        return dict(zip(data, map(inner, value.values(), data.values()), strict=True))
    if isinstance(value, list | tuple) and isinstance(data, list) and len(value) == len(data):
        return list(map(inner, value, data))
    return data


def _explain(error: ValidationError) -> str:
    faults = (".".join(["state", *map(str, e["loc"])]) + f": {e['msg']}" for e in error.errors())
    return cut("; ".join(faults), 400)
