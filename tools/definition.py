"""`Tool`: a function, the schema of its arguments, and the rules for running it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypedDict, Unpack, cast

from .callables import is_async, layers
from .errors import WorkflowError
from .json_schema import read_schema
from .parameters import split_parameters
from .rules import takes
from .state.secrets import secret_names

Errors = type[Exception] | tuple[type[Exception], ...]
Approver = Literal["owner", "operator"]
LookUp = Callable[[Any, dict[str, Any]], object]
_APPROVERS = ("operator",), ("owner",), ("owner", "operator")
_CALLBACKS = {"approval": ("state", "args"), "describe": ("state", "args"), "shorten": ("result",)}


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call, with its schema and its options. `@tool` makes one.

    Calling a `Tool` calls the plain function, which suits unit tests. The attributes that are not
    listed here are the options of `tool`.

    Attributes:
        fn: The function.
        parameters: The JSON schema of its arguments.
        parse: Turns arguments as JSON text into keywords for `fn`, or raises `ArgumentError`.
        context: The name of the parameter that takes the `Context`, if any.
    """

    fn: Callable[..., Any]
    name: str
    description: str
    parameters: dict[str, Any]
    parse: Callable[[str], dict[str, Any]]
    _: KW_ONLY
    context: str | None = None
    idempotent: bool = False
    timeout: float = 30.0
    retries: int = 2
    approval: bool | Callable[[Any, dict[str, Any]], object] = False
    describe: Callable[[Any, dict[str, Any]], str] | None = None
    shorten: int | Callable[[Any], str] = 4000
    transient: Errors = ()
    approver: Approver | Sequence[Approver] = "operator"
    look_up: LookUp | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise WorkflowError(
                f"Models cannot call a tool named {self.name!r}. "
                "Pass name= with 1 to 64 ASCII letters, digits, '_' or '-'."
            )
        if not self.timeout > 0 or self.retries < 0:
            raise WorkflowError(f"Tool {self.name!r} needs timeout > 0 and retries >= 0.")
        kinds = self.transient if isinstance(self.transient, tuple) else (self.transient,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise WorkflowError(
                f"Tool {self.name!r}: make transient= an exception class or a tuple of them, "
                "as in (ConnectionError, TimeoutError)."
            )
        for option, given in _CALLBACKS.items():
            fn = getattr(self, option)
            called = callable(fn) or (fn and option == "describe")
            if called and (is_async(fn) or not takes(fn, len(given))):
                raise WorkflowError(
                    f"Tool {self.name!r}: make {option}= a function of ({', '.join(given)}) "
                    "that is not async."
                )
        if fault := self._decision_fault():
            raise WorkflowError(f"Tool {self.name!r}: {fault}.")

    def _decision_fault(self) -> str:
        if self.approvers not in _APPROVERS:
            return 'make approver= "operator", "owner" or ("owner", "operator")'
        if "owner" in self.approvers and not self.approval:
            return "nobody is asked without approval=True, so add that beside approver="
        if self.look_up is not None and not (callable(self.look_up) and takes(self.look_up, 2)):
            return "make look_up= a function of (ctx, args)"
        if self.look_up and self.idempotent:
            return "an idempotent call is simply run again, so remove look_up="
        return ""

    @property
    def approvers(self) -> tuple[Approver, ...]:
        """Who must approve a call that needs approval, in order."""
        several = isinstance(self.approver, list | tuple)
        return cast(tuple[Approver, ...], tuple(self.approver) if several else (self.approver,))

    @classmethod
    def from_schema(
        cls,
        fn: Callable[..., Any],
        *,
        name: str,
        description: str,
        parameters: Mapping[str, Any],
        **options: Unpack["Rules"],
    ) -> Self:
        """Make a tool from a ready JSON schema, against which its arguments are validated.

        Args:
            fn: Takes the arguments as keywords, and may take a `Context` as under `@tool`.
            name: What the model calls it.
            description: What the model is told that it does.
            parameters: The JSON schema of an object. A `$ref` must point inside it.
            options: The other options of `tool`.
        """
        refuse_tool(fn)
        context, others = split_parameters(fn, name)
        schema, parse = read_schema(fn, name, parameters, others)
        return cls(fn, name, description, schema, parse, context=context, **options)

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The names of its secret arguments, at any depth."""
        return frozenset(secret_names(self.parameters))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


def refuse_tool(fn: Any) -> None:
    """Refuse a `Tool` as the function of another, where its options would be lost."""
    if inner := next((f for f in layers(fn) if isinstance(f, Tool)), None):
        raise WorkflowError(
            f"{inner.name!r} is a tool already, and would lose its options inside another. "
            "Pass a function that has no @tool."
        )


class Rules(TypedDict, total=False):
    """The keywords of `Tool.from_schema` that say how a tool is run, for type checkers."""

    idempotent: bool
    timeout: float
    retries: int
    approval: bool | Callable[[Any, dict[str, Any]], object]
    describe: Callable[[Any, dict[str, Any]], str]
    shorten: int | Callable[[Any], str]
    transient: Errors
    approver: Approver | Sequence[Approver]
    look_up: LookUp


class Options(Rules, total=False):
    """The keywords of `tool`, for type checkers."""

    name: str
    description: str
