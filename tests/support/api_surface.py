"""The public API as lines of `name(parameters)`: Python names, events, commands and routes.

At a release, run this file to rewrite `tests/released_api.txt`.
"""

import dataclasses
import importlib
import inspect

import typer
from pydantic import BaseModel

PACKAGES = """fsm phases tools tools.mcp models store testing testing.strategies diagrams app
    app.queue gifts gifts.catalog gifts.search""".split()  # noqa: SIM905
OTHERS = [("gifts.product", "Product"), ("gifts.product", "Profile")]


def surface():
    return [*python_names(), *events(), *commands(), *routes()]


def line(name, parameters):
    return f"{name}({', '.join(parameters)})"


def default(value):
    """A plain default is pinned. Of any other, only that there is one."""
    plain = value is None or type(value) in (bool, int, float, str) or value == ()
    return f"={value!r}".replace(", ", ",") if plain else "=..."


def parameters(function):
    words = []
    for p in inspect.signature(function).parameters.values():
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(stars + p.name + ("" if p.default is p.empty else default(p.default)))
    return [word for word in words if word != "self"]


def python_names():
    modules = [importlib.import_module(f"phasegate.{package}") for package in PACKAGES]
    names = [(p, name) for p, m in zip(PACKAGES, modules, strict=True) for name in exported(m)]
    for package, name in [*names, *OTHERS]:
        value = getattr(importlib.import_module(f"phasegate.{package}"), name)
        if inspect.isclass(value):
            yield from members(f"{package}.{name}", value)
        else:
            yield line(f"{package}.{name}", parameters(value) if callable(value) else [])


def exported(module):
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    return getattr(module, "__all__", [name for name in own if not name.startswith("_")])


def members(name, kind):
    fields = kind.model_fields if issubclass(kind, BaseModel) else {}
    if fields:
        yield line(name, ["*", *(n + "=..." * (not f.is_required()) for n, f in fields.items())])
    else:
        yield line(name, parameters(kind) if inspect.isfunction(kind.__init__) else [])
    ours = [base for base in kind.__mro__ if base.__module__.startswith("phasegate.")]
    for base in kind.__mro__[1:]:
        if issubclass(base, Exception):
            yield line(f"{name} is a {base.__name__}", [])
    for member in sorted({member for base in ours for member in vars(base)}):
        value = inspect.getattr_static(kind, member, None)
        if not member.startswith(("_", "model_")):
            yield line(f"{name}.{member}", parameters(value) if inspect.isfunction(value) else [])


def events():
    from phasegate.fsm import Event

    kinds = [Event]
    for kind in kinds:
        kinds += [k for k in kind.__subclasses__() if k.__module__.startswith("phasegate.")]
    for kind in sorted((k for k in kinds if hasattr(k, "type")), key=lambda k: k.type):
        yield line(f"event {kind.__name__}", ["*", *map(event_field, dataclasses.fields(kind))])


def event_field(field):
    if field.default is not dataclasses.MISSING:
        return field.name + default(field.default)
    return field.name + "=..." * (field.default_factory is not dataclasses.MISSING)


def commands():
    from phasegate.app.cli import build

    for name, command in typer.main.get_command(build()).commands.items():
        words = {"argument": [], "option": []}
        for p in command.params:
            words[p.param_type_name] += [word + "=..." * (not p.required) for word in p.opts]
        yield line(f"phasegate {name}", [*words["argument"], "*", *words["option"]])


def routes():
    from phasegate.app import create_app
    from phasegate.fsm import Controller
    from phasegate.gifts import workflow

    app = create_app(Controller(workflow, store=":memory:"))
    document = app.openapi()
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            given = [p["name"] + "=..." * (not p["required"]) for p in route.get("parameters", ())]
            yield line(f"{method.upper()} {path}", ["*", *given])
    for route in app.routes:
        if type(route).__name__ == "Route":
            yield line(f"route {route.path}", [])
    for name, schema in document["components"]["schemas"].items():
        required = schema.get("required", ())
        fields = [field + "=..." * (field not in required) for field in schema["properties"]]
        yield line(f"body {name}", ["*", *fields])


if __name__ == "__main__":
    print("\n".join(surface()))
