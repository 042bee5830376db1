"""`phasegate replay`: check that the workflow's current code would repeat a recorded run."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from ..terminal.plain import printable
from . import options as opt
from .show import RunOrFile, is_export, read_run, workflow_of


def replay(
    run: RunOrFile,
    workflow: opt.WorkflowOption = None,
    strict: Annotated[
        bool, Option("--strict", help="Also fail if a prompt, schema, view or message changed.")
    ] = False,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Find the first step where a run would now differ. No model or tool is called."""
    import asyncio

    from ...fsm.audit.replay import replayed
    from ...tools.text import counted

    run_id, events, children = read_run(run, store)
    today = workflow_of(events, workflow)
    if today is None:
        raise ValueError("Name the run's workflow with --workflow module:attribute.")
    result = asyncio.run(replayed(today, run_id, events, children, exported=is_export(run)))
    failure = result.failure(strict)
    if as_json:
        print(json.dumps({"id": run_id, "same": not failure, **asdict(result)}, indent=2))
    else:
        same = f"The run does the same, through {counted(result.steps, 'step')}."
        report = [f"The run now differs at {failure}" if failure else same]
        report += [f"Other wording at {each}" for each in result.wording if each is not failure]
        print(printable("\n".join(report)))
    raise Exit(1 if failure else 0)
