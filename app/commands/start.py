"""`phasegate gifts` and `phasegate run`: begin a run."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from . import options as opt

Message = Annotated[str, Argument(help="The request, in plain words.")]
After = Annotated[str | None, Option(metavar="RUN", help="Follow up on an earlier run.")]
Key = Annotated[str | None, Option(help="The same key gives the same run.")]
Files = Annotated[
    list[Path] | None,
    Option("--file", metavar="PATH", help="An image or a document for the message. Repeatable."),
]


def gifts(
    message: Message,
    catalog: opt.CatalogOption = None,
    shop_url: opt.ShopUrlOption = None,
    currency: opt.CurrencyOption = None,
    rate: opt.RateOption = None,
    shop_name: opt.ShopNameOption = None,
    column: opt.ColumnOption = None,
    encoding: opt.EncodingOption = None,
    refresh: opt.RefreshOption = None,
    after: After = None,
    key: Key = None,
    model: opt.ModelOption = None,
    base_url: opt.BaseUrlOption = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    steps: opt.StepsOption = None,
    tokens: opt.TokensOption = None,
    cost: opt.CostOption = None,
    seconds: opt.SecondsOption = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Find gifts with GiftGenius."""
    from ..loading import gift_options, load_budget

    options = gift_options(
        catalog,
        shop_url,
        currency,
        rate,
        shop_name=shop_name,
        column=column,
        encoding=encoding,
        refresh=refresh,
    )
    budget = load_budget(steps, tokens, cost, seconds)
    begin(
        None,
        message,
        (model, base_url, api, provider),
        store,
        as_json,
        options,
        after,
        key=key,
        budget=budget,
    )


def run(
    workflow: Annotated[str, Argument(metavar="MODULE:WORKFLOW")],
    message: Annotated[str, Argument(help="The request. With --file it may be left out.")] = "",
    file: Files = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="To find the run by. Repeatable.")
    ] = None,
    option: opt.RunOptions = None,
    state: Annotated[str | None, Option(metavar="JSON", help="Fields of the first state.")] = None,
    after: After = None,
    key: Key = None,
    model: opt.ModelOption = None,
    base_url: opt.BaseUrlOption = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    steps: opt.StepsOption = None,
    tokens: opt.TokensOption = None,
    cost: opt.CostOption = None,
    seconds: opt.SecondsOption = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Start a run of your own workflow."""
    from ..loading import load_budget, load_fields, pairs

    budget = load_budget(steps, tokens, cost, seconds)
    given: dict[str, Any] = {"key": key, "state": load_fields(state), "budget": budget}
    given |= {"files": file, "labels": pairs(label, "--label")}
    options = pairs(option, "--option")
    begin(
        workflow, message, (model, base_url, api, provider), store, as_json, options, after, **given
    )


def begin(
    name: str | None,
    message: str,
    model_flags: tuple[str | None, str | None, str | None, str | None],
    store: str | None,
    as_json: bool,
    options: dict[str, Any],
    after: str | None,
    **given: Any,
) -> None:
    from ...fsm.runtime.inputs import check_message
    from ..loading import load_run, load_workflow, recall, remember
    from ..shops import preload
    from ..terminal.session import Session

    check_message(message, may_be_empty=bool(given.get("files")))
    workflow = load_workflow(name)
    before = load_run(after, store).options if after else {}
    model = recall(before, *model_flags)
    options = {**before, **options, "model": remember(model)}
    session = Session(workflow, name, model, store, preload(workflow, options, patient=True))
    session.begin(
        lambda c: c.start(message, options=options, after=after, wait=False, **given), as_json
    )
