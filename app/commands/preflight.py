"""`phasegate preflight`: which stored runs new code would refuse, told before it is deployed."""

import json
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING

from typer import Exit

from ..terminal.plain import printable
from . import options as opt

if TYPE_CHECKING:
    from ...fsm import Workflow
    from ...fsm.audit.preflight import Finding

VERDICTS = ("fits", "migrated", "refused", "unreadable")
HEADINGS = {
    "refused": "Refused",
    "unreadable": "Unreadable",
    "warning": "Warning",
    "migrated": "To be migrated",
}
MOST_CAUSES = 20  # Under each heading. A cause may quote a value, and so differ for every run.
SHOWN_IDS = 3


def preflight(
    workflow: opt.WorkflowArgument = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Tell which unfinished runs this code would refuse."""
    import asyncio

    from ..loading import load_workflow

    flow = load_workflow(workflow)
    tally = asyncio.run(_check(flow, store, as_json))
    if not as_json:
        print("\n".join(tally.lines(flow)))
    raise Exit(1 if tally.counts["refused"] or tally.counts["unreadable"] else 0)


async def _check(workflow: "Workflow", url: str | None, as_json: bool) -> "Tally":
    """JSON is printed as it is found, so that memory does not grow with the number of runs."""
    from ...fsm.audit.preflight import findings
    from ..loading import opened_store

    tally, comma = Tally(), ""
    async with opened_store(url) as store:
        require_file(url)
        await store.backlog(workflow.name)  # A store that cannot be used leaves no half a report.
        if as_json:
            print(f'{{"workflow": {json.dumps(workflow.name)}, "runs": [', end="")
        async for finding in findings(workflow, store):
            tally.add(finding)
            if as_json and (finding.verdict != "fits" or finding.warnings):
                print(f"{comma}\n  {json.dumps(asdict(finding))}", end="")
                comma = ","
    if as_json:
        print(f'\n], "counts": {json.dumps(tally.counts)}}}')
    return tally


def require_file(url: str | None) -> None:
    """Refuse a mistyped path, which would become a new store with no runs in it."""
    from pathlib import Path

    path = (url or "").removeprefix("sqlite://")
    if path and "://" not in path and not Path(path).expanduser().exists():
        raise ValueError(f"There is no SQLite file {path}.")


class Tally:
    """The findings so far: how many runs have each verdict and cause, and the ids of a few."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(VERDICTS, 0)
        self._causes = {heading: Counter[str]() for heading in HEADINGS}
        self._ids: dict[tuple[str, str], list[str]] = {}

    def add(self, finding: "Finding") -> None:
        self.counts[finding.verdict] += 1
        if finding.cause:
            self._note(finding.verdict, finding.cause, finding.id)
        for warning in finding.warnings:
            self._note("warning", warning, finding.id)

    def _note(self, heading: str, cause: str, run_id: str) -> None:
        causes = self._causes[heading]
        if cause not in causes and len(causes) >= MOST_CAUSES:
            cause = "other causes, which --json lists."
        causes[cause] += 1
        if causes[cause] <= SHOWN_IDS:
            self._ids.setdefault((heading, cause), []).append(run_id)

    def lines(self, workflow: "Workflow") -> list[str]:
        from ...tools.text import counted

        lines = []
        for heading, title in HEADINGS.items():
            for cause, count in self._causes[heading].most_common():
                more = f" and {count - SHOWN_IDS:,} more" if count > SHOWN_IDS else ""
                lines.append(one_line(f"{title}, {counted(count, 'run')}: {cause}"))
                lines.append("  " + one_line(", ".join(self._ids[heading, cause]) + more))
        total = counted(sum(self.counts.values()), "unfinished run")
        summary = "{fits:,} fit, {migrated:,} to be migrated, {refused:,} refused, {unreadable:,}"
        return [*lines, f"{total} of {workflow.name}: {summary.format(**self.counts)} unreadable."]


def one_line(text: str) -> str:
    return " ".join(printable(text).split())
