"""`phasegate worker`: drive a workflow's runs until told to stop."""

import logging
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..terminal.logs import log_to_terminal
from . import options as opt

if TYPE_CHECKING:
    from ...fsm import Workflow
    from ...models import Model

HUNG_SECONDS = 120.0

log = logging.getLogger("phasegate.worker")


def worker(
    workflow: opt.WorkflowArgument = None,
    store: opt.StoreOption = None,
    model: opt.ModelOption = None,
    base_url: opt.BaseUrlOption = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    concurrency: Annotated[int, Option(min=1, help="The most runs driven at once.")] = 50,
    retain: Annotated[
        float | None,
        Option(min=0, max=36500, metavar="DAYS", help="Delete runs that ended longer ago."),
    ] = None,
    drain: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long calls get to finish on SIGTERM.")
    ] = 30.0,
) -> None:
    """Drive queued runs, and take over those of dead workers."""
    import asyncio

    from ..loading import load_model, load_workflow, require_models

    if store and store.endswith(":memory:"):
        raise ValueError("No other process can reach :memory:. Name a server or a SQLite file.")
    flow, chosen = load_workflow(workflow), load_model(model, base_url, api, provider)
    require_models(flow, chosen)
    log_to_terminal()
    kept = None if retain is None else timedelta(days=retain)
    asyncio.run(_work(flow, chosen, store, concurrency=concurrency, retain=kept, drain=drain))


async def _work(flow: "Workflow", model: "Model | None", url: str | None, **options: Any) -> None:
    import asyncio
    import signal
    from contextlib import suppress

    from ...fsm import Controller
    from ...fsm.otel import store_gauges
    from ..loading import opened_store
    from ..queue import queue_url, run_worker

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task by itself.
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, task.cancel)  # A second one cuts the drain short.
    with suppress(asyncio.CancelledError):
        async with opened_store(url) as store, Controller(flow, model=model, store=store) as c:
            await store.backlog(flow.name)  # A store that cannot be used is an error at once.
            async with run_worker(c, queue_url(url), **options), store_gauges(c):
                used = model or flow.model
                log.info("Working on %s%s.", flow.name, f" with model {used.name}" if used else "")
                await _watch_for_hangs()
    log.info("Stopped.")


async def _watch_for_hangs() -> None:
    """Exit with a traceback if a tool blocks the event loop.

    Otherwise one such run could hang every worker in turn.
    """
    import asyncio
    import faulthandler

    try:
        while True:
            faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
            await asyncio.sleep(min(5, HUNG_SECONDS / 4))
    finally:
        faulthandler.cancel_dump_traceback_later()
        log.info("Finishing the calls under way.")
