"""Finding the function behind a partial, a bound method, a decorator or a callable object."""

import builtins
import inspect
from collections import ChainMap
from functools import partial
from typing import Any


def layers(fn: Any) -> list[Any]:
    """`fn`, then whatever it wraps, and so on down to the function that does the work."""
    if isinstance(fn, partial):
        return [fn, *layers(fn.func)]
    if inspect.ismethod(fn):
        return [fn, *layers(fn.__func__)]
    if hasattr(fn, "__wrapped__"):
        return [fn, *layers(fn.__wrapped__)]
    call = type(fn).__call__
    return [fn, *layers(call)] if inspect.isfunction(call) and not inspect.isclass(fn) else [fn]


def name_of(fn: Any) -> str:
    """A function's name, or the name of a callable object's class."""
    named = next(f for f in layers(fn) if hasattr(f, "__name__") or not isinstance(f, partial))
    return getattr(named, "__name__", type(named).__name__)


def docstring(fn: Any) -> str:
    """The innermost docstring, so a callable object's `__call__` comes before its class."""
    texts = (inspect.getdoc(f) for f in reversed(layers(fn)) if not isinstance(f, partial))
    return next((text for text in texts if text and text != type.__call__.__doc__), "")


def namespace(fn: Any) -> dict[str, Any]:
    """The names that postponed annotations may use: those of the module, and of the class."""
    chain = layers(fn)
    classes = [cls for f in chain for cls in type(getattr(f, "__self__", f)).__mro__]
    scopes: Any = getattr(chain[-1], "__globals__", {}), vars(builtins), *map(vars, classes)
    return dict(ChainMap(*scopes))


def open_parameters(fn: Any) -> list[inspect.Parameter]:
    """The parameters that no partial has fixed."""
    fixed = {name for f in layers(fn) if isinstance(f, partial) for name in f.keywords}
    return [p for p in inspect.signature(_bare(fn)).parameters.values() if p.name not in fixed]


def _bare(fn: Any) -> Any:
    """A partial without `__wrapped__`, which would make its signature ignore what it fixes."""
    return partial(_bare(fn.func), *fn.args, **fn.keywords) if isinstance(fn, partial) else fn


def is_async(fn: Any) -> bool:
    """Whether `fn` is async. A plain decorator may run what it wraps to its end, so it is not."""
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def yields(fn: Any) -> bool:
    """Whether `fn` itself is a generator function, async or not."""
    return inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)
