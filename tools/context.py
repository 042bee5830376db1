"""`Context`, and how to find the parameter by which a function asks for it."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import UnionType
from typing import Annotated, Any, Generic, Union, cast, get_args, get_origin

from typing_extensions import TypeVar

from ..models import File
from .callables import namespace, open_parameters
from .errors import WorkflowError

State = TypeVar("State")
Deps = TypeVar("Deps", default=Any)
# The keyword under which an adapter takes the Context. No argument of a tool has this name.
HIDDEN = "phasegate/context"


@dataclass(slots=True)
class Context(Generic[State, Deps]):
    """What a tool is given besides its arguments. The model never sees it.

    Annotate it as `Context[State]` or, to have the deps checked too, `Context[State, Deps]`.

    Attributes:
        state: A private copy of the run's state. Changes are kept only if the tool returns.
        deps: The workflow's dependencies, such as clients and connections.
        run_id: The id of the run.
        owner: The run's owner, if it has one.
        idempotency_key: Identifies the call. It is the same on every attempt.
        user_messages: What the user has written so far, oldest first.
        now: When the call started, by the controller's clock.
        files: The images and documents that the user has sent so far, oldest first.
        progress: Call it with a few words, such as "3 of 8 pages read", for those who watch the
            run. They are not stored, and the model does not see them.
    """

    state: State
    deps: Deps = cast(Any, None)  # noqa: RUF009
    run_id: str = ""
    owner: str | None = None
    idempotency_key: str = ""
    user_messages: tuple[str, ...] = ()
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    files: tuple[File, ...] = ()
    progress: Callable[[str], object] = field(default=str, repr=False, compare=False)


def context_parameter(fn: Callable[..., Any]) -> str | None:
    """The name of the parameter that takes the `Context`, if `fn` has one."""
    names = namespace(fn)
    found = [p.name for p in open_parameters(fn) if _is_context(p, names)]
    if len(found) > 1:
        raise WorkflowError(f"The parameters {found} all take the Context. Keep one of them.")
    return found[0] if found else None


def _is_context(parameter: inspect.Parameter, names: dict[str, Any]) -> bool:
    """Whether a parameter takes the `Context`. Postponed annotations are looked up in `names`."""
    if parameter.annotation is parameter.empty:
        return parameter.name == "ctx"
    return _means_context(parameter.annotation, {"Context": Context, **names})


def _means_context(hint: Any, names: dict[str, Any]) -> bool:
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        try:  # An unknown name, such as a state defined inside a function, stands for Any.
            resolved = eval(hint, {}, defaultdict(lambda: Any, names))
        except Exception:
            return hint.partition("[")[0].rpartition(".")[2] == "Context"
        return resolved != hint and _means_context(resolved, names)
    kind = get_origin(hint) or hint
    if kind in (Annotated, Union, UnionType):
        parts = get_args(hint)[: 1 if kind is Annotated else None]
        return any(_means_context(part, names) for part in parts)
    if alias := getattr(kind, "__value__", getattr(kind, "__supertype__", None)):
        return _means_context(alias, names)  # From a `type` statement, or a NewType.
    if not (isinstance(kind, type) and issubclass(kind, Context)):
        return False
    added = {*dir(kind), *kind.__dataclass_fields__} - {*dir(Context)}
    if members := sorted(name for name in added if not name.startswith("__")):
        raise WorkflowError(
            f"{kind.__name__} adds {members[0]!r} to Context, but functions are given a plain "
            "Context. Move it to the deps or the state."
        )
    return True
