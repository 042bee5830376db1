"""`phasegate eval`: score a workflow on a file of cases, and compare reports."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ..terminal.plain import say
from . import options as opt

if TYPE_CHECKING:
    from ...fsm import Workflow
    from ...models import Model
    from ...testing.evaluation.cases import Case
    from ...testing.evaluation.report import Evaluation
    from ...testing.evaluation.runner import Evaluator

TOO_FEW_PASSED, UNSCORED = 1, 4


def eval(
    cases: Annotated[
        Path | None, Argument(metavar="[CASES]", help="A JSON Lines file, one case on each line.")
    ] = None,
    workflow: opt.WorkflowOption = None,
    repeats: Annotated[int, Option("--repeats", "-k", min=1, help="Trials of each case.")] = 1,
    check: Annotated[
        list[str] | None,
        Option(metavar="MODULE:FUNCTION", help="Your own check of (run, case). Repeatable."),
    ] = None,
    flat: Annotated[
        bool, Option("--flat", help="Run the baseline: one phase with all tools and no guards.")
    ] = False,
    key: Annotated[
        str | None, Option(help="Names the evaluation. The same key again resumes it.")
    ] = None,
    min_pass: Annotated[
        float, Option(min=0, max=1, help="Exit with status 1 if pass^1 is lower.")
    ] = 1.0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the JSON report.")] = None,
    compare: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A saved report, to show side by side. Repeatable."),
    ] = None,
    concurrency: Annotated[int, Option(min=1, help="Trials that run at once.")] = 1,
    model: Annotated[
        list[str] | None,
        Option(help="A model's name, or 'offline'. Repeat it to compare. Also PHASEGATE_MODEL."),
    ] = None,
    base_url: Annotated[
        list[str] | None,
        Option(help="One server for all models, or one for each. Also OPENAI_BASE_URL."),
    ] = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    option: opt.RunOptions = None,
    catalog: opt.CatalogOption = None,
    shop_url: opt.ShopUrlOption = None,
    currency: opt.CurrencyOption = None,
    rate: opt.RateOption = None,
    shop_name: opt.ShopNameOption = None,
    column: opt.ColumnOption = None,
    encoding: opt.EncodingOption = None,
    refresh: opt.RefreshOption = None,
    steps: opt.StepsOption = None,
    tokens: opt.TokensOption = None,
    cost: opt.CostOption = None,
    seconds: opt.SecondsOption = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Run a file of cases on a model, and report how many pass."""
    from ...testing.evaluation.report import load_reports
    from ...testing.evaluation.runner import Evaluator, new_key
    from ..loading import gift_options, load_budget, load_workflow, pairs

    if not (cases or compare):
        raise ValueError("Name a file of cases to run, or saved reports with --compare.")
    if out:
        _check_destination(out, cases)
    saved = [report for path in compare or () for report in load_reports(path)]
    if cases is None:
        _report(saved, saved, out, as_json)
        return
    with redirect_stdout(sys.stderr):  # A tool or a check may print.
        flow, checks = load_workflow(workflow), [*map(_load_check, check or ())]
        options = gift_options(
            catalog,
            shop_url,
            currency,
            rate,
            shop_name=shop_name,
            column=column,
            encoding=encoding,
            refresh=refresh,
        ) | pairs(option, "--option")
        read, name = _load_cases(cases, flow, options), key or new_key()
        evaluators = [
            Evaluator(
                flow,
                model=each,
                key=name,
                repeats=repeats,
                checks=checks,
                flat=flat,
                budget=load_budget(steps, tokens, cost, seconds),
                concurrency=concurrency,
                store=store,
            )
            for each in _load_models(model or [], base_url or [], api, provider)
        ]
        again = "run the same command again" + ("" if key else f" with --key {shlex.quote(name)}")
        reports = _run(evaluators, read, again)
    _report([*saved, *reports], reports, out, as_json)
    if unscored := sum(report.summary.unscored for report in reports):
        say(f"Unscored trials: {unscored}. To retry them, {again}")
        raise Exit(UNSCORED)
    if not all(report.reaches(min_pass) for report in reports):
        raise Exit(TOO_FEW_PASSED)


def _check_destination(out: Path, cases: Path | None) -> None:
    """Refuse a bad --out path before the trials run, which may take an hour."""
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"--out needs a file in a folder that exists, not {out}.")
    if cases and out.resolve() == cases.resolve():
        raise ValueError("--out would overwrite the file of cases.")


def _load_check(name: str) -> Any:
    from ..loading import import_user_module

    where, _, attribute = name.rpartition(":")
    if not where or not attribute:
        raise ValueError(f"Name the check as module:function, not {name!r}.")
    found = getattr(import_user_module(where), attribute, None)
    if not callable(found):
        raise ValueError(f"{where} has no function {attribute!r}.")
    return found


def _load_models(
    names: list[str], urls: list[str], api: str | None, provider: str | None
) -> "list[Model | None]":
    from ..loading import load_model

    every: list[str | None] = [*names] or [None]
    if len(urls) not in (0, 1, len(every)):
        raise ValueError("Give --base-url once, or once for each --model.")
    places = urls if len(urls) > 1 else [urls[0] if urls else None] * len(every)
    return [load_model(name, url, api, provider) for name, url in zip(every, places, strict=True)]


def _load_cases(path: Path, workflow: "Workflow", defaults: dict[str, Any]) -> "list[Case]":
    """Also opens GiftGenius's catalogs, so that a bad one is an error before any run."""
    from ...testing.evaluation.cases import read_cases
    from ..loading import GIFTS, gift_options
    from ..shops import preload

    cases, opened = [], []
    for case in read_cases(path, workflow):
        options = defaults | case.options
        if workflow.name == GIFTS and options.get("catalogs"):
            files = options["catalogs"]
            if not (isinstance(files, list) and all(isinstance(file, str) for file in files)):
                raise ValueError(f'{case.where}: "catalogs" must be a list of file names.')
            options |= gift_options(files, None, None, None)
        if options not in opened:
            try:
                preload(workflow, options, patient=True)
            except (ValueError, OSError) as error:
                raise ValueError(f"{case.where}: {error}" if case.options else str(error)) from None
            opened.append(options)
        cases.append(replace(case, options=options))
    return cases


def _run(evaluators: "list[Evaluator]", cases: "list[Case]", again: str) -> "list[Evaluation]":
    from ..loading import remember
    from ..terminal.session import INTERRUPTED

    say(f"If this is interrupted, {again}")  # Said first: a killed process prints nothing.
    reports = []
    try:
        for evaluator in evaluators:
            # As `run` does, so that `resume` and `fork` find the model of a trial's run.
            kept = {"model": remember(evaluator.model)}
            reports.append(evaluator.run([replace(c, options=c.options | kept) for c in cases]))
    except KeyboardInterrupt:
        say(f"\nStopped. To go on, {again}")
        raise Exit(INTERRUPTED) from None
    return reports


def _report(
    shown: "list[Evaluation]", made: "list[Evaluation]", out: Path | None, as_json: bool
) -> None:
    """The table has the saved reports too. The JSON has only those that were made now."""
    from ...testing.evaluation.table import describe

    data = [report.model_dump(mode="json") for report in made]
    text = json.dumps(data[0] if len(data) == 1 else data, indent=2)
    print(text if as_json else describe(shown))
    if out:
        out.write_text(text + "\n", "utf-8")
