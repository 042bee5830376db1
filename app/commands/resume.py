"""`phasegate resume` and `phasegate fork`: take up a stored run in a new process."""

import getpass
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ..terminal.plain import printable, say
from . import options as opt
from .start import Files, begin

if TYPE_CHECKING:
    from ...fsm import Controller, Run, Workflow


def resume(
    run_id: opt.RunId,
    message: Annotated[str | None, Argument(help="An answer, or anything else to say.")] = None,
    file: Files = None,
    workflow: opt.WorkflowOption = None,
    approve: Annotated[str | None, Option(metavar="ID", help="Approve a call or work.")] = None,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="With --approve: the arguments to correct.")
    ] = None,
    reject: Annotated[str | None, Option(metavar="ID", help="Reject a call or work.")] = None,
    reason: Annotated[str, Option(help="Why it is rejected or corrected.")] = "",
    happened: Annotated[str | None, Option(metavar="ID", help="A lost call took effect.")] = None,
    result: Annotated[str, Option(help="What that call would have returned.")] = "",
    state: Annotated[
        str | None, Option(metavar="JSON", help="The fields it would have set.")
    ] = None,
    foresee: Annotated[
        bool, Option("--foresee", help="With --happened: only say what the run would do.")
    ] = False,
    not_happened: Annotated[
        str | None, Option(metavar="ID", help="A lost call did not, and is not to run again.")
    ] = None,
    retry: Annotated[
        str | None, Option(metavar="ID", help="A lost call did not: retry it.")
    ] = None,
    seen: Annotated[
        int | None,
        Option(min=0, help="The lost call's revision. If the run has changed since, do nothing."),
    ] = None,
    correct: Annotated[
        str | None, Option(metavar="JSON", help="Set these fields of a waiting run's state.")
    ] = None,
    signal: Annotated[str | None, Option(metavar="NAME", help="Send a signal.")] = None,
    data: Annotated[str | None, Option(metavar="JSON", help="The signal's data.")] = None,
    key: Annotated[str | None, Option(help="Drop a repeat of this message or signal.")] = None,
    by: Annotated[str | None, Option(help="Who decides. By default your login name.")] = None,
    owner: Annotated[
        str | None, Option(help="Act as the run's owner, who alone can give a consent.")
    ] = None,
    steps: opt.StepsOption = None,
    tokens: opt.TokensOption = None,
    cost: opt.CostOption = None,
    seconds: opt.SecondsOption = None,
    visits: Annotated[int | None, Option(help="Limit on visits to a phase.")] = None,
    model: opt.ModelOption = None,
    base_url: opt.BaseUrlOption = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Go on with a run: answer it, decide for it, correct it, signal it, or raise its budget."""
    from ...fsm.tree.routing import root_of
    from ..loading import GIFTS, load_budget, load_fields, load_json, load_run, recall
    from ..shops import preload
    from ..terminal.session import Session

    budget, who = load_budget(steps, tokens, cost, seconds, visits), by or owner or login()
    changes, person = load_json(arguments, "--arguments"), Person(owner, who or "local")
    fields, payload = load_fields(state), load_json(data, "--data")
    correction = load_json(correct, "--correct")
    answer: dict[str, Any] = {"seen": seen, "by": who}
    commands: list[tuple[object, Callable[[Controller], Awaitable[Run]]]] = [
        (file or message, lambda c: person.send(c, run_id, message or "", key=key, files=file)),
        (approve, lambda c: person.decide(c, run_id, "approve", str(approve), changes, by=who)),
        (reject, lambda c: person.decide(c, run_id, "reject", str(reject), reason, by=who)),
        (happened, lambda c: _happened(c, run_id, str(happened), fields, foresee, result, answer)),
        (not_happened, lambda c: c.resolve(run_id, str(not_happened), "not_happened", **answer)),
        (retry, lambda c: c.resolve(run_id, str(retry), "retry", **answer)),
        (correct, lambda c: c.correct(run_id, correction, reason, by=who)),
        (signal, lambda c: c.signal(run_id, str(signal), payload, key=key, by=who)),
        (budget, lambda c: c.resume(run_id, budget, by=who)),
    ]
    chosen = [command for given, command in commands if given is not None]
    if len(chosen) > 1:
        raise ValueError(
            "Give one thing at a time: a message, a decision, a correction, a signal or a budget."
        )
    if reason and not (reject or correct):
        raise ValueError("--reason needs --reject or --correct.")
    if (result or state) and not happened:
        raise ValueError("--result and --state need --happened. To change a state, use --correct.")
    if arguments and not approve:
        raise ValueError("--arguments needs --approve.")
    if foresee and not happened:
        raise ValueError("--foresee needs --happened.")
    if seen is not None and not (happened or not_happened or retry):
        raise ValueError("--seen needs --happened, --not-happened or --retry.")
    if data and not signal:
        raise ValueError("--data needs --signal.")
    stored = load_run(root_of(run_id), store)  # A child is driven by its root's workflow.
    if owner not in (None, stored.owner):
        raise ValueError(f"Run {run_id} does not belong to {owner!r}.")
    flow = _workflow_of(stored, workflow)
    if (message or file) and flow.name == GIFTS and stored.status in ("completed", "gave_up"):
        choice = model, base_url, api, provider
        begin(workflow, message or "", choice, store, as_json, {}, run_id, key=key, files=file)
    the_model = recall(stored.options, model, base_url, api, provider)
    session = Session(flow, workflow, the_model, store, preload(flow, stored.options))
    session.owner = owner
    session.command(run_id, chosen[0] if chosen else lambda c: c.resume(run_id, by=who), as_json)


@dataclass(frozen=True)
class Person:
    """Whoever gives the command. They are an operator, and the owner of runs that have none."""

    owner: str | None
    operator: str

    async def send(self, c: "Controller", run_id: str, message: str, **given: Any) -> "Run":
        mine = (await c.get(run_id)).owner == self.owner
        return await c.send(run_id, message, seen=None if mine else "", **given)

    async def decide(
        self, c: "Controller", run_id: str, verb: str, pending: str, *args: Any, by: str | None
    ) -> "Run":
        from ..web.deciders import why_forbidden

        if why := why_forbidden(self, await c.dispatcher.load(run_id), pending, verb):
            raise ValueError(f"{why} If you are the owner, say so with --owner NAME.")
        give = c.approve if verb == "approve" else c.reject
        return await give(run_id, pending, *args, by=by)


async def _happened(
    c: "Controller",
    run_id: str,
    pending: str,
    state: dict[str, Any] | None,
    only_foresee: bool,
    result: str,
    answer: dict[str, Any],
) -> "Run":
    from ...fsm.tree.routing import holder_of

    forecast = await c.foresee(run_id, pending, state)
    if only_foresee:
        print(printable(forecast.text))
        raise Exit(0 if forecast.goes_on else 4)
    if forecast.stays or not forecast.goes_on:
        mend = f"resume {holder_of(await c.dispatcher.load(run_id), pending)} --correct JSON"
        say(f"Warning: {forecast.text} To set its fields afterwards, use {mend}.")
    return await c.resolve(run_id, pending, "happened", result=result, state=state, **answer)


def fork(
    run_id: opt.RunId,
    at: Annotated[int, Option(metavar="STEP", min=0, help="How many of its steps to keep.")],
    message: Annotated[str | None, Option(help="Something for the user to say there.")] = None,
    workflow: opt.WorkflowOption = None,
    model: opt.ModelOption = None,
    base_url: opt.BaseUrlOption = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Start a new run from between two turns of another."""
    from ...fsm.tree.routing import root_of
    from ..loading import load_run, recall, remember
    from ..shops import preload
    from ..terminal.session import Session

    stored = load_run(root_of(run_id), store)
    flow, the_model = (
        _workflow_of(stored, workflow),
        recall(stored.options, model, base_url, api, provider),
    )
    options = {"model": remember(the_model)}
    session = Session(flow, workflow, the_model, store, preload(flow, stored.options))
    session.begin(
        lambda c: c.fork(run_id, at, message=message, options=options, wait=False), as_json
    )


def _workflow_of(run: "Run", name: str | None) -> "Workflow":
    from ..loading import load_workflow

    workflow = load_workflow(name)
    if workflow.name != run.workflow:
        mend = "Name it with --workflow module:attribute."
        raise ValueError(f"Run {run.id} belongs to the workflow {run.workflow!r}. {mend}")
    return workflow


def login() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
