"""The `phasegate` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import typer

from .terminal.plain import printable

COMMANDS = {
    "gifts": "start",
    "run": "start",
    "resume": "resume",
    "cancel": "manage",
    "delete": "manage",
    "runs": "manage",
    "waiting": "manage",
    "show": "show",
    "replay": "replay",
    "fork": "resume",
    "diagram": "diagram",
    "check": "check",
    "eval": "eval",
    "catalog": "catalog",
    "serve": "serve",
    "worker": "worker",
    "mcp": "mcp",
    "preflight": "preflight",
    "move": "move",
}
EXTRAS = {
    "hypothesis": "testing",
    "pygraphviz": "images",
    "obstore": "blobs",
    "psycopg": "postgres",
    **dict.fromkeys(["ag_ui", "fastapi", "starlette", "uvicorn", "mcp", "docket"], "serve"),
}
BAD_INPUT = 2


def build() -> typer.Typer:
    app = typer.Typer(
        help="Run, draw and test phase-gated LLM workflows.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name, module in COMMANDS.items():
        app.command(name)(getattr(import_module(f".commands.{module}", __package__), name))
    return app


def main() -> None:
    gc.set_threshold(20_000)  # By default, collecting takes a quarter of a crowded worker's CPU.
    atexit.register(gc.freeze)  # The last collection would take a tenth of a short command's time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every console has every letter.
    try:
        build()(prog_name="phasegate")
    except Exception as error:
        message = _complaint(error)
        if message is None or os.environ.get("PHASEGATE_DEBUG"):
            raise
        print(f"phasegate: {' '.join(printable(message).split())}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _complaint(error: Exception) -> str | None:
    """A one-line message for an error that the user can fix. None for a bug in phasegate."""
    from ..store import StoreError

    if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
        extra = EXTRAS[error.name]
        return f"This needs the '{extra}' extra. In the checkout, run: pip install '.[{extra}]'"
    if isinstance(error, KeyError | IndexError):
        return None
    return (
        str(error) if isinstance(error, ValueError | LookupError | StoreError | OSError) else None
    )
