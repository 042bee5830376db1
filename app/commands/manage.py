"""`phasegate runs`, `waiting`, `cancel` and `delete`, which need no workflow."""

import json
import re
import shlex
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from typer import Option

from ..terminal.plain import printable, say
from . import options as opt
from .resume import login

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
AGES = (86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")


def runs(
    workflow: Annotated[
        str | None, Option("--workflow", "-w", help="A workflow's name, or module:attribute.")
    ] = None,
    status: Annotated[str | None, Option(help="Such as waiting, paused or completed.")] = None,
    owner: Annotated[str | None, Option(help="Only this owner's runs.")] = None,
    key: Annotated[str | None, Option(help="The key that the run was started with.")] = None,
    phase: Annotated[str | None, Option(help="The phase that the run is in now.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A label that it has. Repeatable.")
    ] = None,
    newer_than: Annotated[str | None, Option(metavar="AGE", help="Such as 30m, 2h or 7d.")] = None,
    older_than: Annotated[str | None, Option(metavar="AGE", help="Such as 30m, 2h or 7d.")] = None,
    limit: Annotated[int, Option(min=1, max=10_000, help="Runs on a page.")] = 20,
    after: Annotated[str | None, Option(metavar="RUN", help="The last of the page before.")] = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """List runs, newest first."""
    from ..loading import load_workflow, pairs, with_runs

    name = load_workflow(workflow).name if workflow and ":" in workflow else workflow
    filters: dict[str, Any] = {"workflow": name, "status": status, "owner": owner, "after": after}
    filters |= {"key": key, "phase": phase, "labels": pairs(label, "--label")}
    filters |= {"since": _ago(newer_than), "until": _ago(older_than)}
    page = with_runs(store, lambda stored: stored.runs(limit=limit, **filters))
    if as_json:
        print(json.dumps([run.model_dump(mode="json") for run in page], indent=2))
        return
    rows = [("RUN", "STARTED", "WORKFLOW", "STATUS", "PHASE", "STEPS")]
    for run in page:
        started = f"{run.created.astimezone():%Y-%m-%d %H:%M}"
        rows.append((run.id, started, run.workflow, run.status, run.phase, str(run.usage.steps)))
    print(_table(rows) if page else "No runs.")
    if len(page) == limit:
        say(f"For the next page, add: --after {page[-1].id}")


def waiting(
    workflow: Annotated[
        str | None, Option("--workflow", "-w", help="A workflow's name, or module:attribute.")
    ] = None,
    limit: Annotated[int, Option(min=1, max=10_000, help="How many runs to list.")] = 20,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """List the runs that need an operator, oldest first, with the commands that settle them."""
    from ...fsm import Run, UnknownRun
    from ...fsm.runtime.stored import StoredRuns
    from ..loading import load_workflow, with_runs
    from ..terminal.report import next_steps, store_flag

    named = bool(workflow and ":" in workflow)
    name = load_workflow(workflow).name if named else workflow

    async def read(stored: StoredRuns) -> tuple[list[tuple[Run, str]], int]:
        found, page = await stored.worklist.waiting(name, limit), []
        for entry in found.entries:
            with suppress(UnknownRun):  # It was deleted meanwhile.
                page.append((await stored.get(entry.id), entry.latest or entry.request))
        return page, found.total or 0

    page, total = with_runs(store, read)
    if as_json:
        print(json.dumps([run.model_dump(mode="json") for run, _ in page], indent=2))
        return
    for run, words in page:
        flags = f" -w {shlex.quote(str(workflow))}" if named else _any_workflow(run.workflow)
        head = f"{run.id}  {run.workflow}  {run.status}  {_age(run.created)} old"
        body = [f"The user wrote: {words}", run.reason, *next_steps(run, flags + store_flag(store))]
        # Each text is put on one line, so that none can pass for a command below it.
        print(printable("\n  ".join(" ".join(line.split()) for line in (head, *body))), end="\n\n")
    if not page:
        print("Nothing waits for an operator.")
    elif total > limit:
        say(f"These are the oldest {len(page):,} of {total:,}. For more, raise --limit.")


def _any_workflow(name: str) -> str:
    """The -w flag for a printed command. The store does not know the module, so it is left open."""
    from ..loading import GIFTS

    return "" if name == GIFTS else " -w MODULE:WORKFLOW"


def _age(created: datetime) -> str:
    seconds = max((datetime.now(UTC) - created).total_seconds(), 0)
    size, unit = next(each for each in AGES if seconds >= each[0] or each[0] == 1)
    return f"{int(seconds // size)}{unit}"


def _ago(age: str | None) -> datetime | None:
    if age is None:
        return None
    found = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([smhdw])", age.strip().lower())
    if not found:
        raise ValueError(f"Cannot read the age {age!r}. Write it as 90s, 30m, 2h, 7d or 4w.")
    return datetime.now(UTC) - timedelta(**{UNITS[found[2]]: float(found[1])})


def _table(rows: list[tuple[str, str, str, str, str, str]]) -> str:
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def cancel(
    run_id: opt.RunId,
    reason: Annotated[str, Option(help="Why, for the record.")] = "",
    by: Annotated[str | None, Option(help="Who cancels. By default your login name.")] = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """End a run now."""
    from ..loading import with_runs
    from ..terminal.report import finish, store_flag

    run = with_runs(store, lambda stored: stored.cancel(run_id, reason, by=by or login()))
    finish(run, as_json, _any_workflow(run.workflow) + store_flag(store))


def delete(run_id: opt.RunId, store: opt.StoreOption = None) -> None:
    """Remove every trace of a run."""
    from ..loading import with_runs

    with_runs(store, lambda stored: stored.delete(run_id))
