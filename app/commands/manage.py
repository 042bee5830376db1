"""`phasegate runs`, `cancel` and `delete`, which need no workflow."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from typer import Option

from ..terminal.plain import printable, say
from . import options as opt
from .resume import login

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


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
    from ..terminal.report import finish

    run = with_runs(store, lambda stored: stored.cancel(run_id, reason, by=by or login()))
    finish(run, as_json)


def delete(run_id: opt.RunId, store: opt.StoreOption = None) -> None:
    """Remove every trace of a run."""
    from ..loading import with_runs

    with_runs(store, lambda stored: stored.delete(run_id))
