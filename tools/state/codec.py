"""Converting a run's state between its pydantic model and the JSON in the journal."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from ..rules import objection, wording
from ..text import cut
from .compare import Snapshot, difference, lost_private, parts
from .patch import Patch, diff
from .secrets import MarkSecrets, secret_names
from .unknown import with_unknown

Json = dict[str, Any]
T = TypeVar("T")
SCALARS = frozenset({str, int, float, bool, type(None)})


class StateError(ValueError):
    """A state is invalid, breaks an invariant, or would not come back from the journal."""


class Codec:
    """Loads, validates and stores the states of one workflow. Faults raise `StateError`."""

    def __init__(self, model: type[BaseModel], invariants: Sequence[Callable[[Any], object]]):
        self.model, self.fields = model, model.model_fields
        self.invariants = invariants
        schema = model.model_json_schema(by_alias=False, schema_generator=MarkSecrets)
        self.secrets = sorted(set(secret_names(schema)))
        self._plain = not self.secrets and b'"uniqueItems"' not in to_json(schema)
        self.has_private = _has_private(model.__pydantic_core_schema__)

    def load(self, data: Json) -> Any:
        """The state that some stored JSON describes, less any fields that the model lacks."""
        read, text = self.model.model_validate_json, to_json(data)
        try:
            return read(text, by_alias=False, by_name=True)
        except ValidationError:
            pass
        try:
            return read(text, by_alias=False, by_name=True, extra="ignore")
        except ValidationError as error:
            raise StateError(_explain(error)) from None

    def dump(self, state: BaseModel) -> Json:
        """A state as JSON, without validating it."""
        try:
            data = state.model_dump(mode="json", by_alias=False, round_trip=True, warnings=False)
        except (PydanticSerializationError, UnicodeError) as error:
            raise StateError(f"the state cannot be stored as JSON: {error}") from None
        return storable(data if self._plain else faithful(state, data), "the state")

    def check(self, data: Json) -> Any:
        """Load a state, and check the invariants."""
        state = self.load(data)
        for rule in self.invariants:
            if (why := objection(rule, state)) is not None:
                fault = f"the invariant '{wording(rule)}' does not hold"
                raise StateError(f"{fault}. {why}" if why else fault)
        return state

    def store(self, state: BaseModel, before: Snapshot | None = None) -> Json:
        """The JSON of a state, which must be valid and must load again unchanged.

        Private attributes are not stored, so one that has changed since `before` is refused.
        """
        data = self.dump(state)
        back = self.check(data)
        if before is not None and (path := lost_private(state, back, before)):
            raise StateError(
                f"{path} is a private attribute, which the journal does not keep; make it a "
                "field, or put 'cache' in its name if it may be lost"
            )
        if vars(back) == vars(state) and back.__pydantic_extra__ == state.__pydantic_extra__:
            return data
        # Either validation tidied what was assigned, which is fine, or JSON lost something.
        data = self.dump(back)
        if path := difference(back, self.load(data)):
            raise StateError(
                f"{path} changes each time that the state is loaded; make its validator leave "
                "a value that it has already handled as it is, or move that work into a tool"
            )
        if path := difference(_validated(state, back), back):
            raise StateError(
                f"{path} would not come back equal from the journal; "
                "annotate it with its exact type, and do not exclude it"
            )
        return data

    def diff(self, stored: Json, new: Json) -> Patch:
        """The change from one state to another, which keeps the fields that the model lacks."""
        patch = diff(stored, new)
        if all(
            verb == "add" or (verb == "set" and not isinstance(v, dict | list))
            for verb, _, v in patch
        ):
            return patch
        return diff(stored, with_unknown(new, stored, self.dump(self.load(stored))))

    def build(self, fields: Mapping[str, Any]) -> BaseModel:
        """A state from Python values, with defaults for the rest."""
        self._check_names(fields)
        return _validate(self.model, dict(fields))

    def assign(self, data: Json, fields: Mapping[str, Any]) -> Json:
        """The JSON of a state with some fields replaced."""
        self._check_names(fields)
        return self.store(_replace(self.load(data), fields))

    def assign_json(self, data: Json, fields: Json) -> Json:
        """Like `assign`, for values that are JSON: a strict `datetime` field takes its text."""
        try:
            state = self.model.model_validate_json(
                to_json(self.dump(self.load(data)) | fields), by_name=True
            )
        except ValidationError as error:
            raise StateError(_explain(error)) from None
        return self.store(state)

    def _check_names(self, fields: Mapping[str, Any]) -> None:
        unknown = [name for name in fields if name not in self.fields]
        if unknown and self.model.model_config.get("extra") != "allow":
            raise StateError(f"{self.model.__name__} has no field {unknown[0]!r}")


def _validate(model: type[BaseModel], fields: dict[str, Any]) -> BaseModel:
    try:
        return model.model_validate(fields, by_name=True)
    except ValidationError as error:
        raise StateError(_explain(error)) from None


def _replace(old: BaseModel, fields: Mapping[str, Any]) -> BaseModel:
    """A copy of a model with these fields validated and set. The others keep their values."""
    try:  # Validators expect a field's serialised form, as with base64.
        rest = old.model_dump(by_alias=False, round_trip=True, warnings=False)
        new = parts(_validate(type(old), {**rest, **fields}))
    except ValueError:  # A strict model accepts only the values themselves.
        new = parts(_validate(type(old), {**parts(old), **fields}))
    return old.model_copy(update={name: new[name] for name in fields if name in new})


def _validated(value: Any, back: Any) -> Any:
    """`value` after validation, in Python, of just those parts that differ from `back`."""
    if type(value) is not type(back) or isinstance(value, RootModel):
        return value
    ours, theirs = parts(value), parts(back)
    changed = {
        k: _validated(v, theirs.get(k)) for k, v in ours.items() if difference(v, theirs.get(k))
    }
    if isinstance(value, BaseModel):
        return _replace(value, changed)
    if type(value) in (list, tuple):
        return type(value)((ours | changed).values())
    return ours | changed if type(value) is dict else value


def _has_private(schema: Any) -> bool:
    """Whether any model in a pydantic core schema has private attributes."""
    inside = parts(schema).values() if isinstance(schema, dict | list | tuple) else ()
    own = isinstance(schema, type) and getattr(schema, "__private_attributes__", None)
    return bool(own) or any(map(_has_private, inside))


def storable(value: T, what: str) -> T:
    """Return `value`, or raise if the journal could write it but not read it back."""
    try:
        # The brackets allow for the depth of the event that will hold the value.
        from_json(b"[" * 32 + to_json(value, fallback=str) + b"]" * 32, allow_inf_nan=False)
    except ValueError:
        why = "it holds NaN, infinity or invalid text, or is nested too deeply"
        raise StateError(f"{what} cannot be stored: {why}") from None
    return value


def is_flat(values: Mapping[Any, Any]) -> bool:
    """Whether the values are all plain texts, numbers and the like, as most arguments are."""
    return SCALARS.issuperset(map(type, values.values()))


def faithful(value: Any, data: Any, *, secrets: bool = True) -> Any:
    """Correct `data`, pydantic's dump of `value`: sort sets and, with `secrets`, unmask them."""
    if type(value) in SCALARS or (type(value) is dict and is_flat(value)):
        return data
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
