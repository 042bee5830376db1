"""The ways to run a workflow: the command line, workers, and the HTTP and MCP service.

    cli.py        the `phasegate` command, which lists the subcommands in `commands/`
    loading.py    turns command-line arguments into a workflow, a model, a store and options
    shops.py      opens GiftGenius's catalogs before a run starts
    presenter.py  picks how a workflow's runs are shown: as gift cards, or as plain output
    terminal/     drives one run in a terminal; start at `session.py`
    web/          the HTTP API, AG-UI, the MCP tool and two pages; start at `application.py`
    queue.py      workers, and the queue that wakes them

The public names are `create_app`, and `queue_waker` and `run_worker` in `phasegate.app.queue`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .web.application import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .web.application import create_app  # FastAPI is an extra, and slow to import.

    return create_app
