"""Write reference.md from the public names' signatures and docstrings. Run `make reference`."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

from docstring_parser import DocstringStyle, parse

PAGE = Path(__file__).with_suffix(".md")
PACKAGES = """fsm phases tools tools.mcp models store testing testing.strategies diagrams app
    app.queue gifts gifts.product gifts.catalog gifts.search""".split()  # noqa: SIM905
ENGINE_ONLY = """Workflow.plan Phase.static_tools Phase.toolbox Phase.uses_model Exit.cause
    Tool.secret_names Tool.approvers
    Controller.dispatcher CheckFailed.of Simulation.consult Simulation.fold
    Simulation.id_from Simulation.live Simulation.resolvable Simulation.means_yes""".split()  # noqa: SIM905
INTRO = """# API reference

These are phasegate's public names. What is not listed here is not public. If you are new, start
with the [tutorial](tutorial.md). `make reference` generates this page from the docstrings."""


def exports(package):
    module = import_module(f"phasegate.{package}")
    names = ["Profile"] if package == "gifts.product" else module.__all__
    return {n: getattr(module, n) for n in names if not inspect.ismodule(getattr(module, n))}


def source(value):
    """Types and docstrings are read as written, since their run-time forms vary with Python."""
    if value.__module__.endswith(".strategies"):  # Hypothesis's wrappers have no source.
        body = ast.parse(inspect.getsource(import_module(value.__module__))).body
        node = next(node for node in body if getattr(node, "name", "") == value.__name__)
        node.returns = ast.Subscript(ast.Name("SearchStrategy"), node.returns)
        return node
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def docstring(value):
    return ast.get_docstring(source(value)) or ""


def bases(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith("phasegate.")]


def parameters(value, types):
    starred = False
    for p in inspect.signature(value).parameters.values():
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.kind is p.KEYWORD_ONLY and not starred:
            yield "*"
        starred |= p.kind in (p.KEYWORD_ONLY, p.VAR_POSITIONAL)
        plain = type(p.default) in (type(None), bool, int, float, str) or p.default == ()
        default = "" if p.default is p.empty else f" = {p.default!r}" if plain else " = ..."
        if p.name not in ("self", "cls"):
            annotation = f": {ast.unparse(types[p.name])}" if types.get(p.name) else ""
            yield stars + p.name + annotation + default


def signature(name, value):
    is_class = inspect.isclass(value)
    tree = [source(each) for each in (bases(value)[::-1] if is_class else [value])]
    body = [node for each in tree for node in each.body] if is_class else []
    types = {node.target.id: node.annotation for node in body if isinstance(node, ast.AnnAssign)}
    own = [node for node in body if getattr(node, "name", "") == "__init__"] if is_class else tree
    types |= {a.arg: a.annotation for f in own for a in ast.walk(f.args) if isinstance(a, ast.arg)}
    if hasattr(value, "model_rebuild"):
        value.model_rebuild()  # A deferred pydantic model has no signature until it is built.
    if is_class and not (own or {"__dataclass_fields__", "__pydantic_fields__"} & {*dir(value)}):
        return f"class {name}"
    waits = inspect.iscoroutinefunction(value) or inspect.isasyncgenfunction(value)
    head = f"{'class' if is_class else 'async def' if waits else 'def'} {name}("
    tail = ")" if is_class or not tree[0].returns else f") -> {ast.unparse(tree[0].returns)}"
    words = list(parameters(value, types))
    line = head + ", ".join(words) + tail
    return line if len(line) <= 100 else "\n".join([head, *(f"    {w}," for w in words), tail])


def prose(text):
    parsed = parse(text, DocstringStyle.GOOGLE)
    items = [(getattr(m, "arg_name", m.args[-1]), m.description.split()) for m in parsed.meta]
    yield re.split(r"^(?:Args|Attributes|Returns|Raises|Yields):$", text, flags=re.M)[0].strip()
    yield "\n".join(f"- `{name}`: {' '.join(words)}" for name, words in items)


def members(kind):
    """Each public method and property, with the first docstring that its definitions have."""
    for name in dict.fromkeys(name for base in bases(kind) for name in vars(base)):
        found = [vars(base)[name] for base in bases(kind) if name in vars(base)]
        code = [getattr(f, "fget", getattr(f, "func", getattr(f, "__func__", f))) for f in found]
        hidden = name.startswith(("_", "model_")) or f"{kind.__name__}.{name}" in ENGINE_ONLY
        if inspect.isfunction(code[0]) and not hidden:
            is_property = hasattr(found[0], "fget") or hasattr(found[0], "func")
            yield name, code[0], is_property, next(filter(None, map(docstring, code)), "")


def entry(name, value):
    if not callable(value):
        yield f"A ready-made `{type(value).__name__}`."
        return
    yield from (f"```py\n{signature(name, value)}\n```", *prose(docstring(value)))
    if inspect.isclass(value):
        if issubclass(value, Exception):
            yield f"A subclass of `{value.__base__.__name__}`."
        for member, code, is_property, text in members(value):
            line = signature(member, code)
            line = re.sub(r"^def |\(\)", "", line).replace(" ->", ":") if is_property else line
            yield from (f"#### {name}.{member}", f"```py\n{line}\n```", *prose(text))


def page():
    parts, homes = [INTRO, "| Module | Names |\n|---|---|"], {}
    for package in PACKAGES:
        parts += [f"## phasegate.{package}"]
        names = exports(package)
        parts[1] += f"\n| `phasegate.{package}` | {', '.join(link(package, n) for n in names)} |"
        for name, value in names.items():
            home = homes.setdefault(id(value), package)
            parts += [f"### {heading(package, name)}"]
            parts += entry(name, value) if home == package else [f"See {link(home, name)}."]
    return "\n\n".join(filter(None, parts)) + "\n"


def heading(package, name):
    """Anchors ignore case, so the word "class" keeps `Tool` apart from `tool`."""
    return f"{'class ' * name[0].isupper()}{package}.{name}"


def link(package, name):
    return f"[{name}](#{heading(package, name).replace('.', '').replace(' ', '-').lower()})"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
